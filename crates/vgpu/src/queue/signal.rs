//! HSA signals, as the command processor sees them (`amd_signal_t`).

use std::sync::atomic::{AtomicU64, Ordering};

use hiptracer_exec::Access;

use super::Processor;
use crate::events::EventId;
use crate::memory::MemoryFault;

const VALUE: u64 = 8;
const MAILBOX_AND_EVENT: u64 = 16;
const START_AND_END: u64 = 32;

/// A signal's device address.
#[derive(Clone, Copy)]
pub struct Signal(pub u64);

impl Signal {
    /// The signal that a packet's field names, unless that is 0.
    pub fn new(handle: u64) -> Option<Signal> {
        (handle != 0).then_some(Signal(handle))
    }

    fn field(self, offset: u64) -> u64 {
        self.0.wrapping_add(offset)
    }
}

impl Processor {
    pub(super) fn load_signal(&mut self, signal: Signal) -> Result<i64, MemoryFault> {
        Ok(self.port.atomic64(signal.field(VALUE), Access::Read)?.load(Ordering::Acquire) as i64)
    }

    pub(super) fn store_signal(&mut self, signal: Signal, value: u64) -> Result<(), MemoryFault> {
        self.change_signal(signal, |word| word.store(value, Ordering::SeqCst))
    }

    pub(super) fn decrement_signal(&mut self, signal: Signal) -> Result<(), MemoryFault> {
        self.change_signal(signal, |word| _ = word.fetch_sub(1, Ordering::SeqCst))
    }

    pub(super) fn stamp_signal(&mut self, signal: Signal, start: u64, end: u64) -> Result<(), MemoryFault> {
        self.port.write(signal.field(START_AND_END), &[start, end])
    }

    fn change_signal(&mut self, signal: Signal, change: impl FnOnce(&AtomicU64)) -> Result<(), MemoryFault> {
        // These are read first, since the owner may free the signal as soon as its value changes.
        let [mailbox, event]: [u64; 2] = self.port.read(signal.field(MAILBOX_AND_EVENT))?;
        change(self.port.atomic64(signal.field(VALUE), Access::Write)?);
        if mailbox != 0 {
            // For the same reason the event may be gone, and then nobody waits for it.
            let _ = self.driver.events.set(EventId(event as u32));
        }
        self.driver.queues.waker.signal_changed();
        Ok(())
    }
}
