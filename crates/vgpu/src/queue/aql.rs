//! The command processor: HSA's Architected Queuing Language.
//!
//! Each packet completes before the next starts, so the barrier bit always holds.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use hiptracer_exec::Access;
use zerocopy::transmute;

use super::halt::{INVALID_PACKET, INVALID_VENDOR_PACKET};
use super::signal::Signal;
use super::{Halt, Processor};
use crate::memory::MemoryFault;

const PACKET_BYTES: u64 = 64;
const VENDOR: u8 = 0;
const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const VENDOR_PM4: u8 = 1;
const VENDOR_BARRIER_VALUE: u8 = 2;

/// Offsets in `amd_queue_t`.
pub mod field {
    pub const READ_INDEX: u64 = 128;
    pub const TMPRING_SIZE: u64 = 140;
    pub const SCRATCH_DESCRIPTOR: u64 = 144;
    pub const SCRATCH_BYTES_PER_LANE: u64 = 176;
    pub const PROPERTIES: u64 = 180;
    pub const INACTIVE_SIGNAL: u64 = 192;
}

const PROFILING: u32 = 1 << 3;

/// How far the host has let the processor go.
///
/// A producer advances the write index before it fills its slot, and some clear the whole slot first, which for a
/// moment makes it a vendor packet. So only the doorbell says that a packet is there. But producers ring in any order
/// and polling hears only the last, so the packets up to the write index at that time count too, once they look whole.
#[derive(Default)]
struct Progress {
    rung: u64,
    reserved: u64,
}

impl Processor {
    /// The device address of a field of the queue's `amd_queue_t`.
    pub(super) fn queue_field(&self, offset: u64) -> u64 {
        self.ring.read_pointer.wrapping_sub(field::READ_INDEX).wrapping_add(offset)
    }

    pub(super) fn queue_properties(&mut self) -> Result<u32, MemoryFault> {
        Ok(self.port.atomic32(self.queue_field(field::PROPERTIES), Access::Read)?.load(Ordering::Acquire))
    }

    /// Puts a request or an error on the signal that the runtime's handler for this queue waits on.
    pub(super) fn notify_runtime(&mut self, code: u64) -> Result<Signal, MemoryFault> {
        let signal = Signal(self.port.read(self.queue_field(field::INACTIVE_SIGNAL))?);
        self.store_signal(signal, code)?;
        Ok(signal)
    }

    pub(super) fn run_aql(&mut self) -> Result<Infallible, Halt> {
        let mut progress = Progress::default();
        let mut index: u64 = self.port.read(self.ring.read_pointer)?;
        loop {
            let slot = self.ring.base + index.wrapping_mul(PACKET_BYTES) % self.ring.size;
            self.wait_for_packet(index, slot, &mut progress)?;
            let packet: [u64; 8] = self.port.read(slot)?;
            if !self.has_failed {
                self.run_packet(&packet, index, slot).or_else(|halt| self.fail(halt))?;
            }
            self.retire(&packet, index, slot)?;
            self.doorbell.count_packet();
            index += 1;
        }
    }

    fn wait_for_packet(&mut self, index: u64, slot: u64, progress: &mut Progress) -> Result<(), Halt> {
        let header =
            |queue: &mut Self| queue.port.atomic32(slot, Access::Read).map(|word| word.load(Ordering::Acquire));
        let is_whole = |header: u32| header as u8 != INVALID && header != 0;
        loop {
            if index < progress.rung {
                // A later producer may have rung while this packet's is still writing.
                return self.wait_until(|queue| Ok(is_whole(header(queue)?)));
            }
            if index < progress.reserved && is_whole(header(self)?) {
                return Ok(());
            }
            progress.rung = progress.rung.max(self.wait_for_doorbell()?.saturating_add(1));
            progress.reserved = self.port.atomic64(self.ring.write_pointer, Access::Read)?.load(Ordering::Acquire);
            progress.rung = progress.rung.min(progress.reserved);
        }
    }

    fn run_packet(&mut self, &packet: &[u64; 8], index: u64, slot: u64) -> Result<(), Halt> {
        self.begin_packet()?;
        let completion = Signal::new(packet[7]);
        let is_timed = completion.is_some() && self.queue_properties()? & PROFILING != 0;
        let start = is_timed.then(|| self.driver.clock.ticks());

        let [kind, _, format, ..] = packet[0].to_le_bytes();
        match (kind, format) {
            (DISPATCH, _) => self.dispatch(&transmute!(packet), index, slot)?,
            (BARRIER_AND | BARRIER_OR, _) => self.barrier(&packet[1..6], kind == BARRIER_AND)?,
            (VENDOR, VENDOR_PM4) => self.run_pm4(&transmute!(packet))?,
            (VENDOR, VENDOR_BARRIER_VALUE) => self.barrier_value(&packet)?,
            (VENDOR, _) => return Err(Halt::Queue(INVALID_VENDOR_PACKET, format!("unknown vendor packet {format}"))),
            _ => return Err(Halt::Queue(INVALID_PACKET, format!("unknown AQL packet type {kind}"))),
        }

        if let (Some(signal), Some(start)) = (completion, start) {
            self.stamp_signal(signal, start, self.driver.clock.ticks())?;
        }
        Ok(())
    }

    fn retire(&mut self, packet: &[u64; 8], index: u64, slot: u64) -> Result<(), MemoryFault> {
        // The slot is released first: ROCr's intercept queue expects room when the signal of its barrier wakes it.
        self.port.atomic32(slot, Access::Write)?.store(INVALID.into(), Ordering::Release);
        self.port.atomic64(self.ring.read_pointer, Access::Write)?.store(index + 1, Ordering::Release);
        Signal::new(packet[7]).map_or(Ok(()), |signal| self.decrement_signal(signal))
    }

    /// Waits until all, or any, of the signals have each been seen at 0.
    fn barrier(&mut self, handles: &[u64], all: bool) -> Result<(), Halt> {
        let mut signals = handles.iter().copied().filter_map(Signal::new);
        if all {
            return signals.try_for_each(|signal| self.wait_until(|queue| Ok(queue.load_signal(signal)? == 0)));
        }
        self.wait_until(|queue| {
            let satisfied =
                signals.clone().try_fold(false, |any, signal| queue.load_signal(signal).map(|v| any || v == 0));
            Ok(satisfied? || signals.clone().next().is_none())
        })
    }

    fn barrier_value(&mut self, &[_, handle, reference, mask, condition, ..]: &[u64; 8]) -> Result<(), Halt> {
        let holds = match condition as u32 {
            0 => i64::eq,
            1 => i64::ne,
            2 => i64::lt,
            3 => i64::ge,
            other => return Err(Halt::Queue(INVALID_VENDOR_PACKET, format!("unknown condition {other}"))),
        };
        let Some(signal) = Signal::new(handle) else { return Ok(()) };
        self.wait_until(|queue| Ok(holds(&(queue.load_signal(signal)? & mask as i64), &(reference as i64))))
    }
}
