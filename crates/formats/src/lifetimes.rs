//! Pairs allocations with their releases, which files hold as separate records in any order.

use std::io;

use hiptracer_model::Pid;
use hiptracer_model::timeline::{Allocation, Event, Sink};

use crate::sort::Sorter;

/// By process, address and time: an allocation, or `None` for a release.
#[derive(Default)]
pub struct Lifetimes(Sorter);

impl Lifetimes {
    /// Takes an allocation, whose end is not known yet.
    pub fn allocate(&mut self, memory: Allocation) -> io::Result<()> {
        self.0.push_value([memory.pid.0.into(), memory.address, memory.start], &Some(memory))
    }

    pub fn free(&mut self, pid: Pid, address: u64, time: u64) -> io::Result<()> {
        self.0.push_value([pid.0.into(), address, time], &None::<Allocation>)
    }

    /// Yields the allocations.
    pub fn finish(mut self, sink: &mut dyn Sink) -> io::Result<()> {
        let mut open: Option<Allocation> = None;
        self.0.drain(&mut |[pid, address, time], value| {
            let Some(memory) = std::mem::replace(&mut open, value.get()?) else { return Ok(()) };
            let is_freed: bool = open.is_none() && (memory.pid, memory.address) == (Pid(pid as u32), address);
            sink.event(&Event::Allocation(Allocation { end: is_freed.then_some(time), ..memory }))
        })?;
        open.map_or(Ok(()), |memory| sink.event(&Event::Allocation(memory)))
    }
}
