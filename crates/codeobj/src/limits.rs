//! Bounds on what input may ask for. Each is checked before the work or the allocation that it bounds.

/// Bytes in an image, and in a compressed bundle once it is expanded.
pub const MAX_IMAGE_SIZE: u64 = 8 << 30;
/// A compressed bundle may always expand to this many bytes: initialised arrays can be nearly all zeros.
pub const FREE_EXPANSION: u64 = 256 << 20;
/// Beyond [`FREE_EXPANSION`], how many times its own size a compressed bundle may expand to.
pub const MAX_EXPANSION_RATIO: u64 = 1024;
/// Blocks in the zstd frame of a version 1 compressed bundle, which must be walked to find its end.
pub const MAX_ZSTD_BLOCKS: u64 = 1 << 20;
/// Entries in a bundle.
pub const MAX_BUNDLE_ENTRIES: u64 = 4096;
/// Bytes in the id of a bundle entry.
pub const MAX_ENTRY_ID: u64 = 1024;
/// Code objects in a kpack archive.
pub const MAX_KPACK_OBJECTS: u64 = 1 << 20;
/// Bytes in a kpack archive's table of contents.
pub const MAX_KPACK_CONTENTS: u64 = 256 << 20;
/// Sections in a code object.
pub const MAX_SECTIONS: u64 = 1 << 20;
/// How many times the size of a code object its symbols' names, or its line tables, may add up to: both can overlap.
pub const MAX_NAME_SHARING: u64 = 16;
/// Levels of nesting in a metadata value that this crate skips.
pub const MAX_METADATA_DEPTH: u64 = 32;
/// Keys that describe one kernel, one argument or one kpack archive.
pub const MAX_METADATA_KEYS: u64 = 4096;
/// Bytes in a kernel's argument segment.
pub const MAX_KERNARG_SIZE: u64 = 16 << 20;
/// Bytes in a name before and after demangling; a few back references can stand for gigabytes of text.
pub const MAX_DEMANGLED_NAME: usize = 256 << 10;
/// Levels of nesting in a name that is to be demangled. A template that is another's argument takes three.
pub const MAX_MANGLING_DEPTH: u32 = 256;
/// Levels of nesting in a demangled name, to which back references and each scope add.
pub const MAX_DEMANGLED_DEPTH: u32 = 512;
/// Parts of a name that are visited while it is printed.
pub const MAX_DEMANGLING_STEPS: u32 = 4 << 20;
