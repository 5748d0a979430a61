//! Turns records into events.

use std::io;
use std::rc::Rc;

use hiptracer_live::rtg::record::{Api, Call, Packet, PacketKind, Profile, ProfileKind, Side};
use hiptracer_model::timeline::{self, Barrier, Domain, Engine, Event, Kernel, Sink, Transfer, Work, WorkKind, text};
use hiptracer_model::{BarrierKind, Device, Direction, DispatchId, EventId, Pid, QueueId};
use rustc_hash::FxHashMap;

use super::strace::{self, SystemCall};
use crate::ordered::Numbering;
use crate::symbols::{Symbol, Symbols};

/// rtg_tracer gives an agent's address. hiptracer gives the GPU's number, which is under this.
const NUMBERED_AGENTS: u64 = 4096;

/// Makes an event of each whole thing.
pub struct Events<'a> {
    pub sink: &'a mut dyn Sink,
    devices: FxHashMap<Pid, Numbering<u64>>,
    dispatches: u64,
    symbols: Symbols,
}

impl<'a> Events<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Events<'a> {
        Events { sink, devices: FxHashMap::default(), dispatches: 0, symbols: Symbols::default() }
    }

    /// Agents are numbered as they first appear in their process.
    pub fn device(&mut self, packet: &Packet) -> Device {
        if packet.agent < NUMBERED_AGENTS {
            return Device(packet.agent as u32);
        }
        Device(self.devices.entry(packet.thread.pid).or_default().of(&packet.agent) as u32)
    }

    /// rtg_tracer names a kernel's descriptor, which its demangler takes for a clone.
    fn symbol(&mut self, name: &[u8]) -> Rc<Symbol> {
        self.symbols.get(&text(name.strip_suffix(b" [clone .kd]").unwrap_or(name)))
    }

    pub fn call(&mut self, call: &Call, id: EventId) -> io::Result<()> {
        let args = call.args.map(text);
        let kernel = call.kernel.map(|name| self.symbol(name));
        self.sink.event(&Event::Call(timeline::Call {
            id: Some(id),
            domain: if call.api == Api::Hip { Domain::Hip } else { Domain::Hsa },
            name: &text(call.name),
            args: args.as_deref(),
            status: call.status,
            kernel: kernel.as_ref().map(|kernel| &*kernel.name),
            pid: call.thread.pid,
            tid: call.thread.tid,
            start: call.span.start,
            end: Some(call.span.end),
            ..Default::default()
        }))
    }

    pub fn system_call(&mut self, call: &SystemCall, pid: Option<Pid>) -> io::Result<()> {
        let name: &[u8] = strace::name(&call.text);
        let args = call.text[name.len()..].strip_prefix(b"(").and_then(|args| args.strip_suffix(b")")).map(text);
        self.sink.event(&Event::Call(timeline::Call {
            domain: Domain::Other,
            name: &text(name),
            args: args.as_deref(),
            pid: pid.unwrap_or_default(),
            tid: call.tid.unwrap_or_default(),
            start: call.span.start,
            end: Some(call.span.end),
            ..Default::default()
        }))
    }

    fn dispatch(&mut self, name: &[u8], kernel: Kernel, work: Work) -> io::Result<()> {
        self.dispatches += 1;
        let symbol = self.symbol(name);
        let id = Some(DispatchId(self.dispatches));
        let name: &str = &symbol.name;
        let mangled: Option<&str> = symbol.mangled.as_deref();
        self.sink.event(&Event::Work(Work { kind: WorkKind::Kernel(Kernel { id, name, mangled, ..kernel }), ..work }))
    }

    /// `host` is its host line, with the id of the call that wrote that, or 0.
    pub fn packet(&mut self, packet: &Packet, host: Option<(u64, Packet)>) -> io::Result<()> {
        let mut kernel = Kernel::default();
        let mut work = Work {
            pid: Some(packet.thread.pid),
            device: Some(self.device(packet)),
            queue: Some(QueueId(packet.queue)),
            span: if let Side::Gpu(span) = packet.side { Some(span) } else { None },
            signal: Some(packet.signal).filter(|&signal| signal != 0),
            ..Work::default()
        };
        if let Some((cause, Packet { thread, side: Side::Host { tick, workgroup, grid }, .. })) = host {
            (work.cause, work.tid, work.enqueued) =
                ((cause != 0).then_some(EventId(cause)), Some(thread.tid), Some(tick));
            [kernel.workgroup, kernel.grid] = [workgroup, grid].map(|sizes| (sizes != [0; 3]).then_some(sizes));
        }
        work.kind = match packet.kind {
            PacketKind::Dispatch(name) => return self.dispatch(name, kernel, work),
            PacketKind::Barrier(waits_for) => WorkKind::Barrier(Barrier { kind: None, waits_for }),
            PacketKind::Vendor(signal) => {
                WorkKind::Barrier(Barrier { kind: Some(BarrierKind::Value), waits_for: [signal, 0, 0, 0, 0] })
            }
            PacketKind::Copy(_) => {
                work.queue = None;
                WorkKind::Copy(Transfer { engine: Some(Engine::Dma), ..Transfer::default() })
            }
        };
        self.sink.event(&Event::Work(work))
    }

    pub fn profile(&mut self, profile: &Profile, pid: Option<Pid>) -> io::Result<()> {
        let work = Work {
            pid,
            device: profile.id.map(|id| Device(id.device)),
            queue: profile.id.filter(|_| !profile.kind.is_copy()).map(|id| QueueId(id.queue.into())),
            enqueued: profile.enqueued,
            span: Some(profile.span),
            ..Work::default()
        };
        let kind: WorkKind = match profile.kind {
            ProfileKind::Kernel => return self.dispatch(profile.name, Kernel::default(), work),
            ProfileKind::Barrier => WorkKind::Barrier(Barrier::default()),
            ProfileKind::Copy | ProfileKind::SlowCopy => WorkKind::Copy(Transfer {
                direction: Direction::ALL.into_iter().find(|way| profile.name.starts_with(way.name().as_bytes())),
                bytes: profile.bytes,
                ..Transfer::default()
            }),
        };
        self.sink.event(&Event::Work(Work { kind, ..work }))
    }
}
