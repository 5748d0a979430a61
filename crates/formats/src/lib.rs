//! Other tools' files: a module for each format, with its reader beside its writer.
//!
//! A reader yields the events of `hiptracer_model::timeline` and a writer is a sink of them. Both stream: what has to
//! be joined or ordered goes through a temporary file. Without the feature `files`, only the writers that run inside a
//! traced program are built.

#![forbid(unsafe_code)]

/// Declares items that the agent leaves out.
macro_rules! with_files {
    ($($item:item)*) => {$(#[cfg(feature = "files")] $item)*};
}

pub mod ctf;
mod nul;
pub mod rtg;

with_files! {
    mod capture;
    pub mod chrome;
    mod csv;
    mod cut;
    mod database;
    mod error;
    mod hiptracer;
    mod index;
    mod input;
    pub mod json;
    mod lifetimes;
    mod lines;
    mod mend;
    mod merge;
    mod output;
    pub mod perfetto;
    mod rocpd;
    mod rocprofv3;
    mod rpd;
    pub mod rocprof;
    mod sort;
    mod source;
    mod symbols;
    pub mod table;
    mod tracks;

    pub use capture::CaptureWriter;
    pub use crate::csv::CsvWriter;
    pub use cut::Cut;
    pub use error::{Error, Result};
    pub use input::Input;
    pub use lines::{Line, Lines};
    pub use output::Output;
    pub use rocpd::RocpdWriter;
    pub use sort::{Key, Sorted, Sorter};
    pub use source::{Format, Source};
}
