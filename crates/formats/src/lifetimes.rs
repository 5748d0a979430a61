//! Pairs allocations with their releases, which files hold as separate records in any order.

use std::io;

use hiptracer_model::timeline::{Allocation, Event, Sink};
use hiptracer_model::{Device, EventId, MemoryKind, Pid};

use crate::sort::{Sorted, Sorter};

pub struct Lifetimes(Sorter);

impl Default for Lifetimes {
    fn default() -> Lifetimes {
        Lifetimes(Sorter::new(16 << 20))
    }
}

impl Lifetimes {
    /// Takes an allocation, whose end is not known yet.
    pub fn allocate(&mut self, memory: Allocation) -> io::Result<()> {
        let cause: u64 = memory.cause.map_or(u64::MAX, |cause| cause.0);
        let words: [u64; 4] =
            [cause, memory.device.map_or(u64::MAX, |device| device.0.into()), memory.kind as u64, memory.bytes];
        self.0.push([memory.pid.0.into(), memory.address, memory.start], words.map(u64::to_le_bytes).as_flattened())
    }

    pub fn free(&mut self, pid: Pid, address: u64, time: u64) -> io::Result<()> {
        self.0.push([pid.0.into(), address, time], &[])
    }

    /// Yields the allocations.
    pub fn finish(self, sink: &mut dyn Sink) -> io::Result<()> {
        let mut sorted: Sorted = self.0.sorted()?;
        let mut open: Option<Allocation> = None;
        while let Some(([pid, address, time], record)) = sorted.next_record()? {
            let pid = Pid(pid as u32);
            if let Some(memory) = open.take() {
                let is_freed: bool = record.is_empty() && (memory.pid, memory.address) == (pid, address);
                sink.event(&Event::Allocation(Allocation { end: is_freed.then_some(time), ..memory }))?;
            }
            if let Ok(words) = <[[u8; 8]; 4]>::try_from(record.as_chunks().0) {
                let [cause, device, kind, bytes] = words.map(u64::from_le_bytes);
                let cause = (cause != u64::MAX).then_some(EventId(cause));
                let device = device.try_into().ok().map(Device);
                let kind: MemoryKind = MemoryKind::ALL[kind as usize];
                open = Some(Allocation { cause, pid, device, kind, address, bytes, start: time, end: None });
            }
        }
        open.map_or(Ok(()), |memory| sink.event(&Event::Allocation(memory)))
    }
}
