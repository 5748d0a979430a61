//! `list`: the dispatches of a trace, with the ids that other commands take.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use hiptracer_formats::{Cut, Source};
use hiptracer_model::timeline::{Event, Sink, Span, WorkKind};
use hiptracer_model::{Device, DispatchId, EventId, Numbers, Pid, Tid, is_runtime_kernel};

use crate::source;

/// Which dispatches to list.
#[derive(Clone, Default)]
pub struct Options {
    /// The events to keep.
    pub cut: Cut,
    /// The ids to keep.
    pub dispatches: Option<Numbers>,
    /// Whether to include the kernels with which HIP copies and fills.
    pub runtime_kernels: bool,
}

/// A thread, and a moment on it.
type Moment = ((Pid, Tid), u64);

/// A dispatch. A field is `None` if the trace does not have it.
pub struct Dispatch {
    /// The id that other commands take.
    pub id: Option<DispatchId>,
    /// The process that launched it.
    pub pid: Option<Pid>,
    /// The GPU that ran it.
    pub device: Option<Device>,
    /// When it ran, in nanoseconds from the trace's first event.
    pub span: Option<Span>,
    /// The grid's size in work-items.
    pub grid: Option<[u32; 3]>,
    /// The kernel's name.
    pub name: Arc<str>,
    /// The message of the innermost range around its launch.
    pub range: Option<Arc<str>>,
    cause: Option<EventId>,
    /// When it was enqueued, if the source says by which thread.
    launched: Option<Moment>,
}

struct Listing<'a> {
    options: &'a Options,
    rows: Vec<Dispatch>,
    names: HashMap<String, Arc<str>>,
    /// When each call began.
    calls: HashMap<(Pid, EventId), (Tid, u64)>,
    /// When each range began and ended, and its message.
    ranges: Vec<(Moment, u64, Arc<str>)>,
    earliest: u64,
}

impl Listing<'_> {
    fn name(&mut self, text: &str) -> Arc<str> {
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
        let mut open: Vec<&(Moment, u64, Arc<str>)> = Vec::new();
        for row in &mut self.rows {
            let Some(launched @ (thread, moment)) = row.launched else { continue };
            open.extend(std::iter::from_fn(|| ranges.next_if(|range| range.0 <= launched)));
            while open.pop_if(|((owner, _), end, _)| *owner != thread || *end < moment).is_some() {}
            row.range = open.last().map(|range| range.2.clone());
        }
    }
}

impl Sink for Listing<'_> {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.earliest = event.span().map_or(self.earliest, |span| span.start.min(self.earliest));
        match event {
            Event::Call(call) => self.calls.extend(call.id.map(|id| ((call.pid, id), (call.tid, call.start)))),
            Event::Marker(marker) if marker.end != Some(marker.start) => {
                let message: Arc<str> = self.name(marker.message);
                self.ranges.push((((marker.pid, marker.tid), marker.start), marker.end.unwrap_or(u64::MAX), message));
            }
            Event::Work(work) if let WorkKind::Kernel(kernel) = &work.kind => {
                let is_chosen: bool =
                    self.options.dispatches.as_ref().is_none_or(|ids| kernel.id.is_some_and(|id| ids.contains(id.0)));
                if is_chosen && (self.options.runtime_kernels || !kernel.is_copy && !is_runtime_kernel(kernel.name)) {
                    let name: Arc<str> = self.name(kernel.name);
                    self.rows.push(Dispatch {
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

/// The dispatches of a capture or another tool's trace, in the order of their ids.
pub fn run(file: &Path, options: &Options) -> Result<Vec<Dispatch>> {
    let source: Source = source::open(&[file.into()], None)?.cut(options.cut.clone())?;
    let (rows, names, calls, ranges) = Default::default();
    let mut listing = Listing { options, rows, names, calls, ranges, earliest: u64::MAX };
    source::read(&source, &mut listing)?;
    listing.find_ranges();
    listing.rows.sort_by_key(|row| (row.id, row.span));
    let origin: u64 = source.origin().unwrap_or(listing.earliest);
    for span in listing.rows.iter_mut().filter_map(|row| row.span.as_mut()) {
        let start: u64 = span.start.saturating_sub(origin);
        *span = Span { start, end: start + span.duration() };
    }
    Ok(listing.rows)
}
