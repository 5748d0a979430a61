//! The agent's part in the loading and exit of a process.

use std::ffi::{OsString, c_int, c_void};
use std::time::Duration;

use hiptracer_collect::identity;
use hiptracer_model::settings::{Tool, var};

use crate::guest::quietly;
use crate::{library, placement, session, startup};

/// `_exit` may be called by a signal handler that interrupted `malloc`, which the collector would then wait for.
const ABRUPT_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The library's constructor.
pub extern "C" fn on_library_load() {
    quietly(|| {
        placement::find_next_functions();
        if library::preloaded_copy().is_some_and(|found| !library::is_ours(found)) {
            return startup::never_begin();
        }
        if library::is_preloaded() && std::env::var_os(var::TOOL).is_none_or(|tool| tool != Tool::Off.name()) {
            library::register_as_tool();
            if std::env::var_os(var::RUN).is_none() {
                library::set_variable(var::RUN, &OsString::from(identity::new_run()));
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

fn finish(timeout: Option<Duration>) {
    if let Some(standalone) = session::current().and_then(|session| session.standalone) {
        standalone.exit(timeout);
    }
}

/// Stands in for `_exit`, by which the workers of Python's multiprocessing end.
pub extern "C" fn exit_now(status: c_int) -> ! {
    finish(Some(ABRUPT_EXIT_TIMEOUT));
    loop {
        // SAFETY: this is all that `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
