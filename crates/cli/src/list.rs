//! `list`: the dispatches of a trace, with the ids that other commands take.

use std::collections::HashMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::Result;
use clap::Args;
use hiptracer_analysis::words::{clipped, time};
use hiptracer_collect::say;
use hiptracer_formats::Source;
use hiptracer_model::settings::{DEFAULT_OUTPUT, var};
use hiptracer_model::timeline::{Event, Sink, Span, WorkKind};
use hiptracer_model::{Device, DispatchId, EventId, Numbers, Pid, Tid, is_runtime_kernel};

use crate::cut::CutArgs;
use crate::plain::Plain;
use crate::source;

/// The column of ranges is no wider than this.
const RANGE_CHARS: usize = 40;

#[derive(Args)]
pub struct List {
    /// A capture, or another tool's trace
    #[arg(default_value = DEFAULT_OUTPUT, env = var::OUTPUT)]
    file: PathBuf,
    /// Keep only the dispatches with these ids, such as 3,10-19,50-
    #[arg(long, value_name = "RANGE")]
    dispatch: Option<Numbers>,
    /// Also list the kernels with which HIP copies and fills
    #[arg(long)]
    runtime: bool,
    #[command(flatten)]
    cut: CutArgs,
}

/// A thread, and a moment on it.
type Moment = ((Pid, Tid), u64);

struct Row {
    id: Option<DispatchId>,
    pid: Option<Pid>,
    cause: Option<EventId>,
    /// When it was handed over, if the source says by which thread.
    launched: Option<Moment>,
    device: Option<Device>,
    span: Option<Span>,
    grid: Option<[u32; 3]>,
    name: Rc<str>,
    range: Option<Rc<str>>,
}

struct Listing<'a> {
    args: &'a List,
    rows: Vec<Row>,
    names: HashMap<String, Rc<str>>,
    /// When each call began.
    calls: HashMap<(Pid, EventId), (Tid, u64)>,
    /// When each range began and ended, and its message.
    ranges: Vec<(Moment, u64, Rc<str>)>,
    earliest: u64,
}

impl Listing<'_> {
    fn name(&mut self, text: &str) -> Rc<str> {
        self.names.get(text).cloned().unwrap_or_else(|| self.names.entry(text.into()).or_insert(text.into()).clone())
    }

    /// Gives each row the innermost range that its launch was made in.
    fn find_ranges(&mut self) {
        for row in &mut self.rows {
            let call = row.pid.zip(row.cause).and_then(|key| self.calls.get(&key).map(|&(tid, at)| ((key.0, tid), at)));
            row.launched = call.or(row.launched);
        }
        self.rows.sort_by_key(|row| row.launched);
        self.ranges.sort_by_key(|&(start, end, _)| (start, u64::MAX - end));
        let mut ranges = self.ranges.iter().peekable();
        let mut open: Vec<&(Moment, u64, Rc<str>)> = Vec::new();
        for row in &mut self.rows {
            let Some(launched @ (thread, moment)) = row.launched else { continue };
            open.extend(std::iter::from_fn(|| ranges.next_if(|range| range.0 <= launched)));
            while open.pop_if(|((owner, _), end, _)| *owner != thread || *end < moment).is_some() {}
            row.range = open.last().map(|range| range.2.clone());
        }
    }

    fn write(&self, origin: u64, out: &mut dyn Write) -> io::Result<()> {
        let range = |row: &Row| clipped(&Plain(row.range.as_deref().unwrap_or("-")).to_string(), RANGE_CHARS);
        let width: usize = self.rows.iter().map(|row| range(row).chars().count()).fold("Range".len(), usize::max);
        let mut line = |[id, pid, device, start, duration, grid, range, name]: [&str; 8]| {
            writeln!(out, "{id:>8} {pid:>8} {device:>3} {start:>14} {duration:>9} {grid:>16}  {range:<width$}  {name}")
        };
        line(["Id", "Pid", "GPU", "Start (ms)", "Time", "Work-items", "Range", "Kernel"])?;
        for row in &self.rows {
            let cells: [Option<String>; 8] = [
                row.id.map(|id| id.to_string()),
                row.pid.map(|pid| pid.to_string()),
                row.device.map(|device| device.to_string()),
                row.span.map(|span| format!("{:.3}", span.start.saturating_sub(origin) as f64 / 1e6)),
                row.span.map(|span| time(span.duration())),
                row.grid.map(|[x, y, z]| format!("{x}x{y}x{z}")),
                Some(range(row)),
                Some(Plain(&row.name).to_string()),
            ];
            line(cells.each_ref().map(|cell| cell.as_deref().unwrap_or("-")))?;
        }
        out.flush()
    }
}

impl Sink for Listing<'_> {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.earliest = event.span().map_or(self.earliest, |span| span.start.min(self.earliest));
        match event {
            Event::Call(call) => self.calls.extend(call.id.map(|id| ((call.pid, id), (call.tid, call.start)))),
            Event::Marker(marker) if marker.end != Some(marker.start) => {
                let message: Rc<str> = self.name(marker.message);
                self.ranges.push((((marker.pid, marker.tid), marker.start), marker.end.unwrap_or(u64::MAX), message));
            }
            Event::Work(work) if let WorkKind::Kernel(kernel) = &work.kind => {
                let is_chosen: bool =
                    self.args.dispatch.as_ref().is_none_or(|ids| kernel.id.is_some_and(|id| ids.contains(id.0)));
                if is_chosen && (self.args.runtime || !kernel.is_copy && !is_runtime_kernel(kernel.name)) {
                    let name: Rc<str> = self.name(kernel.name);
                    self.rows.push(Row {
                        id: kernel.id,
                        pid: work.pid,
                        cause: work.cause,
                        launched: work.pid.zip(work.tid).zip(work.enqueued),
                        device: work.device,
                        span: work.span,
                        grid: kernel.grid,
                        name,
                        range: None,
                    });
                }
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn command(args: &List) -> Result<ExitCode> {
    let cut = args.cut.cut();
    let source: Source = source::open(std::slice::from_ref(&args.file), None)?.cut(cut)?;
    let (rows, names, calls, ranges) = Default::default();
    let mut listing = Listing { args, rows, names, calls, ranges, earliest: u64::MAX };
    source::read(&source, &mut listing)?;
    if listing.rows.is_empty() {
        say(format_args!("{} has no such dispatch", args.file.display()));
        return Ok(ExitCode::SUCCESS);
    }
    listing.find_ranges();
    listing.rows.sort_by_key(|row| (row.id, row.span));
    match listing.write(source.origin().unwrap_or(listing.earliest), &mut BufWriter::new(io::stdout().lock())) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
