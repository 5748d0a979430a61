//! Why a capture cannot be read or written. The messages follow the file's name.

use std::io;

/// The result of using a capture.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a capture cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no such file.
    #[error("there is no such file; make one with `hiptracer record -o FILE -- PROGRAM`")]
    Missing,
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// What was taking its events failed.
    #[error(transparent)]
    Sink(io::Error),
    /// It is some other kind of file.
    #[error("it is not a hiptracer capture ({0}); name a file that `hiptracer record` or `hiptracer trace` made")]
    Foreign(&'static str),
    /// It is shorter than its header says.
    #[error("it is truncated, with {found} of at least {expected} bytes; copy it again from where it was made")]
    Truncated {
        /// Its size.
        found: u64,
        /// What its size should be.
        expected: u64,
    },
    /// A later release made it.
    #[error("it has format version {found}, and this hiptracer reads up to {newest}; use a newer hiptracer")]
    Newer {
        /// Its version.
        found: u32,
        /// The newest that this release reads.
        newest: u32,
    },
    /// Its contents make no sense.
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
