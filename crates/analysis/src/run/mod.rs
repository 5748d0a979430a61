//! Where a run's time went, and what to change. docs/reference/reports.md defines each figure and rule.
//!
//! Events come in any order, so those of a process are kept, a few bytes each, until its file ends. Then it is
//! analysed by itself, and only its totals stay.

mod advice;
mod calls;
mod cluster;
mod column;
mod costs;
mod distribution;
mod failures;
mod finish;
mod gaps;
mod graph_ranges;
mod groups;
mod lines;
mod memory;
mod nesting;
mod operators;
pub mod overview;
mod ranges;
mod ranks;
mod scope;
mod summary;
mod sweep;
#[cfg(test)]
mod tests;
mod work;

use std::collections::BTreeMap;
use std::io;

pub use groups::{By, FoldedStack, Grouping, no_group};
use hiptracer_codeobj::TargetId;
use hiptracer_model::timeline::{self, Domain, Event, Kernel, Marker, Sink, Span, Transfer, Work, WorkKind};
use hiptracer_model::{Device, Direction, Pid, ProblemKind, is_copy_kernel};
pub use lines::{Line, LineShare, describe_lines};
pub use ranks::{AwaitedCollective, CollectiveTotals, GpuState, Hang};
use rustc_hash::FxHashMap;
pub use scope::Scope;
pub use summary::*;

use advice::{Chip, Coverage, Finder};
use calls::{Calls, Functions, Index};
use costs::Costs;
use distribution::Distribution;
use failures::Failures;
use memory::Pools;
use ranges::{Messages, Ranges};
use sweep::{Context, Swept};
use work::{Catalogue, CopyShape, Pieces, Shape, direction_index, direction_name};

/// What to analyse.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Which kernels the tables and the advice on kernels are about. The others still keep their GPU busy.
    pub is_chosen: Option<&'a dyn Fn(&Kernel) -> bool>,
    /// The times that count in each process, where filters have left events out.
    pub scope: Option<&'a dyn Fn(Pid) -> Scope>,
    /// The file that a process is from, where there are several runs.
    pub file: Option<&'a dyn Fn(Pid) -> Option<String>>,
    /// When the first event began, where filters may have left it out.
    pub origin: Option<u64>,
    /// The size of the GPUs, instead of what the trace says.
    pub compute_units: Option<u32>,
    /// The GPUs' target, instead of what the trace says.
    pub target: Option<&'a TargetId>,
    /// The share of the GPUs' time below which there is no advice, instead of each rule's own.
    pub least_share: Option<f64>,
    /// Whether to fill [`RunSummary::overview`].
    pub wants_overview: bool,
}

/// The events of a process whose file is still being read.
#[derive(Default)]
struct OpenProcess {
    pid: Pid,
    /// From its first call of ROCm, or GPU work, to its last.
    lifetime: Option<Span>,
    calls: Calls,
    devices: BTreeMap<Option<Device>, Pieces>,
    /// The program's own Python frames in a PyTorch trace, labelled with their stacks.
    python: nesting::Nesting,
    ranges: Ranges,
    graph_ranges: graph_ranges::GraphRanges,
    /// When it submitted kernels that were not traced.
    left_out: Vec<Span>,
    memory: Pools,
    rows: overview::OpenRows,
}

/// What a trace says of a GPU.
#[derive(Clone, Default)]
struct GpuFacts {
    name: Option<String>,
    target: Option<String>,
    compute_units: Option<u32>,
}

/// A sink that works out the [`RunSummary`].
#[derive(Default)]
pub struct Analysis<'a> {
    options: Options<'a>,
    open: Vec<OpenProcess>,
    indices: FxHashMap<Pid, usize>,
    /// The index in `open` of the last event's process.
    current: usize,
    processes: BTreeMap<Pid, Process>,
    gpus: FxHashMap<(Option<Pid>, Device), GpuFacts>,
    functions: Functions,
    stacks: lines::Stacks,
    catalogue: Catalogue,
    messages: Messages,
    delays: [Distribution; 2],
    swept: Vec<Swept>,
    drawing: overview::Drawing,
    memory: Vec<Memory>,
    costs: Costs,
    coverage: Coverage,
    problems: Vec<hiptracer_model::Problem>,
    failures: Failures,
    ranks: ranks::Ranks,
    /// The first start of any event.
    origin: Option<u64>,
    /// The span of each process's calls and work, within the window.
    lifetimes: Vec<Span>,
    has_window: bool,
    has_wall_times: bool,
    has_counters: bool,
    /// Whether GPU work was left out of the trace on request.
    has_holes: bool,
    /// Whether only some ranges of time count.
    has_ranges: bool,
}

