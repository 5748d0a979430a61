//! Finds the runtime's own function behind each hook, in the copy of the runtime that the program loaded.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use hiptracer_model::ProblemKind;
use hiptracer_rocm::calls::{COUNT, CallId, Domain, Entry};
use hiptracer_rocm::dl::{self, Library, Symbol};

use crate::guest::quietly;
use crate::{frame, session};

static REAL: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

/// Stands for a ROCTx function that no library has. Markers work without one, so it is not looked for again.
const ABSENT: usize = 1;

/// The function behind a hook. The scope of `caller`'s library is searched if the global one lacks it.
#[inline]
pub fn get(id: CallId, caller: usize) -> Option<Symbol> {
    match REAL[id.index()].load(Acquire) {
        0 => quietly(|| resolve(id, caller)).flatten(),
        ABSENT => None,
        address => Symbol::new(address),
    }
}

/// The function behind a hook, if it has been found.
#[inline]
pub fn known(id: CallId) -> Option<Symbol> {
    Symbol::new(REAL[id.index()].load(Acquire)).filter(|address| address.get() != ABSENT)
}

/// Sets the function behind a hook in one of HSA's tables, which are made anew each time it is initialised.
pub fn replace(id: CallId, real: usize) {
    REAL[id.index()].store(real, Release);
}

/// Sets the function behind a hook unless there is one, and says whether it is this one now.
pub fn offer(id: CallId, real: usize) -> bool {
    let unset = |current: usize| (current <= ABSENT).then_some(real);
    REAL[id.index()].fetch_update(AcqRel, Acquire, unset).map_or_else(|current| current == real, |_| true)
}

pub fn own_path() -> Option<CString> {
    dl::path_at(own_path as *const () as usize)
}

pub fn is_ours(address: Symbol) -> bool {
    dl::path_at(address.get()) == own_path()
}

/// Whether this library comes before the runtimes in the global scope, rather than being only their tool.
pub fn is_preloaded() -> bool {
    preloaded_copy().is_some()
}

/// An address in the first copy of this library in the global scope.
pub fn preloaded_copy() -> Option<Symbol> {
    // The default scope of a library that was opened includes that library. The program's does not.
    let found: Option<Symbol> = Library::loaded(c"").and_then(|program| program.symbol("hiptracer_place_next"));
    dl::clear_error();
    found
}

#[cold]
fn resolve(id: CallId, caller: usize) -> Option<Symbol> {
    let look = |library: Library| library.symbol(id.call().symbol).filter(|&found| !is_ours(found));
    let look_in = |path: CString| {
        let library: Library = Library::loaded(&path)?;
        let found: Option<Symbol> = look(library);
        if found.is_none() {
            // SAFETY: nothing was found through it.
            unsafe { library.close() };
        }
        found
    };
    let found: Option<Symbol> = look(Library::NEXT).or_else(|| look_in(dl::path_at(caller)?)).or_else(|| {
        dl::objects().into_iter().map(|object| object.path).filter(|path| !path.is_empty()).find_map(look_in)
    });
    match found {
        Some(found) => adopt(id, found),
        None if id.call().domain() == Domain::Roctx => {
            let _ = REAL[id.index()].compare_exchange(0, ABSENT, AcqRel, Acquire);
        }
        None => {}
    }
    dl::clear_error();
    known(id)
}

/// Takes this function, and all others of its interface from its library, which is kept loaded from now on.
///
/// The runtime calls some of its own exports while it holds its locks, so they cannot wait to be looked up then.
fn adopt(id: CallId, found: Symbol) {
    if known(id).is_some() {
        return;
    }
    let library: Option<Library> = Library::at(found.get());
    for other in
        CallId::all().filter(|&other| other != id && other.call().entry == id.call().entry && known(other).is_none())
    {
        // Another interposer may come between this library and the runtime.
        let scopes = [Some(Library::NEXT), library].into_iter().flatten();
        if let Some(address) =
            scopes.filter_map(|scope| scope.symbol(other.call().symbol)).find(|&found| !is_ours(found))
        {
            offer(other, address.get());
        }
    }
    offer(id, found.get());
}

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
            let exists: bool = get(id, 0).is_some() || id.call().domain() == Domain::Roctx;
            // Failing in the next scope leaves the usual message for `dlerror`.
            return if exists { found.get() } else { Library::NEXT.symbol(id.call().symbol).map_or(0, Symbol::get) };
        }
        adopt(id, found);
        dl::clear_error();
        if known(id) == Some(found) {
            return frame::stub(id);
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
