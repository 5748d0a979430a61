//! The device's own record of its dispatches, against which a tracer's can be checked.

use std::os::fd::OwnedFd;
use std::path::Path;

use hiptracer_exec::Stats;
use hiptracer_vgpu_config::LOG_VARIABLE;
use rustix::fs::{self, Mode, OFlags};

use super::QueueId;
use crate::device::DeviceId;
use crate::sys::report;

/// A file to which each line is appended in one write, so that queues and processes can share it.
pub struct DispatchLog(OwnedFd);

impl DispatchLog {
    /// Opens the file that the environment names, if it names one.
    pub fn from_env() -> Option<DispatchLog> {
        let path = std::env::var_os(LOG_VARIABLE).filter(|path| !path.is_empty())?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::APPEND | OFlags::CLOEXEC;
        let complain =
            |error| report(format_args!("{LOG_VARIABLE}: cannot open {}: {error}", Path::new(&path).display()));
        fs::open(&path, flags, Mode::from_raw_mode(0o666)).map(DispatchLog).map_err(complain).ok()
    }

    pub fn record(&self, device: DeviceId, queue: QueueId, stats: Stats, name: Option<&str>) {
        let (pid, name) = (std::process::id(), name.unwrap_or("-"));
        let work = format_args!("waves={} instructions={}", stats.waves, stats.instructions);
        let line = format!("dispatch pid={pid} device={} queue={} {work} name={name}\n", device.0, queue.0);
        if rustix::io::write(&self.0, line.as_bytes()) != Ok(line.len()) {
            report(format_args!("{LOG_VARIABLE}: cannot write the line for a dispatch of {name}"));
        }
    }
}
