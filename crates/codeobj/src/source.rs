//! Checked reads, so that one header parser serves both slices and memory of unknown extent.

use crate::error::{Error, Result, at_most};
use crate::limits::MAX_IMAGE_SIZE;

/// Wraps a reader of `(offset, length)`.
pub(crate) struct Source<F>(pub F);

impl<B: AsRef<[u8]>, F: FnMut(u64, usize) -> Option<B>> Source<F> {
    /// Exactly `len` bytes. The reader is never asked for anything past [`MAX_IMAGE_SIZE`].
    pub fn bytes(&mut self, field: &'static str, offset: u64, len: usize) -> Result<B> {
        let size = len as u64;
        end_of(field, offset, size)?;
        (self.0)(offset, len).filter(|b| b.as_ref().len() == len).ok_or(Error::OutOfBounds { field, offset, size })
    }

    /// A little-endian integer of up to 8 bytes.
    pub fn uint(&mut self, field: &'static str, offset: u64, len: usize) -> Result<u64> {
        Ok(self.bytes(field, offset, len)?.as_ref().iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }
}

pub(crate) fn over_slice<'a>(data: &'a [u8]) -> Source<impl FnMut(u64, usize) -> Option<&'a [u8]>> {
    Source(move |offset, len| data.get(usize::try_from(offset).ok()?..)?.get(..len))
}

/// Where a range ends, if that is within the largest image.
pub(crate) fn end_of(field: &'static str, offset: u64, size: u64) -> Result<u64> {
    at_most(field, offset.saturating_add(size), MAX_IMAGE_SIZE)
}

pub(crate) fn slice<'a>(data: &'a [u8], field: &'static str, offset: u64, size: u64) -> Result<&'a [u8]> {
    let get = || data.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?);
    get().ok_or(Error::OutOfBounds { field, offset, size })
}
