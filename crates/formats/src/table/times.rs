//! Finds the rows whose times cannot be right, as when a tool failed to read a timestamp.

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Sink, Span};

use super::Row;
use crate::database::report;
use crate::error::Result;
use crate::input::Input;

/// Clocks count from the host's start, so a row that starts at 0 and lasts longer than this minute has lost its start.
const LONGEST_FROM_ZERO_NS: u64 = 60_000_000_000;

/// The rows of one file that have impossible times.
#[derive(Default)]
pub struct BadTimes {
    count: u64,
    /// The line and the times of the first.
    first: Option<(u64, Span)>,
}

impl BadTimes {
    /// A row's times, unless they are impossible.
    pub fn check(&mut self, row: Row, span: Span) -> Option<Span> {
        let has_lost_start: bool = span.start == 0 && span.end > LONGEST_FROM_ZERO_NS;
        if span.start <= span.end && !has_lost_start && i64::try_from(span.end).is_ok() {
            return Some(span);
        }
        self.count += 1;
        self.first.get_or_insert((row.line, span));
        None
    }

    /// Reports those rows, after the file's last.
    pub fn finish(self, input: &Input, sink: &mut dyn Sink) -> Result<()> {
        let Some((line, Span { start, end })) = self.first else { return Ok(()) };
        let message: String = format!(
            "{} has impossible times, which are left out; the first are on line {line}, from {start} to {end}",
            input.name().display()
        );
        Ok(report(sink, ProblemKind::Unmeasured, self.count, &message)?)
    }
}
