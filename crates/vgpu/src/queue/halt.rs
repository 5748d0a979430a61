//! Why a queue stops, and how the user and the runtime learn of it.

use std::fmt::Display;

use super::Processor;
use crate::memory::MemoryFault;
use crate::sys::report;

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
    pub(super) fn complain(&self, message: &str) {
        report(format_args!("device {}, queue {}: {message}", self.device.id.0, self.id.0));
    }

    /// Reports why the queue's thread ends. The packet at fault never completes, and the runtime ends the process.
    pub(super) fn halt(&self, halt: Halt) {
        match halt {
            Halt::Destroyed => return,
            Halt::Memory(fault, message) => {
                self.complain(&(message + &self.describe_neighbour(fault.address)));
                if self.driver.events.memory_fault(self.device.id, fault) {
                    return;
                }
            }
            Halt::Queue(_, message) => self.complain(&message),
        }
        // There is no way to tell the runtime, as for a copy engine's bad packet. A chip would hang until a reset
        // killed the process.
        std::process::abort();
    }

    fn describe_neighbour(&self, address: u64) -> String {
        let Some(range) = self.device.space.nearest(address) else { return String::new() };
        let position = if address < range.start {
            format!("{} bytes before", range.start - address)
        } else if address >= range.end {
            format!("{} bytes after", address - range.end)
        } else {
            "inside".into()
        };
        format!("; the address is {position} the mapping {:#x}..{:#x}", range.start, range.end)
    }
}
