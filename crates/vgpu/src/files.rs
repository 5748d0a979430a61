//! The GPU's files: its device nodes, its topology and the kernel module's state.
//!
//! Each function returns `None` for a path or a stream that is not the driver's, and the caller then asks libc.

use std::ffi::CStr;
use std::os::fd::OwnedFd;

use hiptracer_vgpu_config::MAX_DEVICES;
use rustix::io::Errno;

use crate::driver::Driver;
use crate::hardware::DeviceId;
pub use crate::listings::{Listing, Stream};
use crate::sys::anonymous_file;
use crate::topology::{self, Entry};

const TOPOLOGY: [&str; 2] = ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];

fn sysfs(path: &str) -> Option<Result<Entry, Errno>> {
    if path == "/sys/module/amdgpu/initstate" {
        return Some(Ok(Entry::File("live\n".into())));
    }
    let rest = TOPOLOGY.iter().find_map(|root| path.strip_prefix(root))?;
    (rest.is_empty() || rest.starts_with('/'))
        .then(|| topology::lookup(&Driver::start()?.config, rest).ok_or(Errno::NOENT))
}

/// Opens one of the GPU's files. The descriptor is closed on `exec`.
pub fn open(path: &CStr) -> Option<Result<OwnedFd, Errno>> {
    let path = path.to_str().ok()?;
    if let Some(node) = open_node(path) {
        return Some(node);
    }
    Some(sysfs(path)?.and_then(|entry| match entry {
        Entry::File(text) => anonymous_file(text.as_bytes()),
        Entry::Folder(_) => Err(Errno::ISDIR),
    }))
}

/// A real file of the same kind and mode as one of the GPU's, for `stat` and `access` to be asked about in its place.
pub fn stand_in(path: &CStr) -> Option<Result<&'static CStr, Errno>> {
    let path: &str = path.to_str().ok()?;
    if let Some(node) = open_node(path) {
        return Some(node.map(|_| c"/dev/null"));
    }
    Some(sysfs(path)?.map(|entry| match entry {
        Entry::File(_) => c"/proc/version",
        Entry::Folder(_) => c"/proc",
    }))
}

fn open_node(path: &str) -> Option<Result<OwnedFd, Errno>> {
    if path == "/dev/kfd" {
        return Some(Driver::start().and_then(|driver| driver.store.open(None)));
    }
    open_render_node(path.strip_prefix("/dev/dri/renderD")?.parse().ok()?)
}

/// Opens `/dev/dri/renderD{minor}`.
pub fn open_render_node(minor: u32) -> Option<Result<OwnedFd, Errno>> {
    let id = (0..MAX_DEVICES).map(DeviceId).find(|id| id.render_minor() == minor)?;
    let open = |driver: &Driver| driver.store.open(Some(driver.devices.get(id.0 as usize).ok_or(Errno::NOENT)?.id));
    Some(Driver::start().and_then(open))
}

/// The command to run in place of one that looks for the kernel module, as `rocminfo` 5 does.
pub fn substitute_command(command: &CStr) -> Option<&'static CStr> {
    (command == c"lsmod | grep amdgpu").then_some(c"echo amdgpu")
}

/// Lists one of the GPU's folders.
pub fn list(path: &CStr) -> Option<Result<Listing, Errno>> {
    Some(sysfs(path.to_str().ok()?)?.and_then(|found| match found {
        Entry::Folder(names) => Ok(Listing::new(&names)),
        Entry::File(_) => Err(Errno::NOTDIR),
    }))
}
