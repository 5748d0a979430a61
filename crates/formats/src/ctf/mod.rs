//! The Common Trace Format, version 1.8, in the layouts of AMD's profilers.

mod export;
mod labels;
mod rocprofv2;

pub use export::{Export, Layout};
pub use hiptracer_live::ctf::Live;
