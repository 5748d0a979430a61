//! The text of rtg_tracer and of the hcc runtime, and the two reports that were made from it.
//!
//! A `Record` of [`hiptracer_live::rtg`] is what one line says. Text is parsed into records and events are lowered into
//! them; from records come text, events, the converter's JSON and rpt's tables. So the reports treat a capture just as
//! they treat its export. From a text they also keep line numbers and the program's own output, which events cannot hold.

mod cursor;
mod events;
mod export;
mod parse;
mod parsed;
mod profile;
mod read;
pub mod rpt;
mod scan;
mod strace;
pub mod timeline;
mod traces;

pub use export::Export;
pub use hiptracer_live::rtg::Style;
pub use read::FORMAT;
pub use traces::Traces;
