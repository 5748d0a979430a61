//! What a line can turn out to be.

use hiptracer_live::rtg::record::Record;

/// The word that a line of a trace starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Hip,
    Hsa,
    Rtx,
    Hcc,
}

impl Family {
    pub const ALL: [Family; 4] = [Family::Hip, Family::Hsa, Family::Rtx, Family::Hcc];

    pub fn word(self) -> &'static str {
        ["HIP:", "HSA:", "RTX:", "profile:"][self as usize]
    }
}

/// What a line is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parsed<'a> {
    Record(Record<'a>),
    /// A `profile:` line from when the hcc runtime gave only durations.
    Untimed {
        has_id: bool,
    },
    /// It begins as a record does, and is none.
    Damaged(Family),
    /// Anything else, with the family's word that it holds, if any.
    Text(Option<Family>),
}
