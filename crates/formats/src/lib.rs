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

with_files! {
    mod capture;
    mod error;
    mod input;
    pub mod json;
    mod lines;
    mod output;
    mod sort;
    mod source;
    pub mod table;

    pub use capture::CaptureWriter;
    pub use error::{Error, Result};
    pub use input::Input;
    pub use lines::{Line, Lines};
    pub use output::Output;
    pub use sort::{Key, Sorted, Sorter};
    pub use source::{Format, Source};
}
