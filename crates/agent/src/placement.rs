//! Decides where the runtime's memory goes, so that a replay can have the recorded addresses.
//!
//! On gfx9 and later, the thunk picks the address of every buffer itself: it reserves an anonymous range with `mmap`,
//! skips a guard page, aligns, trims the rest with `munmap`, and tells the driver. So answering that `mmap` is enough.
//!
//! While recording, each such range is steered to its own 2 MiB blocks in a part of the address space that nothing else
//! uses, and addresses are not used again until 32 TiB have gone by. A replay then asks for each block in turn.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use hiptracer_model::{BLOCK_BYTES, QUIET_RANGE};
use hiptracer_rocm::dl::{Library, Symbol};

use crate::context::Steering;
use crate::session::thread;

const PAGE: u64 = 4096;

static STEERING: AtomicBool = AtomicBool::new(false);
static PLACING: AtomicBool = AtomicBool::new(false);
/// How much of the quiet range has been handed out.
static STEERED: AtomicU64 = AtomicU64::new(BLOCK_BYTES);
static NEXT_MMAP: AtomicUsize = AtomicUsize::new(0);
static NEXT_MUNMAP: AtomicUsize = AtomicUsize::new(0);

/// A replay's request for the thread's next buffer.
#[derive(Clone, Copy)]
struct Request {
    address: u64,
    bytes: u64,
    /// Once it is answered, the length that the thunk believes it has mapped.
    answered: Option<u64>,
}

thread_local! {
    static REQUEST: Cell<Option<Request>> = const { Cell::new(None) };
}

/// Until this has run, the system calls are made directly: an allocator may map memory from inside the linker.
pub fn find_next_functions() {
    crate::threads::next_create();
    for (slot, name) in [(&NEXT_MMAP, "mmap"), (&NEXT_MUNMAP, "munmap")] {
        slot.store(Library::NEXT.symbol(name).map_or(0, Symbol::get), Relaxed);
    }
}

pub fn enable_steering() {
    STEERING.store(true, Relaxed);
}

/// Keeps the steered ranges of a replay that is itself recorded above this address, clear of those that it places.
pub fn steer_from(address: u64) {
    STEERED.store(address.saturating_sub(QUIET_RANGE.start).next_multiple_of(BLOCK_BYTES) + 2 * BLOCK_BYTES, Relaxed);
}

/// Whether addresses have begun to be used again.
pub fn has_wrapped() -> bool {
    STEERED.load(Relaxed) > QUIET_RANGE.end - QUIET_RANGE.start
}

/// Has this thread's next buffer of `bytes` bytes put at `address`, or with 0 bytes asks for nothing. Returns whether
/// the request before was answered.
pub fn place_next(address: u64, bytes: u64) -> bool {
    PLACING.store(true, Relaxed);
    let request = (bytes != 0).then(|| Request { address, bytes: bytes.next_multiple_of(PAGE), answered: None });
    REQUEST.replace(request).is_some_and(|before| before.answered.is_some())
}

/// Stands in for `mmap`.
///
/// # Safety
/// As for `mmap`.
pub unsafe fn mmap(at: *mut c_void, len: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void {
    type Mmap = unsafe extern "C" fn(u64, u64, c_int, c_int, c_int, i64) -> u64;
    // SAFETY: these are the caller's arguments, but for an address and a length that map only unused space.
    let map = |at: u64, len: u64, flags: c_int| unsafe {
        match NEXT_MMAP.load(Relaxed) {
            0 => libc::syscall(libc::SYS_mmap, at, len, access, flags, file, offset) as u64,
            next => std::mem::transmute::<usize, Mmap>(next)(at, len, access, flags, file, offset),
        }
    };
    // Some kernels ignore a mere hint if the 2 MiB after the range are not free. Before 4.17 this flag gives one.
    let map_exactly = |at: u64, len: u64| match map(at, len, flags | libc::MAP_FIXED_NOREPLACE) {
        got if got == at => true,
        got if got == libc::MAP_FAILED as u64 => false,
        got => {
            // SAFETY: nothing knows of the range that has just been mapped.
            unsafe { next_munmap(got, len) };
            false
        }
    };
    let len = len as u64;
    let is_free_choice: bool = at.is_null() && flags & libc::MAP_ANONYMOUS != 0 && flags & libc::MAP_FIXED == 0;
    let needs: Steering = if access == libc::PROT_NONE { Steering::Reservations } else { Steering::All };

    if is_free_choice && PLACING.load(Relaxed) && needs == Steering::Reservations
        && let Some(request @ Request { address, bytes, answered: None }) = REQUEST.get()
        // The padding is two guard pages and the alignment, which is no more than the size.
        && (bytes..=bytes + bytes.min(BLOCK_BYTES) + 2 * PAGE).contains(&len)
        && map_exactly(address, bytes)
    {
        // The padding may lie over other blocks, so it is neither mapped here nor unmapped when the thunk trims it.
        REQUEST.set(Some(Request { answered: Some(len), ..request }));
        return (address - PAGE) as *mut c_void;
    }
    let quiet: u64 = QUIET_RANGE.end - QUIET_RANGE.start;
    if is_free_choice && STEERING.load(Relaxed) && len < quiet / 8 && thread::context().steering >= needs {
        // After the first lap, long-lived buffers are in the way now and then.
        for attempt in 0..16 {
            let stride: u64 = len.next_multiple_of(BLOCK_BYTES) + (BLOCK_BYTES << attempt);
            let block: u64 = QUIET_RANGE.start + STEERED.fetch_add(stride, Relaxed) % quiet;
            if map_exactly(block - PAGE, len) {
                return (block - PAGE) as *mut c_void;
            }
        }
    }
    map(at as u64, len, flags) as *mut c_void
}

/// # Safety
/// As for `munmap`.
unsafe fn next_munmap(at: u64, len: u64) -> c_int {
    // SAFETY: by the contract.
    unsafe {
        match NEXT_MUNMAP.load(Relaxed) {
            0 => libc::syscall(libc::SYS_munmap, at, len) as c_int,
            next => std::mem::transmute::<usize, unsafe extern "C" fn(u64, u64) -> c_int>(next)(at, len),
        }
    }
}

/// Stands in for `munmap`.
///
/// # Safety
/// As for `munmap`.
pub unsafe fn munmap(at: *mut c_void, len: usize) -> c_int {
    let range: Range<u64> = at as u64..(at as u64).saturating_add(len as u64);
    if PLACING.load(Relaxed)
        && let Some(Request { address, bytes, answered: Some(believed) }) = REQUEST.get()
        && (range == (address - PAGE..address)
            || range.start >= address + bytes && range.end == address - PAGE + believed)
    {
        return 0;
    }
    // SAFETY: by the contract.
    unsafe { next_munmap(range.start, len as u64) }
}
