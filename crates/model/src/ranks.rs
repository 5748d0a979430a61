//! The events of a timeline that relate ranks to each other, and a graph's kernels to the ranges of its capture.

use serde::{Deserialize, Serialize};

use crate::collectives::Operation;
use crate::ids::{Device, DispatchId, EventId, MarkerId, Pid, Stream};
use crate::timeline::Span;

/// One rank's part in a collective, a send or a receive. Those that share a kernel come one after another.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collective<'a> {
    /// The call that issued it.
    pub call: Option<EventId>,
    /// The process that made the call.
    pub pid: Pid,
    /// The GPU that carries it out.
    pub device: Option<Device>,
    /// The stream that the call was given.
    pub stream: Option<Stream>,
    /// When it was issued. A source that does not say gives the start of its kernel.
    pub issued: u64,
    /// What it does.
    pub operation: Operation,
    /// The size of the larger of its two buffers.
    pub bytes: Option<u64>,
    /// A name that is the same on all ranks of its communicator.
    pub communicator: Option<&'a str>,
    /// Its rank within the communicator.
    pub rank: Option<u32>,
    /// How many ranks the communicator has.
    pub ranks: Option<u32>,
    /// Its number among the communicator's collectives. Sends and receives are numbered apart, for each peer.
    pub sequence: Option<u64>,
    /// The root, or the other rank of a send or a receive.
    pub peer: Option<u32>,
    /// What RCCL returned for it, if RCCL was seen to return.
    pub status: Option<i64>,
    /// The first and the last of the dispatches that carry it out.
    pub dispatches: Option<[DispatchId; 2]>,
    /// From the start of the first of those to the end of the last, if they were seen to finish.
    pub span: Option<Span>,
}

/// How far a rank got while its tracing was off. It comes after the rank's [`Member`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress<'a> {
    /// The process that has the rank.
    pub pid: Pid,
    /// As in [`Collective::communicator`].
    pub communicator: &'a str,
    /// Its rank within the communicator.
    pub rank: u32,
    /// The sender and the receiver of the transfers that are counted, or `None` for the communicator's collectives.
    pub pair: Option<[u32; 2]>,
    /// The [`Collective::sequence`] of the last that it issued.
    pub sequence: u64,
}

/// One rank of a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member<'a> {
    /// The process that has the rank.
    pub pid: Pid,
    /// The rank's GPU.
    pub device: Option<Device>,
    /// As in [`Collective::communicator`].
    pub communicator: &'a str,
    /// Its rank within the communicator.
    pub rank: u32,
    /// How many ranks the communicator has.
    pub ranks: u32,
    /// Whether the communicator is known to have been set up.
    pub is_ready: bool,
}

/// A range that was opened during a graph's capture, and a later dispatch of a kernel that was captured inside it.
/// The ranges of one dispatch come one after another, innermost first, and before the markers of their process.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GraphRange<'a> {
    /// The process that launched the graph.
    pub pid: Pid,
    /// The dispatch of the graph's kernel.
    pub dispatch: DispatchId,
    /// The range's text.
    pub message: &'a str,
    /// 0 for the innermost range.
    pub depth: u32,
    /// When the range itself was opened, if that was traced.
    pub opened: Option<u64>,
    /// When the graph was launched.
    pub launched: u64,
    /// How long the dispatch ran, if it was seen to finish.
    pub ns: Option<u64>,
}

/// A process, and a moment until which all of its events would have been seen.
///
/// A capture of a running job always has unfinished work. This lets a report tell work that has waited for seconds from
/// work that began microseconds ago.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    /// The process.
    pub pid: Pid,
    /// When its capture was completed or saved, or when its collector was last known to be alive.
    pub until: u64,
}

/// The ranges that were open when some kernels were captured into a graph, as the agent records them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeStack {
    /// It is drawn like the id of a marker.
    pub id: MarkerId,
    /// The process that made the capture.
    pub process: crate::ProcessId,
    /// Each range's marker, if that was traced, and its text. The innermost is first.
    pub ranges: Vec<(Option<MarkerId>, Vec<u8>)>,
}
