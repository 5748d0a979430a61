//! A [`Sorter`] of values, through which events are joined and ordered.

use std::io;

use serde::{Deserialize, Serialize};

use crate::sort::{Key, Sorted, Sorter};

/// A reader and a writer have up to six of these at once.
const MEMORY_BYTES: usize = 24 << 20;

pub struct ValueSorter {
    sorter: Sorter,
    buffer: Vec<u8>,
}

impl Default for ValueSorter {
    fn default() -> ValueSorter {
        ValueSorter::over(Sorter::new(MEMORY_BYTES))
    }
}

impl ValueSorter {
    pub fn over(sorter: Sorter) -> ValueSorter {
        ValueSorter { sorter, buffer: Vec::new() }
    }

    pub fn push(&mut self, key: Key, value: &impl Serialize) -> io::Result<()> {
        self.buffer.clear();
        self.buffer = postcard::to_extend(value, std::mem::take(&mut self.buffer)).map_err(io::Error::other)?;
        self.sorter.push(key, &self.buffer)
    }

    /// The encoded values in order. [`Value`] decodes one.
    pub fn sorted(self) -> io::Result<Sorted> {
        self.sorter.sorted()
    }

    /// Hands over each key and value in order, and is empty afterwards.
    pub fn drain(&mut self, mut take: impl FnMut(Key, Value) -> io::Result<()>) -> io::Result<()> {
        let mut sorted: Sorted = std::mem::take(self).sorted()?;
        while let Some((key, bytes)) = sorted.next_record()? {
            take(key, Value(bytes))?;
        }
        Ok(())
    }
}

/// A value, whose type its key tells.
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn get<T: Deserialize<'a>>(&self) -> io::Result<T> {
        postcard::from_bytes(self.0).map_err(io::Error::other)
    }
}
