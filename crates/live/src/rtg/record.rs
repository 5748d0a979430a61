//! What one line of a trace says. Texts are the file's own bytes.

use hiptracer_model::timeline::Span;
use hiptracer_model::{Pid, Tid};

/// One line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    Call(Call<'a>),
    Range(Range<'a>),
    Packet(Packet<'a>),
    Profile(Profile<'a>),
}

/// The thread that wrote a line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: Pid,
    pub tid: Tid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Hip,
    Hsa,
}

/// A call of HIP or HSA.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call<'a> {
    pub api: Api,
    pub thread: Thread,
    pub name: &'a [u8],
    /// Without the brackets.
    pub args: Option<&'a [u8]>,
    pub kernel: Option<&'a [u8]>,
    pub status: Option<i64>,
    pub span: Span,
}

/// A ROCTx range, or a mark, which has no duration.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range<'a> {
    pub thread: Thread,
    pub message: &'a [u8],
    pub start: u64,
    pub duration: Option<u64>,
}

/// Work for a GPU, as it was enqueued or as it ran.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Packet<'a> {
    pub thread: Thread,
    pub queue: u64,
    pub agent: u64,
    pub signal: u64,
    /// Pairs the two sides within a process. A copy has no host side, and neither this nor a queue.
    pub id: u64,
    pub kind: PacketKind<'a>,
    pub side: Side,
}

/// A kernel with its name, or other work with the signals that it waits for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PacketKind<'a> {
    Dispatch(&'a [u8]),
    Barrier([u64; 5]),
    Vendor(u64),
    Copy([u64; 5]),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    /// The sizes are zeros unless it is a dispatch.
    Host {
        tick: u64,
        workgroup: [u32; 3],
        grid: [u32; 3],
    },
    Gpu(Span),
}

/// A `profile:` line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Profile<'a> {
    pub kind: ProfileKind,
    pub name: &'a [u8],
    pub enqueued: Option<u64>,
    pub span: Span,
    pub id: Option<Operation>,
    pub bytes: Option<u64>,
    /// All that follows the id, in a line that was read.
    pub extra: &'a [u8],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProfileKind {
    #[default]
    Kernel,
    Barrier,
    Copy,
    /// The hcc runtime's copy of memory that was not pinned.
    SlowCopy,
}

impl ProfileKind {
    pub fn name(self) -> &'static str {
        ["kernel", "barrier", "copy", "copyslo"][self as usize]
    }

    pub fn is_copy(self) -> bool {
        matches!(self, ProfileKind::Copy | ProfileKind::SlowCopy)
    }
}

/// `#device.queue.sequence`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operation {
    pub device: u32,
    pub queue: u32,
    pub sequence: u64,
}
