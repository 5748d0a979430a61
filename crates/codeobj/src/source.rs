//! Checked reads, so that one header parser serves both slices and memory of unknown extent.

use crate::error::{Error, Result, at_most};
use crate::limits::MAX_IMAGE_SIZE;

/// A function that gives the bytes at `(offset, length)`, if it can.
pub(crate) trait Source {
    type Bytes: AsRef<[u8]>;

    /// Exactly `len` bytes. The function is never asked for anything past [`MAX_IMAGE_SIZE`].
    fn bytes(&mut self, field: &'static str, offset: u64, len: usize) -> Result<Self::Bytes>;

    /// A little-endian integer of up to 8 bytes.
    fn uint(&mut self, field: &'static str, offset: u64, len: usize) -> Result<u64> {
        Ok(self.bytes(field, offset, len)?.as_ref().iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

impl<B: AsRef<[u8]>, F: FnMut(u64, usize) -> Option<B>> Source for F {
    type Bytes = B;

    fn bytes(&mut self, field: &'static str, offset: u64, len: usize) -> Result<B> {
        let size = len as u64;
        end_of(field, offset, size)?;
        self(offset, len).filter(|b| b.as_ref().len() == len).ok_or(Error::OutOfBounds { field, offset, size })
    }
}

pub(crate) fn over_slice(data: &[u8]) -> impl Source {
    move |offset: u64, len: usize| data.get(usize::try_from(offset).ok()?..)?.get(..len)
}

/// Where a range ends, if that is within the largest image.
pub(crate) fn end_of(field: &'static str, offset: u64, size: u64) -> Result<u64> {
    at_most(field, offset.saturating_add(size), MAX_IMAGE_SIZE)
}

pub(crate) fn slice<'a>(data: &'a [u8], field: &'static str, offset: u64, size: u64) -> Result<&'a [u8]> {
    let get = || data.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
    get().ok_or(Error::OutOfBounds { field, offset, size })
}
