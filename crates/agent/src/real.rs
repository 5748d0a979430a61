//! Finds the runtime's own function behind each hook, in the copy of the runtime that the program loaded.

use std::ffi::CString;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use hiptracer_rocm::calls::{COUNT, CallId};
use hiptracer_rocm::dl::{self, Library, Symbol};

use crate::guest::quietly;
use crate::library::is_ours;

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

/// Sets the function behind a hook unless there is one, and returns whether it is this one now.
pub fn offer(id: CallId, real: usize) -> bool {
    let unset = |current: usize| (current <= ABSENT).then_some(real);
    REAL[id.index()].fetch_update(AcqRel, Acquire, unset).map_or_else(|current| current == real, |_| true)
}

/// The function that one of our exports hides: the next in the global scope, or else the one that the library at
/// `caller` would get, or else any library's.
pub fn find(symbol: &str, caller: usize) -> Option<Symbol> {
    let look = |library: Library| library.symbol(symbol).filter(|&found| !is_ours(found));
    let look_in = |path: CString| {
        let library = Library::loaded(&path)?;
        let found: Option<Symbol> = look(library);
        if found.is_none() {
            // SAFETY: nothing was found through it.
            unsafe { library.close() };
        }
        found
    };
    look(Library::NEXT).or_else(|| look_in(dl::path_at(caller)?)).or_else(|| {
        dl::objects().into_iter().map(|object| object.path).filter(|path| !path.is_empty()).find_map(look_in)
    })
}

#[cold]
fn resolve(id: CallId, caller: usize) -> Option<Symbol> {
    match find(id.call().symbol, caller) {
        Some(found) => adopt(id, found),
        None if id.call().is_roctx() => {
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
pub fn adopt(id: CallId, found: Symbol) {
    if known(id).is_some() {
        return;
    }
    let library: Option<Library> = Library::at(found.get());
    let is_unresolved = |other: &CallId| other.call().entry == id.call().entry && known(*other).is_none();
    for other in CallId::all().filter(|&other| other != id).filter(is_unresolved) {
        // Another interposer may come between this library and the runtime.
        let scopes = [Some(Library::NEXT), library].into_iter().flatten();
        let mut candidates = scopes.filter_map(|scope| scope.symbol(other.call().symbol));
        if let Some(address) = candidates.find(|&found| !is_ours(found)) {
            offer(other, address.get());
        }
    }
    offer(id, found.get());
}

/// Whether a function is of a runtime whose calls are traced, although an interposer may stand before the function itself.
pub fn is_in_adopted_library(function: Symbol) -> bool {
    let library: Option<CString> = dl::path_at(function.get());
    CallId::all().filter_map(known).any(|real| dl::path_at(real.get()) == library)
}
