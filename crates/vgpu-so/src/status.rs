//! The functions of libc that ask about a path without opening it. ROCm SMI, and so RCCL, skips what they do not find.

use std::ffi::{c_char, c_int, c_uint, c_void};

use vgpu::{Errno, files};

use crate::files::offer;
use crate::{fail, interpose, next};

/// Exports functions that pass the path of a stand-in on to libc. Each lists its arguments before and after the path.
macro_rules! about_a_stand_in {
    ($([$($name:ident),+] $before:tt $after:tt;)*) => {$($(about_a_stand_in!(@one $name $before $after);)+)*};
    (@one $name:ident ($($before:ident: $early:ty),*) ($($after:ident: $late:ty),*)) => {
        interpose! {
            fn $name($($before: $early,)* path: *const c_char $(, $after: $late)*) -> c_int {
                let stand_in = match offer(path, files::stand_in)? {
                    Ok(stand_in) => stand_in,
                    Err(error) => return Some(fail(error, -1)),
                };
                let function = next!($name: fn($($early,)* *const c_char $(, $late)*) -> c_int)?;
                // SAFETY: one string takes the place of another, and the other arguments are the caller's.
                Some(unsafe { function($($before,)* stand_in.as_ptr() $(, $after)*) })
            } else { fail(Errno::NOSYS, -1) }
        }
    };
}

about_a_stand_in! {
    [stat, stat64, lstat, lstat64] () (status: *mut c_void);
    [fstatat, fstatat64] (folder: c_int) (status: *mut c_void, flags: c_int);
    [statx] (folder: c_int) (flags: c_int, mask: c_uint, status: *mut c_void);
    [access, eaccess, euidaccess] () (mode: c_int);
    [faccessat] (folder: c_int) (mode: c_int, flags: c_int);
    // Libraries that were built for a glibc before 2.33, as AMD's wheels are, call these.
    [__xstat, __xstat64, __lxstat, __lxstat64] (version: c_int) (status: *mut c_void);
    [__fxstatat, __fxstatat64] (version: c_int, folder: c_int) (status: *mut c_void, flags: c_int);
}
