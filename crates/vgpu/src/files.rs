//! The GPU's files: its device nodes, its topology and the kernel module's state.
//!
//! Each function returns `None` for a path or a stream that is not the driver's, and the caller then asks libc.

use std::ffi::{CStr, c_char};
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use hiptracer_vgpu_config::MAX_DEVICES;
use rustix::io::Errno;

use crate::device::DeviceId;
use crate::driver::Driver;
use crate::sys::{anonymous_file, lock};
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
    if path == "/dev/kfd" {
        return Some(Driver::start().and_then(|driver| driver.store.open(None)));
    }
    if let Some(minor) = path.strip_prefix("/dev/dri/renderD") {
        return open_render_node(minor.parse().ok()?);
    }
    Some(sysfs(path)?.and_then(|entry| match entry {
        Entry::File(text) => anonymous_file(text.as_bytes()),
        Entry::Folder(_) => Err(Errno::ISDIR),
    }))
}

/// Opens `/dev/dri/renderD{minor}`.
pub fn open_render_node(minor: u32) -> Option<Result<OwnedFd, Errno>> {
    let id = (0..MAX_DEVICES).map(DeviceId).find(|id| id.render_minor() == minor)?;
    Some(
        Driver::start().and_then(|driver| {
            if id.0 < driver.config.devices { driver.store.open(Some(id)) } else { Err(Errno::NOENT) }
        }),
    )
}

/// The command to run in place of one that looks for the kernel module, as `rocminfo` 5 does.
pub fn substitute_command(command: &CStr) -> Option<&'static CStr> {
    (command == c"lsmod | grep amdgpu").then_some(c"echo amdgpu")
}

/// The address of a libc `DIR`.
///
/// A folder cannot exist without a name, so the driver's are not real. The caller opens any real folder, which gives
/// the program a `DIR` that all of libc accepts, and the driver supplies the entries that are read from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stream(pub usize);

/// The entries of one of the GPU's folders.
pub struct Listing {
    entries: Vec<libc::dirent64>,
    read: usize,
}

#[derive(Default)]
pub(crate) struct Listings(Mutex<Vec<(Stream, Listing)>>);

/// Lists one of the GPU's folders.
pub fn list(path: &CStr) -> Option<Result<Listing, Errno>> {
    let entry = |(name, position): (&String, i64)| {
        let mut d_name = [0; 256];
        d_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as c_char);
        let d_reclen = size_of::<libc::dirent64>() as u16;
        libc::dirent64 { d_ino: position as u64, d_off: position, d_reclen, d_type: libc::DT_UNKNOWN, d_name }
    };
    Some(sysfs(path.to_str().ok()?)?.and_then(|found| match found {
        Entry::Folder(names) => Ok(Listing { entries: names.iter().zip(1..).map(entry).collect(), read: 0 }),
        Entry::File(_) => Err(Errno::NOTDIR),
    }))
}

impl Stream {
    /// Makes `listing` the contents of this stream.
    pub fn attach(self, listing: Listing) {
        if let Some(driver) = Driver::current() {
            lock(&driver.listings.0).push((self, listing));
        }
    }

    /// The next entry, which lives until [`Stream::detach`], or null at the end.
    pub fn read(self) -> Option<*mut libc::dirent64> {
        let mut listings = lock(&Driver::current()?.listings.0);
        let (_, listing) = listings.iter_mut().find(|(stream, _)| *stream == self)?;
        listing.read += 1;
        Some(listing.entries.get_mut(listing.read - 1).map_or(std::ptr::null_mut(), std::ptr::from_mut))
    }

    /// Forgets the stream, which is about to be closed.
    pub fn detach(self) {
        if let Some(driver) = Driver::current() {
            lock(&driver.listings.0).retain(|(stream, _)| *stream != self);
        }
    }
}
