//! The text of rtg_tracer and of the hcc runtime. Events are lowered to records, and each record is printed as a line.

mod live;
pub mod lower;
pub mod print;
#[allow(missing_docs, reason = "the fields are named as in the lines")]
pub mod record;

pub use live::{Layout, Live};
pub use lower::Style;

/// Whether a file's first bytes are those of a line of a trace.
pub fn begins_with_a_line(head: &[u8]) -> bool {
    ["HIP", "HSA", "RTX", "profile:"].iter().any(|prefix| head.starts_with(prefix.as_bytes()))
}
