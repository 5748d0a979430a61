//! A MessagePack cursor that builds no tree, so that skipping a value allocates nothing.

use rmp::{Marker, decode};

use crate::error::{Error, Result, at_most};
use crate::limits::{MAX_METADATA_DEPTH, MAX_METADATA_KEYS};

/// A position in a document. Every value takes at least a byte, so a false count runs out of data instead of looping.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    document_len: usize,
}

/// Reads a value, whose name is given for errors.
type Read<'a, T> = fn(&mut Cursor<'a>, &'static str) -> Result<T>;

/// The keys of a small map, each with a cursor at its value. Of two equal keys, the later holds.
pub(crate) struct Fields<'a>(Vec<(&'a [u8], Cursor<'a>)>);

impl<'a> Fields<'a> {
    pub fn find(&self, key: &str) -> Option<Cursor<'a>> {
        self.0.iter().rfind(|(found, _)| *found == key.as_bytes()).map(|&(_, value)| value)
    }

    pub fn optional<T>(&self, key: &'static str, read: Read<'a, T>) -> Result<Option<T>> {
        self.find(key).map(|mut value| read(&mut value, key)).transpose()
    }

    pub fn required<T>(&self, key: &'static str, read: Read<'a, T>) -> Result<T> {
        self.optional(key, read)?.ok_or(Error::MetadataMissing { field: key })
    }

    /// The elements of an array, of which there are none if the key is absent.
    pub fn list<T>(&self, key: &'static str, item: fn(&mut Cursor<'a>) -> Result<T>) -> Result<Vec<T>> {
        self.find(key).map_or(Ok(Vec::new()), |mut value| value.array(key, item))
    }
}

impl<'a> Cursor<'a> {
    pub fn new(document: &'a [u8]) -> Self {
        Self { rest: document, document_len: document.len() }
    }

    pub fn u32(&mut self, field: &'static str) -> Result<u32> {
        self.read(field, "an unsigned 32-bit integer", |rest| decode::read_int(rest).ok())
    }

    pub fn u64(&mut self, field: &'static str) -> Result<u64> {
        self.read(field, "an unsigned integer", |rest| decode::read_int(rest).ok())
    }

    pub fn bool(&mut self, field: &'static str) -> Result<bool> {
        self.read(field, "a boolean", |rest| decode::read_bool(rest).ok())
    }

    pub fn str(&mut self, field: &'static str) -> Result<&'a str> {
        let offset = self.offset();
        str::from_utf8(self.str_bytes(field)?).map_err(|_| Error::BadText { field, offset })
    }

    /// Calls `item` at each element, which it must consume.
    pub fn array<T>(&mut self, field: &'static str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let len = self.read(field, "an array", |rest| decode::read_array_len(rest).ok())?;
        (0..len).map(|_| item(self)).collect()
    }

    /// Calls `each` with each key, at the value, which it must consume.
    pub fn map(&mut self, field: &'static str, mut each: impl FnMut(&'a [u8], &mut Self) -> Result<()>) -> Result<()> {
        let len = self.read(field, "a map", |rest| decode::read_map_len(rest).ok())?;
        (0..len).try_for_each(|_| each(self.str_bytes("key")?, self))
    }

    pub fn fields(&mut self, field: &'static str) -> Result<Fields<'a>> {
        let mut entries = Vec::with_capacity(8);
        self.map(field, |key, value| {
            entries.push((key, *value));
            at_most("metadata key count", entries.len() as u64, MAX_METADATA_KEYS)?;
            value.skip()
        })?;
        Ok(Fields(entries))
    }

    /// Steps over one value of any type.
    pub fn skip(&mut self) -> Result<()> {
        self.skip_at(1)
    }

    /// Steps over one value, and gives its encoding.
    pub fn raw(&mut self) -> Result<&'a [u8]> {
        let start: &[u8] = self.rest;
        self.skip()?;
        Ok(&start[..start.len() - self.rest.len()])
    }

    fn skip_at(&mut self, depth: u64) -> Result<()> {
        at_most("metadata nesting", depth, MAX_METADATA_DEPTH)?;
        let (bytes, children) = match Marker::from_u8(self.big_endian(1)? as u8) {
            Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => (0, 0),
            Marker::U8 | Marker::I8 => (1, 0),
            Marker::U16 | Marker::I16 | Marker::FixExt1 => (2, 0),
            Marker::U32 | Marker::I32 | Marker::F32 => (4, 0),
            Marker::U64 | Marker::I64 | Marker::F64 => (8, 0),
            Marker::FixExt2 => (3, 0),
            Marker::FixExt4 => (5, 0),
            Marker::FixExt8 => (9, 0),
            Marker::FixExt16 => (17, 0),
            Marker::FixStr(len) => (len.into(), 0),
            Marker::Str8 | Marker::Bin8 => (self.big_endian(1)?, 0),
            Marker::Str16 | Marker::Bin16 => (self.big_endian(2)?, 0),
            Marker::Str32 | Marker::Bin32 => (self.big_endian(4)?, 0),
            Marker::Ext8 => (self.big_endian(1)? + 1, 0),
            Marker::Ext16 => (self.big_endian(2)? + 1, 0),
            Marker::Ext32 => (self.big_endian(4)? + 1, 0),
            Marker::FixArray(len) => (0, len.into()),
            Marker::Array16 => (0, self.big_endian(2)?),
            Marker::Array32 => (0, self.big_endian(4)?),
            Marker::FixMap(len) => (0, u64::from(len) * 2),
            Marker::Map16 => (0, self.big_endian(2)? * 2),
            Marker::Map32 => (0, self.big_endian(4)? * 2),
            Marker::Reserved => {
                return Err(Error::MetadataType { field: "value", offset: self.offset() - 1, expected: "MessagePack" });
            }
        };
        self.take(bytes)?;
        (0..children).try_for_each(|_| self.skip_at(depth + 1))
    }

    fn str_bytes(&mut self, field: &'static str) -> Result<&'a [u8]> {
        let len = self.read(field, "a string", |rest| decode::read_str_len(rest).ok())?;
        self.take(len.into())
    }

    fn big_endian(&mut self, size: u64) -> Result<u64> {
        Ok(self.take(size)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    fn take(&mut self, size: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(size).ok().and_then(|len| self.rest.split_off(..len));
        taken.ok_or_else(|| Error::OutOfBounds { field: "metadata value", offset: self.offset(), size })
    }

    fn read<T>(
        &mut self,
        field: &'static str,
        expected: &'static str,
        decode: impl FnOnce(&mut &'a [u8]) -> Option<T>,
    ) -> Result<T> {
        let offset = self.offset();
        decode(&mut self.rest).ok_or(Error::MetadataType { field, offset, expected })
    }

    fn offset(&self) -> u64 {
        (self.document_len - self.rest.len()) as u64
    }
}
