//! Turns a spool's entries into timeline events while the program runs. Each is yielded once it has ended.
//!
//! A thread's entries are in order, but those of different threads are not. So work waits here for its ending, its
//! queue and its kernel, and an ending for its work.

use std::io;

use hiptracer_model::timeline::{self, Domain, Engine, Event, Sink, Span};
use hiptracer_model::{
    Device, Effect, EventId, Kernel, KernelId, Marker, MarkerId, Pid, Problem, ProcessId, Queue, QueueId, Record, Step,
    Stream, Thread, ThreadId, Ticks, Tid, Work, WorkId, WorkKind, is_copy_kernel, is_runtime_kernel,
};
use hiptracer_rocm::calls::{Call, Returns};
use hiptracer_rocm::roles::Role;
use hiptracer_spool::clock::{self, Timebase};
use hiptracer_spool::{CallEntry, Entry, OpenCall};
use rustc_hash::FxHashMap;

use crate::ingest::{MAX_WAITING, gpu_times};
use crate::shapes::Shapes;

/// A sink that a collector's thread can own.
pub type LiveSink = Box<dyn Sink + Send>;

/// A HIP copy or fill, whose call and pieces have not all ended.
#[derive(Default)]
struct OpenCopy {
    /// It as its call describes it, with the call's own times.
    described: Option<timeline::Work<'static>>,
    running: u64,
    untimed: bool,
    span: Option<Span>,
    engine: Option<Engine>,
    queue: Option<QueueId>,
}

pub struct Live {
    sink: LiveSink,
    pub timebase: Timebase,
    /// Whether kernels' names are demangled.
    pub demangles: bool,
    shapes: Shapes,
    processes: FxHashMap<ProcessId, Pid>,
    threads: FxHashMap<ThreadId, Thread>,
    queues: FxHashMap<QueueId, Queue>,
    /// Each with its demangled name.
    kernels: FxHashMap<KernelId, (Kernel, String)>,
    /// The kernel that each thread last dispatched, and the call that it was in.
    launched: FxHashMap<ThreadId, (EventId, KernelId)>,
    work: FxHashMap<WorkId, (ThreadId, Work<Ticks>)>,
    done: Vec<(WorkId, Span)>,
    copies: FxHashMap<EventId, OpenCopy>,
    /// The copies whose calls ended in this batch. Another thread may have handed over their pieces.
    called: Vec<EventId>,
    ranges: FxHashMap<MarkerId, Marker<Ticks>>,
    range_ends: FxHashMap<MarkerId, Ticks>,
}

impl Live {
    pub fn new(mut sink: LiveSink, timebase: Timebase) -> io::Result<Live> {
        sink.event(&Event::Epoch(clock::wall_ns().saturating_sub(clock::now_ns())))?;
        let (processes, threads, queues, kernels, launched, work, done, copies, ranges, range_ends) =
            Default::default();
        let shapes: Shapes = Shapes::new();
        Ok(Live {
            sink,
            timebase,
            demangles: true,
            shapes,
            processes,
            threads,
            queues,
            kernels,
            launched,
            work,
            done,
            copies,
            called: Vec::new(),
            ranges,
            range_ends,
        })
    }

    fn who(&self, thread: ThreadId) -> (Pid, Tid) {
        let Some(thread) = self.threads.get(&thread) else { return Default::default() };
        (self.processes.get(&thread.process).copied().unwrap_or_default(), Tid(thread.tid.into()))
    }

    pub fn entry(&mut self, thread: ThreadId, entry: &Entry) -> io::Result<()> {
        match entry {
            Entry::Call(call) => self.call(thread, call),
            Entry::Record(record) => self.record(thread, record),
            Entry::Data { .. } | Entry::Damaged => Ok(()),
        }
    }

