//! Gets to the HSA runtime's tables before rocprofiler-sdk does.
//!
//! AMD's builds of the runtime offer their tables to rocprofiler-register, which passes them to the SDK, and only then
//! load other tools. PyTorch always sets the SDK up. Two tools can share a queue only if ours is the nearer to the
//! hardware, so the agent stands in for the function that takes the offer, and hooks the tables first.

use std::ffi::{CStr, c_char, c_void};

use hiptracer_rocm::dl::{self, Symbol};
use hiptracer_rocm::hsa::{RootTable, Tables};

use crate::guest::quietly;
use crate::{gpu, hsa_tool, library, real, startup};

/// `ROCP_REG_NO_TOOLS`
const NO_TOOLS: u32 = 1;

type Register = unsafe extern "C-unwind" fn(*const c_char, usize, u32, *mut *mut c_void, u64, *mut c_void) -> u32;

/// Stands in for `rocprofiler_register_library_api_table`. `import` is a function of the library that calls.
///
/// # Safety
/// As for that function.
pub unsafe fn register_tables(
    name: *const c_char,
    import: usize,
    version: u32,
    tables: *mut *mut c_void,
    count: u64,
    id: *mut c_void,
) -> u32 {
    // SAFETY: by the contract, the name is a C string.
    let is_hsa: bool = count > 0 && !name.is_null() && unsafe { CStr::from_ptr(name) } == c"hsa";
    // SAFETY: by the contract, the HSA runtime's one table is the one that it gives to tools.
    let root: Option<*const RootTable> = is_hsa.then(|| unsafe { tables.read() }.cast_const().cast());
    let root: Option<*const RootTable> = root.filter(|_| startup::get().is_some());
    if let Some(root) = root {
        quietly(library::register_as_tool);
        // SAFETY: likewise.
        unsafe { hsa_tool::on_hsa_load(root) };
    }
    let next: Option<Symbol> = quietly(|| real::find("rocprofiler_register_library_api_table", import)).flatten();
    dl::clear_error();
    let Some(next) = next else { return NO_TOOLS };
    // SAFETY: it is the function that this one stands in for, and gets the caller's arguments.
    let status: u32 =
        unsafe { std::mem::transmute::<Symbol, Register>(next)(name, import, version, tables, count, id) };
    // SAFETY: as above.
    if let Some(Ok(tables)) = root.map(|root| unsafe { Tables::new(root) }) {
        quietly(|| gpu::keep_attributes(&tables));
    }
    status
}
