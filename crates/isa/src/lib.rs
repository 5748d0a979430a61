//! AMDGPU instructions: one table that drives decoding, encoding and disassembly.
#![forbid(unsafe_code)]

mod target;

pub use target::Target;
