//! What happened in a run, apart from the calls themselves.
//!
//! Times are of type `T`: [`Ticks`] as the agent writes them, and nanoseconds once collected.

#![allow(missing_docs, reason = "a field or a variant has a comment only where its name does not say it all")]

use serde::{Deserialize, Serialize};

use crate::ids::*;
use crate::steps::{Direction, Effect, InnerEffect};

/// Stored bytes are cut into parts of this size, which are compressed and deduplicated one by one.
pub const PART_BYTES: usize = 256 << 10;

/// One fact about a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Record {
    /// A process began to use the GPU.
    Process(Process),
    /// A thread made its first call.
    Thread(Thread),
    /// The agent was loaded during a call of the function with this symbol.
    FirstCall(EventId, String, Ticks),
    Gpu(Gpu),
    Queue(Queue),
    Code(Code),
    /// A kernel is about to be dispatched for the first time.
    Kernel(Kernel),
    /// Work was given to a GPU.
    Submitted(Work<Ticks>),
    Done(Done),
    Effect(Effect<Ticks>),
    /// A marker was set, or a range opened.
    Marker(Marker<Ticks>),
    MarkerEnd(MarkerId, Ticks),
    /// Something is missing from the capture.
    Problem(ProcessId, Problem),
    /// A dispatch was chosen for counting, or has been counted.
    Sample(crate::counting::Sample),
    /// One of several effects of a call, or one of none.
    Inner(InnerEffect<Ticks>),
    Probed(crate::Probed),
    /// A process runs on this HIP runtime.
    Runtime(Runtime),
    /// A rank began to join a communicator, or has joined it. It is recorded even while tracing is off.
    Membership(crate::Membership),
    Collective(crate::Collective<Ticks>),
    /// The collective with this id is carried out by this dispatch.
    CollectiveKernel(EventId, DispatchId),
    /// A thread is about to make its first call from this stack.
    Stack(StackId, Box<crate::stacks::RawStack>),
    /// Nothing that comes later will refer to this.
    Retired(Retired),
    /// Kernels are being captured into a graph inside these ranges. It is recorded even while tracing is off.
    RangeStack(crate::ranks::RangeStack),
    /// This dispatch is of a graph's kernel that was captured inside the [`RangeStack`](Self::RangeStack) with this id.
    GraphKernel(DispatchId, MarkerId),
    /// This dispatch is the first of its process after some that were left out on request. The first and the last of
    /// those were submitted at these moments.
    LeftOut(ProcessId, DispatchId, [Ticks; 2]),
    /// A process has left out every dispatch since this moment.
    LeavingOut(ProcessId, Ticks),
    UntracedCollective(crate::UntracedCollective),
}

/// Something that a process has done with.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Retired {
    Thread(ThreadId),
    Queue(QueueId),
    Kernel(KernelId),
    /// A code object that was loaded and unloaded between two windows of a recording.
    UnusedCode(CodeId),
}

/// The HIP runtime of a process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Runtime {
    pub process: ProcessId,
    /// HIP's major and minor version, if its files tell.
    pub release: Option<(u32, u32)>,
    pub library: String,
}

/// A traced process.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    /// Its id on its host.
    pub pid: u32,
    pub host: String,
    pub rank: Option<u32>,
    /// Its command line, quoted as for a shell.
    pub command: String,
}

/// A thread that made calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    pub process: ProcessId,
    /// The kernel's id for it.
    pub tid: u32,
}

/// A GPU as one process saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gpu {
    pub process: ProcessId,
    /// Its number there.
    pub device: Device,
    /// Its product name.
    pub name: String,
    /// Its target id, such as `gfx90a:sramecc+:xnack-`.
    pub target: String,
    /// How many compute units it has, unless the capture is too old to say.
    pub compute_units: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub id: QueueId,
    pub process: ProcessId,
    pub device: Device,
}

/// A loaded code object. Its bytes are stored under [`DataOwner::Code`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Code {
    pub id: CodeId,
    pub process: ProcessId,
    /// The GPU that it was loaded on.
    pub device: Device,
    /// The target that it was compiled for.
    pub target: String,
    pub address: u64,
    /// How many bytes it takes there.
    pub span: u64,
    /// The size of its ELF file.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub id: KernelId,
    /// Its code object, if that is stored.
    pub code: Option<CodeId>,
    /// Its mangled name.
    pub name: String,
    /// What its descriptor asks for, if that was seen.
    pub resources: Option<Resources>,
    /// Its arguments, if its code object is stored.
    pub arguments: Vec<Argument>,
}

/// Whether HIP itself dispatches the kernel of this name, to copy or fill memory or to set something up.
pub fn is_runtime_kernel(name: &str) -> bool {
    name.starts_with("__amd_rocclr_")
}

