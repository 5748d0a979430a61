//! The pointers to `__managed__` variables that HIP has yet to set.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::guest::lock;

#[derive(Default)]
pub struct Managed {
    /// The address of each pointer that has not been seen set, and the size of its variable.
    unbound: Mutex<Vec<(u64, u64)>>,
    has_unbound: AtomicBool,
}

impl Managed {
    pub fn loaded(&self, pointer: u64, bytes: u64) {
        lock(&self.unbound).push((pointer, bytes));
        self.has_unbound.store(true, Relaxed);
    }

    pub fn unloaded(&self, code: &Range<u64>) {
        lock(&self.unbound).retain(|(pointer, _)| !code.contains(pointer));
    }

    /// Forgets the pointers for which `is_set` holds, given the pointer's address and the variable's size.
    pub fn settle(&self, mut is_set: impl FnMut(u64, u64) -> bool) {
        if !self.has_unbound.load(Relaxed) {
            return;
        }
        let mut unbound = lock(&self.unbound);
        unbound.retain(|&(pointer, bytes)| !is_set(pointer, bytes));
        self.has_unbound.store(!unbound.is_empty(), Relaxed);
    }
}
