//! A copy of the agent's own, which uses neither a stream nor a copy engine.

use std::ops::Range;
use std::sync::Mutex;
use std::time::Duration;

use hiptracer_model::Device;
use hiptracer_rocm::hsa::Signal;

use super::{active, signals};
use crate::guest::lock;
use crate::polling::wait_until;
use crate::session::thread;

/// How long a free or an exit waits for the copies that were given up.
const PATIENCE_FOR_ABANDONED: Duration = Duration::from_secs(10);

/// The signal and the source of each copy that was given up. It still runs once its queue goes on.
#[derive(Default)]
pub struct Abandoned(Mutex<Vec<(Signal, Range<u64>)>>);

/// Returns whether a signal counts down within some time.
fn wait(done: Signal, patience: Duration) -> bool {
    wait_until(patience, || signals::is_done(done))
}

/// Lets the copies that were given up finish reading a range, before it is freed. They would fault afterwards.
pub fn wait_for_abandoned_copies(range: &Range<u64>) {
    let Some(gpu) = active() else { return };
    let reads = |(_, src): &mut (Signal, Range<u64>)| src.start < range.end && range.start < src.end;
    let copies: Vec<(Signal, Range<u64>)> = lock(&gpu.abandoned.0).extract_if(.., reads).collect();
    for (done, _) in copies.into_iter().take_while(|&(done, _)| wait(done, PATIENCE_FOR_ABANDONED)) {
        // SAFETY: the signal is the agent's, and its copy has ended.
        unsafe { (gpu.hsa.signal_destroy)(done) };
    }
}

/// Copies memory that a device can reach into pinned memory, and returns whether that ended within some time.
/// Naming the device as both ends makes the runtime use a kernel.
pub fn copy_with_kernel(device: Device, dst: u64, src: Range<u64>, patience: Duration) -> bool {
    let Some((gpu, agent)) = active().and_then(|gpu| Some((gpu, gpu.devices.agent(device)?))) else { return false };
    let mut done = Signal(0);
    let is_started: bool = thread::with(gpu.session, |thread| {
        // SAFETY: `done` is an output of that type, and the caller has both ranges.
        thread.muted(|| unsafe {
            (gpu.hsa.signal_create)(1, 0, 0, 0, &mut done) == 0
                && (gpu.hsa.async_copy)(dst, agent, src.start, agent, src.end - src.start, 0, 0, done) == 0
        })
    });
    if is_started && !wait(done, patience) {
        lock(&gpu.abandoned.0).push((done, src));
        return false;
    }
    if done.0 != 0 {
        // SAFETY: the signal is this function's, and no copy is using it.
        unsafe { (gpu.hsa.signal_destroy)(done) };
    }
    is_started
}
