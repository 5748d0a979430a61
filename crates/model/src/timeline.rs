//! A run as its readers see it: events that stand alone, with names in place and times in nanoseconds.
//!
//! A capture, a running program and every other tool's file yield these, and every output and report takes them, so
//! nothing converts one format to another. A source yields them in any order, one at a time, and lends their texts.
//! What a source does not know is `None`. Texts are UTF-8, with `\xNN` for a byte that was not.

#![allow(missing_docs, reason = "a field or a variant has a comment only where its name does not say it all")]

use std::io;

use serde::{Deserialize, Serialize};

use crate::ids::{Device, DispatchId, EventId, Pid, QueueId, StackId, Stream, Tid};
use crate::records::{BarrierKind, ProblemKind};
use crate::steps::{Direction, MemoryKind};

/// Takes events.
pub trait Sink {
    fn event(&mut self, event: &Event) -> io::Result<()>;

    /// Puts out what it can of the events so far. A running program's collector calls this several times a second.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    /// Completes the output, after the last event.
    fn finish(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&Event) -> io::Result<()>> Sink for F {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self(event)
    }
}

/// One fact about a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event<'a> {
    /// The wall time, in nanoseconds since 1970, at which the clock of the events that follow read zero.
    Epoch(u64),
    #[serde(borrow)]
    Process(Process<'a>),
    Gpu(Gpu<'a>),
    Call(Call<'a>),
    /// A kernel, a copy or a barrier.
    Work(Work<'a>),
    Marker(Marker<'a>),
    Allocation(Allocation),
    Counter(Counter<'a>),
    Problem(Problem<'a>),
    Attributes(Attributes<'a>),
    /// A frame of a stack that calls refer to. It may come more than once.
    Frame(crate::stacks::Frame<'a>),
    Collective(crate::ranks::Collective<'a>),
    /// A rank of a communicator.
    Member(crate::ranks::Member<'a>),
    Progress(crate::ranks::Progress<'a>),
    GraphRange(crate::ranks::GraphRange<'a>),
    Watched(crate::ranks::Watched),
    LeftOut(LeftOut),
}

/// A stretch in which a process submitted kernels that were not traced, because of a window, a pause or a filter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub pid: Pid,
    pub span: Span,
}

/// When something began and ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    /// The shortest span that holds both.
    #[inline]
    pub fn cover(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// How long it lasted; 0 if its source has it end before it began.
    pub fn duration(self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// A process. Other events may name a pid that has none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process<'a> {
    pub pid: Pid,
    pub host: Option<&'a str>,
    pub rank: Option<u32>,
    pub command: Option<&'a str>,
}

/// A GPU, as a process saw it. Work may name a device that has none of these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gpu<'a> {
    pub pid: Option<Pid>,
    pub device: Device,
    /// Its product name.
    pub name: Option<&'a str>,
    /// Its target, such as `gfx90a:xnack-`.
    pub target: Option<&'a str>,
    pub compute_units: Option<u32>,
}

named! {
    /// The interface that a call belongs to.
    #[derive(Default)]
    Domain {
        #[default]
        Hip "hip",
        Hsa "hsa",
        /// The kernel driver and its thunk.
        Kfd "kfd",
        /// Any other, such as a framework's operators or the C library.
        Other "other",
        /// A frame of Python's call stack. PyTorch names it `FILE(LINE): FUNCTION`.
        Python "python",
        /// The library for collectives.
        Rccl "rccl",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call<'a> {
    /// What work and inner calls know it by. No other call of its process has the same.
    pub id: Option<EventId>,
    /// The call that it was made inside.
    pub parent: Option<EventId>,
    pub domain: Domain,
    pub name: &'a str,
    /// Its arguments, without brackets around them. From a JSON trace they are a JSON object.
    pub args: Option<&'a str>,
    pub status: Option<i64>,
    /// For a launch, the kernel's demangled name.
    pub kernel: Option<&'a str>,
    pub pid: Pid,
    pub tid: Tid,
    pub stream: Option<Stream>,
    pub start: u64,
    /// When it returned, if it did.
    pub end: Option<u64>,
    /// The call stack that it was made from.
    pub stack: Option<StackId>,
}

/// Something that a GPU, or a runtime in its place, was given to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Work<'a> {
    /// The call that caused it, in the same process. One call may cause much work.
    pub cause: Option<EventId>,
    pub pid: Option<Pid>,
    /// The thread that handed it over.
    pub tid: Option<Tid>,
    pub device: Option<Device>,
    /// Its queue. A copy by a DMA engine or by the CPU has none.
    pub queue: Option<QueueId>,
    pub stream: Option<Stream>,
    /// When the host handed it over.
    pub enqueued: Option<u64>,
    /// When it ran, if it was seen to finish.
    pub span: Option<Span>,
    /// The signal that it completes.
    pub signal: Option<u64>,
    #[serde(borrow)]
    pub kind: WorkKind<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkKind<'a> {
    #[serde(borrow)]
    Kernel(Kernel<'a>),
    /// A copy or a fill.
    Copy(Transfer),
    Barrier(Barrier),
}

impl Default for WorkKind<'_> {
    fn default() -> Self {
        WorkKind::Kernel(Kernel::default())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kernel<'a> {
    /// What counters know it by. No other dispatch of its source has the same.
    pub id: Option<DispatchId>,
    /// Its name, demangled where the source allows.
    pub name: &'a str,
    /// Its mangled name.
    pub mangled: Option<&'a str>,
    /// Work-items in the grid.
    pub grid: Option<[u32; 3]>,
    /// Work-items in a workgroup.
    pub workgroup: Option<[u32; 3]>,
    pub vgprs: Option<u32>,
    /// Accumulator registers.
    pub agprs: Option<u32>,
    pub sgprs: Option<u32>,
    /// Bytes of LDS for each workgroup.
    pub lds: Option<u32>,
    /// Bytes of scratch for each work-item.
    pub scratch: Option<u32>,
    /// Whether it is the runtime's way to do a [`Transfer`] that the source also yields. Show one or the other.
    pub is_copy: bool,
}

/// A copy or a fill, however many pieces the runtime did it in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub direction: Option<Direction>,
    pub bytes: Option<u64>,
    pub engine: Option<Engine>,
    /// Whether the host's side is memory that GPUs cannot reach until it is pinned.
    pub is_pageable: Option<bool>,
    /// A number that the uploads of one process share if their bytes are the same.
    pub content: Option<u64>,
}

named! {
    /// What does a copy.
    Engine {
        /// The HSA runtime, mostly with a DMA engine.
        Dma "dma",
        /// A kernel of HIP's.
        Kernel "kernel",
        /// The CPU, within the call.
        Host "host",
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub kind: Option<BarrierKind>,
    /// The signals that it waits for, with 0 in the unused places.
    pub waits_for: [u64; 5],
}

/// A marker, which ends as it starts, or a range. Ranges of one thread need not nest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker<'a> {
    pub message: &'a str,
    pub pid: Pid,
    pub tid: Tid,
    /// When it was set.
    pub start: u64,
    /// When it was closed, if it was.
    pub end: Option<u64>,
    /// Whether it was made by `roctxRangeStart`, so that it is no part of its thread's stack of ranges.
    pub is_free: bool,
}

/// Memory, from its allocation to its release.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocation {
    /// The call that made it.
    pub cause: Option<EventId>,
    pub pid: Pid,
    /// The GPU that was current.
    pub device: Option<Device>,
    pub kind: MemoryKind,
    pub address: u64,
    pub bytes: u64,
    /// When it was made.
    pub start: u64,
    /// When it was freed, if it was.
    pub end: Option<u64>,
}

/// A counter's value for a dispatch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counter<'a> {
    pub dispatch: DispatchId,
    pub name: &'a str,
    /// Its value, if it could be had.
    pub value: Option<f64>,
    pub source: crate::counting::CounterSource,
    /// Why it has none, or what else should be known of it.
    pub note: Option<&'a str>,
}

/// Something that is missing from a source.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem<'a> {
    pub kind: ProblemKind,
    pub count: u64,
    /// What happened, in a sentence.
    pub message: &'a str,
}

/// What a source says of a process, a dispatch or a range, beyond the fields of its event.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attributes<'a> {
    pub pid: Pid,
    pub subject: Subject,
    /// A JSON object, with the source's own keys.
    pub json: &'a str,
}

/// What some [`Attributes`] describe.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Subject {
    Process,
    Dispatch(DispatchId),
    /// The range of this thread that has these times.
    Range(Tid, Span),
}

impl Event<'_> {
    /// When it began and ended, if it has times. What never ended counts as ending when it began.
    pub fn span(&self) -> Option<Span> {
        let (start, end): (u64, Option<u64>) = match self {
            Event::Call(call) => (call.start, call.end),
            Event::Marker(marker) => (marker.start, marker.end),
            Event::Allocation(allocation) => (allocation.start, allocation.end),
            Event::Work(work) => return work.span,
            Event::Attributes(_) | Event::Frame(_) => return None,
            Event::Collective(_)
            | Event::Member(_)
            | Event::Progress(_)
            | Event::GraphRange(_)
            | Event::Watched(_)
            | Event::LeftOut(_) => {
                return None;
            }
            Event::Epoch(_) | Event::Process(_) | Event::Gpu(_) | Event::Counter(_) | Event::Problem(_) => return None,
        };
        Some(Span { start, end: end.unwrap_or(start) })
    }
}

/// Bytes as text, with `\xNN` for each that is not UTF-8.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    let escape = |chunk: std::str::Utf8Chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(escape).collect::<String>().into(), Into::into)
}
