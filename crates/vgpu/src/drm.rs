//! What the runtime uses of libdrm: facts about a device, and the buffer objects behind virtual memory management.
//!
//! libdrm is replaced function by function, so no DRM ioctl is ever seen. Its handles are opaque pointers; the
//! driver's are numbers that no pointer can equal, which lets a real GPU's handles pass by to the real library.

use std::ffi::CStr;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

use rustix::io::Errno;
use zerocopy::IntoBytes;

use crate::allocations::Handle;
use crate::clock::GPU_HZ;
use crate::device::Device;
use crate::driver::Driver;
use crate::hardware::DeviceId;
use crate::memory::{Buffer, Mapping, page_range};
use crate::sys::{anonymous_file, lock};

/// The version of the DRM interface that a device reports.
pub const VERSION: (u32, u32) = (3, 57);
const TAG: u64 = 0x7667 << 48;

fn untag(raw: u64) -> Option<u32> {
    u32::try_from(raw ^ TAG).ok()
}

/// A child of a fork may still hold handles of its parent's driver.
fn driver() -> Result<&'static Driver, Errno> {
    Driver::current().ok_or(Errno::NODEV)
}

/// An `amdgpu_device_handle`.
#[derive(Clone, Copy)]
pub struct DeviceHandle(DeviceId);

impl DeviceHandle {
    /// The device whose render node `file` is, if that is one of the driver's.
    pub fn of_render_node(file: BorrowedFd<'_>) -> Option<DeviceHandle> {
        let driver = Driver::current()?;
        let node = driver.store.node_of(file)?;
        driver.devices.iter().find(|device| u64::from(device.id.node()) == node).map(|device| DeviceHandle(device.id))
    }

    /// Recognises a handle that [`DeviceHandle::into_raw`] made.
    pub fn from_raw(raw: u64) -> Option<DeviceHandle> {
        untag(raw).map(|index| DeviceHandle(DeviceId(index)))
    }

    /// The handle as the program holds it.
    pub fn into_raw(self) -> u64 {
        TAG | u64::from(self.0.0)
    }

    fn device(self) -> Result<&'static Device, Errno> {
        driver()?.devices.get(self.0.0 as usize).ok_or(Errno::NODEV)
    }

    /// The product's name.
    pub fn marketing_name(self) -> Result<&'static CStr, Errno> {
        Ok(&driver()?.product_name)
    }

    /// The device's render node, which stays open.
    pub fn render_node(self) -> Result<&'static OwnedFd, Errno> {
        Ok(&self.device()?.render_node)
    }

    /// A `struct amdgpu_gpu_info`, of which the runtime reads the family and the clock's frequency.
    pub fn info(self) -> Result<[u32; 104], Errno> {
        const FAMILY_ID: usize = 3;
        const COUNTER_KHZ: usize = 18;
        let mut info = [0; 104];
        info[FAMILY_ID] = match driver()?.config.arch.generation {
            9 => 141,
            10 => 143,
            11 => 145,
            _ => 152,
        };
        info[COUNTER_KHZ] = (GPU_HZ / 1000) as u32;
        Ok(info)
    }

    /// Makes a buffer object for this device from a dma-buf that this process exported. Also gives its size.
    pub fn import(self, dmabuf: BorrowedFd<'_>) -> Result<(BufferHandle, u64), Errno> {
        let driver = driver()?;
        let device = self.device()?;
        let mut contents = [0u64; 2];
        rustix::io::pread(dmabuf, contents.as_mut_bytes(), 0)?;
        let [store, handle] = contents;
        if store != driver.store.inode {
            return Err(Errno::INVAL);
        }
        let buffer = lock(&driver.allocations).get(Handle(handle))?.buffer()?.clone();
        let size: u64 = buffer.size();
        let mut imports = lock(&driver.imports);
        let id = imports.last_key_value().map_or(1, |(last, _)| last + 1);
        imports.insert(id, Import { device: device.id, buffer, mapped: Vec::new() });
        Ok((BufferHandle(id), size))
    }
}

/// Makes a "dma-buf": a small file that names an allocation.
pub(crate) fn export_dmabuf(driver: &Driver, handle: Handle) -> Result<OwnedFd, Errno> {
    lock(&driver.allocations).get(handle)?.buffer()?;
    anonymous_file([driver.store.inode, handle.0].as_bytes())
}

/// A buffer object.
pub(crate) struct Import {
    device: DeviceId,
    buffer: Arc<Buffer>,
    mapped: Vec<Range<u64>>,
}

/// An `amdgpu_bo_handle`. The number inside is the object's GEM handle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BufferHandle(pub u32);

impl BufferHandle {
    /// Recognises a handle that [`BufferHandle::into_raw`] made.
    pub fn from_raw(raw: u64) -> Option<BufferHandle> {
        untag(raw).map(BufferHandle)
    }

    /// The handle as the program holds it.
    pub fn into_raw(self) -> u64 {
        TAG | u64::from(self.0)
    }

    fn with<T>(self, action: impl FnOnce(&Driver, &mut Import) -> Result<T, Errno>) -> Result<T, Errno> {
        let driver = driver()?;
        action(driver, lock(&driver.imports).get_mut(&self.0).ok_or(Errno::NOENT)?)
    }

    /// What to pass to `mmap`, with a render node, to map the object on the host.
    pub fn mmap_offset(self) -> Result<u64, Errno> {
        self.with(|_, import| Ok(import.buffer.offset))
    }

    /// Shows `size` bytes from `offset` to the object's device, at `address`.
    pub fn map(self, offset: u64, size: u64, address: u64, writable: bool) -> Result<(), Errno> {
        self.with(|driver, import| {
            let range = page_range(address, size)?;
            if page_range(offset, size)?.end > import.buffer.size() {
                return Err(Errno::INVAL);
            }
            lock(&driver.svm).forget(range.clone(), &driver.devices);
            let mapping = Mapping::buffer(address, &import.buffer, offset, writable);
            driver.device(import.device).space.map(range.clone(), mapping);
            import.mapped.push(range);
            Ok(())
        })
    }

    /// Undoes the [`BufferHandle::map`] at `address`.
    pub fn unmap(self, address: u64) -> Result<(), Errno> {
        self.with(|driver, import| {
            let position = import.mapped.iter().position(|range| range.start == address).ok_or(Errno::NOENT)?;
            driver.device(import.device).unmap(import.mapped.swap_remove(position));
            Ok(())
        })
    }

    /// Drops the object and its mappings.
    pub fn free(self) -> Result<(), Errno> {
        let driver = driver()?;
        let import = lock(&driver.imports).remove(&self.0).ok_or(Errno::NOENT)?;
        import.mapped.into_iter().for_each(|range| driver.device(import.device).unmap(range));
        Ok(())
    }
}
