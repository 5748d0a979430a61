//! What recording for replay adds: storing uploads, and checking pinned memory.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use rusqlite::Connection;

use crate::report::{Report, Target};
use crate::run::{Bench, CAPTURE, DEVICE, Ran};
use crate::stats::medians;

const COPIES_RATIO: Target = Target::AtMost(2.5);
const ADDED_MB: Target = Target::Under(500.0);
const PINNED_RATIO: Target = Target::AtMost(3.0);
const PINNED_MIB: &str = "256";

fn copies(bench: &Bench, program: &[OsString], rounds: u32, report: &mut Report) -> Result<()> {
    report.heading("Recording 2 GiB of uploads, half of them repeats");
    let mut stored: u64 = 0;
    let [ratio, added, seconds] = medians(rounds, || {
        let untraced: Ran = bench.under(&["run"], DEVICE, program, &["copies"])?;
        let recorded: Ran = bench.under(&["record", "-o", CAPTURE], DEVICE, program, &["copies"])?;
        let capture = Connection::open(recorded.folder.path().join(CAPTURE))?;
        let total =
            |from: &str| capture.query_row(&format!("SELECT sum(Size) FROM {from}"), [], |row| row.get::<_, u64>(0));
        let whole: u64 = total("raw_parts JOIN raw_blocks b ON b.Id = Block WHERE OwnerKind = 0")?;
        ensure!(whole == 2 << 30, "the capture has {whole} bytes of uploads");
        stored = recorded.folder.path().join(CAPTURE).metadata()?.len();
        Ok([recorded.usage.seconds / untraced.usage.seconds, recorded.added_mb(&untraced)?, untraced.usage.seconds])
    })?;
    let detail: String = format!("untraced {seconds:.2} s; the capture has {:.0} MB", stored as f64 / 1e6);
    report.figure("time over the untraced run's", ratio, Some(COPIES_RATIO), &detail);
    report.figure("added resident MB", added, Some(ADDED_MB), "the spool counts in program and collector");
    Ok(())
}

fn pinned(bench: &Bench, program: &[OsString], rounds: u32, report: &mut Report) -> Result<()> {
    report
        .heading(&format!("Checking {PINNED_MIB} MiB of pinned memory before and after each launch that can reach it"));
    let [ratio, without] = medians(rounds, || {
        let run: Ran = bench.under(&["record"], DEVICE, program, &["pinned", PINNED_MIB])?;
        let launch = |words: &[&str]| bench.under(words, DEVICE, program, &["pinned", "0"])?.figure("launch_ns");
        let without: f64 = launch(&["record"])? / launch(&["record", "--ignore-cpu-writes"])?;
        Ok([run.figure("launch_ns")? / run.figure("memcmp_ns")?, without])
    })?;
    report.figure("a launch over a memcmp", ratio, Some(PINNED_RATIO), "");
    report.figure("with none, over one not checked", without, None, "");
    Ok(())
}

pub fn measure(bench: &Bench, rounds: u32, report: &mut Report) -> Result<()> {
    let program: Vec<OsString> = bench.build("recording", include_str!("../recording.hip"), &[])?;
    copies(bench, &program, rounds, report)?;
    pinned(bench, &program, rounds, report)
}
