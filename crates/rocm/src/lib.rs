//! What hiptracer knows of ROCm: the table of calls, the types that cross its interfaces, and how to find a runtime
//! in the running process. Nothing here links to ROCm.

#[macro_use]
mod functions;

pub mod calls;
pub mod dl;
pub mod hip;
pub mod hsa;
pub mod roles;
