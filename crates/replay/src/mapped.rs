//! Repeats virtual memory management with the runtime's own, so that two mappings of one memory stay one memory.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hiptracer_model::{Allocation, BLOCK_BYTES, Device, EventId, MemoryKind, PhysicalMemory, Virtual};
use hiptracer_rocm::hip_types::Access;

use crate::error::{Error, Result};
use crate::memory::{Block, Memory, Origin, Reach, misplaced};
use crate::runtime::{Handle, Runtime};

#[derive(Default)]
pub struct Mapped {
    /// The size of each reservation.
    reserved: BTreeMap<u64, u64>,
    /// The size of each mapping, and the call that made it.
    mappings: BTreeMap<u64, (u64, EventId)>,
    /// Each memory, and how many times the program holds it.
    physical: HashMap<PhysicalMemory, (Handle, u64)>,
}

impl Mapped {
    /// The range, if it lies in a reservation.
    fn checked(&self, address: u64, bytes: u64) -> Result<Range<u64>> {
        let holder = self.reserved.range(..=address).next_back();
        let end: Option<u64> =
            address.checked_add(bytes).filter(|end| holder.is_some_and(|(start, size)| end - start <= *size));
        end.map(|end| address..end).ok_or_else(|| Error::Unknown(format!("the {bytes} reserved bytes at {address:#x}")))
    }

    fn held(&mut self, memory: PhysicalMemory) -> Result<&mut (Handle, u64)> {
        self.physical.get_mut(&memory).ok_or_else(|| Error::Unknown(format!("the physical memory {memory}")))
    }

    pub fn repeat(&mut self, runtime: &Runtime, live: &mut Memory, step: Virtual, event: EventId) -> Result<()> {
        match step {
            Virtual::Reserve { address, bytes } => {
                // The runtime would align other addresses further on than is made sure to be free.
                let placed: u64 = if address.is_multiple_of(BLOCK_BYTES) { bytes.min(1 << 47) } else { 0 };
                let (got, answered) = runtime.placing(address, placed, || runtime.reserve(address, bytes));
                if got? != address {
                    return Err(misplaced(address, bytes, answered));
                }
                self.reserved.insert(address, bytes);
            }
            Virtual::Unreserve { address, .. } => {
                let bytes: u64 = self.reserved.get(&address).copied().unwrap_or_default();
                self.repeat(runtime, live, Virtual::Unmap { address, bytes }, event)?;
                self.reserved.remove(&address);
                runtime.unreserve(address, bytes)?;
            }
            Virtual::Create { memory, bytes, location } => {
                self.physical.insert(memory, (runtime.create_physical(bytes, location)?, 1));
            }
            Virtual::Retain(memory) => self.held(memory)?.1 += 1,
            Virtual::Release(memory) => {
                let (handle, uses) = self.held(memory)?;
                *uses = uses.saturating_sub(1);
                if let (handle, 0) = (*handle, *uses) {
                    self.physical.remove(&memory);
                    runtime.release_physical(handle)?;
                }
            }
            Virtual::Map { address, bytes, memory, offset } => {
                self.checked(address, bytes)?;
                runtime.map(address, bytes, self.held(memory)?.0, offset)?;
                self.mappings.insert(address, (bytes, event));
            }
            Virtual::Unmap { address, bytes } => {
                let range: Range<u64> = self.checked(address, bytes)?;
                live.unmap(range.clone());
                for (address, (bytes, _)) in self.mappings.extract_if(range, |_, _| true) {
                    runtime.wait_for_device().and_then(|()| runtime.unmap(address, bytes))?;
                }
            }
            Virtual::Access { address, bytes, location, flags } => {
                let range: Range<u64> = self.checked(address, bytes)?;
                runtime.set_access(address, bytes, Access { location, flags })?;
                for (&address, &(bytes, event)) in self.mappings.range(range).filter(|_| flags != 0) {
                    let allocation = Allocation { kind: MemoryKind::Mapped, address, bytes, flags: 0 };
                    let device = Device(location[1]);
                    live.admit(Block { allocation, device, reach: Reach::Hip, origin: Origin::Event(event) });
                }
            }
        }
        Ok(())
    }
}
