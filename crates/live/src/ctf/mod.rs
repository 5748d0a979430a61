//! The Common Trace Format, version 1.8: its encoding, and the layout of the CTF plugin for rocprof v1.

pub mod activity;
mod live;
mod packets;
pub mod plugin;
pub mod schema;
pub mod streams;

pub use live::Live;
pub use packets::MAGIC;

/// The name of the file that declares a trace's events.
pub const METADATA: &str = "metadata";
