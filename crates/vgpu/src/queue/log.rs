//! The device's own record of its dispatches, against which a tracer's can be checked.

use std::os::fd::OwnedFd;
use std::path::Path;

use hiptracer_exec::Stats;
use hiptracer_vgpu_config::LOG_VARIABLE;
use rustix::fs::{self, Mode, OFlags};

use super::QueueId;
use crate::hardware::DeviceId;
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

/// The file that has a line for each dispatch.
pub struct DispatchLog(SharedFile);

impl DispatchLog {
    /// Opens the file that the environment names, if it names one.
    pub fn from_env() -> Option<DispatchLog> {
        SharedFile::from_env(LOG_VARIABLE).map(DispatchLog)
    }

    pub fn record(&self, device: DeviceId, queue: QueueId, stats: Stats, name: Option<&str>) {
        let pid = std::process::id();
        let name = name.unwrap_or("-");
        let work = format_args!("waves={} instructions={}", stats.waves, stats.instructions);
        self.0.append(&format!("dispatch pid={pid} device={} queue={} {work} name={name}\n", device.0, queue.0));
    }
}
