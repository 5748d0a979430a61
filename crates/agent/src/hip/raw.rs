//! Reads the program's memory.

use std::alloc::{Layout, alloc_zeroed};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;

use hiptracer_rocm::bar::is_readable;

pub const PAGE: u64 = 4096;

/// The value at an address that the program passed, unless that is null.
///
/// # Safety
/// HIP must read or write a `T` there.
pub unsafe fn value<T>(address: u64) -> Option<T> {
    // SAFETY: by the contract.
    (address != 0).then(|| unsafe { (address as *const T).read_unaligned() })
}

/// The values of a list that the program passed, or none if its address is null.
///
/// # Safety
/// HIP must read that many there.
pub unsafe fn list<T>(address: u64, count: u64) -> Vec<T> {
    let places = (0..count).take_while(|_| address != 0).map(|index| address + index * size_of::<T>() as u64);
    // SAFETY: by the contract.
    places.filter_map(|place| unsafe { value(place) }).collect()
}

/// Fills `bytes` from an address that may be bad, and returns whether it could.
pub fn peek(address: u64, bytes: &mut [u8]) -> bool {
    let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut libc::c_void, iov_len: bytes.len() };
    // SAFETY: the kernel checks the address, and writes only the slice.
    unsafe { libc::process_vm_readv(libc::getpid(), &ours, 1, &theirs, 1, 0) == bytes.len() as isize }
}

/// The word at an address that may be bad.
pub fn word_at(address: u64) -> Option<u64> {
    let mut word: [u8; 8] = [0; 8];
    peek(address, &mut word).then(|| u64::from_le_bytes(word))
}

/// The parts of a range that lie in pages which pass a test.
fn pages_where(range: Range<u64>, mut test: impl FnMut(u64) -> bool) -> Vec<Range<u64>> {
    let mut parts: Vec<Range<u64>> = Vec::new();
    for page in (range.start / PAGE..range.end.div_ceil(PAGE)).map(|number| number * PAGE).filter(|&page| test(page)) {
        let end: u64 = range.end.min(page + PAGE);
        match parts.last_mut() {
            Some(last) if last.end == page => last.end = end,
            _ => parts.push(range.start.max(page)..end),
        }
    }
    parts
}

/// The parts of a range that the program has neither unmapped nor protected.
pub fn readable_parts(range: Range<u64>) -> Vec<Range<u64>> {
    pages_where(range, is_readable)
}

/// The parts of a range that are in the host's memory, so that reading them moves no page back from a GPU.
pub fn resident_parts(range: Range<u64>) -> Option<Vec<Range<u64>>> {
    let first: u64 = range.start / PAGE;
    let mut entries: Vec<u8> = vec![0; 8 * (range.end.div_ceil(PAGE) - first) as usize];
    File::open("/proc/self/pagemap").ok()?.read_exact_at(&mut entries, 8 * first).ok()?;
    // The top bit of a page's entry says that it is present.
    Some(pages_where(range, |page| entries[8 * (page / PAGE - first) as usize + 7] >> 7 != 0))
}

/// Memory that other threads and GPUs may be writing.
///
/// # Safety
/// It must stay mapped while the slice lives. No two reads of it may be counted on to agree.
pub unsafe fn bytes<'a>(range: Range<u64>) -> &'a [u8] {
    // SAFETY: by the contract.
    unsafe { std::slice::from_raw_parts(range.start as *const u8, (range.end - range.start) as usize) }
}

/// A vector of zeros that takes no memory until it is written, or `None` if it cannot be allocated.
pub fn zeroed(bytes: usize) -> Option<Vec<u8>> {
    let layout: Layout = Layout::array::<u8>(bytes).ok().filter(|_| bytes != 0)?;
    // SAFETY: the layout is not empty, and the vector is given just what was allocated, all of it initialised.
    unsafe { NonNull::new(alloc_zeroed(layout)).map(|start| Vec::from_raw_parts(start.as_ptr(), bytes, bytes)) }
}
