//! Texts for readers that take a NUL for the end.

use std::borrow::Cow;

/// A text with `\x00` for each NUL, as the timeline has `\xNN` for a byte that is not UTF-8.
pub fn without_nul(text: &str) -> Cow<'_, str> {
    if memchr::memchr(0, text.as_bytes()).is_some() { text.replace('\0', "\\x00").into() } else { text.into() }
}
