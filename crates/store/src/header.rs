//! What marks a file as a capture, and what a capture says of itself.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use rusqlite::Connection;

use crate::error::{Error, Result};

/// The version that this release writes, in `PRAGMA user_version`.
pub const FORMAT_VERSION: u32 = 3;

const SIGNATURE: &[u8] = b"SQLite format 3\0";

/// Marks a capture, in `PRAGMA application_id`.
pub(crate) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"HIPT");

/// The tool of an imported capture.
pub(crate) const IMPORT: &str = "import";

/// The one row of the `Capture` table.
#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// Names the process tree that was recorded.
    pub run: String,
    /// `capture`, `trace` or `import`.
    pub tool: String,
    /// Whether host buffers were stored.
    pub host_data: bool,
    /// When the run began, on the capture's clock.
    pub origin_ns: u64,
    /// The same moment, in nanoseconds since 1970.
    pub origin_wall_ns: u64,
}

impl Header {
    /// Whether `export` made the capture from other files.
    pub fn is_import(&self) -> bool {
        self.tool == IMPORT
    }

    pub(crate) fn read(connection: &Connection) -> Result<Header> {
        Ok(connection.query_row("SELECT Run, Tool, HostData, OriginNs, OriginWallNs FROM Capture", [], |row| {
            Ok(Header {
                run: row.get(0)?,
                tool: row.get(1)?,
                host_data: row.get(2)?,
                origin_ns: row.get(3)?,
                origin_wall_ns: row.get(4)?,
            })
        })?)
    }
}

/// Whether a file that begins with these bytes is a capture, of whatever version.
pub fn is_capture(head: &[u8]) -> bool {
    head.starts_with(SIGNATURE) && head.get(68..72) == Some(&APPLICATION_ID.to_be_bytes())
}

/// Checks SQLite's own file header, since SQLite would call all of these faults a malformed database.
pub(crate) fn check_file(path: &Path) -> Result<()> {
    const HEADER_BYTES: u64 = 100;
    let metadata =
        fs::metadata(path).map_err(|e| if e.kind() == ErrorKind::NotFound { Error::Missing } else { e.into() })?;
    if !metadata.is_file() {
        return Err(Error::Foreign(if metadata.is_dir() { "it is a folder" } else { "it is not a regular file" }));
    }
    let found: u64 = metadata.len();
    let mut header: Vec<u8> = Vec::new();
    File::open(path)?.take(HEADER_BYTES).read_to_end(&mut header)?;
    if header.is_empty() {
        return Err(Error::Foreign("it is empty"));
    }
    if !SIGNATURE.starts_with(&header[..header.len().min(SIGNATURE.len())]) {
        return Err(Error::Foreign("it is not an SQLite database"));
    }
    if header.len() < HEADER_BYTES as usize {
        return Err(Error::Truncated { found, expected: HEADER_BYTES });
    }
    let number =
        |at: usize, len: usize| header[at..at + len].iter().fold(0, |value: u32, &byte| value << 8 | u32::from(byte));
    if !is_capture(&header) {
        return Err(Error::Foreign("it is another program's SQLite database"));
    }
    match number(60, 4) {
        0 => return Err(Error::Damaged("it has no format version".into())),
        1..=FORMAT_VERSION => {}
        found => return Err(Error::Newer { found, newest: FORMAT_VERSION }),
    }
    let page_bytes: u64 = if number(16, 2) == 1 { 65536 } else { number(16, 2).into() };
    let expected: u64 = page_bytes * u64::from(number(28, 4));
    if found < expected { Err(Error::Truncated { found, expected }) } else { Ok(()) }
}
