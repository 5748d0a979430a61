//! The device's address space, as the driver describes it.
#![allow(unsafe_code)]

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// A device's address space.
pub trait Memory: Sync {
    /// The mapped region that holds `address`, or `None` if an access there must fault.
    ///
    /// Each thread keeps the regions that it has used until its part in the dispatch ends, so this is called only a
    /// few times for each dispatch. An access may run from one region into the next.
    fn translate(&self, address: u64) -> Option<Region>;
}

/// A range of device addresses and the host memory behind it.
#[derive(Clone)]
pub struct Region {
    device: Range<u64>,
    host: *mut u8,
    writable: bool,
    _owner: Arc<dyn Any + Send + Sync>,
}

// SAFETY: `Region::new` requires memory that any thread may access for as long as the owner lives.
unsafe impl Send for Region {}
// SAFETY: as above; a shared region offers nothing that an owned one does not.
unsafe impl Sync for Region {}

impl Region {
    /// Describes the addresses `device`, whose first byte is at `host`.
    ///
    /// # Safety
    ///
    /// For as long as `owner` lives, any thread must be able to read that many bytes at `host`, and to write them if
    /// `writable`. No Rust reference may assume that they stay unchanged.
    pub unsafe fn new(device: Range<u64>, host: *mut u8, writable: bool, owner: Arc<dyn Any + Send + Sync>) -> Region {
        Region { device, host, writable, _owner: owner }
    }

    /// The device addresses that the region covers.
    pub fn device(&self) -> Range<u64> {
        self.device.clone()
    }

    /// Whether kernels may store to the region.
    pub fn writable(&self) -> bool {
        self.writable
    }

    pub(crate) fn read(&self, address: u64, out: &mut [u8]) -> bool {
        let inside = address >= self.device.start && self.device.end.saturating_sub(address) >= out.len() as u64;
        if inside {
            // SAFETY: the bytes lie in the region, which `new` requires to be readable.
            unsafe { self.host.add((address - self.device.start) as usize).copy_to(out.as_mut_ptr(), out.len()) };
        }
        inside
    }
}
