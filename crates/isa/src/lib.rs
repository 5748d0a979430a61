//! AMDGPU instructions: one table that drives decoding, encoding and disassembly.
