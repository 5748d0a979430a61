//! Why a file cannot be read or written.

use std::io;
use std::path::PathBuf;

/// The result of reading or writing a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a file cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An input is at fault. The text names the cause and the remedy.
    #[error("cannot read {}: {}", .0.display(), .1)]
    Input(PathBuf, String),
    /// A filter matches nothing. The text names it.
    #[error("{0}; change that, or leave it out")]
    Unmatched(String),
    /// A sink failed, or a temporary file did.
    #[error(transparent)]
    Output(#[from] io::Error),
}
