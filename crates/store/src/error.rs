//! Why a capture cannot be read or written. The messages follow the file's name.

#![allow(missing_docs, reason = "a field or a variant has a comment only where its name does not say it all")]

use std::io;

/// The result of using a capture.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a capture cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("there is no such file; make one with `hiptracer record -o FILE -- PROGRAM`")]
    Missing,
    #[error(transparent)]
    Io(#[from] io::Error),
    /// What was taking its events failed.
    #[error(transparent)]
    Sink(io::Error),
    #[error("it is not a hiptracer capture ({0}); name a file that `hiptracer record` or `hiptracer trace` made")]
    Foreign(&'static str),
    #[error("it is truncated, with {found} of at least {expected} bytes; copy it again from where it was made")]
    Truncated { found: u64, expected: u64 },
    #[error("it has format version {found}, and this hiptracer reads up to {newest}; use a newer hiptracer")]
    Newer { found: u32, newest: u32 },
    #[error("it is damaged ({0}); copy it again from where it was made, or record again")]
    Damaged(String),
    /// SQLite could not reach the disk.
    #[error("{0}")]
    Storage(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Error {
        use rusqlite::ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, ReadOnly, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(CannotOpen | DatabaseBusy | DiskFull | ReadOnly | SystemIoFailure) => {
                Error::Storage(error.to_string())
            }
            _ => Error::Damaged(error.to_string()),
        }
    }
}
