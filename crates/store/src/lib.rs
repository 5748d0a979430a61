//! A capture: one SQLite file. `schema.sql` and `views.sql` define it, and `docs/capture-format.md` describes it.

#![forbid(unsafe_code)]

mod append;
mod blocks;
mod error;
mod event_type;
mod events;
mod finish;
mod header;
#[cfg(feature = "import")]
pub mod import;
mod program;
mod reader;
mod steps;
mod writer;

pub use blocks::Data;
pub use error::{Error, Result};
pub use event_type::EventType;
pub use finish::Summary;
pub use header::{FORMAT_VERSION, Header, is_capture};
pub use program::{Action, Launch, Operation};
pub use reader::Capture;
pub use writer::{CALL_VALUES, CallRow, Shape, ShapeId, Writer};
