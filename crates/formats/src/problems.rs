//! Says what is missing from a file that is read.

use std::fmt::Display;

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Event, Problem, Sink};

use crate::error::Result;
use crate::input::Input;

pub const CUT_SHORT: &str = "is cut short";

/// Yields a problem, unless its count is 0.
pub fn report(sink: &mut dyn Sink, kind: ProblemKind, count: u64, message: &str) -> Result<()> {
    if count == 0 { Ok(()) } else { Ok(sink.event(&Event::Problem(Problem { kind, count, message }))?) }
}

impl Input {
    /// Yields a problem whose message begins with this file's name, unless its count is 0.
    pub(crate) fn report(&self, sink: &mut dyn Sink, kind: ProblemKind, count: u64, what: impl Display) -> Result<()> {
        report(sink, kind, count, &format!("{self} {what}"))
    }
}

/// Counts the times that one problem comes up, and keeps the message for the first.
#[derive(Default)]
pub struct Tally(Option<(ProblemKind, u64, String)>);

impl Tally {
    pub fn add(&mut self, kind: ProblemKind, message: impl FnOnce() -> String) {
        self.0.get_or_insert_with(|| (kind, 0, message())).1 += 1;
    }

    /// Yields the problem if it has come up, and begins to count anew.
    pub fn report(&mut self, sink: &mut dyn Sink) -> Result<()> {
        self.0.take().map_or(Ok(()), |(kind, count, message)| report(sink, kind, count, &message))
    }
}
