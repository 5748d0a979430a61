//! `.kpack` archives, in which ROCm's libraries can keep their device code, and the references to them.
//!
//! An archive is a header, the code objects, and a table of contents in MessagePack. The table maps a key for each
//! translation unit, `LIBRARY#NUMBER`, to the code object of each target.

use crate::compressed::expand_zstd;
use crate::error::{Error, Result, at_most, bad_magic};
use crate::limits::{MAX_KPACK_CONTENTS, MAX_KPACK_OBJECTS};
use crate::msgpack::Cursor;
use crate::source::Source;

/// What stands for a target's name in the path of an archive.
pub const KPACK_TARGET_PLACEHOLDER: &str = "@GFXARCH@";
const MAGIC: &[u8] = b"KPAK";

/// What a library has in its `.rocm_kpack_ref` section, in the place of its device code.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct KpackReference {
    /// The library's name in the archives.
    pub library: String,
    /// The archives' paths, from the library's folder. They may have [`KPACK_TARGET_PLACEHOLDER`] in them.
    pub archives: Vec<String>,
}

impl KpackReference {
    /// Reads the section.
    pub fn parse(section: &[u8]) -> Result<KpackReference> {
        let mut reference = KpackReference::default();
        Cursor::new(section).map("kpack reference", |key, value| match key {
            b"kernel_name" => value.str("kernel_name").map(|name| reference.library = name.into()),
            b"kpack_search_paths" => value.array("kpack_search_paths", |path| {
                path.str("kpack search path").map(|path| reference.archives.push(path.into()))
            }),
            _ => value.skip(),
        })?;
        Ok(reference)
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
#[derive(Debug, Default)]
pub struct Kpack {
    /// Its code objects.
    pub entries: Vec<KpackEntry>,
    is_compressed: bool,
    /// The offset and the size of each object's stored bytes, by ordinal.
    places: Vec<(u64, u64)>,
}

/// Reads two numbers of a map, and skips the rest.
fn two_numbers(map: &mut Cursor<'_>, names: [&'static str; 2]) -> Result<(u64, u64)> {
    let mut found: [Option<u64>; 2] = [None; 2];
    map.map("kpack entry", |key, value| match names.iter().position(|name| name.as_bytes() == key) {
        Some(index) => value.u64(names[index]).map(|number| found[index] = Some(number)),
        None => value.skip(),
    })?;
    let number = |index: usize| found[index].ok_or(Error::MetadataMissing { field: names[index] });
    Ok((number(0)?, number(1)?))
}

impl Kpack {
    /// Whether a file that begins with these bytes is an archive.
    pub fn has_magic(head: &[u8]) -> bool {
        head.starts_with(MAGIC)
    }

    /// Reads the table of an archive of `len` bytes. `read(offset, length)` gives those bytes, if it can.
    pub fn parse<B: AsRef<[u8]>>(len: u64, read: impl FnMut(u64, usize) -> Option<B>) -> Result<Kpack> {
        let mut source = Source(read);
        let magic: B = source.bytes("kpack magic", 0, MAGIC.len())?;
        if !Kpack::has_magic(magic.as_ref()) {
            return Err(bad_magic("a kpack archive", magic.as_ref()));
        }
        let version: u64 = source.uint("kpack version", 4, 4)?;
        if version != 1 {
            return Err(Error::BadValue { field: "kpack version", found: version, expected: "1" });
        }
        let start: u64 = source.uint("kpack table offset", 8, 8)?;
        let size: u64 = at_most("kpack table size", len.saturating_sub(start).max(1), MAX_KPACK_CONTENTS)?;
        let table: B = source.bytes("kpack table", start, size as usize)?;

        let mut kpack = Kpack::default();
        let mut frames: u64 = 0;
        Cursor::new(table.as_ref()).map("kpack table", |key, value| match key {
            b"compression_scheme" => kpack.set_scheme(value.str("compression_scheme")?),
            b"zstd_offset" => value.u64("zstd_offset").map(|offset| frames = offset),
            b"blobs" => {
                value.array("blobs", |blob| two_numbers(blob, ["offset", "size"]).map(|it| kpack.places.push(it)))
            }
            b"toc" => value.map("toc", |key, targets| kpack.add_entries(key, targets)),
            _ => value.skip(),
        })?;
        if kpack.is_compressed {
            kpack.places = frame_places(&mut source, frames)?;
        }
        Ok(kpack)
    }

    fn set_scheme(&mut self, scheme: &str) -> Result<()> {
        self.is_compressed = match scheme {
            "none" => false,
            "zstd-per-kernel" => true,
            _ => return Err(Error::Malformed { field: "kpack compression", reason: format!("{scheme:?} is unknown") }),
        };
        Ok(())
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
    pub fn code_object(&self, entry: &KpackEntry, read: impl FnMut(u64, usize) -> Option<Vec<u8>>) -> Result<Vec<u8>> {
        let unknown = Error::BadValue { field: "kpack ordinal", found: entry.ordinal, expected: "that of an object" };
        let &(offset, size) = self.places.get(entry.ordinal as usize).ok_or(unknown)?;
        let stored: Vec<u8> = Source(read).bytes("kpack object", offset, size as usize)?;
        if self.is_compressed { expand_zstd(&stored, entry.expanded_size) } else { Ok(stored) }
    }
}

/// Compressed objects follow a 32-bit count, and each follows its 32-bit size.
fn frame_places<B: AsRef<[u8]>>(
    source: &mut Source<impl FnMut(u64, usize) -> Option<B>>,
    start: u64,
) -> Result<Vec<(u64, u64)>> {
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
