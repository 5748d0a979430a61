//! The text of rtg_tracer and of the hcc runtime, and the two reports that were made from it.
//!
//! A [`record::Record`] is what one line says. Text is parsed into records and events are lowered into them; from
//! records come text, events, the converter's JSON and rpt's tables. So the reports treat a capture just as they treat
//! its export, and of a text they keep what the events cannot hold: line numbers, and the program's own output.

mod live;
mod lower;
mod print;
#[cfg_attr(not(feature = "files"), allow(dead_code, reason = "some of it is only ever read from files"))]
mod record;

pub use live::{Layout, Live};
pub use lower::Style;

with_files! {
    mod chrome;
    mod cursor;
    mod events;
    mod export;
    mod lanes;
    mod parse;
    mod profile;
    mod read;
    pub mod rpt;
    mod scan;
    mod strace;
    pub mod timeline;

    pub use export::Export;
    pub use read::FORMAT;
    pub use scan::Traces;
}
