//! Turns HIP calls into steps: what they did, in the few forms that timelines and replay need.
//!
//! Up to ROCm 6, every HIP call overwrites the thread's last error. So the agent's own calls come either just before
//! the program's, which overwrites it again, or just after one that succeeded.

mod memory;
mod snapshot;
mod transfer;

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hiptracer_model::{
    Allocation, Device, Effect, HipEvent, MemoryKind, Order, ProblemKind, Record, Source, Step, Stream,
};
use hiptracer_rocm::calls::CallId;
use hiptracer_rocm::hip::{Hip, PitchedPtr, Status};
use hiptracer_rocm::roles::{Extent, Memory, Role};

use crate::call::Returned;
use crate::frame::Frame;
use crate::placement::Steering;
use crate::session::Session;
use crate::thread::Thread;
use crate::{gpu, real};
use memory::Allocations;
use transfer::Described;

/// Copies can use registered memory, but replay does not provide it to kernels.
pub const REGISTERED_IN_KERNELS: &str = "replay does not support kernels that use memory from hipHostRegister";

#[derive(Default)]
pub struct State {
    functions: OnceLock<Option<Hip>>,
    pub allocations: Allocations,
    /// Whether any stream has ever been captured into a graph.
    captures: AtomicBool,
}

/// What has to be known before a call.
pub enum Prepared {
    Transfer(Described),
    /// It is taken off the list first, since once it is freed another thread may be given its address.
    Free(Allocation),
}

impl State {
    /// HIP's own functions, which have all been found by the time that one of them is called.
    fn functions(&self) -> Option<&Hip> {
        // SAFETY: these are the runtime's functions, and its library is kept loaded.
        self.functions
            .get_or_init(|| unsafe { Hip::new(|name| real::known(CallId::of(name.as_bytes())?)) }.ok())
            .as_ref()
    }

    /// Whether work on this stream only becomes part of a graph.
    fn is_capturing(&self, thread: &Thread, stream: Stream) -> bool {
        let mut status: u32 = 0;
        stream != Stream(0)
            && self.captures.load(Relaxed)
            // SAFETY: the stream is the one that the program is passing, and `status` is an output of that size.
            && self.functions().is_some_and(|hip| thread.muted(|| unsafe { (hip.stream_is_capturing)(stream.0, &mut status) }) == Status::SUCCESS)
            && status != 0
    }

    fn device(&self) -> Device {
        let mut device: i32 = 0;
        // SAFETY: `device` is an output of that size.
        let _ = self.functions().map(|hip| unsafe { (hip.get_device)(&mut device) });
        Device(device as u32)
    }
}

/// Which mappings are steered during a call.
#[inline]
pub fn steering(role: Role) -> Steering {
    if matches!(role, Role::Allocate { memory: Memory::Managed, .. }) { Steering::All } else { Steering::Reservations }
}

pub fn before(
    session: &'static Session,
    thread: &Thread,
    frame: &Frame,
    role: Role,
    stream: Stream,
) -> Option<Prepared> {
    let state: &State = &session.hip;
    match role {
        Role::Copy(_) | Role::Fill(_) if state.is_capturing(thread, stream) => None,
        Role::Copy(form) => transfer::copy(state, thread, frame, form).map(Prepared::Transfer),
        Role::Fill(form) => Some(Prepared::Transfer(transfer::fill(frame, form))),
        Role::Free => state.allocations.remove(frame.argument(0)).map(Prepared::Free),
        Role::BeginCapture => {
            state.captures.store(true, Relaxed);
            None
        }
        _ => None,
    }
}

