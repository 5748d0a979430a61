//! The entries of the GPU's folders that a program has open.

use std::ffi::c_char;

use crate::driver::Driver;
use crate::sys::lock;

/// The entries of one of the GPU's folders.
pub struct Listing {
    entries: Vec<libc::dirent64>,
    read: usize,
}

impl Listing {
    pub(crate) fn new(names: &[String]) -> Listing {
        let entry = |(name, position): (&String, i64)| {
            let mut d_name = [0; 256];
            d_name.iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from as c_char);
            let d_reclen = size_of::<libc::dirent64>() as u16;
            libc::dirent64 { d_ino: position as u64, d_off: position, d_reclen, d_type: libc::DT_UNKNOWN, d_name }
        };
        Listing { entries: names.iter().zip(1..).map(entry).collect(), read: 0 }
    }
}

/// The address of a libc `DIR`.
///
/// A folder cannot exist without a name, so the driver's are not real. The caller opens any real folder, which gives
/// the program a `DIR` that all of libc accepts, and the driver supplies the entries that are read from it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stream(pub usize);

impl Stream {
    /// Makes `listing` the contents of this stream.
    pub fn attach(self, listing: Listing) {
        if let Some(driver) = Driver::current() {
            lock(&driver.listings).insert(self, listing);
        }
    }

    /// The next entry, which lives until [`Stream::detach`], or null at the end.
    pub fn read(self) -> Option<*mut libc::dirent64> {
        let mut listings = lock(&Driver::current()?.listings);
        let listing: &mut Listing = listings.get_mut(&self)?;
        listing.read += 1;
        Some(listing.entries.get_mut(listing.read - 1).map_or(std::ptr::null_mut(), std::ptr::from_mut))
    }

    /// Forgets the stream, which is about to be closed.
    pub fn detach(self) {
        if let Some(driver) = Driver::current() {
            lock(&driver.listings).remove(&self);
        }
    }
}
