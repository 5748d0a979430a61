//! Checked access to a device's address space, for the thread of one queue.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64};

use hiptracer_exec::Access;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::space::{AddressSpace, Window};

const CACHED_WINDOWS: usize = 8;

/// An access that the device's page table refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{access} of {reason} address {address:#x}")]
pub struct MemoryFault {
    pub address: u64,
    pub access: Access,
    pub reason: Reason,
}

/// Why an access is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    Unmapped,
    ReadOnly,
    Misaligned,
}

/// A queue's way to memory. It remembers its last translations, so that a packet normally takes no lock.
pub struct Port {
    space: Arc<AddressSpace>,
    generation: u64,
    /// Oldest first. Each keeps its memory mapped on the host.
    windows: Vec<Window>,
}

impl Port {
    pub fn new(space: Arc<AddressSpace>) -> Port {
        Port { generation: space.generation(), space, windows: Vec::new() }
    }

    /// Forgets translations that hold only for the moment. Call it before each packet.
    pub fn refresh(&mut self) {
        self.windows.retain(|window| !window.is_transient());
    }

    fn window(&mut self, address: u64, access: Access) -> Result<&Window, MemoryFault> {
        let fault = |reason| MemoryFault { address, access, reason };
        let generation = self.space.generation();
        if generation != self.generation {
            self.generation = generation;
            self.windows.clear();
        }
        let index = match self.windows.iter().position(|window| window.range.contains(&address)) {
            Some(index) => index,
            None => {
                if self.windows.len() == CACHED_WINDOWS {
                    self.windows.remove(0);
                }
                self.windows.push(self.space.window(address).ok_or(fault(Reason::Unmapped))?);
                self.windows.len() - 1
            }
        };
        let window = &self.windows[index];
        if access == Access::Write && !window.writable() { Err(fault(Reason::ReadOnly)) } else { Ok(window) }
    }

    /// Calls `visit` with the host address, the offset and the size of each contiguous part of a range.
    fn each_part(
        &mut self,
        address: u64,
        length: usize,
        access: Access,
        mut visit: impl FnMut(*mut u8, usize, usize),
    ) -> Result<(), MemoryFault> {
        let mut done = 0;
        while done < length {
            let at = address.wrapping_add(done as u64);
            let window = self.window(at, access)?;
            let size = (length - done).min((window.range.end - at) as usize);
            visit(window.host(at), done, size);
            done += size;
        }
        Ok(())
    }

    pub fn read_bytes(&mut self, address: u64, out: &mut [u8]) -> Result<(), MemoryFault> {
        self.each_part(address, out.len(), Access::Read, |host, offset, size| {
            // SAFETY: the window has `size` readable bytes at `host`, and `out` is not device memory.
            unsafe { host.copy_to_nonoverlapping(out[offset..][..size].as_mut_ptr(), size) }
        })
    }

    pub fn read<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, MemoryFault> {
        let mut value = T::new_zeroed();
        self.read_bytes(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(&mut self, address: u64, value: &T) -> Result<(), MemoryFault> {
        let bytes = value.as_bytes();
        self.each_part(address, bytes.len(), Access::Write, |host, offset, size| {
            // SAFETY: the window has `size` writable bytes at `host`, and `bytes` is not device memory.
            unsafe { host.copy_from_nonoverlapping(bytes[offset..][..size].as_ptr(), size) }
        })
    }

    pub fn copy(&mut self, to: u64, from: u64, length: u64) -> Result<(), MemoryFault> {
        let mut done = 0;
        while done < length {
            let at = from.wrapping_add(done);
            // A copy of the window keeps the source mapped while the target is looked up.
            let source = self.window(at, Access::Read)?.clone();
            let part = (length - done).min(source.range.end - at);
            self.each_part(to.wrapping_add(done), part as usize, Access::Write, |host, offset, size| {
                // SAFETY: both windows cover these bytes, and the copy allows for overlap.
                unsafe { host.copy_from(source.host(at + offset as u64), size) }
            })?;
            done += part;
        }
        Ok(())
    }

    /// Fills `length` bytes with repeats of `pattern`.
    pub fn fill(&mut self, address: u64, pattern: u32, length: u64) -> Result<(), MemoryFault> {
        let block = [pattern; 1024];
        let block = block.as_bytes();
        (0..length).step_by(block.len()).try_for_each(|done| {
            self.write(address.wrapping_add(done), &block[..block.len().min((length - done) as usize)])
        })
    }

    /// Windows are made of whole pages, so an aligned word never leaves its window.
    fn word<T>(&mut self, address: u64, access: Access) -> Result<*mut T, MemoryFault> {
        if !address.is_multiple_of(size_of::<T>() as u64) {
            return Err(MemoryFault { address, access, reason: Reason::Misaligned });
        }
        Ok(self.window(address, access)?.host(address).cast())
    }

    /// The word at `address`. The caller may only load from it unless `access` is a write.
    pub fn atomic32(&mut self, address: u64, access: Access) -> Result<&AtomicU32, MemoryFault> {
        // SAFETY: the word is aligned, and its window stays in the cache while `self` is borrowed.
        self.word(address, access).map(|word| unsafe { AtomicU32::from_ptr(word) })
    }

    /// As [`Port::atomic32`].
    pub fn atomic64(&mut self, address: u64, access: Access) -> Result<&AtomicU64, MemoryFault> {
        // SAFETY: the word is aligned, and its window stays in the cache while `self` is borrowed.
        self.word(address, access).map(|word| unsafe { AtomicU64::from_ptr(word) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::{Buffer, Mapping, Store};

    /// Two writable pages from 0x1000, each a buffer of its own, and then a read-only one.
    fn three_pages() -> (Port, [Arc<Buffer>; 3]) {
        let store = Store::new().unwrap();
        let space = Arc::<AddressSpace>::default();
        let buffers = [0x1000, 0x2000, 0x3000].map(|address| {
            let buffer = store.allocate(0x1000, None).unwrap();
            space.map(address..address + 0x1000, Mapping::buffer(address, &buffer, 0, address != 0x3000));
            buffer
        });
        (Port::new(space), buffers)
    }

    #[test]
    fn accesses_run_from_one_buffer_into_the_next() {
        let (mut port, _buffers) = three_pages();
        port.fill(0x1ffc, 0x0403_0201, 8).unwrap();
        port.copy(0x1000, 0x1ffd, 6).unwrap();
        assert_eq!(port.read(0x1000), Ok([2u8, 3, 4, 1, 2, 3, 0]));
    }

    #[test]
    fn a_fault_names_the_first_bad_byte() {
        let (mut port, _buffers) = three_pages();
        assert_eq!(port.write(0x2ffc, &0u64).unwrap_err().to_string(), "write of read-only address 0x3000");
        assert_eq!(port.copy(0x1000, 0x3ff0, 32).unwrap_err().to_string(), "read of unmapped address 0x4000");
        assert_eq!(port.atomic64(0x1004, Access::Write).unwrap_err().reason, Reason::Misaligned);
    }

    #[test]
    fn unmapping_reaches_remembered_translations() {
        let (mut port, _buffers) = three_pages();
        assert_eq!(port.read(0x1000), Ok(0u8));
        port.space.unmap(0x1000..0x2000);
        assert_eq!(port.read::<u8>(0x1000).unwrap_err().reason, Reason::Unmapped);
    }
}
