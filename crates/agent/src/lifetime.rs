//! The agent's part in the loading, forking and exit of a process.

use std::ffi::{OsStr, OsString, c_int, c_void};
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use hiptracer_collect::identity;
use hiptracer_model::settings::{Tool, tool_variables, var};
use hiptracer_rocm::dl;

use crate::guest::quietly;
use crate::{placement, real, session};

/// `_exit` may be called by a signal handler that interrupted `malloc`, which the collector would then wait for.
const ABRUPT_EXIT_PATIENCE: Duration = Duration::from_secs(10);

/// The descriptors whose locks say that this process is alive, which must not outlive it in a child.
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

pub fn watch_forks() {
    unsafe extern "C" fn in_child() {
        dl::allow_listing();
        session::forget_in_child();
        for descriptor in DESCRIPTORS.iter().map(|slot| slot.swap(-1, Relaxed)).filter(|&descriptor| descriptor >= 0) {
            // SAFETY: its owner is in the session that has just been forgotten, and is never dropped.
            unsafe { libc::close(descriptor) };
        }
    }
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if !WATCHING.swap(true, Relaxed) {
        // SAFETY: the handlers only use atomics and close descriptors.
        unsafe { libc::pthread_atfork(Some(dl::hold_listing), Some(dl::allow_listing), Some(in_child)) };
    }
}

fn set_variable(name: &str, value: &OsStr) {
    // SAFETY: this races with other threads' use of the environment. It happens before `main`, unless a constructor
    // initialised HSA first or the program has since changed the variable itself.
    unsafe { std::env::set_var(name, value) };
}

/// Makes sure that the HSA runtime will load this library as a tool.
pub fn register_as_tool() {
    let Some(library) = dl::path_at(register_as_tool as *const () as usize) else { return };
    let library = std::path::absolute(OsStr::from_bytes(library.to_bytes())).unwrap_or_default();
    for (name, value) in tool_variables(&library, |name| std::env::var_os(name)) {
        set_variable(name, &value);
    }
}

/// The library's constructor.
pub extern "C" fn on_library_load() {
    quietly(|| {
        placement::find_next_functions();
        if real::preloaded_copy().is_some_and(|found| !real::is_ours(found)) {
            return session::never_begin();
        }
        if real::is_preloaded() && std::env::var_os(var::TOOL).is_none_or(|tool| tool != Tool::Off.name()) {
            register_as_tool();
            if std::env::var_os(var::RUN).is_none() {
                set_variable(var::RUN, &OsString::from(identity::new_run()));
            }
        }
    });
}

/// The library's destructor. Those of other libraries, which may still call HIP, run after it, but a handler that is
/// registered now runs after them.
pub extern "C" fn on_library_unload() {
    unsafe extern "C" {
        fn __cxa_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void, library: *mut c_void) -> c_int;
    }
    extern "C" fn last(_: *mut c_void) {
        finish(None);
    }
    // SAFETY: this library is never unmapped, so the handler stays valid.
    if unsafe { __cxa_atexit(last, std::ptr::null_mut(), std::ptr::null_mut()) } != 0 {
        finish(None);
    }
}

fn finish(patience: Option<Duration>) {
    if let Some(standalone) = session::current().and_then(|session| session.standalone) {
        standalone.exit(patience);
    }
}

/// Stands in for `_exit`, by which the workers of Python's multiprocessing end.
pub extern "C" fn exit_now(status: c_int) -> ! {
    finish(Some(ABRUPT_EXIT_PATIENCE));
    loop {
        // SAFETY: this is all that `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
