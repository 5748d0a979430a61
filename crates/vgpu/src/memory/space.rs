//! A device's page table.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use hiptracer_exec::{Memory, Region};
use rustix::io::Errno;

use super::host::{self, Protection};
use super::ranges::RangeMap;
use super::store::{Buffer, View};
use crate::sys::PAGE;

/// How much shared virtual memory is checked at once: a balance between the number of checks and their cost.
const SVM_WINDOW: u64 = 8 << 20;

/// The end of the device's addresses, and of the program's.
pub const ADDRESS_LIMIT: u64 = 1 << 47;

/// Checks that `size` bytes from `start` are one or more whole pages that can be mapped.
pub fn page_range(start: u64, size: u64) -> Result<Range<u64>, Errno> {
    let is_aligned = size != 0 && (start | size).is_multiple_of(PAGE);
    let end = start.checked_add(size).filter(|&end| is_aligned && end <= ADDRESS_LIMIT);
    end.map(|end| start..end).ok_or(Errno::INVAL)
}

#[derive(Clone)]
enum Backing {
    Buffer(Arc<View>),
    /// The program's pages, which the runtime unmaps from the device before it frees them.
    Pinned,
    /// The program's pages, which may vanish without a word: the kernel learns of that from `munmap` itself.
    Shared,
}

/// What a range of device addresses stands for.
#[derive(Clone)]
pub struct Mapping {
    /// The host address less the device address, wrapping.
    shift: u64,
    writable: bool,
    backing: Backing,
}

impl Mapping {
    /// Puts the byte at `offset` of `buffer` at the device address `address`.
    pub fn buffer(address: u64, buffer: &Buffer, offset: u64, writable: bool) -> Mapping {
        let shift = (buffer.view.address as u64 + offset).wrapping_sub(address);
        Mapping { shift, writable, backing: Backing::Buffer(buffer.view.clone()) }
    }

    /// Puts the program's byte at `host` at the device address `address`.
    pub fn pinned(address: u64, host: u64, writable: bool) -> Mapping {
        Mapping { shift: host.wrapping_sub(address), writable, backing: Backing::Pinned }
    }

    /// Shows the program's memory at its own addresses.
    pub fn shared(writable: bool) -> Mapping {
        Mapping { shift: 0, writable, backing: Backing::Shared }
    }
}

/// A translation: device addresses whose host memory can be accessed.
#[derive(Clone)]
pub struct Window {
    pub range: Range<u64>,
    mapping: Mapping,
}

impl Window {
    /// Where the device address `address`, which lies in the window, is on the host.
    pub fn host(&self, address: u64) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(address.wrapping_add(self.mapping.shift) as usize)
    }

    pub fn writable(&self) -> bool {
        self.mapping.writable
    }

    /// Whether the window can go stale with no change of [`AddressSpace::generation`].
    pub fn is_transient(&self) -> bool {
        matches!(self.mapping.backing, Backing::Shared)
    }

    /// Narrows a window on shared virtual memory to pages around `address` that the program still has.
    fn confirm(mut self, address: u64) -> Option<Window> {
        let block = address - address % SVM_WINDOW;
        let page = address - address % PAGE;
        self.range = self.range.start.max(block)..self.range.end.min(block + SVM_WINDOW);
        if !host::allows(&self.range, Protection::Writable) {
            self.range = page..page + PAGE;
            self.mapping.writable &= host::probe_page(page)? == Protection::Writable;
        }
        Some(self)
    }
}

/// Everything that one device can reach.
#[derive(Default)]
pub struct AddressSpace {
    table: RwLock<RangeMap<Mapping>>,
    generation: AtomicU64,
}

impl AddressSpace {
    fn read(&self) -> RwLockReadGuard<'_, RangeMap<Mapping>> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies `change`, which returns whether it took any translation away.
    fn change(&self, change: impl FnOnce(&mut RangeMap<Mapping>) -> bool) {
        if change(&mut self.table.write().unwrap_or_else(PoisonError::into_inner)) {
            self.generation.fetch_add(1, Ordering::Release);
        }
    }

    /// Maps `range`, which must lie within what backs `mapping`.
    pub fn map(&self, range: Range<u64>, mapping: Mapping) {
        self.change(|table| table.insert(range, mapping));
    }

    pub fn unmap(&self, range: Range<u64>) {
        self.change(|table| table.remove(range));
    }

    /// A number that changes whenever an earlier translation stops being true.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub fn window(&self, address: u64) -> Option<Window> {
        let window = self.read().get(address).map(|(range, mapping)| Window { range, mapping: mapping.clone() })?;
        if window.is_transient() { window.confirm(address) } else { Some(window) }
    }

    /// The mapped range that holds `address`, or else the one closest to it.
    pub fn nearest(&self, address: u64) -> Option<Range<u64>> {
        let table = self.read();
        let neighbours = [table.at_or_below(address), table.at_or_above(address)];
        let distance = |range: &Range<u64>| range.start.saturating_sub(address).max(address.saturating_sub(range.end));
        neighbours.into_iter().flatten().map(|(range, _)| range).min_by_key(distance)
    }
}

impl Memory for AddressSpace {
    fn translate(&self, address: u64) -> Option<Region> {
        let window = self.window(address)?;
        let host = window.host(window.range.start);
        let writable = window.writable();
        let owner = match window.mapping.backing {
            Backing::Buffer(view) => view as _,
            Backing::Pinned | Backing::Shared => Arc::new(()) as _,
        };
        // SAFETY: a view stays mapped while it is held. The program's own pages were checked when they were pinned,
        // or just now, and a program that frees them under a running kernel has a use after free of its own.
        Some(unsafe { Region::new(window.range, host, writable, owner) })
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

    use super::*;

    #[test]
    fn shared_memory_follows_the_programs_protection() {
        let page = PAGE as usize;
        // SAFETY: only the new mapping is changed.
        let start = unsafe {
            let both = ProtFlags::READ | ProtFlags::WRITE;
            let pages = mmap_anonymous(std::ptr::null_mut(), 3 * page, both, MapFlags::PRIVATE).unwrap();
            mprotect(pages.byte_add(page), page, MprotectFlags::READ).unwrap();
            mprotect(pages.byte_add(2 * page), page, MprotectFlags::empty()).unwrap();
            pages.expose_provenance() as u64
        };
        let space = AddressSpace::default();
        space.map(start..start + 3 * PAGE, Mapping::shared(true));
        let writable = [0, 1, 2].map(|index| space.window(start + index * PAGE).map(|window| window.writable()));
        assert_eq!(writable, [Some(true), Some(false), None]);
    }
}
