//! Analyses traces. Each module serves one part of `hiptracer report` or `diff`, as plain data.

#![forbid(unsafe_code)]

pub mod counters;
pub mod diff;
pub mod probed;
pub mod run;
mod spelling;
pub mod words;
