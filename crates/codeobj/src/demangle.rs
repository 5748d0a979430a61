//! Kernel names as the source spells them.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::limits::MAX_DEMANGLED_NAME;

/// Template libraries nest more deeply than the demangler's defaults allow.
const MAX_RECURSION: u32 = 256;

/// The C++ name of a kernel or of its descriptor. A name that does not demangle only loses its `.kd`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let name = name.strip_suffix(".kd").unwrap_or(name);
    try_demangle(name).map_or(Cow::Borrowed(name), Cow::Owned)
}

fn try_demangle(name: &str) -> Option<String> {
    // Without the prefix the demangler reads a type, and would turn a kernel named `f` into `float`.
    if !name.starts_with("_Z") || name.len() > MAX_DEMANGLED_NAME {
        return None;
    }
    let symbol = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(MAX_RECURSION)).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(MAX_RECURSION)).ok()?;
    Some(text.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_NAME {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}
