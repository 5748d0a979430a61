//! The program's allocations.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hiptracer_model::{Allocation, MemoryKind};

use crate::guest::lock;

/// The program's live allocations, by address.
#[derive(Default)]
pub struct Allocations {
    live: Mutex<BTreeMap<u64, Allocation>>,
    /// The host's addresses of registered memory, by its address for GPUs where that is another.
    aliases: Mutex<BTreeMap<u64, Range<u64>>>,
    has_hsa: AtomicBool,
}

impl Allocations {
    pub fn insert(&self, allocation: Allocation) {
        self.has_hsa.fetch_or(allocation.kind == MemoryKind::Hsa, Relaxed);
        lock(&self.live).insert(allocation.address, allocation);
    }

    pub fn remove(&self, address: u64) -> Option<Allocation> {
        lock(&self.live).remove(&address)
    }

    /// The allocations that begin in this range.
    pub fn within(&self, range: Range<u64>) -> Vec<Allocation> {
        lock(&self.live).range(range).map(|(_, allocation)| *allocation).collect()
    }

    pub fn add_alias(&self, device: u64, host: Range<u64>) {
        if device != host.start {
            lock(&self.aliases).insert(device, host);
        }
    }

    /// Forgets the alias at this address for GPUs.
    pub fn remove_alias(&self, device: u64) {
        lock(&self.aliases).remove(&device);
    }

    /// The address that the host knows some memory by.
    pub fn unaliased(&self, address: u64) -> u64 {
        let aliases = lock(&self.aliases);
        let below = aliases.range(..=address).next_back();
        below
            .and_then(|(device, host)| Some(host.start + (address - device)).filter(|at| host.contains(at)))
            .unwrap_or(address)
    }

    /// The allocation that holds this address.
    pub fn at(&self, address: u64) -> Option<Allocation> {
        let allocations = lock(&self.live);
        let (_, below) = allocations.range(..=address).next_back()?;
        (address - below.address < below.bytes).then_some(*below)
    }

    pub fn kind_at(&self, address: u64) -> Option<MemoryKind> {
        self.at(address).map(|allocation| allocation.kind)
    }

    /// From the lowest address of any allocation to the highest.
    pub fn bounds(&self) -> Range<u64> {
        let live = lock(&self.live);
        let end: u64 = live.values().next_back().map_or(0, |last| last.span().end);
        live.keys().next().map_or(0, |&first| first)..end
    }

    /// Memory from the HSA runtime, which replay does not provide, if one of these addresses is in any.
    #[inline]
    pub fn find_hsa(&self, addresses: impl Iterator<Item = u64>) -> Option<Allocation> {
        if !self.has_hsa.load(Relaxed) {
            return None;
        }
        addresses.filter_map(|address| self.at(address)).find(|found| found.kind == MemoryKind::Hsa)
    }
}
