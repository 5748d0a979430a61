//! Runs AMDGPU machine code on the CPU, against a memory trait. It knows no driver.
//!
//! A driver keeps one [`Executor`] for each device and calls [`Executor::run`] for each dispatch packet, from as many
//! threads as it has queues. It supplies the address space as a [`Memory`] and the rest of the machine as a [`Host`].
#![deny(unsafe_code)]

mod access;
mod code;
mod dispatch;
mod error;
mod executor;
mod gws;
mod interpreter;
mod launch;
mod memory;
mod row;
mod scalar;
mod schedule;
mod sequence;
mod simd;
mod step;
mod strict;
mod vector;
mod wave;
mod workgroup;

pub use dispatch::{Dispatch, Host, Message, Scratch, Stats};
pub use error::{Access, Cause, Error, Fault, RegisterFile, Violation};
pub use executor::{Config, Executor};
pub use hiptracer_isa::Target;
pub use memory::{Memory, Region};