/// Whether a call is one of those in which rpd notes its own overhead.
fn is_rpds_own(name: &str) -> bool {
    name.ends_with("Table::writeRows") || ["hcc_activity_callback", "rpdflush"].contains(&name)
}

#[inline]
fn widen(lifetime: &mut Option<Span>, span: Span) {
    let Span { start, end } = lifetime.unwrap_or(span);
    *lifetime = Some(Span { start: start.min(span.start), end: end.max(span.end).max(span.start) });
}

impl<'a> Analysis<'a> {
    /// An analysis that has seen no event.
    pub fn new(options: Options<'a>) -> Analysis<'a> {
        Analysis { options, origin: options.origin, ..Analysis::default() }
    }

    /// Whether any event was a counter's value.
    pub fn has_counters(&self) -> bool {
        self.has_counters
    }

    /// The index in `open` of a process that has an event at this moment.
    #[inline]
    fn process_index(&mut self, pid: Pid, moment: u64) -> usize {
        self.origin = Some(self.origin.map_or(moment, |origin| origin.min(moment)));
        if self.open.get(self.current).is_none_or(|open| open.pid != pid) {
            self.current = *self.indices.entry(pid).or_insert_with(|| {
                self.open.push(OpenProcess { pid, ..OpenProcess::default() });
                self.open.len() - 1
            });
        }
        self.current
    }

    /// When some work ran, or else was handed over, and the index of its process, whose lifetime then includes that.
    /// Barriers and the parts of a copy have neither.
    #[inline]
    fn locate(&mut self, work: &Work) -> Option<(Span, usize)> {
        let is_work: bool = !matches!(work.kind, WorkKind::Barrier(_) | WorkKind::Kernel(Kernel { is_copy: true, .. }));
        let span: Span = work.span.or(work.enqueued.map(|start| Span { start, end: start })).filter(|_| is_work)?;
        // A source that names no process has only one.
        let pid: Pid = work.pid.or(self.open.first().map(|open| open.pid)).unwrap_or_default();
        let index: usize = self.process_index(pid, span.start);
        widen(&mut self.open[index].lifetime, span);
        Some((span, index))
    }

    /// Takes an event that a filter left out. It shows that its process was alive. The time of such work is neither
    /// busy nor idle, and work beyond a window makes a gap of the idle time at that edge.
    pub fn excluded(&mut self, event: &Event) {
        match event {
            Event::Work(work) if work.span.is_some() => {
                let Some((span, index)) = self.locate(work) else { return };
                let shape: usize = self.catalogue.shapes.insert_full(Shape::Excluded).0;
                self.open[index].devices.entry(work.device).or_default().push(span, shape, 0, None);
                if self.options.wants_overview {
                    self.draw_work(work, true);
                }
            }
            Event::Call(call) => {
                let index: usize = self.process_index(call.pid, call.start);
                widen(&mut self.open[index].lifetime, Span { start: call.start, end: call.end.unwrap_or(call.start) });
            }
            _ => {}
        }
    }

    #[cold]
    fn unfinished(&mut self, work: &Work, enqueued: u64, index: usize) {
        let (name, shape): (String, usize) = match &work.kind {
            WorkKind::Kernel(kernel) => {
                // Asking lets `--kernel` find a kernel that only ever hung.
                _ = self.options.is_chosen.map(|is_chosen| is_chosen(kernel));
                (kernel.name.into(), self.catalogue.kernel(kernel, u64::MAX, false))
            }
            WorkKind::Copy(copy) => {
                let direction: usize = direction_index(copy);
                let shape = Shape::Copy(CopyShape { direction, is_tiny: None, is_pageable: None, is_repeat: None });
                (format!("a {} copy", direction_name(direction)), self.catalogue.shapes.insert_full(shape).0)
            }
            WorkKind::Barrier(_) => return,
        };
        let open: &mut OpenProcess = &mut self.open[index];
        self.failures.unfinished(open.pid, work.device, &name, enqueued, calls::key(work.cause));
        open.devices.entry(work.device).or_default().add_unfinished(enqueued, shape, calls::key(work.cause));
    }

    #[inline]
    fn work(&mut self, work: &Work) {
        let Some((span, index)) = self.locate(work) else { return };
        if work.span.is_none() {
            return self.unfinished(work, span.start, index);
        }
        let open: &mut OpenProcess = &mut self.open[index];
        let cause: u64 = calls::key(work.cause);
        let kind: WorkKind = match work.kind {
            // Its source gives only the kernel with which HIP copied.
            WorkKind::Kernel(kernel) if is_copy_kernel(kernel.name) => {
                let direction: Option<Direction> = kernel.name.contains("fill").then_some(Direction::Fill);
                WorkKind::Copy(Transfer { direction, ..Transfer::default() })
            }
            kind => kind,
        };
        match &kind {
            WorkKind::Kernel(kernel) => {
                let is_chosen: bool = self.options.is_chosen.is_none_or(|is_chosen| is_chosen(kernel));
                let shape: usize = self.catalogue.kernel(kernel, span.duration(), is_chosen);
                open.devices.entry(work.device).or_default().push(span, shape, cause, work.tid);
            }
            WorkKind::Copy(copy) if copy.direction == Some(Direction::HostToHost) => {
                self.catalogue.copy(copy, span.duration(), &mut Pieces::default());
            }
            WorkKind::Copy(copy) => {
                let pieces: &mut Pieces = open.devices.entry(work.device).or_default();
                let shape: usize = self.catalogue.copy(copy, span.duration(), pieces);
                pieces.push(span, shape, cause, work.tid);
            }
            WorkKind::Barrier(_) => {}
        }
    }

    #[inline]
    fn range(&mut self, &Marker { message, pid, tid, start, end, is_free, .. }: &Marker) {
        let index: usize = self.process_index(pid, start);
        if let Some(end) = end.filter(|&end| end > start) {
            self.open[index].graph_ranges.cover(message, Span { start, end });
            self.open[index].ranges.add(message, Span { start, end }, (!is_free).then_some(tid), &mut self.messages);
        }
    }

    fn problem(&mut self, &timeline::Problem { kind, count, message }: &timeline::Problem) {
        self.has_holes |=
            kind == ProblemKind::Skipped && (message.contains("paused") || message.starts_with("dispatches were"));
        match self.problems.iter_mut().rev().take(1000).find(|known| known.kind == kind && known.message == message) {
            Some(known) => known.count = known.count.saturating_add(count),
            None => self.problems.push(hiptracer_model::Problem { kind, count, message: message.into() }),
        }
    }

    /// Analyses the open processes, whose events are then forgotten.
    fn close(&mut self) {
        self.indices.clear();
        for mut open in std::mem::take(&mut self.open) {
            let pid: Pid = open.pid;
            let first: usize = self.swept.len();
            let process: &mut Process = self.processes.entry(pid).or_insert(Process { pid, ..Process::default() });
            process.file = self.options.file.and_then(|file| file(pid));
            let scope: Scope = self.options.scope.map(|scope| scope(pid)).unwrap_or_default();
            self.lifetimes.extend(open.lifetime.map(|lifetime| scope.clip(lifetime)));
            self.has_window |= scope.window != Scope::default().window;
            self.has_ranges |= scope.ranges.is_some();
            if let Some(first_work) = open.devices.values().filter_map(Pieces::first_start).min() {
                open.calls.count_start_up(first_work, &mut self.functions);
            }
            open.calls.take_stacks_from(open.python);
            let mut calls: Index = open.calls.into_index();
            self.failures.find_launches(pid, &mut calls);
            open.left_out.sort_unstable();
            for (device, mut pieces) in open.devices {
                pieces.run_unfinished_until(open.lifetime.unwrap_or_default().end);
                let mut context = Context {
                    shapes: &self.catalogue.shapes,
                    functions: &self.functions,
                    calls: &mut calls,
                    scope: &scope,
                    left_out: &open.left_out,
                    lifetime: open.lifetime.unwrap_or_default(),
                    delays: &mut self.delays,
                };
                let swept: Swept =
                    sweep::sweep(&pieces, &mut context, |moment, thread, ns| open.ranges.launched(moment, thread, ns));
                // A GPU that is idle for a whole window is shown. One that a marked range does not use is not.
                let is_idle_window: bool = scope.ranges.is_none() && swept.time.wall_ns > 0;
                if is_idle_window || swept.totals.iter().any(|used| used.alone.count > 0) {
                    self.judge(pid, device, swept);
                }
            }
            self.memory.extend(open.memory.finish(pid, &mut calls, &self.functions, &mut self.costs));
            drop(calls);
            let mut gaps: Vec<_> = self.swept[first..].iter_mut().flat_map(|swept| &mut swept.longest).collect();
            let middle = |span: Span| span.start.midpoint(span.end);
            gaps.sort_by_key(|gap| middle(gap.span));
            let moments: Vec<u64> = gaps.iter().map(|gap| middle(gap.span)).collect();
            open.graph_ranges.finish(&mut self.messages);
            let ranges: Vec<Option<usize>> = open.ranges.finish(&mut self.messages, &moments);
            gaps.into_iter().zip(ranges).for_each(|(gap, range)| gap.range = range);
            if self.options.wants_overview {
                let gaps = self.swept[first..].iter().flat_map(|swept| &swept.longest).map(|gap| gap.span);
                self.drawing.close(pid, open.rows, open.lifetime.unwrap_or_default(), gaps);
            }
        }
    }

    fn judge(&mut self, pid: Pid, device: Option<Device>, mut swept: Swept) {
        let gpu = device.and_then(|device| self.gpus.get(&(Some(pid), device)).or(self.gpus.get(&(None, device))));
        let GpuFacts { name, target, compute_units } = gpu.cloned().unwrap_or_default();
        let chip = Chip {
            compute_units: self.options.compute_units.or(compute_units).filter(|&count| count > 0),
            target: self.options.target.cloned().or_else(|| target.as_ref()?.parse().ok()),
        };
        let Analysis { catalogue, costs, coverage, .. } = self;
        let mut finder = Finder { chip, catalogue, costs, coverage, stack: lines::StackIndex::UNKNOWN };
        finder.find(&swept);
        swept.time = DeviceTime { pid, device, name, target, ..swept.time };
        swept.totals = Vec::new();
        swept.stacked_shapes = Default::default();
        swept.gaps.stacks = Default::default();
        self.swept.push(swept);
    }
}

impl Sink for Analysis<'_> {
    #[inline]
    fn event(&mut self, event: &Event) -> io::Result<()> {
        if self.options.wants_overview {
            self.draw(event);
        }
        self.ranks.event(event);
        match event {
            Event::Call(call) if call.domain == Domain::Other && is_rpds_own(call.name) => {}
            // Python's frames would crowd the operators and annotations out of the table of ranges.
            Event::Call(call) if call.domain == Domain::Python => {
                let index: usize = self.process_index(call.pid, call.start);
                if let Some(stack) = self.stacks.python(call.name) {
                    let span = Span { start: call.start, end: call.end.unwrap_or(u64::MAX) };
                    self.open[index].python.add(Some(call.tid), span, stack.0);
                }
            }
            // A framework's functions are the program's code, as far as ROCm is concerned.
            Event::Call(call) if call.domain == Domain::Other => {
                let timeline::Call { name: message, pid, tid, start, end, .. } = *call;
                self.range(&Marker { message, pid, tid, start, end, ..Marker::default() });
            }
            Event::Call(call) => {
                let stack: lines::StackIndex = self.stacks.index(call.stack);
                self.failures.call(call, stack);
                let index: usize = self.process_index(call.pid, call.start);
                let open: &mut OpenProcess = &mut self.open[index];
                open.calls.add(call, stack, &mut self.functions);
                widen(&mut open.lifetime, Span { start: call.start, end: call.end.unwrap_or(call.start) });
            }
            Event::Work(work) => self.work(work),
            Event::Marker(marker) => self.range(marker),
            // A stretch before the first event does not move the start of the run.
            Event::LeftOut(left_out) => {
                let index: usize = self.process_index(left_out.pid, u64::MAX);
                self.open[index].left_out.push(left_out.span);
            }
            Event::Allocation(memory) => {
                let index: usize = self.process_index(memory.pid, memory.start);
                self.open[index].memory.add(memory);
            }
            // Another capture begins, and no process is in two.
            Event::Epoch(_) => {
                self.close();
                self.has_wall_times = true;
            }
            Event::Process(timeline::Process { pid, host, rank, command }) => {
                let known: Process = self.processes.remove(pid).unwrap_or_default();
                let host = host.map(Into::into).or(known.host);
                let command = command.map(Into::into).or(known.command);
                self.processes.insert(*pid, Process { pid: *pid, rank: rank.or(known.rank), host, command, ..known });
            }
            Event::Gpu(timeline::Gpu { pid, device, name, target, compute_units }) => {
                let name = name.map(Into::into);
                let target = target.map(Into::into);
                self.gpus.insert((*pid, *device), GpuFacts { name, target, compute_units: *compute_units });
            }
            Event::GraphRange(range) => {
                let index: usize = self.process_index(range.pid, range.launched);
                self.open[index].graph_ranges.add(range);
            }
            Event::Collective(_) | Event::Member(_) | Event::Progress(_) | Event::Watched(_) => {}
            Event::Counter(_) => self.has_counters = true,
            Event::Problem(problem) => self.problem(problem),
            Event::Frame(frame) => self.stacks.add(frame),
            Event::Attributes(_) => {}
        }
        Ok(())
    }
}
