//! Turns a spool's entries into timeline events while the program runs. Each is yielded once it has ended.
//!
//! A thread's entries are in order, but those of different threads are not. So work waits here for its ending, its
//! queue and its kernel, and an ending for its work.

use std::io;

use hiptracer_model::timeline::{self, Domain, Event, Sink, Span};
use hiptracer_model::{
    CopyAssembler, CopyWork, Dispatch, EventId, Kernel, KernelId, Marker, MarkerId, Pid, Problem, ProcessId, QueueId,
    Record, Resources, Stream, ThreadId, Ticks, Tid, Work, WorkId, WorkKind, is_copy_kernel, is_runtime_kernel,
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

pub struct Live {
    sink: LiveSink,
    pub timebase: Timebase,
    /// Whether kernels' names are demangled.
    pub demangles: bool,
    shapes: Shapes,
    processes: FxHashMap<ProcessId, Pid>,
    /// It also has the threads and the queues.
    assembler: CopyAssembler,
    /// Each with its demangled name.
    kernels: FxHashMap<KernelId, (Kernel, String)>,
    /// The kernel that each thread last dispatched, and the call that it was in.
    launched: FxHashMap<ThreadId, (EventId, KernelId)>,
    work: FxHashMap<WorkId, (ThreadId, Work<u64>)>,
    done: Vec<(WorkId, Span)>,
    ranges: FxHashMap<MarkerId, Marker<Ticks>>,
    range_ends: FxHashMap<MarkerId, Ticks>,
}

impl Live {
    pub fn new(mut sink: LiveSink, timebase: Timebase) -> io::Result<Live> {
        sink.event(&Event::Epoch(clock::wall_ns().saturating_sub(clock::now_ns())))?;
        Ok(Live {
            sink,
            timebase,
            demangles: true,
            shapes: Shapes::new(),
            processes: FxHashMap::default(),
            assembler: CopyAssembler::default(),
            kernels: FxHashMap::default(),
            launched: FxHashMap::default(),
            work: FxHashMap::default(),
            done: Vec::new(),
            ranges: FxHashMap::default(),
            range_ends: FxHashMap::default(),
        })
    }

    fn pid_and_tid(&self, thread: ThreadId) -> (Pid, Tid) {
        let Some(thread) = self.assembler.threads.get(&thread) else { return Default::default() };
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
        let (pid, tid) = self.pid_and_tid(thread);
        let domain: Domain = function.domain();
        let start: u64 = self.timebase.ns(start);
        timeline::Call { id: Some(id), domain, name: function.name, pid, tid, start, ..Default::default() }
    }

    /// Yields a call that its thread never returned from.
    pub fn open_call(&mut self, open: &OpenCall) -> io::Result<()> {
        let call: timeline::Call = self.bare_call(open.thread, open.call.call(), open.id, open.start);
        self.sink.event(&Event::Call(call))
    }

    fn call(&mut self, thread: ThreadId, entry: &CallEntry) -> io::Result<()> {
        let head = entry.head;
        let function: &Call = entry.head.call.call();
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
                let pid = Pid(process.pid);
                let host = Some(&*process.host);
                let command = Some(&*process.command);
                self.processes.insert(process.id, pid);
                self.sink.event(&Event::Process(timeline::Process { pid, host, rank: process.rank, command }))?;
            }
            Record::Gpu(gpu) => {
                let pid = Some(self.pid_and_tid(thread).0);
                let name = Some(&*gpu.name);
                let target = Some(&*gpu.target);
                let device = gpu.device;
                let compute_units = gpu.compute_units;
                self.sink.event(&Event::Gpu(timeline::Gpu { pid, device, name, target, compute_units }))?;
            }
            Record::Sample(_) | Record::Runtime(_) | Record::Stack(..) | Record::LeftOut(..) => {}
            Record::LeavingOut(..) | Record::UntracedCollective(_) => {}
            Record::Membership(_) | Record::Collective(_) | Record::CollectiveKernel(..) => {}
            Record::Retired(_) => {}
            Record::RangeStack(_) | Record::GraphKernel(..) => {}
            Record::Thread(new) => drop(self.assembler.threads.insert(new.id, *new)),
            Record::Queue(queue) => drop(self.assembler.queues.insert(queue.id, *queue)),
            Record::Kernel(kernel) => {
                let name = if self.demangles {
                    hiptracer_codeobj::demangle(&kernel.name)
                } else {
                    kernel.name.as_str().into()
                };
                self.assembler.is_copy_kernel.insert(kernel.id, is_copy_kernel(&kernel.name));
                self.kernels.insert(kernel.id, (kernel.clone(), name.into()));
            }
            Record::Submitted(work) => {
                if let (Some(cause), WorkKind::Dispatch(dispatch)) = (work.event, &work.kind) {
                    self.launched.insert(thread, (cause, dispatch.kernel));
                }
                let work: Work<u64> = work.clone().converted(|ticks| self.timebase.ns(ticks));
                self.assembler.submitted(Some(thread), &work, None);
                self.work.insert(work.kind.id(), (thread, work));
            }
            Record::Done(done) => self.done.push((done.work, gpu_times(done, &mut self.timebase))),
            Record::Effect(effect) => self.assembler.effect(thread, &effect.converted(|ticks| self.timebase.ns(ticks))),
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
        let (pid, tid) = self.pid_and_tid(marker.thread);
        let message: &str = &timeline::text(&marker.message);
        let start = self.timebase.ns(marker.start);
        let end = end.map(|end| self.timebase.ns(end));
        self.sink.event(&Event::Marker(timeline::Marker { message, pid, tid, start, end, is_free: marker.is_free }))
    }

    fn copy(&mut self, copy: &CopyWork) -> io::Result<()> {
        let CopyWork { cause, device, queue, stream, span, direction, bytes, .. } = *copy;
        let (pid, tid) = copy.thread.map(|thread| self.pid_and_tid(thread)).unzip();
        let transfer = timeline::Transfer { direction, bytes, engine: Some(copy.engine), ..Default::default() };
        self.sink.event(&Event::Work(timeline::Work {
            cause,
            pid,
            tid,
            device,
            queue,
            stream,
            enqueued: Some(copy.enqueued),
            span,
            signal: None,
            kind: timeline::WorkKind::Copy(transfer),
        }))
    }

    fn ended_copies(&mut self) -> io::Result<()> {
        self.assembler.updates().iter().filter(|it| it.has_just_ended).try_for_each(|update| self.copy(&update.copy))
    }

    /// Whether this work has come, and so have the queue and the kernel that it names.
    fn is_ready(&self, id: WorkId) -> bool {
        self.work.get(&id).is_some_and(|(_, work)| match &work.kind {
            WorkKind::Dispatch(d) => {
                self.assembler.queues.contains_key(&d.queue) && self.kernels.contains_key(&d.kernel)
            }
            WorkKind::Barrier(barrier) => self.assembler.queues.contains_key(&barrier.queue),
            WorkKind::Dma(_) => true,
        })
    }

    /// Yields a dispatch or a barrier. A DMA transfer is yielded only as part of its copy.
    fn end_work(&mut self, id: WorkId, span: Option<Span>) -> io::Result<()> {
        let Some((thread, work)) = self.work.remove(&id) else { return Ok(()) };
        span.into_iter().for_each(|span| self.assembler.done(id, span));
        let (queue, signal, kind): (QueueId, Option<u64>, timeline::WorkKind) = match &work.kind {
            WorkKind::Dispatch(dispatch) => {
                (dispatch.queue, None, timeline::WorkKind::Kernel(kernel(dispatch, self.kernels.get(&dispatch.kernel))))
            }
            WorkKind::Barrier(barrier) => {
                let kind = timeline::Barrier { kind: Some(barrier.kind), waits_for: barrier.waits_for };
                (barrier.queue, Some(barrier.signal), timeline::WorkKind::Barrier(kind))
            }
            WorkKind::Dma(_) => return Ok(()),
        };
        let (pid, tid) = self.pid_and_tid(thread);
        self.sink.event(&Event::Work(timeline::Work {
            cause: work.event,
            pid: Some(pid),
            tid: Some(tid),
            device: self.assembler.queues.get(&queue).map(|queue| queue.device),
            queue: Some(queue),
            stream: work.stream,
            enqueued: Some(work.enqueued),
            span,
            signal,
            kind,
        }))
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
        self.ended_copies()?;
        self.sink.flush()
    }

    /// Yields what never ended, and what the run lacks, and finishes the sink.
    pub fn finish(mut self, problems: &[Problem]) -> io::Result<()> {
        std::mem::take(&mut self.done).into_iter().try_for_each(|(id, span)| self.end_work(id, Some(span)))?;
        let mut unfinished: Vec<(u64, WorkId)> = self.work.iter().map(|(&id, work)| (work.1.enqueued, id)).collect();
        unfinished.sort_by_key(|work| work.0);
        unfinished.into_iter().try_for_each(|(_, id)| self.end_work(id, None))?;
        self.ended_copies()?;
        self.assembler.unended().iter().try_for_each(|copy| self.copy(copy))?;
        let mut open: Vec<Marker<Ticks>> = std::mem::take(&mut self.ranges).into_values().collect();
        open.sort_by_key(|marker| marker.id);
        open.iter().try_for_each(|marker| self.marker(marker, None))?;
        for Problem { kind, count, message } in problems {
            self.sink.event(&Event::Problem(timeline::Problem { kind: *kind, count: *count, message }))?;
        }
        self.sink.finish()
    }
}

/// A dispatch as the timeline has it, given its kernel and that kernel's demangled name.
fn kernel<'a>(dispatch: &Dispatch, known: Option<&'a (Kernel, String)>) -> timeline::Kernel<'a> {
    let mangled: Option<&str> = known.map(|(kernel, _)| kernel.name.as_str());
    let resources: Option<Resources> = known.and_then(|(kernel, _)| kernel.resources);
    timeline::Kernel {
        id: Some(dispatch.id),
        name: known.map_or("", |(_, demangled)| demangled),
        mangled,
        grid: Some(dispatch.grid),
        workgroup: Some(dispatch.workgroup.map(u32::from)),
        vgprs: resources.map(|resources| resources.vgprs),
        agprs: resources.map(|resources| resources.agprs),
        sgprs: resources.map(|resources| resources.sgprs),
        lds: Some(dispatch.lds),
        scratch: Some(dispatch.scratch),
        is_copy: mangled.is_some_and(is_copy_kernel),
    }
}
