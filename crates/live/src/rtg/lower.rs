//! Turns events into the records that rtg_tracer would have written for them.

use std::io;

use hiptracer_model::timeline::{self, Domain, Engine, Event, Problem, Span, Work, WorkKind};
use hiptracer_model::{BarrierKind, Pid, ProblemKind, QueueId};
use rustc_hash::FxHashMap;

use super::record::{Api, Call, Operation, Packet, PacketKind, Profile, ProfileKind, Range, Record, Side, Thread};

/// Which lines are written, and how much they say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// Only `profile:` lines, as with `HCC_PROFILE`.
    pub hcc: bool,
    /// HIP calls have their arguments. HSA calls always do.
    pub hip_arguments: bool,
    /// A packet also has a line for when it was enqueued.
    pub host_lines: bool,
    /// Kernels and barriers are written.
    pub packets: bool,
    /// Copies are written.
    pub copies: bool,
}

impl Style {
    /// All that the ordinary lines can hold.
    pub const FULL: Style = Style { hcc: false, hip_arguments: true, host_lines: true, packets: true, copies: true };
    /// `profile:` lines.
    pub const HCC: Style = Style { hcc: true, ..Style::FULL };
}

/// Turns events into records, and numbers packets, devices and queues as rtg_tracer does.
#[derive(Default)]
pub struct Lower {
    style: Style,
    packets: u64,
    /// The number that each process's GPU has in `profile:` lines, which have no pid.
    devices: FxHashMap<(Option<Pid>, u32), u32>,
    /// The number that each queue has on its device.
    queues: FxHashMap<(Option<Pid>, u32, QueueId), u32>,
    last_queues: FxHashMap<u32, u32>,
    sequences: FxHashMap<(u32, u32), u64>,
    untimed: u64,
}

impl Lower {
    /// Begins a trace in this style.
    pub fn new(style: Style) -> Lower {
        Lower { style, ..Lower::default() }
    }

