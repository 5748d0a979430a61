//! What a viewer of processes, lanes and slices must be able to write.

use std::io;

use hiptracer_model::timeline::Span;

use super::chronology::Slice;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LaneKind {
    Thread,
    Slices,
    Bytes,
    Count,
    /// A performance counter, in its own unit.
    Measure,
}

/// One row of a track.
pub struct Lane {
    /// No other lane has the same.
    pub tid: u32,
    pub pid: u32,
    /// Its track's place among the others.
    pub rank: u32,
    pub kind: LaneKind,
    /// A thread that has kept its id needs none.
    pub name: Option<String>,
}

pub enum Level {
    Whole(i64),
    Real(f64),
}

/// Writes a viewer's file. It gets everything in time order, and each process and lane before its first use.
pub trait Viewer {
    /// Takes the first and last times, and the wall time of time zero.
    fn start(&mut self, span: Span, epoch: Option<u64>) -> io::Result<()>;
    fn process(&mut self, pid: u32, name: Option<&str>, labels: &[String]) -> io::Result<()>;
    fn lane(&mut self, lane: &Lane) -> io::Result<()>;
    fn begin(&mut self, lane: &Lane, slice: &Slice) -> io::Result<()>;
    /// Ends the innermost slice of a lane. An instant has no end.
    fn end(&mut self, lane: &Lane, time: u64) -> io::Result<()>;
    /// Sets a counter. A performance counter may be set for a time that lies ahead.
    fn level(&mut self, lane: &Lane, time: u64, level: Level) -> io::Result<()>;
    fn finish(&mut self) -> io::Result<()>;
}
