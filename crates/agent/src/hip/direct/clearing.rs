//! Zeroes new device memory without ever waiting for a kernel that may be waiting for the allocating thread.
//!
//! HSA's fill is itself a kernel, so it is used at once only if the GPUs are idle. Otherwise the CPU writes the zeros.
//! If the CPU cannot reach the memory, the fill runs after the running kernels have ended. If they do not end in time,
//! the memory is left as it is, and the recording warns.

use std::sync::Mutex;
use std::time::Duration;

use hiptracer_model::{Allocation, WorkId};
use hiptracer_rocm::bar;
use rustc_hash::FxHashSet;

use crate::gpu;
use crate::guest::lock;
use crate::hip::site::Site;
use crate::polling::wait_until;

/// Where the CPU cannot write device memory, an allocation waits this long for the running kernels.
const PATIENCE: Duration = Duration::from_secs(2);

const NOT_ZEROED: &str = "device memory could not be zeroed while a kernel ran, so a result may differ in a replay if it \
    includes bytes that the program never wrote";

#[derive(Default)]
pub struct Clearing {
    /// The dispatches that outlasted the last wait. No allocation waits again while one of them runs.
    stuck: Mutex<FxHashSet<WorkId>>,
}

impl Clearing {
    /// Zeroes an allocation that the program has not seen yet, and returns whether it could.
    pub fn clear(&self, site: &Site, allocation: &Allocation) -> bool {
        if !gpu::is_idle() {
            // SAFETY: the allocation is live, and the program does not have its address yet.
            if unsafe { bar::zero(allocation.span()) } {
                return true;
            }
            if site.state.watch.is_lagging() || !self.wait_for_running_kernels() {
                site.unfaithful(NOT_ZEROED);
                return false;
            }
        }
        gpu::clear(allocation);
        true
    }

    /// Returns whether the kernels that are running now end in time. Other threads may go on launching meanwhile.
    fn wait_for_running_kernels(&self) -> bool {
        let mut running: FxHashSet<WorkId> = gpu::unfinished_dispatches();
        if !running.is_disjoint(&lock(&self.stuck)) {
            return false;
        }
        let is_idle: bool = wait_until(PATIENCE, || {
            running = &running & &gpu::unfinished_dispatches();
            running.is_empty()
        });
        if !is_idle {
            *lock(&self.stuck) = running;
        }
        is_idle
    }
}
