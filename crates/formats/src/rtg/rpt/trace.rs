//! `--text_trace`: a line for each record and each gap.

use std::io::{self, Write};

use hiptracer_live::rtg::record::Operation;

use super::Options;
use super::load::Row;
use super::summary::{self, Resource, Step};

const INFO: &str = "\
Each line is one command, or a gap before one. Its fields are:
  Resource : GPU and its number for a kernel or a barrier, and DATA for a copy
  Start(ms) : when it started, counted from the start of the region of interest
  +Time(us) : its time, less what an earlier command of the resource already covers
  Type  : kernel, barrier, copy or gap
  Dev.Q.Cmd : its device, its queue, and its number on that queue
  LineNum : its line in the input
  Name  : a kernel's name, or a copy's direction and size; a gap has a longer bar for each later bin
";

pub fn heading(out: &mut dyn Write, info: bool) -> io::Result<()> {
    out.write_all(if info { INFO.as_bytes() } else { b"" })?;
    writeln!(out, "Resource        Start(ms) +Time(us)    Type #Dev.Q.Cmd    LineNum {:30}", "Name")
}

/// Writes the fields that records and gaps share.
fn times(out: &mut dyn Write, row: &Row, since_origin: u64, ns: u64, kind: &str) -> io::Result<()> {
    let whole: u64 = since_origin / 1_000_000;
    let fraction: u64 = since_origin % 1_000_000;
    write!(out, "{} {whole:9}.{fraction:06}: {:+10.2} {kind:7} ", Resource::of(row), ns as f64 / 1e3)
}

pub fn record(out: &mut dyn Write, row: &Row, name: &str, ns: u64, origin: u64) -> io::Result<()> {
    let Operation { device, queue, sequence } = row.id;
    times(out, row, row.span.start - origin, ns, row.kind.name())?;
    writeln!(out, "#{device}.{queue}.{sequence} {:8}: {name:30} ", row.line)
}

pub fn step(out: &mut dyn Write, row: &Row, name: &str, step: Step, origin: u64, options: &Options) -> io::Result<()> {
    if step.gap > 0 && !options.no_gaps {
        let bar: String = "==".repeat(options.gaps.len().min(summary::bin(&options.gaps, step.gap) + 1));
        times(out, row, row.span.start - step.gap - origin, step.gap, "gap")?;
        writeln!(out, "{:10} {bar:30}", "")?;
    }
    record(out, row, name, step.time, origin)
}
