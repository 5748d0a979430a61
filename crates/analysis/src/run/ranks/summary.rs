//! What a report says of collectives and of a hang, as plain data.

#![allow(missing_docs, reason = "a field has a comment only where its name leaves something unsaid")]

use hiptracer_model::{Device, Pid};
use serde::Serialize;

/// The finished operations of one kind on one communicator. Each counts once, however many ranks took part.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CollectiveTotals {
    pub communicator: Option<String>,
    /// How many ranks the communicator has.
    pub ranks: Option<u32>,
    /// As in the `Collectives` relation. A send and its receive are one `SendRecv`.
    pub operation: &'static str,
    pub count: u64,
    /// The bytes of those whose size is known.
    pub bytes: Option<u64>,
    /// The time that each took on the rank where it was shortest, which leaves out the waiting for late ranks.
    pub total_ns: u64,
    /// Whether some were not seen to finish on all of their ranks, so that their times may include waiting.
    pub may_include_waits: bool,
    /// The bus bandwidth, as rccl-tests defines it.
    pub bus_bytes_per_second: Option<f64>,
}

/// What a job was waiting for when its captures ended.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Hang {
    /// The collectives that some rank is waiting in. Those that a rank has not joined come first.
    pub collectives: Vec<AwaitedCollective>,
    /// What each GPU is doing. Those of the ranks that others wait for come first.
    pub gpus: Vec<GpuState>,
}

/// A collective, a send or a receive that has begun on some rank and has not finished there.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AwaitedCollective {
    /// `None` if only kernels are known. Those are taken to span all ranks.
    pub communicator: Option<String>,
    /// Its number on the communicator, from 1, if that is known. The setting up of the communicator is 0.
    pub sequence: Option<u64>,
    /// The operation, or the kernel if only that is known.
    pub operation: String,
    pub bytes: Option<u64>,
    /// How long the first rank has been waiting, if the captures tell when they ended.
    pub waited_ns: Option<u64>,
    /// Whether that is too long for a job that was merely caught at work.
    pub is_stuck: bool,
    /// Whether the ranks that waited gave up, with `ncclCommAbort`.
    pub is_aborted: bool,
    /// The ranks that are in it. Ranks are those of the job where the job has them, and else the communicator's.
    pub waiting: Vec<u32>,
    /// The ranks that have not issued it.
    pub missing: Vec<u32>,
    /// The ranks that have issued it, but whose GPUs have not got to it.
    pub queued: Vec<u32>,
    /// The ranks that may be in it too, but whose kernels are not being traced.
    pub untraced: Vec<u32>,
    /// The ranks, within the communicator, of which the files have nothing.
    pub unseen: Vec<u32>,
    /// The ranks that have issued another operation or size under its number, each with what that is.
    pub differing: Vec<(u32, String)>,
}

/// What one process's GPU is doing.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GpuState {
    /// Such as `rank 3 GPU 0`.
    pub label: String,
    pub pid: Pid,
    pub device: Option<Device>,
    /// The oldest unfinished kernel or copy of each queue that does not wait for another queue.
    pub running: Vec<String>,
    /// How many more kernels and copies are unfinished.
    pub queued: u64,
    /// For how long the oldest of those has run, or else the GPU has finished nothing, if its capture tells when it ended.
    pub still_ns: Option<u64>,
    /// How long before the last process of the job its own was last seen, if that is a second or more.
    pub ended_early_ns: Option<u64>,
    /// Whether it has unfinished work, and that time is too long for a job that was merely caught at work.
    pub is_stuck: bool,
    /// Whether the process's latest kernels were left out, by a pause, a window or a filter.
    pub is_untraced: bool,
    /// The calls that the process's threads have not returned from.
    pub calls: Vec<String>,
    /// The range that the process opened last, of those that are still open.
    pub range: Option<String>,
}
