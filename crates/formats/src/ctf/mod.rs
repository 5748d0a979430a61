//! The Common Trace Format, version 1.8, in the layouts of AMD's profilers.

mod activity;
mod live;
mod packets;
mod plugin;
mod schema;
mod streams;

#[cfg(feature = "files")]
mod export;
#[cfg(feature = "files")]
mod labels;
#[cfg(feature = "files")]
mod rocprofv2;

#[cfg(feature = "files")]
pub use export::{Export, Layout};

use std::io;
use std::path::Path;

pub use live::Live;

const METADATA: &str = "metadata";

fn failure(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
