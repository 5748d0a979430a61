//! `list`: the dispatches of a trace, with the ids that other commands take.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use hiptracer_analysis::words::{clipped, time};
use hiptracer_collect::say;
use hiptracer_core::list::{self, Dispatch, Options};
use hiptracer_model::settings::{DEFAULT_OUTPUT, var};

use crate::args::{CutArgs, Dispatches};
use crate::plain::Plain;
use crate::print;

/// The column of ranges is no wider than this.
const RANGE_CHARS: usize = 40;

#[derive(Args)]
pub struct List {
    /// A capture, or another tool's trace
    #[arg(default_value = DEFAULT_OUTPUT, env = var::OUTPUT)]
    file: PathBuf,
    #[command(flatten)]
    dispatches: Dispatches,
    /// Also list the kernels with which HIP copies and fills
    #[arg(long)]
    runtime: bool,
    #[command(flatten)]
    cut: CutArgs,
}

fn write(rows: &[Dispatch], out: &mut dyn Write) -> io::Result<()> {
    let range = |row: &Dispatch| clipped(&Plain(row.range.as_deref().unwrap_or("-")).to_string(), RANGE_CHARS);
    let width: usize = rows.iter().map(|row| range(row).chars().count()).fold("Range".len(), usize::max);
    let mut line = |[id, pid, device, start, duration, grid, range, name]: [&str; 8]| {
        writeln!(out, "{id:>8} {pid:>8} {device:>3} {start:>14} {duration:>9} {grid:>16}  {range:<width$}  {name}")
    };
    line(["Id", "Pid", "GPU", "Start (ms)", "Time", "Work-items", "Range", "Kernel"])?;
    for row in rows {
        let cells: [Option<String>; 8] = [
            row.id.map(|id| id.to_string()),
            row.pid.map(|pid| pid.to_string()),
            row.device.map(|device| device.to_string()),
            row.span.map(|span| format!("{:.3}", span.start as f64 / 1e6)),
            row.span.map(|span| time(span.duration())),
            row.grid.map(|[x, y, z]| format!("{x}x{y}x{z}")),
            Some(range(row)),
            Some(Plain(&row.name).to_string()),
        ];
        line(cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")))?;
    }
    Ok(())
}

pub fn command(args: List) -> Result<()> {
    let options = Options { cut: args.cut.cut(), dispatches: args.dispatches.ids, runtime_kernels: args.runtime };
    match &list::run(&args.file, &options)?[..] {
        [] => say(format_args!("{} has no such dispatch", args.file.display())),
        rows => print::buffered(&mut |out| Ok(write(rows, out)?))?,
    }
    Ok(())
}
