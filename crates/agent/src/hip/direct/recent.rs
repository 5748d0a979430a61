//! Finds the CPU's writes to device memory that the last kernels, fills and uploads used.
//!
//! A *window* is read when a wait leaves the GPUs idle, and again before the next work. A difference is the CPU's. A
//! window that is a whole allocation shows all that the CPU wrote there. A smaller one leaves the rest in doubt.

use std::collections::VecDeque;
use std::ops::Range;

use hiptracer_model::change::{Author, differing_runs};
use hiptracer_model::{Allocation, Order};

use super::{LARGEST_FOLLOWED, TOO_LARGE, device_allocation, read_with_cpu};
use crate::hip::site::Site;

/// How many pointers are kept, and how much is read at each.
const PLACES: usize = 8;
const PLACE_BYTES: u64 = 32;
/// An allocation of up to this size is a window as a whole, while there are such bytes left to read.
const LARGEST_WHOLE: u64 = 64 << 10;
/// The bytes of whole windows that are read after the start and after each write that is found. Reading across PCIe
/// is slow, and a program that writes directly does so from its first steps on.
const WHOLE_BYTES: u64 = 1 << 20;

const SHARED_AUTHORS: &str = "the CPU wrote straight to a device allocation that GPU work had used, so a replay \
    cannot be sure who wrote which of its bytes";

#[derive(Default)]
pub struct Recent {
    /// The places that the last work was given, newest last.
    places: VecDeque<Range<u64>>,
    /// How many of those the last kernel was given, if no other work and no wait has come since.
    newest: usize,
    /// What the windows held when the GPUs were last seen idle, if no work has come since.
    windows: Vec<(Range<u64>, Vec<u8>)>,
    /// How much of [`WHOLE_BYTES`] has been read.
    whole_bytes_read: u64,
}

/// The place at a pointer into an allocation.
pub fn place(pointer: u64, allocation: &Allocation) -> Range<u64> {
    pointer..allocation.span().end.min(pointer + PLACE_BYTES)
}

fn store_sample(site: &Site, address: u64, bytes: &[u8]) {
    site.change(site.now(), Author::Sample, address, bytes, std::slice::from_ref(&(0..bytes.len())));
}

/// Stores a window as the GPU left it, and then what the CPU changed in it.
fn store_write(site: &Site, address: u64, old: &[u8], new: &[u8]) {
    store_sample(site, address, old);
    site.change(site.now(), Author::Cpu, address, new, &differing_runs(old, new, 0));
}

/// Stores an allocation of which the CPU has changed one window. A replay checks the window as the GPU left it. If any
/// other byte then differs, the replay cannot tell a write of the CPU's from a kernel's wrong result.
fn adopt_in_doubt(site: &Site, allocation: &Allocation, address: u64, old: &[u8], new: &[u8]) {
    site.unfaithful(SHARED_AUTHORS);
    store_write(site, address, old, new);
    let Allocation { address, bytes, .. } = *allocation;
    site.order(Order::WatchRange { address, bytes });
    site.state.shared.adopt_all(site, allocation.span(), Author::GpuOrThread);
    site.order(Order::CompareRange { address, bytes });
}

impl Recent {
    /// Whether the windows have been read, and no work has come since.
    pub fn has_windows(&self) -> bool {
        !self.windows.is_empty()
    }

    /// Notes the places of some work, and says how many were kept.
    pub fn add(&mut self, places: impl Iterator<Item = Range<u64>>) -> usize {
        let mut new: Vec<Range<u64>> = Vec::new();
        for place in places {
            if new.len() < PLACES && !new.contains(&place) {
                new.push(place);
            }
        }
        let count: usize = new.len();
        self.windows.clear();
        self.newest = 0;
        self.places.retain(|place| !new.contains(place));
        self.places.extend(new);
        self.places.drain(..self.places.len().saturating_sub(PLACES));
        count
    }

    /// Notes the places of a kernel, whose results the CPU may go on to read.
    pub fn add_kernel(&mut self, places: impl Iterator<Item = Range<u64>>) {
        self.newest = self.add(places);
    }

    /// Runs before an allocation is freed.
    pub fn freed(&mut self, span: &Range<u64>) {
        self.places.retain(|place| !span.contains(&place.start));
        self.windows.retain(|(window, _)| !span.contains(&window.start));
    }

    /// Runs before a copy into an allocation. The copy may still be under way when the kernels have ended.
    pub fn overwriting(&mut self, target: &Range<u64>, allocation: &Allocation) {
        let unsettled: &Range<u64> = if allocation.bytes <= LARGEST_WHOLE { &allocation.span() } else { target };
        self.places.retain(|place| place.end <= unsettled.start || unsettled.end <= place.start);
        self.windows.clear();
    }

    /// Reads the windows. With `stores`, the last kernel's places are stored as samples.
    pub fn when_idle(&mut self, site: &Site, stores: bool) {
        let newest: usize = std::mem::take(&mut self.newest);
        for (age, place) in self.places.iter().rev().enumerate() {
            let Some(allocation) = device_allocation(site, place.start) else { continue };
            if site.state.shared.exposure(place).is_some() {
                continue;
            }
            if let Some(bytes) = (stores && age < newest).then(|| read_with_cpu(place.clone())).flatten() {
                store_sample(site, place.start, &bytes);
            }
            let whole: Range<u64> = allocation.span();
            if self.windows.iter().any(|(window, _)| *window == whole) {
                continue;
            }
            let is_whole: bool = allocation.bytes <= LARGEST_WHOLE && self.whole_bytes_read < WHOLE_BYTES;
            self.whole_bytes_read += if is_whole { allocation.bytes } else { 0 };
            let window: Range<u64> = if is_whole { whole } else { place.clone() };
            self.windows.extend(read_with_cpu(window.clone()).map(|bytes| (window, bytes)));
        }
    }

    /// Runs before any work is given to a GPU.
    pub fn before_work(&mut self, site: &Site) {
        self.newest = 0;
        for (window, old) in std::mem::take(&mut self.windows) {
            let Some(new) = read_with_cpu(window.clone()).filter(|new| *new != old) else { continue };
            let Some(allocation) = device_allocation(site, window.start) else { continue };
            if site.state.shared.exposure(&window).is_some() {
                continue;
            }
            self.whole_bytes_read = 0;
            site.order(Order::SyncDevice);
            if window == allocation.span() {
                site.state.shared.adopt(site, site.now(), window, Some(&old), Author::Cpu);
            } else if allocation.bytes <= LARGEST_FOLLOWED {
                adopt_in_doubt(site, &allocation, window.start, &old, &new);
            } else {
                store_write(site, window.start, &old, &new);
                site.unfaithful(TOO_LARGE);
            }
        }
    }
}
