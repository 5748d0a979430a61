//! Which track each event belongs on, and what that is called.

use hiptracer_model::timeline::{Allocation, Engine, Event, Transfer, Work, WorkKind};
use hiptracer_model::{Device, MemoryKind, Pid, QueueId, Stream, Tid};

/// A track within a process, in the order that they are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Problems,
    Ranges,
    Thread(Tid),
    Gpu(Option<Device>, Part),
    /// By its name.
    OtherMemory(&'static str),
}

/// A track of one GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Queue(QueueId),
    Stream(Stream),
    Kernels,
    Copies,
    CpuCopies,
    Unfinished,
    Depth(QueueId),
    Memory,
}

/// A place in a process, which some sources do not name for work.
pub type Track = (Option<Pid>, Place);

fn part(work: &Work) -> Part {
    match (work.kind, work.queue, work.stream) {
        _ if work.span.is_none() => Part::Unfinished,
        (WorkKind::Copy(Transfer { engine: Some(Engine::Host), .. }), ..) => Part::CpuCopies,
        (_, Some(queue), _) => Part::Queue(queue),
        (WorkKind::Copy(_), ..) => Part::Copies,
        (_, None, Some(stream)) => Part::Stream(stream),
        (_, None, None) => Part::Kernels,
    }
}

fn memory(allocation: &Allocation) -> Place {
    match allocation.kind {
        MemoryKind::Device | MemoryKind::Mapped => Place::Gpu(allocation.device, Part::Memory),
        MemoryKind::Pinned | MemoryKind::Registered => Place::OtherMemory("Pinned memory in use"),
        MemoryKind::Managed => Place::OtherMemory("Managed memory in use"),
        MemoryKind::Hsa => Place::OtherMemory("HSA pool memory in use"),
    }
}

/// The track that an event is drawn on, and the counter that it raises.
pub fn tracks(event: &Event) -> [Option<Track>; 2] {
    match event {
        Event::Call(call) => [Some((Some(call.pid), Place::Thread(call.tid))), None],
        Event::Marker(marker) if marker.is_free => [Some((Some(marker.pid), Place::Ranges)), None],
        Event::Marker(marker) => [Some((Some(marker.pid), Place::Thread(marker.tid))), None],
        Event::Work(work) => {
            [Some(part(work)), work.queue.map(Part::Depth)].map(|part| Some((work.pid, Place::Gpu(work.device, part?))))
        }
        Event::Allocation(allocation) => [None, Some((Some(allocation.pid), memory(allocation)))],
        _ => [None, None],
    }
}

impl Place {
    pub fn name(self) -> String {
        let (device, part): (Option<Device>, Part) = match self {
            Place::Problems => return "Missing from this trace".into(),
            Place::Ranges => return "Ranges".into(),
            Place::Thread(tid) => return format!("Thread {tid}"),
            Place::OtherMemory(name) => return name.into(),
            Place::Gpu(device, part) => (device, part),
        };
        let gpu: String = device.map_or("GPU".into(), |device| format!("GPU {device}"));
        // Perfetto sorts tracks by name, and in JSON traces puts a thread id straight after it.
        match part {
            Part::Queue(queue) => format!("{gpu} (queue {queue})"),
            Part::Stream(stream) => format!("{gpu} (stream {stream})"),
            Part::Kernels => format!("{gpu} kernels"),
            Part::Copies => format!("{gpu} copies"),
            Part::CpuCopies => format!("{gpu} copies by the CPU"),
            Part::Unfinished => format!("{gpu} not seen to finish"),
            Part::Depth(queue) => format!("{gpu} (queue {queue}) depth"),
            Part::Memory => format!("{gpu} memory in use"),
        }
    }
}
