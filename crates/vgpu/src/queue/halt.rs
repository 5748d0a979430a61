//! Why a queue stops, and how the user and the runtime learn of it.

use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hiptracer_exec::Access;

use super::{Engine, Processor};
use crate::events::{EventId, FaultStage};
use crate::memory::{MemoryFault, Reason};
use crate::sys::report;

/// The offset, in the header of a queue's save area, of the address of its exception word and of its event.
const EXCEPTION_TARGET: u64 = 24;
/// How long the runtime has to hear of a memory fault. ROCr 5.2's handler thread may spin without ever asking.
const PATIENCE: Duration = Duration::from_secs(3);
/// A mapping further than this from a faulting address has nothing to do with it.
const NEIGHBOURHOOD: u64 = 16 << 20;

/// An error that the command processor can report.
pub struct QueueError {
    /// Its bit in a queue's exception word.
    exception: u64,
    /// Its older code, on the inactive signal.
    inactive: u64,
}

pub const INVALID_DISPATCH: QueueError = QueueError { exception: 1 << 15, inactive: 0x2 };
pub const INVALID_PACKET: QueueError = QueueError { exception: 1 << 19, inactive: 0x20 };
pub const INVALID_VENDOR_PACKET: QueueError = QueueError { exception: 1 << 22, inactive: 0x100 };
pub const MEMORY_VIOLATION: QueueError = QueueError { exception: 1 << 5, inactive: 0x2000_0000 };
pub const ILLEGAL_INSTRUCTION: QueueError = QueueError { exception: 1 << 3, inactive: 0x4000_0000 };
pub const EXCEPTION: QueueError = QueueError { exception: 1 << 1, inactive: 0x8000_0000 };

/// The reason that a packet could not be run.
pub enum Halt {
    Destroyed,
    /// This reaches the runtime as a memory event.
    Memory(MemoryFault, String),
    /// This reaches the runtime as an error of the queue, if that is an AQL queue.
    Queue(QueueError, String),
}

impl Halt {
    /// Says what the queue was doing.
    pub fn during(mut self, activity: impl Display) -> Halt {
        if let Halt::Memory(_, message) | Halt::Queue(_, message) = &mut self {
            *message = format!("{activity}: {message}");
        }
        self
    }
}

impl From<MemoryFault> for Halt {
    fn from(fault: MemoryFault) -> Halt {
        Halt::Memory(fault, fault.to_string())
    }
}

impl Processor {
    /// Reports a packet's failure, and waits until the runtime has dealt with it, which most do by aborting.
    ///
    /// A chip would then stand still. This queue goes on retiring packets, without effect, because HIP 7 carries on
    /// with a sticky error, and some of its waits would never end.
    pub(super) fn fail(&mut self, halt: Halt) -> Result<(), Halt> {
        self.has_failed = true;
        let events = &self.driver.events;
        let place = format!("device {}, queue {}", self.device.id.0, self.id.0);
        match halt {
            Halt::Destroyed => return Err(halt),
            Halt::Memory(fault, message) => {
                report(format_args!("{place}: {message}{}", self.describe_surroundings(fault)));
                events.memory_fault(self.device.id, fault);
                let deadline = Instant::now() + PATIENCE;
                self.wait_until(|_| Ok(events.fault_stage() >= FaultStage::Heard || Instant::now() > deadline))?;
                if events.fault_stage() >= FaultStage::Heard {
                    return self.wait_until(|_| Ok(events.fault_stage() == FaultStage::Survived));
                }
            }
            Halt::Queue(error, message) => {
                report(format_args!("{place}: {message}"));
                if self.engine == Engine::Aql {
                    return self.raise(error);
                }
            }
        }
        // There is no way to tell the runtime. A chip would hang until a reset killed the process.
        std::process::abort()
    }

    /// Gives the runtime an error, and waits for the value that it stores once its error callback has returned.
    fn raise(&mut self, QueueError { exception, inactive }: QueueError) -> Result<(), Halt> {
        if !self.driver.queues.exceptions_enabled.load(Ordering::Relaxed) {
            let signal = self.notify_runtime(inactive)?;
            return self.wait_until(|queue| Ok(queue.load_signal(signal)? == -1));
        }
        let [word, event]: [u64; 2] = self.port.read(self.ring.save_area.wrapping_add(EXCEPTION_TARGET))?;
        self.port.atomic64(word, Access::Write)?.fetch_or(exception, Ordering::SeqCst);
        // A runtime that polls has no event.
        let _ = self.driver.events.set(EventId(event as u32));
        self.wait_until(|queue| Ok(queue.port.atomic64(word, Access::Read)?.load(Ordering::Acquire) == 0))
    }

    fn describe_surroundings(&self, MemoryFault { address, reason, .. }: MemoryFault) -> String {
        let nearest = self.device.space.nearest(address).filter(|_| reason == Reason::Unmapped);
        let Some(Range { start, end }) = nearest else { return String::new() };
        let (distance, side) = match address {
            _ if address < start => (start - address, "before"),
            _ if address >= end => (address - end, "after"),
            _ => return "; the program has freed or protected that memory".into(),
        };
        if distance > NEIGHBOURHOOD {
            return String::new();
        }
        format!("; the address is {distance} bytes {side} the mapping {start:#x}..{end:#x}")
    }
}
