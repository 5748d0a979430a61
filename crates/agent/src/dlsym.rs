//! Gives hooks to a program that looks the runtime's functions up by name.

use std::ffi::{CStr, c_char, c_void};

use hiptracer_model::ProblemKind;
use hiptracer_rocm::calls::{CallId, Entry};
use hiptracer_rocm::dl::{self, Library, Symbol};

use crate::guest::quietly;
use crate::library::is_ours;
use crate::{real, session, stubs};

/// Chooses the function that serves a call of `dlsym`, and returns its address.
///
/// # Safety
/// The arguments must be those of such a call.
pub unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: by the contract, the name is a C string.
    let hooked: bool =
        handle != libc::RTLD_NEXT && !name.is_null() && export(unsafe { CStr::from_ptr(name) }).is_some();
    if hooked { hooked_dlsym as *const () as usize } else { dl::libc_dlsym() }
}

fn export(name: &CStr) -> Option<CallId> {
    CallId::of(name.to_bytes()).filter(|id| matches!(id.call().entry, Entry::Export(_)))
}

/// Gives a hook where the linker would give the runtime's function, and nothing where the runtime lacks it.
unsafe extern "C" fn hooked_dlsym(handle: *mut c_void, name: *const c_char) -> usize {
    // SAFETY: `choose_dlsym` has checked the name, and the handle is one that the program gave to `dlsym`.
    let (Some(id), scope) = (unsafe { (export(CStr::from_ptr(name)), Library::from_handle(handle)) }) else { return 0 };
    let Some(found) = scope.symbol(id.call().symbol) else { return 0 };
    let hook = quietly(|| {
        if is_ours(found) {
            let exists: bool = real::get(id, 0).is_some() || id.call().is_roctx();
            // Failing in the next scope leaves the usual message for `dlerror`.
            return if exists { found.get() } else { Library::NEXT.symbol(id.call().symbol).map_or(0, Symbol::get) };
        }
        real::adopt(id, found);
        dl::clear_error();
        if real::known(id) == Some(found) || real::is_in_adopted_library(found) {
            return stubs::stub(id);
        }
        if let Some(session) = session::current() {
            session.problem(
                ProblemKind::Lost,
                "functions were looked up in a second copy of a runtime, whose calls are not traced",
            );
        }
        found.get()
    });
    hook.unwrap_or(found.get())
}
