//! What recording for replay adds: storing uploads, and checking pinned memory.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;

use crate::report::{Report, Target};
use crate::run::{Bench, CAPTURE, Ran};
use crate::stats::median;
use crate::workload::{self, figures};

const COPIES_RATIO: Target = Target::AtMost(2.5);
const ADDED_MB: Target = Target::Under(500.0);
const PINNED_RATIO: Target = Target::AtMost(3.0);
const PINNED_MIB: &str = "256";

fn figure(run: &Ran, name: &str) -> Result<f64> {
    Ok(figures(run.folder.path(), name)?[0])
}

fn copies(bench: &Bench, program: &[OsString], rounds: u32, report: &mut Report) -> Result<()> {
    report.heading("Recording 2 GiB of uploads, half of them repeats");
    let (mut ratios, mut added, mut times): (Vec<f64>, Vec<f64>, Vec<f64>) = Default::default();
    let mut stored: u64 = 0;
    for _ in 0..rounds {
        let untraced: Ran = bench.under(&["run"], program, &["copies"])?;
        let recorded: Ran = bench.under(&["record", "-o", CAPTURE], program, &["copies"])?;
        let capture = Connection::open(recorded.folder.path().join(CAPTURE))?;
        let total =
            |from: &str| capture.query_row(&format!("SELECT sum(Size) FROM {from}"), [], |row| row.get::<_, u64>(0));
        let whole: u64 = total("raw_parts JOIN raw_blocks b ON b.Id = Block WHERE OwnerKind = 0")?;
        ensure!(whole == 2 << 30, "the capture has {whole} bytes of uploads");
        stored = recorded.folder.path().join(CAPTURE).metadata()?.len();
        let collector: u64 = recorded.peaks.resident_bytes.context("the collector's memory was not seen")?;
        added.push(
            ((figure(&recorded, "peak_kib")? - figure(&untraced, "peak_kib")?) * 1024.0 + collector as f64) / 1e6,
        );
        ratios.push(recorded.time.as_secs_f64() / untraced.time.as_secs_f64());
        times.push(untraced.time.as_secs_f64());
    }
    let detail: String = format!("untraced {:.2} s; the capture has {:.0} MB", median(times), stored as f64 / 1e6);
    report.figure("time over the untraced run's", median(ratios), Some(COPIES_RATIO), &detail);
    report.figure("added resident MB", median(added), Some(ADDED_MB), "the spool counts in program and collector");
    Ok(())
}

fn pinned(bench: &Bench, program: &[OsString], rounds: u32, report: &mut Report) -> Result<()> {
    report
        .heading(&format!("Checking {PINNED_MIB} MiB of pinned memory before and after each launch that can reach it"));
    let (mut ratios, mut without): (Vec<f64>, Vec<f64>) = Default::default();
    for _ in 0..rounds {
        let run: Ran = bench.under(&["record"], program, &["pinned", PINNED_MIB])?;
        ratios.push(figure(&run, "launch_ns")? / figure(&run, "memcmp_ns")?);
        let launch = |words: &[&str]| figure(&bench.under(words, program, &["pinned", "0"])?, "launch_ns");
        without.push(launch(&["record"])? / launch(&["record", "--ignore-cpu-writes"])?);
    }
    report.figure("a launch over a memcmp", median(ratios), Some(PINNED_RATIO), "");
    report.figure("with none, over one not checked", median(without), None, "");
    Ok(())
}

pub fn measure(bench: &Bench, rounds: u32, report: &mut Report) -> Result<()> {
    let source: &str = include_str!("../recording.hip");
    let program: Vec<OsString> =
        workload::build(&bench.scratch.path().join("recording"), source, &[], bench.stack.as_deref())?;
    copies(bench, &program, rounds, report)?;
    pinned(bench, &program, rounds, report)
}
