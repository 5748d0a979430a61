//! What the outputs for viewers share: events in time order, tied to their causes, and laid out on tracks.

mod chronology;
mod details;
mod lanes;
mod places;
mod timeline;

pub use chronology::{Cause, Chronology, Entry, Slice};
pub use details::Detail;
pub use lanes::{Lanes, MAX_DEPTH, Numbers};
pub use timeline::{Lane, LaneKind, Timeline, Viewer};
