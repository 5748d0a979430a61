//! Asks the kernel what the program's own memory allows, so that the device can fault where it would crash.

use std::ffi::c_void;
use std::ops::Range;

use rustix::io::Errno;
use rustix::mm::{Advice, MsyncFlags, madvise, msync};

use crate::sys::PAGE;

/// What can be done with some pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    ReadOnly,
    Writable,
}

fn pointer(address: u64) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

fn is_mapped(pages: &Range<u64>) -> bool {
    // SAFETY: an asynchronous `msync` does nothing but look for holes.
    unsafe { msync(pointer(pages.start), (pages.end - pages.start) as usize, MsyncFlags::ASYNC).is_ok() }
}

/// Whether all of `pages` allow `protection`. This faults them in, as pinning them would.
pub fn allows(pages: &Range<u64>, protection: Protection) -> bool {
    let advice = match protection {
        Protection::ReadOnly => Advice::LinuxPopulateRead,
        Protection::Writable => Advice::LinuxPopulateWrite,
    };
    // SAFETY: populating changes no contents and no mapping, and reports bad addresses as errors.
    let populate = |length: u64| unsafe { madvise(pointer(pages.start), length as usize, advice).is_ok() };
    // Kernels before 5.14 refuse this advice even for no bytes. There only holes can be found.
    populate(pages.end - pages.start) || (!populate(0) && is_mapped(pages))
}

/// What the page at `start` allows.
pub fn probe_page(start: u64) -> Option<Protection> {
    [Protection::Writable, Protection::ReadOnly].into_iter().find(|&wanted| allows(&(start..start + PAGE), wanted))
}

/// What `pages` allow, judging by the first and the last, so that a large range is not made resident.
pub fn probe_ends(pages: &Range<u64>) -> Result<Protection, Errno> {
    let weaker = || Some(probe_page(pages.start)?.min(probe_page(pages.end - PAGE)?));
    is_mapped(pages).then(weaker).flatten().ok_or(Errno::FAULT)
}

/// Keeps a forked child from having `pages`.
pub fn exclude_from_children(pages: &Range<u64>) {
    // SAFETY: the advice changes nothing in this process. It fails only if there are no such pages to inherit.
    let _ = unsafe { madvise(pointer(pages.start), (pages.end - pages.start) as usize, Advice::LinuxDontFork) };
}
