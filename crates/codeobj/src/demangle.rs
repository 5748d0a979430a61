//! Kernel names as the source spells them.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use crate::limits::{MAX_AMBIGUOUS_TEMPLATES, MAX_DEMANGLED_NAME};

/// Template libraries nest more deeply than the demangler's defaults allow.
const MAX_RECURSION: u32 = 256;

/// The C++ name of a kernel or of its descriptor. A name that does not demangle only loses its `.kd`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let name = name.strip_suffix(".kd").unwrap_or(name);
    try_demangle(name).map_or(Cow::Borrowed(name), Cow::Owned)
}

fn try_demangle(name: &str) -> Option<String> {
    // Without the prefix the demangler reads a type, and would turn a kernel named `f` into `float`.
    if !name.starts_with("_Z") || name.len() > MAX_DEMANGLED_NAME || is_too_ambiguous(name) {
        return None;
    }
    let symbol = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(MAX_RECURSION)).ok()?;
    let mut text = Bounded(String::new());
    symbol.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(MAX_RECURSION)).ok()?;
    Some(text.0)
}

/// Within a conversion operator (`cv`), a template parameter with arguments (`T_I`, `T0_I`) has two readings. The
/// demangler tries both, so each nested one doubles its time.
fn is_too_ambiguous(name: &str) -> bool {
    let Some((_, conversion)) = name.split_once("cv") else { return false };
    let has_arguments = |rest: &&str| rest.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with("_I");
    conversion.split('T').skip(1).filter(has_arguments).count() > MAX_AMBIGUOUS_TEMPLATES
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
