//! Other tools' files: a module for each format, with its reader beside its writer.
//!
//! A reader yields the events of `hiptracer_model::timeline` and a writer is a sink of them. Both stream: what has to
//! be joined or ordered goes through a temporary file. Without the feature `files`, only the writers that run inside a
//! traced program are built.

#![forbid(unsafe_code)]

pub mod ctf;
mod nul;
pub mod rtg;

#[cfg(feature = "files")]
mod capture;
#[cfg(feature = "files")]
pub mod chrome;
#[cfg(feature = "files")]
mod cut;
#[cfg(feature = "files")]
mod database;
#[cfg(feature = "files")]
mod error;
#[cfg(feature = "files")]
mod hiptracer;
#[cfg(feature = "files")]
mod index;
#[cfg(feature = "files")]
mod input;
#[cfg(feature = "files")]
pub mod json;
#[cfg(feature = "files")]
pub mod kineto;
#[cfg(feature = "files")]
mod lifetimes;
#[cfg(feature = "files")]
mod lines;
#[cfg(feature = "files")]
mod mend;
#[cfg(feature = "files")]
mod merge;
#[cfg(feature = "files")]
mod output;
#[cfg(feature = "files")]
pub mod perfetto;
#[cfg(feature = "files")]
mod recognise;
#[cfg(feature = "files")]
mod relations;
#[cfg(feature = "files")]
mod repeats;
#[cfg(feature = "files")]
mod rocpd;
#[cfg(feature = "files")]
pub mod rocprof;
#[cfg(feature = "files")]
mod rocprofv3;
#[cfg(feature = "files")]
mod rpd;
#[cfg(feature = "files")]
mod slices;
#[cfg(feature = "files")]
mod sort;
#[cfg(feature = "files")]
mod source;
#[cfg(feature = "files")]
mod symbols;
#[cfg(feature = "files")]
pub mod table;
#[cfg(feature = "files")]
mod tracks;

#[cfg(feature = "files")]
pub use capture::CaptureWriter;
#[cfg(feature = "files")]
pub use cut::Cut;
#[cfg(feature = "files")]
pub use error::{Error, Result};
#[cfg(feature = "files")]
pub use input::Input;
#[cfg(feature = "files")]
pub use lines::{Line, Lines};
#[cfg(feature = "files")]
pub use output::Output;
#[cfg(feature = "files")]
pub use recognise::recognise;
#[cfg(feature = "files")]
pub use relations::{CsvWriter, RelationWriter, dataset};
#[cfg(feature = "files")]
pub use rocpd::RocpdWriter;
#[cfg(feature = "files")]
pub use rocprofv3::jobs;
#[cfg(feature = "files")]
pub use sort::{Key, Sorted, Sorter};
#[cfg(feature = "files")]
pub use source::{Format, Source};
