//! Kernel names as the source spells them: a demangler for the Itanium C++ ABI, whose text is that of `llvm-cxxfilt` 22.
//!
//! ROCm's compilers and profilers show LLVM's spelling, so users search for it and compare with it. No Rust crate gives
//! that spelling, or reads all that C++20 adds. Objective-C, fixed-point types and `long double` literals are left
//! out, since a GPU has none of them.
//!
//! The parser reads each character once, and makes a graph of [nodes](node), in which back references share their
//! targets. The [printer](print) walks that graph. Both give up at the [limits](crate::limits).

mod expressions;
mod literals;
mod names;
mod node;
mod operators;
mod parser;
mod path;
mod print;
mod templates;
mod types;

use std::borrow::Cow;

use parser::Parser;
pub use path::function_path;

use crate::limits::MAX_DEMANGLED_NAME;

/// The C++ name of a kernel or of its descriptor. A name that does not demangle only loses its `.kd`.
pub fn demangle(name: &str) -> Cow<'_, str> {
    let name: &str = name.strip_suffix(".kd").unwrap_or(name);
    try_demangle(name).map_or(Cow::Borrowed(name), Cow::Owned)
}

fn try_demangle(name: &str) -> Option<String> {
    let encoding: &str = name.strip_prefix("_Z").filter(|_| name.len() <= MAX_DEMANGLED_NAME)?;
    let mut parser = Parser::new(encoding);
    let symbol: node::NodeId = parser.symbol()?;
    print::print(&parser.nodes, symbol)
}
