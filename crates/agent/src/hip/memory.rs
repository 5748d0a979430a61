//! Which side of the bus an address is on. HIP goes by the addresses and not by a copy's stated kind, and so must we.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hiptracer_model::{Allocation, MemoryKind};

use crate::gpu;
use crate::guest::lock;

/// Where memory is, as far as a copy is concerned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Device,
    /// Host memory that a GPU can reach, so a copy may use it after its call has returned.
    Pinned,
    Pageable,
}

/// The program's live allocations, by address.
#[derive(Default)]
pub struct Allocations(Mutex<BTreeMap<u64, Allocation>>);

impl Allocations {
    pub fn insert(&self, allocation: Allocation) {
        lock(&self.0).insert(allocation.address, allocation);
    }

    pub fn remove(&self, address: u64) -> Option<Allocation> {
        lock(&self.0).remove(&address)
    }

    /// The kind of the allocation that holds this address.
    pub fn kind_at(&self, address: u64) -> Option<MemoryKind> {
        let allocations = lock(&self.0);
        let (_, below) = allocations.range(..=address).next_back()?;
        (address - below.address < below.bytes).then_some(below.kind)
    }

    /// The HSA runtime is asked about memory that no HIP call allocated, such as a module's variables.
    pub fn side(&self, address: u64) -> Side {
        match self.kind_at(address) {
            Some(MemoryKind::Pinned | MemoryKind::Registered) => Side::Pinned,
            Some(_) => Side::Device,
            None if gpu::active().is_some_and(|gpu| gpu.device_at(address).is_some()) => Side::Device,
            None => Side::Pageable,
        }
    }
}
