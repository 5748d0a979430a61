//! Why a replay cannot begin or go on.

use hiptracer_model::{EventId, Problem};

/// The result of replaying.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a replay cannot begin or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The capture cannot be read.
    #[error(transparent)]
    Store(#[from] hiptracer_store::Error),
    /// It is a trace.
    #[error("it holds only a timeline, without the program's code and data; make it with `hiptracer record`")]
    OnlyTimeline,
    /// It was made from other files.
    #[error(
        "`hiptracer export` made it, so it holds only a timeline, without the program's code and data; replay a capture \
         that `hiptracer record` made"
    )]
    Imported,
    /// Its host buffers were left out.
    #[error(
        "it was made without host data, so its inputs are missing; record again without -s or HIPTRACER_SKIPHOSTDATA"
    )]
    NoHostData,
    /// No process used the GPU.
    #[error("it is empty, since the program made no GPU calls")]
    Empty,
    /// It lacks something that replay needs.
    #[error("it lacks part of what the program did:{}", .0.iter().map(|problem| format!("\n  {problem}")).collect::<String>())]
    Incomplete(Vec<Problem>),
    /// There is no HIP runtime.
    #[error("no HIP runtime was found ({0}); install ROCm, or set ROCM_PATH or LD_LIBRARY_PATH to find it")]
    NoRuntime(String),
    /// The agent is not there to place memory.
    #[error("libhiptracer.so is not preloaded, so memory cannot be put at the recorded addresses")]
    NoAgent,
    /// There are too few GPUs.
    #[error("it uses device {needed}, but HIP finds {found}; use a machine with more, or --virtual-gpu=ARCH:devices=N")]
    TooFewDevices {
        /// The device's number.
        needed: u32,
        /// How many there are.
        found: u32,
    },
    /// A HIP call failed.
    #[error("{function} failed with {status}")]
    Hip {
        /// The function.
        function: &'static str,
        /// The name of its status.
        status: String,
    },
    /// A code object does not fit the GPU.
    #[error("its code for {target} cannot be loaded ({cause}); it needs such a GPU, real or virtual")]
    WrongGpu {
        /// The code's target.
        target: String,
        /// What HIP said.
        cause: Box<Error>,
    },
    /// A code object is newer than the runtime.
    #[error(
        "it has a code object of version {version}, which needs ROCm {}.{} or later, and the one here is {}.{}; set \
         ROCM_PATH to a newer one", needed.0, needed.1, found.0, found.1
    )]
    OldRuntime {
        /// The code object's version.
        version: u8,
        /// The first release that loads it.
        needed: (i32, i32),
        /// The release in use.
        found: (i32, i32),
    },
    /// A recorded address cannot be had.
    #[error("{bytes} bytes cannot be put at their recorded address {address:#x}: {reason}")]
    Placement {
        /// The address.
        address: u64,
        /// The size.
        bytes: u64,
        /// Why not.
        reason: &'static str,
    },
    /// This process has something of its own at a recorded address.
    #[error(
        "{bytes} bytes cannot be put at their recorded address {address:#x}: the replay's own heap, stack or libraries \
         are there; turn address space randomisation on"
    )]
    Occupied {
        /// The address.
        address: u64,
        /// The size.
        bytes: u64,
    },
    /// The host has no room for a copy of some device memory.
    #[error("there is not enough host memory for a copy of {0} bytes")]
    OutOfMemory(u64),
    /// It asks for something that replay cannot do.
    #[error("replay does not support {0}")]
    Unsupported(&'static str),
    /// New code cannot take a kernel's place.
    #[error("{kernel} cannot be replaced: {reason}")]
    Replacement {
        /// The kernel.
        kernel: String,
        /// Why not.
        reason: String,
    },
    /// A dispatch does not end.
    #[error("{dispatch} has not finished after {limit:?}; if it is only slow, raise --timeout")]
    Stuck {
        /// The dispatch and its kernel.
        dispatch: String,
        /// How long it was given.
        limit: std::time::Duration,
    },
    /// The replay waits for work that is waiting in turn.
    #[error("{0}; if it is only slow, give --timeout a longer time")]
    Stalled(String),
    /// A file cannot be written.
    #[error("cannot write {}: {cause}", path.display())]
    Output {
        /// The file.
        path: std::path::PathBuf,
        /// Why not.
        cause: std::io::Error,
    },
    /// A step uses something that no earlier step made.
    #[error("it uses {0}, which no recorded call made")]
    Unknown(String),
    /// An error, and where it arose.
    #[error("event {event} ({name}): {cause}")]
    At {
        /// The call.
        event: EventId,
        /// Its function.
        name: String,
        /// The error.
        cause: Box<Error>,
    },
}
