//! Loads HIP, and asks it about itself.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hiptracer_rocm::aqlprofile::{Aqlprofile, GetExtensionTable};
use hiptracer_rocm::dl::{self, Library, Symbol};
use hiptracer_rocm::hip::{Hip, Status};
use hiptracer_rocm::installs;

use crate::Result;

/// The machine's HIP runtime.
pub struct Runtime {
    pub(crate) hip: Hip,
    library: Library,
}

impl Runtime {
    /// Loads the one that a replay would use, and does not start it.
    pub fn open() -> Result<Runtime> {
        let library: Library = installs::open(None)?;
        // SAFETY: these are HIP's functions, or a preloaded tool's stand-ins for them, and neither is unloaded.
        let hip = unsafe { Hip::new(|name| library.symbol(name).and(Library::GLOBAL.symbol(name))) };
        Ok(Runtime { hip: hip.map_err(|name| format!("the one here lacks {name}"))?, library })
    }

    pub(crate) fn check(&self, status: Status, function: &str) -> Result<()> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        // SAFETY: it gives a static C string for any status.
        let name: &CStr = unsafe { CStr::from_ptr((self.hip.get_error_name)(status)) };
        Err(format!("{function} failed with {}", name.to_string_lossy()))
    }

    /// The files of HIP and of HSA, with links followed, so that their names have their versions.
    pub fn files(&self) -> Vec<PathBuf> {
        let file = |function: &str| {
            let path = dl::path_at(self.library.symbol(function)?.get())?;
            Path::new(OsStr::from_bytes(path.as_bytes())).canonicalize().ok()
        };
        ["hipInit", "hsa_init"].into_iter().filter_map(file).collect()
    }

    /// Starts it, and counts its GPUs.
    pub fn devices(&self) -> Result<u32> {
        let mut count: i32 = 0;
        // SAFETY: the pointer is to a local of that type.
        self.check(unsafe { (self.hip.get_device_count)(&mut count) }, "hipGetDeviceCount").map(|()| count as u32)
    }

    /// Its major and minor version.
    pub fn version(&self) -> Result<(u32, u32)> {
        let mut number: i32 = 0;
        // SAFETY: the pointer is to a local of that type.
        self.check(unsafe { (self.hip.runtime_get_version)(&mut number) }, "hipRuntimeGetVersion")?;
        Ok((number as u32 / 10_000_000, number as u32 / 100_000 % 100))
    }

    /// Whether it can load the library that reads performance counters, once it is started.
    pub fn has_aqlprofile(&self) -> bool {
        let function: Option<Symbol> = self.library.symbol("hsa_system_get_major_extension_table");
        // SAFETY: that is the function's signature.
        let function = function.map(|function| unsafe { std::mem::transmute::<Symbol, GetExtensionTable>(function) });
        function.and_then(Aqlprofile::load_through).is_some()
    }
}