pub fn after(
    session: &'static Session,
    thread: &Thread,
    frame: &Frame,
    role: Role,
    prepared: Option<Prepared>,
    call: &Returned,
) {
    let state: &State = &session.hip;
    let unreplayable = || {
        if session.is_for_replay() {
            session.problem(ProblemKind::Unreplayable, &format!("replay does not support {}", frame.call.name));
        }
    };
    let mut stream: Stream = call.stream;
    let step: Option<Step> = match (role, prepared) {
        (_, Some(Prepared::Free(allocation))) if !call.succeeded => {
            state.allocations.insert(allocation);
            None
        }
        _ if !call.succeeded => None,
        (Role::Allocate { memory, extent, flags }, _) => {
            let allocation: Option<Allocation> = allocation(frame, memory, extent, flags);
            allocation.into_iter().for_each(|allocation| state.allocations.insert(allocation));
            // A stream-ordered allocation may still be in use by earlier work.
            if session.is_for_replay() && memory == Memory::Device && !frame.call.is_async() {
                allocation.into_iter().for_each(|allocation| gpu::clear(thread, &allocation));
            }
            if memory == Memory::Mapped {
                unreplayable();
            }
            allocation.map(Step::Allocate)
        }
        (Role::DevicePointer, _) => {
            if session.is_for_replay() && state.allocations.kind_at(frame.argument(1)) == Some(MemoryKind::Registered) {
                session.problem(ProblemKind::Unreplayable, REGISTERED_IN_KERNELS);
            }
            None
        }
        (Role::Free, _) => Some(Step::Free { address: frame.argument(0), waits: !frame.call.is_async() }),
        (_, Some(Prepared::Transfer(described))) => {
            if session.is_for_replay()
                && let Source::Memory(source) = described.transfer.src
                && state.allocations.kind_at(source.address) == Some(MemoryKind::Managed)
            {
                let message: &str = "managed memory was copied, and what the CPU wrote there is not recorded";
                session.problem(ProblemKind::Unfaithful, message);
            }
            if session.settings.host_data {
                snapshot::take(session, thread, &described, call, frame.call.is_async());
            }
            Some(Step::Transfer(described.transfer))
        }
        (Role::Unsupported | Role::BeginCapture | Role::Copy(_) | Role::Fill(_), _) => {
            unreplayable();
            None
        }
        _ if session.is_for_replay() => order(frame, role, &mut stream).map(Step::Order),
        _ => None,
    };
    if let Some(step) = step.filter(|_| call.tracing) {
        let Returned { id: event, start, end, .. } = *call;
        thread.record(&Record::Effect(Effect {
            event,
            start,
            end,
            device: thread.muted(|| state.device()),
            stream,
            step,
        }));
    }
    // The program may end abruptly as soon as it knows that its work is done, so the times are taken now.
    let waited: bool =
        matches!(role, Role::SyncStream | Role::SyncDevice | Role::SyncEvent | Role::Free | Role::Copy(_));
    if waited && call.succeeded && !frame.call.is_async() {
        gpu::harvest();
    }
}

fn allocation(frame: &Frame, memory: Memory, extent: Extent, flags: Option<usize>) -> Option<Allocation> {
    let (address, bytes): (u64, u64) = match extent {
        Extent::Returned => (frame.output(0)?, frame.argument(1)),
        Extent::Given => (frame.argument(0), frame.argument(1)),
        Extent::Pitched => (frame.output(0)?, frame.output(1)?.saturating_mul(frame.argument(3))),
        Extent::Volume => {
            // SAFETY: that is the first parameter of this form.
            let (memory, [_, rows, slices]): (PitchedPtr, [u64; 3]) =
                (unsafe { frame.pointee(0) }?, frame.structure(1));
            (memory.address, memory.pitch.saturating_mul(rows).saturating_mul(slices))
        }
    };
    let kind: MemoryKind = match memory {
        Memory::Device => MemoryKind::Device,
        Memory::Pinned => MemoryKind::Pinned,
        Memory::Managed => MemoryKind::Managed,
        Memory::Registered => MemoryKind::Registered,
        Memory::Mapped => MemoryKind::Mapped,
    };
    Some(Allocation { kind, address, bytes, flags: flags.map_or(0, |position| frame.argument(position) as u32) })
}

/// The step of a call that orders work. If it creates a stream, that becomes `stream`.
fn order(frame: &Frame, role: Role, stream: &mut Stream) -> Option<Order> {
    let optional = |position: Option<usize>| position.map_or(0, |position| frame.argument(position));
    let event = |position: usize| HipEvent(frame.argument(position));
    Some(match role {
        Role::CreateStream(flags, priority) => {
            *stream = Stream(frame.output(0)?);
            Order::CreateStream { flags: optional(flags) as u32, priority: optional(priority) as i32 }
        }
        Role::DestroyStream => Order::DestroyStream,
        Role::SyncStream => Order::SyncStream,
        Role::SyncDevice => Order::SyncDevice,
        Role::CreateEvent(flags) => Order::CreateEvent(HipEvent(frame.output(0)?), optional(flags) as u32),
        Role::DestroyEvent => Order::DestroyEvent(event(0)),
        Role::RecordEvent => Order::RecordEvent(event(0)),
        Role::SyncEvent => Order::SyncEvent(event(0)),
        Role::WaitEvent => Order::WaitEvent(event(1)),
        Role::Launch(Some(start)) if frame.argument(start) | frame.argument(start + 1) != 0 => {
            Order::LaunchEvents([event(start), event(start + 1)])
        }
        Role::EnablePeer => Order::EnablePeer(Device(frame.argument(0) as u32)),
        Role::SetLimit => Order::SetLimit(frame.argument(0) as u32, frame.argument(1)),
        _ => return None,
    })
}
