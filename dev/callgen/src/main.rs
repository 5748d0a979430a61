//! Generates the table of ROCm calls from AMD's headers.
//!
//! Run it from the top of the repository with the folders that hold the newest ROCm's `hip`, `hsa` and `hsakmt` headers:
//! `cargo run -p hiptracer-callgen -- /opt/rocm/include`. It needs libclang.

mod emit;
mod parse;

use std::error::Error;
use std::fs;

/// One parameter of a call, with the Rust text of its `Type`.
struct Param {
    name: String,
    ty: String,
    /// A word of the call's frame or, for an ioctl, a byte offset in its argument.
    place: usize,
    /// The name of the `Param` constructor that says how it is passed.
    passing: &'static str,
}

/// One function or ioctl.
struct Call {
    name: String,
    symbol: String,
    /// The Rust text of its `Entry`.
    entry: String,
    /// The Rust text of its `Returns`.
    returns: String,
    stack_words: usize,
    params: Vec<Param>,
}

/// The constants of one C enumeration.
type Enumeration = Vec<(i64, String)>;

#[derive(Default)]
struct Table {
    calls: Vec<Call>,
    enums: Vec<Enumeration>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let includes: Vec<String> = std::env::args().skip(1).collect();
    let mut table: Table = parse::headers(&includes)?;
    table.calls.sort_by(|a, b| a.symbol.cmp(&b.symbol));
    fs::write("crates/rocm/src/generated/calls.rs", emit::calls(&table))?;
    fs::write("crates/rocm/src/generated/enums.rs", emit::enums(&table))?;
    fs::write("crates/agent-so/src/generated/exports.rs", emit::exports(&table))?;
    println!("{} calls, {} enumerations", table.calls.len(), table.enums.len());
    Ok(())
}
