//! `.kpack` archives, in which ROCm's libraries can keep their device code, and the references to them.
//!
//! An archive is a header, the code objects, and a table of contents in MessagePack. The table maps a key for each
//! translation unit, `LIBRARY#NUMBER`, to the code object of each target.

use crate::compressed::{Method, expand_stream};
use crate::error::{Error, Result, at_most, bad_magic};
use crate::limits::{MAX_KPACK_CONTENTS, MAX_KPACK_OBJECTS};
use crate::msgpack::{Cursor, Fields};
use crate::source::Source;

/// What stands for a target's name in the path of an archive.
pub const KPACK_TARGET_PLACEHOLDER: &str = "@GFXARCH@";
const MAGIC: &[u8] = b"KPAK";

/// What a library has in its `.rocm_kpack_ref` section, in the place of its device code.
#[derive(Debug, PartialEq, Eq)]
pub struct KpackReference {
    /// The library's name in the archives.
    pub library: String,
    /// The archives' paths, from the library's folder. They may have [`KPACK_TARGET_PLACEHOLDER`] in them.
    pub archives: Vec<String>,
}

impl KpackReference {
    /// Reads the section.
    pub fn parse(section: &[u8]) -> Result<KpackReference> {
        let fields: Fields = Cursor::new(section).fields("kpack reference")?;
        Ok(KpackReference {
            library: fields.optional("kernel_name", Cursor::str)?.unwrap_or_default().into(),
            archives: fields.list("kpack_search_paths", |path| path.str("kpack search path").map(String::from))?,
        })
    }
}

/// One code object of an archive.
#[derive(Debug)]
pub struct KpackEntry {
    /// The library that it belongs to.
    pub library: String,
    ordinal: u64,
    expanded_size: u64,
}

/// The table of contents of an archive.
#[derive(Debug)]
pub struct Kpack {
    /// Its code objects.
    pub entries: Vec<KpackEntry>,
    is_compressed: bool,
    /// The offset and the size of each object's stored bytes, by ordinal.
    places: Vec<(u64, u64)>,
}

/// Reads two numbers of a map, and skips the rest.
fn two_numbers(map: &mut Cursor<'_>, [first, second]: [&'static str; 2]) -> Result<(u64, u64)> {
    let fields: Fields = map.fields("kpack entry")?;
    Ok((fields.required(first, Cursor::u64)?, fields.required(second, Cursor::u64)?))
}

impl Kpack {
    /// Whether a file that begins with these bytes is an archive.
    pub fn has_magic(head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    /// Reads the table of an archive of `len` bytes. `read(offset, length)` gives those bytes, if it can.
    pub fn parse<B: AsRef<[u8]>>(len: u64, mut read: impl FnMut(u64, usize) -> Option<B>) -> Result<Kpack> {
        let magic: B = read.bytes("kpack magic", 0, MAGIC.len())?;
        if !Kpack::has_magic(magic.as_ref()) {
            return Err(bad_magic("a kpack archive", magic.as_ref()));
        }
        let version: u64 = read.uint("kpack version", 4, 4)?;
        if version != 1 {
            return Err(Error::BadValue { field: "kpack version", found: version, expected: "1" });
        }
        let start: u64 = read.uint("kpack table offset", 8, 8)?;
        let size: u64 = at_most("kpack table size", len.saturating_sub(start).max(1), MAX_KPACK_CONTENTS)?;
        let table: B = read.bytes("kpack table", start, size as usize)?;

        let table: Fields = Cursor::new(table.as_ref()).fields("kpack table")?;
        let is_compressed: bool = match table.optional("compression_scheme", Cursor::str)?.unwrap_or("none") {
            "none" => false,
            "zstd-per-kernel" => true,
            name => {
                return Err(Error::Malformed { field: "kpack compression", reason: format!("{name:?} is unknown") });
            }
        };
        let places: Vec<(u64, u64)> = if is_compressed {
            frame_places(&mut read, table.optional("zstd_offset", Cursor::u64)?.unwrap_or(0))?
        } else {
            table.list("blobs", |blob| two_numbers(blob, ["offset", "size"]))?
        };
        let mut kpack = Kpack { entries: Vec::new(), is_compressed, places };
        if let Some(mut contents) = table.find("toc") {
            contents.map("toc", |key, targets| kpack.add_entries(key, targets))?;
        }
        Ok(kpack)
    }

    fn add_entries(&mut self, key: &[u8], targets: &mut Cursor<'_>) -> Result<()> {
        let key = String::from_utf8_lossy(key);
        let library: &str = key.rsplit_once('#').map_or(&key, |(library, _unit)| library);
        at_most("length of a kpack library's name", library.len() as u64, 4096)?;
        targets.map("kpack targets", |_target, entry| {
            at_most("kpack object count", self.entries.len() as u64 + 1, MAX_KPACK_OBJECTS)?;
            let (ordinal, expanded_size) = two_numbers(entry, ["ordinal", "original_size"])?;
            self.entries.push(KpackEntry { library: library.into(), ordinal, expanded_size });
            Ok(())
        })
    }

    /// The code object of one of its entries. `read` is as for [`parse`](Self::parse).
    pub fn code_object(
        &self,
        entry: &KpackEntry,
        mut read: impl FnMut(u64, usize) -> Option<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let unknown = Error::BadValue { field: "kpack ordinal", found: entry.ordinal, expected: "that of an object" };
        let &(offset, size) = self.places.get(entry.ordinal as usize).ok_or(unknown)?;
        let stored: Vec<u8> = read.bytes("kpack object", offset, size as usize)?;
        if self.is_compressed { expand_stream(Method::Zstd, &stored, entry.expanded_size) } else { Ok(stored) }
    }
}

/// Compressed objects follow a 32-bit count, and each follows its 32-bit size.
fn frame_places(source: &mut impl Source, start: u64) -> Result<Vec<(u64, u64)>> {
    let count: u64 = at_most("kpack object count", source.uint("kpack object count", start, 4)?, MAX_KPACK_OBJECTS)?;
    let mut at: u64 = start + 4;
    let mut places: Vec<(u64, u64)> = Vec::new();
    for _ in 0..count {
        let size: u64 = source.uint("kpack object size", at, 4)?;
        places.push((at + 4, size));
        at += 4 + size;
    }
    Ok(places)
}
