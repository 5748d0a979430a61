//! Stores the entries of one batch.
//!
//! Work is mostly done, and a range closed, within the batch that it began in, and is then stored in one go. An ending
//! can also be read before its beginning, when another thread wrote it; it then waits here.
//!
//! Calls, dispatches and ranges go from their records straight to rows, since building a timeline event for each would
//! slow the collector.

use hiptracer_model::timeline::Span;
use hiptracer_model::{
    Done, InnerEffect, Marker, MarkerId, Problem, ProblemKind, ProcessId, Record, Retired, ThreadId, Ticks, Work,
    WorkId,
};
use hiptracer_rocm::calls::CallId;
use hiptracer_spool::clock::Timebase;
use hiptracer_spool::{CallEntry, Entry, OpenCall};
use hiptracer_store::{CallRow, Result, Retention, Writer};
use hiptracer_symbols::Symbolizer;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::progress::say;
use crate::shapes::{self, Shapes};

/// Endings whose beginnings were dropped would pile up, so no more than this many wait.
pub const MAX_WAITING: usize = 1 << 18;

/// When work ran. The runtime's conversion is off by up to microseconds, so work that seems to start before it was handed
/// over is moved. Its duration is the GPU's own, and is kept.
pub fn gpu_times(done: &Done, timebase: &mut Timebase) -> Span {
    let early: u64 = timebase.ns(done.enqueued).saturating_sub(done.start);
    Span { start: done.start + early, end: done.end.saturating_add(early) }
}

pub struct Ingest {
    pub store: Writer,
    pub timebase: Timebase,
    /// Set for a flight recorder.
    pub retention: Option<Retention>,
    /// The processes that have not been seen to end.
    pub processes: Vec<ProcessId>,
    debug: bool,
    shapes: Shapes,
    symbolizer: Symbolizer,
    /// The stacks that have been stored. Each thread of each process writes the stacks that it has.
    stacks: FxHashSet<hiptracer_model::StackId>,
    calls: Vec<CallRow>,
    work: Vec<(Work<u64>, Option<Span>)>,
    /// The times of work. Those that found no work at the last commit come first.
    done: Vec<(WorkId, Span)>,
    markers: Vec<Marker<u64>>,
    marker_ends: FxHashMap<MarkerId, u64>,
    damaged: u64,
    unreturned: u64,
}

impl Ingest {
    pub fn new(store: Writer, timebase: Timebase, debug: bool) -> Ingest {
        Ingest {
            store,
            timebase,
            retention: None,
            processes: Vec::new(),
            debug,
            shapes: Shapes::new(),
            symbolizer: Symbolizer::default(),
            stacks: FxHashSet::default(),
            calls: Vec::new(),
            work: Vec::new(),
            done: Vec::new(),
            markers: Vec::new(),
            marker_ends: FxHashMap::default(),
            damaged: 0,
            unreturned: 0,
        }
    }

    pub fn entry(&mut self, thread: ThreadId, entry: Entry) -> Result<()> {
        match entry {
            Entry::Call(call) => self.call(thread, &call),
            Entry::Record(record) => self.record(thread, record),
            Entry::Data { owner, part, bytes } => self.store.data(owner, part, bytes),
            Entry::Damaged => {
                self.damaged += 1;
                self.problem(ProblemKind::Lost, self.damaged, "entries of the spool were damaged")
            }
        }
    }

    /// Notes a problem that belongs to no process.
    pub fn problem(&self, kind: ProblemKind, count: u64, message: &str) -> Result<()> {
        if count == 0 {
            Ok(())
        } else {
            self.store.problem(ProcessId(0), &Problem { kind, count, message: message.into() })
        }
    }

    fn call(&mut self, thread: ThreadId, entry: &CallEntry) -> Result<()> {
        let (shape, values) = self.shapes.split(entry, &self.store)?;
        let head = entry.head;
        let start = self.timebase.ns(head.start);
        let end = self.timebase.ns(head.end);
        if self.debug {
            let call: String = format!("{}({})", head.call.call().name, self.shapes.arguments(entry).0);
            say(format_args!("event {}: {call} = {} in {} ns", head.id, head.status, end.saturating_sub(start)));
        }
        self.calls.push(CallRow { id: head.id, shape, thread, parent: head.parent, start, end: Some(end), values });
        Ok(())
    }

    /// Adds a call of which only the function and the start are known.
    fn bare_call(&mut self, OpenCall { thread, call, id, start, stack }: OpenCall) -> Result<()> {
        let shape = self.store.shape(&shapes::bare(call, stack))?;
        let start = self.timebase.ns(start);
        self.calls.push(CallRow { id, shape, thread, parent: None, start, end: None, values: Default::default() });
        Ok(())
    }

    /// Adds a call that its thread never returned from.
    pub fn open_call(&mut self, call: OpenCall) -> Result<()> {
        self.bare_call(call)?;
        self.unreturned += 1;
        self.problem(ProblemKind::Unmeasured, self.unreturned, "calls had not returned, and have no end or arguments")
    }

