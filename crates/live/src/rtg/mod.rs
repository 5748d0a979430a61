//! The text of rtg_tracer and of the hcc runtime. Events are lowered to records, and each record is printed as a line.

mod live;
pub mod lower;
pub mod print;
#[allow(missing_docs, reason = "the fields are named as in the lines")]
pub mod record;

pub use live::{Layout, Live};
pub use lower::Style;
