//! What probes cost, in counts that are the same on a chip: instructions, atomics and bytes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use serde_json::Value;

use crate::kernels::{self, KERNELS};
use crate::report::{Report, Target};
use crate::run::Bench;
use crate::workload::succeed;

/// One kernel's dispatch, as the device saw it.
struct Run {
    capture: PathBuf,
    waves: f64,
    instructions: f64,
    atomics: f64,
}

impl Run {
    fn new(bench: &Bench, program: &[OsString], tool: &str, kernel: &str) -> Result<Run> {
        let [capture, seen] = ["db", "seen"].map(|end| bench.scratch.path().join(format!("{kernel}-{tool}.{end}")));
        let mut command: Command = record(bench, program, tool, &capture);
        succeed(command.env("HIPTRACER_VIRTUAL_GPU_OBSERVE", &seen).args(["64", kernel]))?;
        let text: String = fs::read_to_string(&seen)?;
        let (_, own): (&str, &str) = text.split_once(&format!(" {kernel}\n")).context("the kernel was not observed")?;
        let count = |test: fn(&str) -> bool| own.lines().filter(|line| test(line)).count() as f64;
        let waves: BTreeSet<&str> = own.lines().filter(|line| line.starts_with("wave ")).collect();
        let instructions = count(|line| line.starts_with("i "));
        let atomics = count(|line| line.contains(" atomic "));
        Ok(Run { capture, waves: waves.len() as f64, instructions, atomics })
    }
}

fn record(bench: &Bench, program: &[OsString], tool: &str, capture: &Path) -> Command {
    let mut command = Command::new(&bench.hiptracer);
    command.args(["record", "--virtual-gpu", "-t", tool, "-o"]).arg(capture).arg("--").args(program).arg("once");
    command
}

fn sum(capture: &Path, column: &str) -> Result<f64> {
    let connection = Connection::open(capture)?;
    ensure!(!connection.prepare("SELECT * FROM Problems")?.exists([])?, "{} lacks something", capture.display());
    Ok(connection.query_row(&format!("SELECT total({column}) FROM AccessSites"), [], |row| row.get(0))?)
}

/// How many basic blocks were executed. One starts after each branch, and where one leads.
fn blocks(bench: &Bench, capture: &Path) -> Result<f64> {
    let (report, _) = bench.report(capture)?;
    let rows: &[Value] = report["instrumented"][0]["instructions"].as_array().context("there are no counts")?;
    let mut starts: BTreeSet<i64> = rows.first().and_then(|row| row["pc"].as_i64()).into_iter().collect();
    for (pc, text) in rows.iter().filter_map(|row| row["pc"].as_i64().zip(row["instruction"].as_str())) {
        if let Some((_, distance)) = text.split_once(' ').filter(|(name, _)| name.contains("branch")) {
            starts.extend([pc + 4, pc + 4 + 4 * i64::from(distance.parse::<u16>()? as i16)]);
        }
    }
    let first = rows.iter().filter(|row| row["pc"].as_i64().is_some_and(|pc| starts.contains(&pc)));
    Ok(first.filter_map(|row| row["executions"].as_f64()).sum())
}

pub fn measure(bench: &Bench, report: &mut Report) -> Result<()> {
    let program: Vec<OsString> = kernels::build(bench)?;
    for kernel in KERNELS {
        let plain = Run::new(bench, &program, "capture", kernel)?;
        let counted = Run::new(bench, &program, "instrcount", kernel)?;
        let traced = Run::new(bench, &program, "memtrace", kernel)?;
        let blocks: f64 = blocks(bench, &counted.capture)?;
        let accesses: f64 = sum(&traced.capture, "Executions")?;
        let each = format!("{:.1} blocks and {:.1} accesses", blocks / plain.waves, accesses / plain.waves);
        report.heading(&format!("Probes in {kernel}, whose waves have {each}"));
        let mut added = |name: &str, more: f64, per: f64, limit: Option<f64>| {
            report.figure(name, more / per, limit.map(Target::AtMost), "");
        };
        added("instrcount: instructions for a block", counted.instructions - plain.instructions, blocks, Some(8.0));
        added("instrcount: atomics for a wave", counted.atomics - plain.atomics, plain.waves, None);
        added("memtrace: instructions for an access", traced.instructions - plain.instructions, accesses, Some(40.0));
        added("memtrace: atomics for an access", traced.atomics - plain.atomics, accesses, Some(1.0));
    }
    report.heading("Bytes that memtrace adds to a capture, for a thousand lanes' accesses");
    for kernel in ["saxpy", "stencil"] {
        let captures: [PathBuf; 2] = ["plain.db", "traced.db"].map(|name| bench.scratch.path().join(name));
        for (tool, capture) in ["capture", "memtrace"].into_iter().zip(&captures) {
            succeed(record(bench, &program, tool, capture).args(["1024", kernel]))?;
        }
        let bytes = captures[1].metadata()?.len() as f64 - captures[0].metadata()?.len() as f64;
        report.figure(kernel, 1000.0 * bytes / sum(&captures[1], "Lanes")?, Some(Target::Under(250.0)), "");
    }
    Ok(())
}