    fn record(&mut self, thread: ThreadId, record: Record) -> Result<()> {
        let mut ns = |ticks: Ticks| self.timebase.ns(ticks);
        match record {
            Record::Process(process) => {
                self.processes.push(process.id);
                self.store.process(&process)?;
            }
            Record::Thread(thread) => self.store.thread(&thread)?,
            Record::FirstCall(id, symbol, start) => {
                CallId::of(symbol.as_bytes())
                    .map_or(Ok(()), |call| self.bare_call(OpenCall { thread, call, id, start, stack: None }))?;
            }
            Record::Stack(id, stack) => {
                if self.stacks.insert(id) {
                    self.symbolizer.resolve(id, &stack, |frame| self.store.frame(frame))?;
                }
            }
            Record::Probed(part) => self.store.probed(&part)?,
            Record::Gpu(gpu) => self.store.gpu(&gpu)?,
            Record::Runtime(runtime) => self.store.runtime(&runtime)?,
            Record::Membership(member) => self.store.membership(&member)?,
            Record::Collective(collective) => self.store.collective(&collective, ns(collective.issued))?,
            Record::CollectiveKernel(collective, dispatch) => self.store.collective_kernel(collective, dispatch)?,
            Record::RangeStack(stack) => self.store.range_stack(&stack)?,
            Record::GraphKernel(dispatch, stack) => self.store.graph_kernel(dispatch, stack)?,
            Record::LeftOut(process, next, [first, last]) => {
                self.store.left_out(process, next, Span { start: ns(first), end: ns(last) })?
            }
            Record::LeavingOut(process, since) => self.store.leaving_out(process, ns(since))?,
            Record::UntracedCollective(collective) => self.store.untraced_collective(&collective)?,
            Record::Sample(sample) => self.store.sample(&sample)?,
            Record::Queue(queue) => self.store.queue(&queue)?,
            Record::Code(code) => self.store.code(&code)?,
            Record::Kernel(kernel) => {
                self.retention.iter_mut().for_each(|retention| retention.kernel(&self.store, kernel.id, thread));
                self.store.kernel(&kernel, &hiptracer_codeobj::demangle(&kernel.name))?;
            }
            Record::Retired(Retired::UnusedCode(code)) => self.store.delete_code(code)?,
            Record::Retired(retired) => self.retention.iter_mut().for_each(|retention| retention.retire(retired)),
            Record::Problem(process, problem) => self.store.problem(process, &problem)?,
            Record::Effect(effect) => self.store.effect(thread, &effect.converted(ns))?,
            Record::Inner(InnerEffect { call, thread, effect }) => {
                self.store.inner_effect(&InnerEffect { call, thread, effect: effect.converted(ns) })?;
            }
            Record::Submitted(work) => self.work.push((work.converted(ns), None)),
            Record::Done(done) => self.done.push((done.work, gpu_times(&done, &mut self.timebase))),
            Record::Marker(Marker { id, thread, message, start, end, is_free }) => {
                self.markers.push(Marker { id, thread, message, start: ns(start), end: end.map(ns), is_free });
            }
            Record::MarkerEnd(id, end) => drop(self.marker_ends.insert(id, ns(end))),
        }
        Ok(())
    }

    /// Forgets old events, if this is a flight recorder.
    pub fn forget(&mut self, is_alive: impl Fn(ProcessId) -> bool) -> Result<()> {
        self.commit()?;
        if self.retention.as_mut().map_or(Ok(false), |retention| retention.forget(&mut self.store, is_alive))? {
            self.shapes = Shapes::new();
        }
        self.store.commit()
    }

    /// Sorts the work, and moves to each piece its times, if those have come.
    fn match_work_with_times(&mut self) {
        self.work.sort_by_key(|(work, _)| work.kind.id());
        self.done.sort_by_key(|&(work, _)| work);
        let mut pieces = self.work.iter_mut().peekable();
        self.done.retain(|&(id, span)| {
            while pieces.next_if(|(work, _)| work.kind.id() < id).is_some() {}
            pieces.next_if(|(work, _)| work.kind.id() == id).map(|(_, times)| *times = Some(span)).is_none()
        });
    }

    /// Writes all that has been gathered, and commits.
    pub fn commit(&mut self) -> Result<()> {
        self.calls.sort_by_key(|call| call.id);
        self.store.calls(&self.calls)?;
        self.calls.clear();
        self.match_work_with_times();
        self.store.work(&self.work)?;
        self.work.clear();
        for mut marker in self.markers.drain(..) {
            marker.end = marker.end.or(self.marker_ends.remove(&marker.id));
            self.store.marker(&marker)?;
        }
        for (work, times) in std::mem::take(&mut self.done) {
            if !self.store.work_done(work, times)? && self.done.len() < MAX_WAITING {
                self.done.push((work, times));
            }
        }
        for (id, end) in std::mem::take(&mut self.marker_ends) {
            if !self.store.marker_end(id, end)? && self.marker_ends.len() < MAX_WAITING {
                self.marker_ends.insert(id, end);
            }
        }
        self.store.commit()
    }
}
