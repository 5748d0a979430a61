//! The descriptors whose locks say that this process is alive, which must not outlive it in a child.

use std::os::fd::RawFd;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

pub enum Descriptor {
    Alive,
    Member,
    Collector,
}

static DESCRIPTORS: [AtomicI32; 3] = [const { AtomicI32::new(-1) }; 3];

/// Has a forked child close this descriptor; -1 for none.
pub fn close_in_child(which: Descriptor, descriptor: RawFd) {
    DESCRIPTORS[which as usize].store(descriptor, Relaxed);
}

/// Closes every descriptor that was given to [`close_in_child`].
///
/// # Safety
/// Their owners must never be used or dropped again.
pub unsafe fn close_all() {
    for descriptor in DESCRIPTORS.iter().map(|slot| slot.swap(-1, Relaxed)).filter(|&descriptor| descriptor >= 0) {
        // SAFETY: by the contract.
        unsafe { libc::close(descriptor) };
    }
}
