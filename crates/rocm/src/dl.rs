//! The dynamic linker, without going through a `dlsym` that the agent may have replaced.
//!
//! Every function here except [`objects`] takes the linker's lock, which a thread holds while it runs a library's
//! constructors. A caller must therefore hold no lock that such a constructor could want.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

/// The address of a function or variable.
pub type Symbol = NonZeroUsize;

/// A scope in which symbols are looked up. A library stays loaded unless its handle is given to [`Library::close`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library(usize);

impl Library {
    /// The global scope.
    pub const GLOBAL: Library = Library(0);
    /// The global scope after the object that holds this code.
    pub const NEXT: Library = Library(usize::MAX);

    /// The library behind a handle from `dlopen`.
    ///
    /// # Safety
    /// The handle must stay open while the result is used.
    pub unsafe fn from_handle(handle: *mut c_void) -> Library {
        Library(handle as usize)
    }

    /// Loads a library into the global scope, or returns the linker's reason.
    pub fn open(name: &CStr) -> Result<Library, String> {
        // SAFETY: the name is a C string; `dlerror` gives one after a failure, valid until the next such call.
        unsafe {
            match libc::dlopen(name.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) {
                handle if handle.is_null() => Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned()),
                handle => Ok(Library(handle as usize)),
            }
        }
    }

    /// The library of this name, if it is loaded already.
    pub fn loaded(name: &CStr) -> Option<Library> {
        // SAFETY: the name is a C string, and with RTLD_NOLOAD no code is run.
        let handle: *mut c_void = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Library(handle as usize))
    }

    /// The loaded library that holds `address`.
    pub fn at(address: usize) -> Option<Library> {
        Library::loaded(&path_at(address)?)
    }

    /// Gives up a handle.
    ///
    /// # Safety
    /// It must come from [`Library::loaded`], and nothing found through it may be used again.
    pub unsafe fn close(self) {
        // SAFETY: by the contract, this is an open handle.
        unsafe { libc::dlclose(self.0 as *mut c_void) };
    }

    /// Finds a symbol in this library or those that it needs.
    pub fn symbol(self, name: &str) -> Option<Symbol> {
        let name = CString::new(name).ok()?;
        type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
        // SAFETY: that address is libc's `dlsym`, and `self` is an open handle or one of the two special ones.
        let address =
            unsafe { std::mem::transmute::<usize, Dlsym>(libc_dlsym())(self.0 as *mut c_void, name.as_ptr()) };
        // A tail call would make the linker take RTLD_NEXT from our caller's object.
        Symbol::new(std::hint::black_box(address) as usize)
    }
}

/// The address of libc's `dlsym`.
pub fn libc_dlsym() -> usize {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    let mut address: usize = ADDRESS.load(Ordering::Relaxed);
    if address == 0 {
        // SAFETY: both names are C strings. Every x86-64 glibc keeps this version of the symbol.
        address = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) } as usize;
        ADDRESS.store(address, Ordering::Relaxed);
    }
    address
}

/// Forgets a failed lookup, which the program's next `dlerror` would otherwise report.
pub fn clear_error() {
    // SAFETY: it has no preconditions.
    unsafe { libc::dlerror() };
}

/// The path of the loaded object that holds `address`.
pub fn path_at(address: usize) -> Option<CString> {
    // SAFETY: `dladdr` accepts any address and fills the struct, whose name is then null or a C string.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found: bool = libc::dladdr(address as *const c_void, &mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| CStr::from_ptr(info.dli_fname).to_owned())
    }
}

/// The folders in which the linker looks for a library that the program names, apart from its cache.
pub fn search_path() -> Vec<PathBuf> {
    const RTLD_DI_SERINFO: c_int = 4;
    const RTLD_DI_SERINFOSIZE: c_int = 5;
    let Some(Library(program)) = Library::loaded(c"") else { return Vec::new() };
    // A `Dl_serinfo` is two words, its size and a count, and then two words for each folder, its name and some flags.
    let mut words: Vec<usize> = vec![0; 4];
    // SAFETY: the first request fills only the first two words, and the second no more than the size that they give.
    // The names are C strings within that size.
    unsafe {
        if libc::dlinfo(program as *mut c_void, RTLD_DI_SERINFOSIZE, words.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        words.resize(words[0].div_ceil(size_of::<usize>()).max(4), 0);
        if libc::dlinfo(program as *mut c_void, RTLD_DI_SERINFO, words.as_mut_ptr().cast()) != 0 {
            return Vec::new();
        }
        let names = words[2..].iter().step_by(2).take(words[1] as u32 as usize);
        names.map(|&name| OsStr::from_bytes(CStr::from_ptr(name as *const c_char).to_bytes()).into()).collect()
    }
}

/// An executable or library in this process.
#[derive(Debug)]
pub struct Object {
    /// Its path; empty for the program.
    pub path: CString,
    /// What was added to its addresses when it was loaded.
    pub bias: usize,
    /// Its program headers.
    pub segments: Vec<libc::Elf64_Phdr>,
}

impl Object {
    /// The loaded object that holds `address`. Unlike [`path_at`], this does not wait for a library's constructor.
    pub fn at(address: usize) -> Option<Object> {
        objects().into_iter().find(|object| object.holds(address))
    }

    /// Whether `address` is in its code or its data.
    pub fn holds(&self, address: usize) -> bool {
        self.segment_at(libc::PT_LOAD, address).is_some()
    }

    /// Its file, which is empty for the program.
    pub fn file(&self) -> &Path {
        Path::new(OsStr::from_bytes(self.path.as_bytes()))
    }

    /// The segment of this type that holds `address`.
    pub fn segment_at(&self, kind: u32, address: usize) -> Option<&libc::Elf64_Phdr> {
        let offset = address.wrapping_sub(self.bias) as u64;
        self.segments.iter().find(|s| s.p_type == kind && offset.wrapping_sub(s.p_vaddr) < s.p_memsz)
    }
}

/// Whether a thread is listing the objects, or forking.
static LISTING: AtomicBool = AtomicBool::new(false);

/// Waits until no thread is in [`objects`], and keeps them out. Listing holds a lock of the linker's that a child of
/// `fork` would inherit, so this goes before a fork, and [`allow_listing`] after it on both sides.
pub extern "C" fn hold_listing() {
    while LISTING.swap(true, Ordering::Acquire) {
        std::thread::yield_now();
    }
}

/// Undoes [`hold_listing`].
pub extern "C" fn allow_listing() {
    LISTING.store(false, Ordering::Release);
}

/// Every loaded object, in load order.
pub fn objects() -> Vec<Object> {
    unsafe extern "C" fn push(info: *mut libc::dl_phdr_info, _: usize, list: *mut c_void) -> c_int {
        // SAFETY: the linker passes a valid description, and `list` is the vector below.
        unsafe {
            let info: &libc::dl_phdr_info = &*info;
            (*list.cast::<Vec<Object>>()).push(Object {
                path: CStr::from_ptr(info.dlpi_name).to_owned(),
                bias: info.dlpi_addr as usize,
                segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()).to_vec(),
            });
        }
        0
    }
    let mut list: Vec<Object> = Vec::new();
    hold_listing();
    // SAFETY: the callback uses its pointer as the vector that it is.
    unsafe { libc::dl_iterate_phdr(Some(push), (&raw mut list).cast()) };
    allow_listing();
    list
}
