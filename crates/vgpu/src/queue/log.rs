//! The files of the device's own records, against which a tracer's can be checked.
//!
//! `HIPTRACER_VIRTUAL_GPU_LOG=FILE` gets a line as each dispatch completes. ROCr's built-in kernels have the name `-`.
//! If the process ends during the write, its last line may be cut short.
//!
//! ```text
//! dispatch pid=4242 device=0 queue=1 waves=4 instructions=96 name=_Z3addPil
//! ```

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{self, Mode, OFlags};

use crate::sys::report;

/// A file to which whole lines are appended in one write, so that queues and processes can share it.
pub struct SharedFile {
    file: OwnedFd,
    variable: &'static str,
}

impl SharedFile {
    /// Opens the file that `variable` names, if it names one.
    pub fn from_env(variable: &'static str) -> Option<SharedFile> {
        let path = std::env::var_os(variable).filter(|path| !path.is_empty())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::CLOEXEC;
        let complain = |error| report(format_args!("{variable}: cannot open {}: {error}", Path::new(&path).display()));
        Some(SharedFile { file: fs::open(&path, flags, Mode::from_raw_mode(0o666)).map_err(complain).ok()?, variable })
    }

    pub fn append(&self, lines: &str) {
        if rustix::io::write(&self.file, lines.as_bytes()) != Ok(lines.len()) {
            report(format_args!("{}: cannot write to the file, which is now incomplete", self.variable));
        }
    }
}
