//! Hands the packets of a launch to the call that made it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use hiptracer_model::{Device, DispatchId, EventId, LaunchMode, Step};
use rustc_hash::FxHashMap;

use super::code::Kernel;
use crate::guest::lock;
use crate::session::thread;

/// How long a call waits for its packets. They can be held up by a packet that another thread is still writing.
const TIMEOUT: Duration = Duration::from_secs(5);

/// A dispatch of one of the program's kernels.
pub struct SeenDispatch {
    pub id: DispatchId,
    pub kernel: Arc<Kernel>,
    pub device: Device,
    pub is_cooperative: bool,
    /// The grid's size in workgroups.
    pub grid: [u32; 3],
    pub arguments: Vec<u8>,
}

impl SeenDispatch {
    pub fn step(&self) -> Step {
        Step::Launch(self.id, if self.is_cooperative { LaunchMode::Cooperative } else { LaunchMode::Plain })
    }
}

/// The packets of the calls that have asked for them.
#[derive(Default)]
pub struct Packets {
    by_call: Mutex<FxHashMap<EventId, Vec<SeenDispatch>>>,
    arrived: Condvar,
}

impl Packets {
    pub fn add(&self, call: EventId, packet: SeenDispatch) {
        crate::hip::launch::dispatching(call, &packet);
        lock(&self.by_call).entry(call).or_default().push(packet);
        self.arrived.notify_all();
    }

    /// The packets of a call that this thread has just made. If the call wrote none to a traced queue, none will come.
    pub fn take(&self, call: EventId, expected: usize) -> Vec<SeenDispatch> {
        let expected: usize = if thread::wrote_packets(call) { expected } else { 0 };
        let is_short = |all: &mut FxHashMap<EventId, Vec<SeenDispatch>>| all.get(&call).map_or(0, Vec::len) < expected;
        let waited = self.arrived.wait_timeout_while(lock(&self.by_call), TIMEOUT, is_short);
        waited.unwrap_or_else(PoisonError::into_inner).0.remove(&call).unwrap_or_default()
    }
}
