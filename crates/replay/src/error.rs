//! Why a replay cannot begin or go on.

use hiptracer_model::{EventId, Problem};

/// The result of replaying.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a replay cannot begin or go on.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's message says what it and its fields are")]
pub enum Error {
    /// A window cannot begin or end where it was asked to.
    #[error("a kernel is waiting for later work at an end of the window; choose a wider one")]
    BusyAtEdge,
    #[error(transparent)]
    Store(#[from] hiptracer_store::Error),
    #[error("it holds only a timeline, without the program's code and data; make it with `hiptracer record`")]
    OnlyTimeline,
    #[error(
        "`hiptracer export` made it, so it holds only a timeline, without the program's code and data; replay a capture \
         that `hiptracer record` made"
    )]
    Imported,
    #[error(
        "it was made without host data, so its inputs are missing; record again without -s or HIPTRACER_SKIPHOSTDATA"
    )]
    NoHostData,
    #[error("it is empty, since the program made no GPU calls")]
    Empty,
    #[error("it lacks part of what the program did:{}", .0.iter().map(|problem| format!("\n  {problem}")).collect::<String>())]
    Incomplete(Vec<Problem>),
    #[error("no HIP runtime was found ({0}); install ROCm, or set ROCM_PATH or LD_LIBRARY_PATH to find it")]
    NoRuntime(String),
    #[error("libhiptracer.so is not preloaded, so memory cannot be put at the recorded addresses")]
    NoAgent,
    #[error("it uses device {needed}, but HIP finds {found}; use a machine with more, or --virtual-gpu=ARCH:devices=N")]
    TooFewDevices { needed: u32, found: u32 },
    #[error(
        "device {device} cannot be replayed alone, since event {event} copies another GPU's memory to it; replay the whole process"
    )]
    NotAlone { device: u32, event: EventId },
    #[error("{function} failed with {status}")]
    Hip { function: &'static str, status: String },
    #[error("its code for {target} cannot be loaded ({cause}); it needs such a GPU, real or virtual")]
    WrongGpu { target: String, cause: Box<Error> },
    #[error(
        "it has a code object of version {version}, which needs ROCm {}.{} or later, and the one here is {}.{}; set \
         ROCM_PATH to a newer one", needed.0, needed.1, found.0, found.1
    )]
    OldRuntime { version: u8, needed: (i32, i32), found: (i32, i32) },
    #[error("{bytes} bytes cannot be put at their recorded address {address:#x}: {reason}")]
    Placement { address: u64, bytes: u64, reason: &'static str },
    /// A new process, whose heap and libraries lie elsewhere, may succeed.
    #[error(
        "{bytes} bytes cannot be put at their recorded address {address:#x}: the replay's own heap, stack or libraries \
         are there; turn address space randomisation on"
    )]
    Occupied { address: u64, bytes: u64 },
    #[error("there is not enough host memory for a copy of {0} bytes")]
    OutOfMemory(u64),
    #[error("replay does not support {0}")]
    Unsupported(&'static str),
    #[error("{kernel} cannot be replaced: {reason}")]
    Replacement { kernel: String, reason: String },
    #[error("{dispatch} has not finished after {limit:?}; if it is only slow, raise --timeout")]
    Stuck { dispatch: String, limit: std::time::Duration },
    /// The replay waits for work that is waiting in turn.
    #[error("{0}; if it is only slow, `replay --timeout` can wait longer")]
    Stalled(String),
    #[error("cannot write {}: {cause}", path.display())]
    Output { path: std::path::PathBuf, cause: std::io::Error },
    #[error("it uses {0}, which no recorded call made")]
    Unknown(String),
    #[error("event {event} ({name}): {cause}")]
    At { event: EventId, name: String, cause: Box<Error> },
}
