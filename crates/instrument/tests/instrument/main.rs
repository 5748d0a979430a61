//! Rewritten kernels on the executor, with its strict checks on. Its own observation of the original code is the judge.

#![allow(missing_docs)]

mod compiled;
#[path = "../../../exec/tests/executor/device.rs"]
#[allow(dead_code)]
mod device;
mod fences;
mod harness;
mod hazards;
#[path = "../../examples/nan_stores.rs"]
#[allow(dead_code)]
mod nan_stores;
#[path = "../../../exec/tests/executor/tools.rs"]
#[allow(dead_code)]
mod tools;
mod written;
