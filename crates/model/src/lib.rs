//! The events that every source yields and every consumer reads, their ids, and the settings of a run.

#![forbid(unsafe_code)]

mod ids;
mod records;
pub mod settings;
mod steps;
pub mod timeline;

pub use ids::*;
pub use records::*;
pub use steps::*;