    /// What had no end, and so no line.
    pub fn left_out(&self) -> Option<Problem<'static>> {
        let message: &str = "calls, ranges or pieces of work have no end, which a line needs, and are left out";
        (self.untimed > 0).then_some(Problem { kind: ProblemKind::Unmeasured, count: self.untimed, message })
    }

    /// Gives `take` the records of an event, which may have none.
    pub fn event(&mut self, event: &Event, mut take: impl FnMut(&Record) -> io::Result<()>) -> io::Result<()> {
        match event {
            Event::Work(work) if self.is_shown(work) && self.style.hcc => match work.span {
                Some(span) => return take(&Record::Profile(self.profile(work, span))),
                None => self.untimed += 1,
            },
            Event::Work(work) if self.is_shown(work) => return self.packet(work, take),
            _ if self.style.hcc => {}
            Event::Call(call) => match call.end {
                Some(end) => return take(&Record::Call(self.call(call, end))),
                None => self.untimed += 1,
            },
            Event::Marker(marker) => match marker.end.map(|end| end.saturating_sub(marker.start)) {
                Some(duration) => {
                    let thread = Thread { pid: marker.pid, tid: marker.tid };
                    let message = marker.message.as_bytes();
                    let duration: Option<u64> = (duration > 0).then_some(duration);
                    return take(&Record::Range(Range { thread, message, start: marker.start, duration }));
                }
                None => self.untimed += 1,
            },
            _ => {}
        }
        Ok(())
    }

    /// rtg_tracer sees what HSA sees: a copy by a kernel is that kernel, and a copy by the CPU is no work at all.
    fn is_shown(&self, work: &Work) -> bool {
        match work.kind {
            WorkKind::Copy(copy) => self.style.copies && copy.engine.is_none_or(|engine| engine == Engine::Dma),
            WorkKind::Kernel(_) | WorkKind::Barrier(_) => self.style.packets,
        }
    }

    fn call<'a>(&self, call: &timeline::Call<'a>, end: u64) -> Call<'a> {
        let api: Api = if matches!(call.domain, Domain::Hsa | Domain::Kfd) { Api::Hsa } else { Api::Hip };
        Call {
            api,
            thread: Thread { pid: call.pid, tid: call.tid },
            name: call.name.as_bytes(),
            args: call.args.filter(|_| api == Api::Hsa || self.style.hip_arguments).map(str::as_bytes),
            kernel: call.kernel.filter(|_| api == Api::Hip).map(str::as_bytes),
            status: call.status,
            span: Span { start: call.start, end },
        }
    }

    fn packet(&mut self, work: &Work, mut take: impl FnMut(&Record) -> io::Result<()>) -> io::Result<()> {
        let (kind, workgroup, grid) = match &work.kind {
            WorkKind::Kernel(kernel) => (PacketKind::Dispatch(kernel.name.as_bytes()), kernel.workgroup, kernel.grid),
            WorkKind::Barrier(barrier) if barrier.kind == Some(BarrierKind::Value) => {
                (PacketKind::Vendor(barrier.waits_for[0]), None, None)
            }
            WorkKind::Barrier(barrier) => (PacketKind::Barrier(barrier.waits_for), None, None),
            WorkKind::Copy(_) => (PacketKind::Copy([0; 5]), None, None),
        };
        let is_queued: bool = !matches!(kind, PacketKind::Copy(_));
        let id: u64 = if is_queued { self.packets } else { 0 };
        self.packets += u64::from(is_queued);
        let thread = Thread { pid: work.pid.unwrap_or_default(), tid: work.tid.unwrap_or_default() };
        let queue = work.queue.unwrap_or_default().0;
        let agent = work.device.unwrap_or_default().0.into();
        let workgroup = workgroup.unwrap_or_default();
        let grid = grid.unwrap_or_default();
        let signal = work.signal.unwrap_or_default();
        let enqueued: Option<u64> = work.enqueued.filter(|_| is_queued && self.style.host_lines);
        self.untimed += u64::from(work.span.is_none());
        [enqueued.map(|tick| Side::Host { tick, workgroup, grid }), work.span.map(Side::Gpu)]
            .into_iter()
            .flatten()
            .try_for_each(|side| take(&Record::Packet(Packet { thread, queue, agent, signal, id, kind, side })))
    }

    /// Ranks each call their own GPU 0. Taken for one, their kernels would overlap, and rpt would drop that time.
    fn device(&mut self, work: &Work) -> u32 {
        let key: (Option<Pid>, u32) = (work.pid, work.device.unwrap_or_default().0);
        if let Some(&number) = self.devices.get(&key) {
            return number;
        }
        let is_free = |number: &u32| !self.devices.values().any(|taken| taken == number);
        let number: u32 = [key.1].into_iter().chain(0..).find(is_free).unwrap_or(key.1);
        *self.devices.entry(key).or_insert(number)
    }

    fn profile<'a>(&mut self, work: &Work<'a>, span: Span) -> Profile<'a> {
        let (kind, name, bytes): (ProfileKind, &[u8], Option<u64>) = match &work.kind {
            WorkKind::Kernel(kernel) => (ProfileKind::Kernel, kernel.name.as_bytes(), None),
            WorkKind::Barrier(_) => (ProfileKind::Barrier, b"", None),
            WorkKind::Copy(copy) => {
                (ProfileKind::Copy, copy.direction.map_or("UnknownCopy", |way| way.name()).as_bytes(), copy.bytes)
            }
        };
        let device: u32 = self.device(work);
        let queue: u32 = work.queue.map_or(0, |queue| {
            let number = || *self.last_queues.entry(device).and_modify(|last| *last += 1).or_default();
            *self.queues.entry((work.pid, device, queue)).or_insert_with(number)
        });
        let sequence: u64 = *self.sequences.entry((device, queue)).and_modify(|last| *last += 1).or_default();
        Profile { kind, name, span, id: Some(Operation { device, queue, sequence }), bytes, ..Profile::default() }
    }
}
