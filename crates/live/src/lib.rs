//! The outputs that are written while a program runs. Each is a sink of timeline events, and is readable at any moment.
//!
//! The agent links this crate, so it parses nothing. The exports of `hiptracer_formats` use the same encoders.

#![forbid(unsafe_code)]

pub mod ctf;
mod nul;
pub mod rtg;

use std::io;
use std::path::Path;

pub use nul::without_nul;

/// The same error, with a message that names the file.
pub fn write_error(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
