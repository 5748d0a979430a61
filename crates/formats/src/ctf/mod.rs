//! The Common Trace Format, version 1.8, in the layouts of AMD's profilers.

mod activity;
mod live;
mod packets;
mod plugin;
mod schema;
mod streams;

with_files! {
    mod export;
    mod labels;
    mod rocprofv2;

    pub use export::{Export, Layout};
}

use std::io;
use std::path::Path;

pub use live::Live;

const METADATA: &str = "metadata";

fn failure(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display()))
}
