//! The outputs that are written while a program runs. Each is a sink of timeline events, and is readable at any moment.
//!
//! The agent links this crate, so it parses nothing. The exports of `hiptracer_formats` use the same encoders.

#![forbid(unsafe_code)]

pub mod ctf;
pub mod rtg;

use std::borrow::Cow;
use std::io;
use std::path::Path;

/// A text with `\x00` for each NUL, which some readers take for its end.
pub fn without_nul(text: &str) -> Cow<'_, str> {
    if memchr::memchr(0, text.as_bytes()).is_some() { text.replace('\0', "\\x00").into() } else { text.into() }
}

/// The same error, with a message that names the file.
pub fn write_error(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
