//! Makes a readable copy of a database that its writer or its transfer left unfinished. The original is never changed.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tempfile::{NamedTempFile, TempPath};

/// A temporary file with these bytes.
pub fn copy_of(mut bytes: impl Read) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::with_prefix("hiptracer-")?;
    io::copy(&mut bytes, &mut copy)?;
    Ok(copy)
}

fn beside(path: &Path, end: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(end);
    name.into()
}

/// A copy to read in the database's place, if it needs one, and whether it is cut short. `head` is how it begins.
pub fn repair(path: &Path, head: &[u8]) -> io::Result<(Option<NamedTempFile>, bool)> {
    // A killed writer leaves a log, which holds its last rows or undoes its half-written ones.
    let real: PathBuf = fs::canonicalize(path)?;
    let is_left = |end: &&str| fs::metadata(beside(&real, end)).is_ok_and(|log| log.is_file() && log.len() > 0);
    if let Some(end) = ["-wal", "-journal"].into_iter().find(is_left) {
        let copy: NamedTempFile = copy_of(File::open(path)?)?;
        let log = TempPath::try_from_path(beside(copy.path(), end))?;
        io::copy(&mut File::open(beside(&real, end))?, &mut File::create_new(&log)?)?;
        if Connection::open(&copy).and_then(|copy| copy.execute_batch("PRAGMA journal_mode = DELETE")).is_ok() {
            return Ok((Some(copy), false));
        }
    }
    let Some(head) = head.get(..32) else { return Ok((None, true)) };
    let number = |bytes: &[u8]| bytes.iter().fold(0, |value: u64, &byte| value << 8 | u64::from(byte));
    let page: u64 = Some(number(&head[16..18])).filter(|&bytes| bytes > 1).unwrap_or(65536);
    let length: u64 = fs::metadata(path)?.len();
    // SQLite would read the missing end of a page as zeros, and give rows with wrong values.
    let whole_pages = (!length.is_multiple_of(page)).then(|| copy_of(File::open(path)?.take(length - length % page)));
    Ok((whole_pages.transpose()?, length < page * number(&head[28..32])))
}