/// Whether the kernel of this name is how HIP copies or fills memory.
pub fn is_copy_kernel(name: &str) -> bool {
    name.starts_with("__amd_rocclr_copy") || name.starts_with("__amd_rocclr_fill")
}

/// What a kernel's descriptor asks for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub vgprs: u32,
    /// Accumulator registers.
    pub agprs: u32,
    pub sgprs: u32,
    /// Bytes of LDS, before any that a launch adds.
    pub lds: u32,
}

/// One argument of a kernel, as its code object's metadata describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    /// Where it starts in the argument block.
    pub offset: u32,
    pub size: u32,
    /// Such as `by_value` or `global_buffer`.
    pub value_kind: String,
    /// For a pointer, what it points into.
    pub address_space: Option<String>,
    /// For a pointer, whether the kernel reads or writes through it.
    pub access: Option<String>,
}

/// Work that was given to a GPU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work<T> {
    /// The call that caused it, if that was traced.
    pub event: Option<EventId>,
    pub stream: Option<Stream>,
    /// When the host handed it over.
    pub enqueued: T,
    /// Whether that call is a copy or a fill, whose own step tells its size and direction.
    pub described: bool,
    pub kind: WorkKind,
}

impl<T> Work<T> {
    /// The same work with its time on another clock.
    pub fn converted<U>(self, convert: impl FnOnce(T) -> U) -> Work<U> {
        let Work { event, stream, enqueued, described, kind } = self;
        Work { event, stream, enqueued: convert(enqueued), described, kind }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkKind {
    Dispatch(Dispatch),
    Barrier(Barrier),
    /// A copy by the HSA runtime.
    Dma(Dma),
}

impl WorkKind {
    pub fn id(&self) -> WorkId {
        match self {
            WorkKind::Dispatch(dispatch) => WorkId::Dispatch(dispatch.id),
            WorkKind::Barrier(barrier) => WorkId::Barrier(barrier.id),
            WorkKind::Dma(dma) => WorkId::Dma(dma.id),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub id: DispatchId,
    pub queue: QueueId,
    pub kernel: KernelId,
    /// Work-items in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub workgroup: [u16; 3],
    /// Bytes of LDS for each workgroup.
    pub lds: u32,
    /// Bytes of scratch for each work-item.
    pub scratch: u32,
    /// The block of explicit arguments, when recording for replay.
    pub arguments: Option<Vec<u8>>,
    /// For a copy or fill kernel of HIP's that no call describes, its direction and bytes if they can be told.
    pub copies: Option<(Direction, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub id: BarrierId,
    pub queue: QueueId,
    pub kind: BarrierKind,
    /// The signals that it waits for, with 0 in the unused places.
    pub waits_for: [u64; 5],
    /// The signal that it completes, or 0.
    pub signal: u64,
}

named! {
    /// How a barrier waits.
    BarrierKind {
        /// For all of its signals.
        And "and",
        /// For any of them.
        Or "or",
        /// For one to meet a condition.
        Value "value",
    }
}

/// A copy that was given to the HSA runtime, which uses a DMA engine or a kernel of its own.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dma {
    pub id: DmaId,
    pub process: ProcessId,
    /// The GPU involved; of two, the destination.
    pub device: Option<Device>,
    pub direction: Direction,
    pub bytes: u64,
}

/// When a piece of work ran, as the HSA runtime converts the GPU's clock to the host's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Done {
    pub work: WorkId,
    /// When it was handed over, which it cannot have started before.
    pub enqueued: Ticks,
    /// When it began, in nanoseconds.
    pub start: u64,
    pub end: u64,
}

/// A marker, or the opening of a range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Marker<T> {
    pub id: MarkerId,
    pub thread: ThreadId,
    /// Its text, which need not be UTF-8.
    pub message: Vec<u8>,
    /// When it was set.
    pub start: T,
    /// When it ended, if it has.
    pub end: Option<T>,
    /// Whether it is a range that any thread may close.
    pub is_free: bool,
}

/// Something that is missing from a capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub kind: ProblemKind,
    /// How often it has happened so far.
    pub count: u64,
    /// What happened, in a sentence.
    pub message: String,
}

named! {
    ProblemKind {
        /// Events are missing.
        Lost "lost",
        /// Work has no times, or another value is unknown.
        Unmeasured "unmeasured",
        /// Events were left out on request.
        Skipped "skipped",
        /// The program did something that replay cannot repeat.
        Unreplayable "unreplayable",
        /// The program did something that replay may not repeat faithfully.
        Unfaithful "unfaithful",
        /// The recording did not end normally.
        Interrupted "interrupted",
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.kind.name(), self.count, self.message)
    }
}