    fn bare_call(&mut self, thread: ThreadId, function: &Call, id: EventId, start: Ticks) -> timeline::Call<'static> {
        let ((pid, tid), domain) = (self.who(thread), Domain::named(function.domain().name()).unwrap_or(Domain::Other));
        let start: u64 = self.timebase.ns(start);
        timeline::Call { id: Some(id), domain, name: function.name, pid, tid, start, ..Default::default() }
    }

    /// Yields a call that its thread never returned from.
    pub fn open_call(&mut self, open: &OpenCall) -> io::Result<()> {
        let call: timeline::Call = self.bare_call(open.thread, open.call.call(), open.id, open.start);
        self.sink.event(&Event::Call(call))
    }

    fn call(&mut self, thread: ThreadId, entry: &CallEntry) -> io::Result<()> {
        let (head, function): (_, &Call) = (entry.head, entry.head.call.call());
        let bare: timeline::Call = self.bare_call(thread, function, head.id, head.start);
        let (args, stream): (String, Stream) = self.shapes.arguments(entry);
        let launched = self.launched.get(&thread).filter(|launched| launched.0 == head.id);
        let kernel = launched.and_then(|launched| self.kernels.get(&launched.1));
        self.sink.event(&Event::Call(timeline::Call {
            parent: head.parent,
            args: Some(&args),
            status: (function.returns == Returns::Status).then_some(head.status.into()),
            kernel: kernel
                .map(|kernel| kernel.1.as_str())
                .filter(|name| matches!(function.role(), Role::Launch(_)) && !is_runtime_kernel(name)),
            stream: (bare.domain == Domain::Hip).then_some(stream),
            end: Some(self.timebase.ns(head.end)),
            ..bare
        }))
    }

    fn record(&mut self, thread: ThreadId, record: &Record) -> io::Result<()> {
        match record {
            Record::Process(process) => {
                let (pid, host, command) = (Pid(process.pid), Some(&*process.host), Some(&*process.command));
                self.processes.insert(process.id, pid);
                self.sink.event(&Event::Process(timeline::Process { pid, host, rank: process.rank, command }))?;
            }
            Record::Gpu(gpu) => {
                let (pid, name, target) = (Some(self.who(thread).0), Some(&*gpu.name), Some(&*gpu.target));
                let (device, compute_units) = (gpu.device, gpu.compute_units);
                self.sink.event(&Event::Gpu(timeline::Gpu { pid, device, name, target, compute_units }))?;
            }
            Record::Sample(_) | Record::Runtime(_) => {}
            Record::Thread(new) => drop(self.threads.insert(new.id, *new)),
            Record::Queue(queue) => drop(self.queues.insert(queue.id, *queue)),
            Record::Kernel(kernel) => {
                let name = if self.demangles {
                    hiptracer_codeobj::demangle(&kernel.name)
                } else {
                    kernel.name.as_str().into()
                };
                self.kernels.insert(kernel.id, (kernel.clone(), name.into()));
            }
            Record::Submitted(work) => {
                if let (Some(cause), WorkKind::Dispatch(dispatch)) = (work.event, &work.kind) {
                    self.launched.insert(thread, (cause, dispatch.kernel));
                }
                piece_of(work).into_iter().for_each(|cause| self.copies.entry(cause).or_default().running += 1);
                self.work.insert(work.kind.id(), (thread, work.clone()));
            }
            Record::Done(done) => self.done.push((done.work, gpu_times(done, &mut self.timebase))),
            Record::Effect(effect) => self.effect(thread, effect),
            Record::Marker(marker) => match marker.end.or_else(|| self.range_ends.remove(&marker.id)) {
                Some(end) => self.marker(marker, Some(end))?,
                None => drop(self.ranges.insert(marker.id, marker.clone())),
            },
            Record::MarkerEnd(id, end) => match self.ranges.remove(id) {
                Some(marker) => self.marker(&marker, Some(*end))?,
                None if self.range_ends.len() < MAX_WAITING => drop(self.range_ends.insert(*id, *end)),
                None => {}
            },
            Record::FirstCall(..) | Record::Code(_) | Record::Problem(..) | Record::Inner(_) | Record::Probed(_) => {}
        }
        Ok(())
    }

    fn marker(&mut self, marker: &Marker<Ticks>, end: Option<Ticks>) -> io::Result<()> {
        let ((pid, tid), message) = (self.who(marker.thread), &timeline::text(&marker.message));
        let (start, end) = (self.timebase.ns(marker.start), end.map(|end| self.timebase.ns(end)));
        self.sink.event(&Event::Marker(timeline::Marker { message, pid, tid, start, end, is_free: marker.is_free }))
    }

    fn effect(&mut self, thread: ThreadId, effect: &Effect<Ticks>) {
        let Step::Transfer(transfer) = effect.step else { return };
        let ((pid, tid), [start, end]) = (self.who(thread), [effect.start, effect.end].map(|t| self.timebase.ns(t)));
        let bytes: Option<u64> = transfer.extent.into_iter().try_fold(1, u64::checked_mul);
        self.copies.entry(effect.event).or_default().described = Some(timeline::Work {
            cause: Some(effect.event),
            pid: Some(pid),
            tid: Some(tid),
            device: Some(effect.device),
            stream: Some(effect.stream),
            enqueued: Some(start),
            span: Some(Span { start, end }),
            kind: timeline::WorkKind::Copy(timeline::Transfer {
                direction: Some(transfer.direction),
                bytes,
                engine: None,
                ..timeline::Transfer::default()
            }),
            ..Default::default()
        });
        self.called.push(effect.event);
    }

    /// Yields a HIP copy if all of it has ended.
    fn close_copy(&mut self, cause: EventId) -> io::Result<()> {
        let Some(&OpenCopy { described: Some(mut work), running: 0, untimed, span, engine, queue }) =
            self.copies.get(&cause)
        else {
            return Ok(());
        };
        self.copies.remove(&cause);
        if let timeline::WorkKind::Copy(transfer) = &mut work.kind {
            transfer.engine = engine.or(Some(Engine::Host));
        }
        work.span = span.or(work.span).filter(|_| !untimed);
        work.queue = queue.filter(|_| engine == Some(Engine::Kernel));
        self.sink.event(&Event::Work(work))
    }

    fn is_ready(&self, id: WorkId) -> bool {
        self.work.get(&id).is_some_and(|(_, work)| match &work.kind {
            WorkKind::Dispatch(d) => self.queues.contains_key(&d.queue) && self.kernels.contains_key(&d.kernel),
            WorkKind::Barrier(barrier) => self.queues.contains_key(&barrier.queue),
            WorkKind::Dma(_) => true,
        })
    }

    fn end_work(&mut self, id: WorkId, span: Option<Span>) -> io::Result<()> {
        let Some((thread, work)) = self.work.remove(&id) else { return Ok(()) };
        let ((pid, tid), enqueued) = (self.who(thread), Some(self.timebase.ns(work.enqueued)));
        let (cause, pid, tid, stream) = (work.event, Some(pid), Some(tid), work.stream);
        let mut shown: timeline::Work =
            timeline::Work { cause, pid, tid, stream, enqueued, span, ..Default::default() };
        let device = |queue: QueueId| -> Option<Device> { self.queues.get(&queue).map(|queue| queue.device) };
        let copy: Option<timeline::Transfer> = match &work.kind {
            WorkKind::Dispatch(dispatch) => {
                let known = self.kernels.get(&dispatch.kernel);
                let resources = known.and_then(|known| known.0.resources);
                let is_copy: bool = known.is_some_and(|known| is_copy_kernel(&known.0.name));
                (shown.queue, shown.device) = (Some(dispatch.queue), device(dispatch.queue));
                let kind = timeline::WorkKind::Kernel(timeline::Kernel {
                    id: Some(dispatch.id),
                    name: known.map_or("", |known| &known.1),
                    mangled: known.map(|known| &*known.0.name),
                    grid: Some(dispatch.grid),
                    workgroup: Some(dispatch.workgroup.map(u32::from)),
                    vgprs: resources.map(|resources| resources.vgprs),
                    agprs: resources.map(|resources| resources.agprs),
                    sgprs: resources.map(|resources| resources.sgprs),
                    lds: Some(dispatch.lds),
                    scratch: Some(dispatch.scratch),
                    is_copy,
                });
                self.sink.event(&Event::Work(timeline::Work { kind, ..shown }))?;
                let (direction, bytes) = dispatch.copies.unzip();
                is_copy.then_some(timeline::Transfer {
                    direction,
                    bytes,
                    engine: Some(Engine::Kernel),
                    ..timeline::Transfer::default()
                })
            }
            WorkKind::Barrier(barrier) => {
                (shown.queue, shown.device, shown.signal) =
                    (Some(barrier.queue), device(barrier.queue), Some(barrier.signal));
                let kind = timeline::Barrier { kind: Some(barrier.kind), waits_for: barrier.waits_for };
                self.sink.event(&Event::Work(timeline::Work { kind: timeline::WorkKind::Barrier(kind), ..shown }))?;
                None
            }
            WorkKind::Dma(dma) => {
                shown.device = dma.device;
                Some(timeline::Transfer {
                    direction: Some(dma.direction),
                    bytes: Some(dma.bytes),
                    engine: Some(Engine::Dma),
                    ..timeline::Transfer::default()
                })
            }
        };
        match (piece_of(&work), copy) {
            (Some(cause), _) => {
                let open: &mut OpenCopy = self.copies.entry(cause).or_default();
                open.running = open.running.saturating_sub(1);
                if let Some(piece) = copy {
                    let widen = |a: Span, b: Span| Span { start: a.start.min(b.start), end: a.end.max(b.end) };
                    (open.span, open.untimed) =
                        (open.span.into_iter().chain(span).reduce(widen), open.untimed || span.is_none());
                    open.engine = open.engine.filter(|&engine| engine == Engine::Dma).or(piece.engine);
                    open.queue = open.queue.or(shown.queue);
                }
                self.close_copy(cause)
            }
            (None, Some(copy)) => {
                self.sink.event(&Event::Work(timeline::Work { kind: timeline::WorkKind::Copy(copy), ..shown }))
            }
            (None, None) => Ok(()),
        }
    }

    /// Yields the work that has ended, after a batch.
    pub fn flush(&mut self) -> io::Result<()> {
        for (id, span) in std::mem::take(&mut self.done) {
            if self.is_ready(id) {
                self.end_work(id, Some(span))?;
            } else if self.done.len() < MAX_WAITING {
                self.done.push((id, span));
            }
        }
        std::mem::take(&mut self.called).into_iter().try_for_each(|cause| self.close_copy(cause))?;
        self.sink.flush()
    }

    /// Yields what never ended, and what the run lacks, and finishes the sink.
    pub fn finish(mut self, problems: &[Problem]) -> io::Result<()> {
        std::mem::take(&mut self.done).into_iter().try_for_each(|(id, span)| self.end_work(id, Some(span)))?;
        let mut unfinished: Vec<(Ticks, WorkId)> = self.work.iter().map(|(&id, work)| (work.1.enqueued, id)).collect();
        unfinished.sort_by_key(|work| work.0);
        unfinished.into_iter().try_for_each(|(_, id)| self.end_work(id, None))?;
        let mut open: Vec<Marker<Ticks>> = std::mem::take(&mut self.ranges).into_values().collect();
        open.sort_by_key(|marker| marker.id);
        open.iter().try_for_each(|marker| self.marker(marker, None))?;
        for Problem { kind, count, message } in problems {
            self.sink.event(&Event::Problem(timeline::Problem { kind: *kind, count: *count, message }))?;
        }
        self.sink.finish()
    }
}

/// The HIP copy that this work may be a piece of.
fn piece_of(work: &Work<Ticks>) -> Option<EventId> {
    work.event.filter(|_| work.described && !matches!(work.kind, WorkKind::Barrier(_)))
}
