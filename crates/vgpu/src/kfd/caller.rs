//! Copies arguments from and to the memory of an ioctl's caller.

use std::ptr::with_exposed_provenance_mut;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// An ioctl in progress.
pub struct Caller {
    argument: u64,
    size: usize,
    wants_result: bool,
}

impl Caller {
    /// # Safety
    ///
    /// `argument`, and the arrays that it points to, must be null or as valid as `request` requires.
    pub unsafe fn new(request: u32, argument: u64) -> Caller {
        Caller { argument, size: (request >> 16 & 0x3fff) as usize, wants_result: request >> 31 != 0 }
    }

    /// Runs `handler` on a copy of the argument, and copies the result back even after a failure, as the kernel does.
    pub fn with<T: FromBytes + IntoBytes + Immutable>(
        &self,
        handler: impl FnOnce(&mut T) -> Result<(), Errno>,
    ) -> Result<(), Errno> {
        let mut value = T::new_zeroed();
        let common = self.size.min(size_of::<T>());
        value.as_mut_bytes()[..common].copy_from_slice(&self.read::<u8>(self.argument, common as u32)?);
        let result = handler(&mut value);
        if self.wants_result {
            self.write(self.argument, &value.as_bytes()[..common])?;
        }
        result
    }

    /// The address of the array that follows an argument of type `T`.
    pub fn after<T>(&self) -> u64 {
        self.argument + size_of::<T>() as u64
    }

    /// Reads an array that the argument names.
    pub fn read<T: FromBytes>(&self, address: u64, count: u32) -> Result<Vec<T>, Errno> {
        let array = pointer::<T>(address, count as usize)?;
        // SAFETY: `new` requires the array to be valid, and any bytes are a `T`.
        Ok((0..count as usize).map(|index| unsafe { array.add(index).read_unaligned() }).collect())
    }

    /// Writes an array that the argument names.
    pub fn write<T: IntoBytes + Immutable>(&self, address: u64, values: &[T]) -> Result<(), Errno> {
        let bytes = values.as_bytes();
        let array = pointer::<u8>(address, bytes.len())?;
        // SAFETY: `new` requires the array to be valid, and `values` is the driver's own copy.
        unsafe { array.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }
}

fn pointer<T>(address: u64, count: usize) -> Result<*mut T, Errno> {
    if address == 0 && count != 0 { Err(Errno::FAULT) } else { Ok(with_exposed_provenance_mut(address as usize)) }
}
