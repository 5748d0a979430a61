//! The stretches in which kernels were left out of a trace on request.

use hiptracer_model::timeline::{Event, LeftOut, Span};
use hiptracer_model::{DispatchId, ProcessId};
use rusqlite::Row;

use crate::collectives::pid;
use crate::error::Result;
use crate::reader::bits;
use crate::writer::Writer;

/// The query of [`read`].
pub(crate) const QUERY: &str = "SELECT Pid, Start + OriginNs, Start + Duration + OriginNs
    FROM Capture, (SELECT Process, Start, Duration FROM raw_left_out UNION ALL SELECT Process, Start, 0 FROM raw_leaving_out)
    JOIN raw_processes p ON p.Id = Process";

impl Writer {
    /// Notes that a process submitted kernels during a span which were not traced, and that `next` was traced again.
    pub fn left_out(&self, process: ProcessId, next: DispatchId, span: Span) -> Result<()> {
        Ok(self.tables.push(row!(raw_left_out;
            Id: next, Process: process, Start: self.time(span.start), Duration: span.duration(),
        ))?)
    }

    /// Notes that a process has traced none of the kernels that it submitted since a moment.
    pub fn leaving_out(&self, process: ProcessId, since: u64) -> Result<()> {
        Ok(self.tables.push(row!(raw_leaving_out; Process: process, Start: self.time(since)))?)
    }
}

pub(crate) fn read<'a>(row: &'a Row) -> rusqlite::Result<Event<'a>> {
    Ok(Event::LeftOut(LeftOut { pid: pid(row, 0)?, span: Span { start: bits(row, 1)?, end: bits(row, 2)? } }))
}
