//! The exports that stand in for libc.

use std::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use std::os::fd::{AsRawFd, IntoRawFd, OwnedFd};
use std::ptr::null_mut;

use libc::{DIR, FILE, dirent64};
use vgpu::files::{self, Stream};
use vgpu::{Errno, kfd};

use crate::{fail, interpose, keeping_errno, next};

/// Offers a C string to the driver. Null is left for libc to refuse.
pub fn offer<T>(text: *const c_char, action: impl FnOnce(&CStr) -> Option<T>) -> Option<T> {
    // SAFETY: every caller has the pointer from a C function that requires a string there.
    (!text.is_null()).then(|| keeping_errno(|| action(unsafe { CStr::from_ptr(text) })))?
}

/// Hands a descriptor to the program.
pub fn descriptor(result: Result<OwnedFd, Errno>) -> c_int {
    result.map_or_else(|error| fail(error, -1), IntoRawFd::into_raw_fd)
}

fn open_stream(path: *const c_char, mode: *const c_char) -> Option<*mut FILE> {
    let file = match offer(path, files::open)? {
        Ok(file) => file,
        Err(error) => return Some(fail(error, null_mut())),
    };
    // SAFETY: the descriptor is open, and `mode` is the caller's.
    let stream = unsafe { libc::fdopen(file.as_raw_fd(), mode) };
    if !stream.is_null() {
        // The stream owns it now.
        std::mem::forget(file);
    }
    Some(stream)
}

interpose! {
    fn open | open64(path: *const c_char, _flags: c_int, _mode: c_uint) -> c_int {
        offer(path, files::open).map(descriptor)
    } else { fail(Errno::NOSYS, -1) }

    // The GPU's paths are absolute, so the folder does not matter.
    fn openat | openat64(_folder: c_int, path: *const c_char, _flags: c_int, _mode: c_uint) -> c_int {
        offer(path, files::open).map(descriptor)
    } else { fail(Errno::NOSYS, -1) }

    fn fopen | fopen64(path: *const c_char, mode: *const c_char) -> *mut FILE {
        open_stream(path, mode)
    } else { fail(Errno::NOSYS, null_mut()) }

    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE {
        let substitute = offer(command, files::substitute_command)?;
        let popen = next!(popen: fn(*const c_char, *const c_char) -> *mut FILE)?;
        // SAFETY: one string takes the place of another.
        Some(unsafe { popen(substitute.as_ptr(), mode) })
    } else { fail(Errno::NOSYS, null_mut()) }

    fn opendir(path: *const c_char) -> *mut DIR {
        let listing = match offer(path, files::list)? {
            Ok(listing) => listing,
            Err(error) => return Some(fail(error, null_mut())),
        };
        let opendir = next!(opendir: fn(*const c_char) -> *mut DIR)?;
        // SAFETY: the argument is a string.
        let stream = unsafe { opendir(c"/proc".as_ptr()) };
        if !stream.is_null() {
            keeping_errno(|| Stream(stream.addr()).attach(listing));
        }
        Some(stream)
    } else { fail(Errno::NOSYS, null_mut()) }

    // On 64-bit Linux the two kinds of entry are one.
    fn readdir | readdir64(stream: *mut DIR) -> *mut dirent64 {
        keeping_errno(|| Stream(stream.addr()).read())
    } else { fail(Errno::NOSYS, null_mut()) }

    fn closedir(stream: *mut DIR) -> c_int {
        keeping_errno(|| Stream(stream.addr()).detach());
        None
    } else { fail(Errno::NOSYS, -1) }

    fn ioctl(fd: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
        // SAFETY: the argument is the caller's. The kernel, too, ignores the high half of a request.
        let result = keeping_errno(|| unsafe { kfd::ioctl(fd, request as u32, argument) })?;
        Some(result.map_or_else(|error| fail(error, -1), |()| 0))
    } else { fail(Errno::NOSYS, -1) }
}
