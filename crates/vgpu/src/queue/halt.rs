//! Why a queue stops, and how the user and the runtime learn of it.

use std::fmt::Display;
use std::ops::Range;

use super::{Engine, Processor};
use crate::memory::{MemoryFault, Reason};
use crate::sys::report;

/// What the runtime stores in the inactive signal after its error callback has returned.
const ERROR_HANDLED: i64 = -1;
/// A mapping further than this from a faulting address has nothing to do with it.
const NEIGHBOURHOOD: u64 = 16 << 20;

/// The codes with which the command processor reports errors on a queue's inactive signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum QueueError {
    InvalidDispatch = 0x2,
    InvalidPacket = 0x20,
    InvalidVendorPacket = 0x100,
    MemoryViolation = 0x2000_0000,
    IllegalInstruction = 0x4000_0000,
    Exception = 0x8000_0000,
}

/// The reason that a packet could not be run.
pub enum Halt {
    Destroyed,
    /// This reaches the runtime as a memory event.
    Memory(MemoryFault, String),
    /// This reaches the runtime as an error of the queue, if that is an AQL queue.
    Queue(QueueError, String),
}

impl Halt {
    pub fn queue_error(error: QueueError, message: impl Display) -> Halt {
        Halt::Queue(error, message.to_string())
    }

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
        let (events, place) = (&self.driver.events, format!("device {}, queue {}", self.device.id.0, self.id.0));
        match halt {
            Halt::Destroyed => return Err(halt),
            Halt::Memory(fault, message) => {
                report(format_args!("{place}: {message}{}", self.describe_surroundings(fault)));
                if events.memory_fault(self.device.id, fault) {
                    return self.wait_until(|_| Ok(events.is_fault_handled()));
                }
            }
            Halt::Queue(error, message) => {
                report(format_args!("{place}: {message}"));
                if self.engine == Engine::Aql {
                    let signal = self.notify_runtime(error as u64)?;
                    return self.wait_until(|queue| Ok(queue.load_signal(signal)? == ERROR_HANDLED));
                }
            }
        }
        // There is no way to tell the runtime. A chip would hang until a reset killed the process.
        std::process::abort()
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
