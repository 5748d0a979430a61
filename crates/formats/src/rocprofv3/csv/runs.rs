//! Tells apart the runs whose files share a prefix.
//!
//! A run with the same `-o` as an earlier one replaces only the kinds of file that it writes. Joining the rest to it by
//! correlation id would pair calls with other processes' work.

use hiptracer_model::timeline::Span;

use super::layout::{CsvFile, Kind};
use crate::error::Result;

/// How long a process's work may go on after its last call.
const CALL_MARGIN_NS: u64 = 1_000_000_000;
/// How far a process's copies and allocations may all be from its kernels: an hour.
const KERNEL_MARGIN_NS: u64 = 3_600_000_000_000;

/// From the first start to the last end of a file's rows. It stops reading as soon as `is_enough`.
fn extent(file: &CsvFile, is_enough: impl Fn(Span) -> bool) -> Result<Option<Span>> {
    let (mut table, columns) = file.open()?;
    let mut extent: Option<Span> = None;
    while let Some(row) = table.next_row()? {
        let (Some(start), Some(end)) = (row.integer(columns.start)?, row.integer(columns.end)?) else { break };
        let span = Span { start, end };
        extent = Some(extent.unwrap_or(span).cover(span));
        if extent.is_some_and(&is_enough) {
            break;
        }
    }
    Ok(extent)
}

/// Whether no time of a file lies within those of `anchor`, or within `margin_ns` of them.
fn lies_apart(file: &CsvFile, anchor: &CsvFile, margin_ns: u64) -> Result<bool> {
    let touches = |own: Span, anchor: Span| {
        anchor.start <= own.end.saturating_add(margin_ns) && own.start <= anchor.end.saturating_add(margin_ns)
    };
    let Some(first) = extent(file, |_| true)? else { return Ok(false) };
    let Some(anchor) = extent(anchor, |anchor| touches(first, anchor))? else { return Ok(false) };
    Ok(extent(file, |own| touches(own, anchor))?.is_some_and(|own| !touches(own, anchor)))
}

/// Whether a file is of another run than the runtime's calls, or else than the dispatches.
fn is_stray(file: &CsvFile, files: &[CsvFile]) -> Result<bool> {
    let calls = |interface: &str| files.iter().find(|file| file.interface().as_deref() == Some(interface));
    let kernels: Option<&CsvFile> = files.iter().find(|file| file.kind == Kind::Kernels);
    let counters: Option<&CsvFile> = files.iter().find(|file| file.kind == Kind::Counters);
    match (file.kind, calls("HIP").or_else(|| calls("HSA")), kernels) {
        (Kind::Kernels | Kind::Counters | Kind::Copies | Kind::Memory, Some(calls), _) => {
            lies_apart(file, calls, CALL_MARGIN_NS)
        }
        (Kind::Counters, None, Some(kernels)) => lies_apart(file, kernels, 0),
        (Kind::Copies | Kind::Memory, None, _) => {
            kernels.or(counters).map_or(Ok(false), |dispatches| lies_apart(file, dispatches, KERNEL_MARGIN_NS))
        }
        // Calls name their own process.
        _ => Ok(false),
    }
}

/// The files of each run, in their given order. Each run has the table of agents.
pub fn split(mut files: Vec<CsvFile>) -> Result<Vec<Vec<CsvFile>>> {
    let mut runs: Vec<Vec<CsvFile>> = Vec::new();
    while files.iter().any(CsvFile::has_events) {
        let mut run: Vec<CsvFile> = Vec::new();
        let mut rest: Vec<CsvFile> = Vec::new();
        for file in &files {
            if file.kind == Kind::Agents {
                rest.push(*file);
            }
            if is_stray(file, &files)? { &mut rest } else { &mut run }.push(*file);
        }
        runs.push(run);
        files = rest;
    }
    Ok(runs)
}
