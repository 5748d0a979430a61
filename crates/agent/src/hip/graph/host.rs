//! Wraps the host functions of graphs, to see what each writes. No callback can be put in the middle of a graph.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::Mutex;

use hiptracer_model::{EventId, Order, Step, Ticks};
use hiptracer_rocm::hip_types::HostNode;
use rustc_hash::FxHashMap;

use crate::guest::{lock, quietly};
use crate::hip::shared::WrittenBy;
use crate::hip::site::Site;
use crate::hip::snapshot::Snapshot;

/// A wrapper for each function and pointer that a node has had.
#[derive(Default)]
pub struct Functions(Mutex<FxHashMap<(usize, usize), &'static HostFunction>>);

pub struct HostFunction {
    pub original: HostNode,
    /// One for each run that has been launched and has not begun.
    runs: Mutex<VecDeque<HostRun>>,
}

/// One run of a host function.
pub struct HostRun {
    pub site: Site,
    /// The id and the moment of its step.
    pub step: (EventId, Ticks),
    /// Whether no other node of its graph can run beside it.
    pub is_alone: bool,
    /// Plain host memory to store before it runs, and after.
    pub snapshots: [Vec<Snapshot>; 2],
}

impl Functions {
    pub fn wrap(&self, original: HostNode) -> &'static HostFunction {
        let key: (usize, usize) = (original.function.map_or(0, |function| function as usize), original.data);
        let new = || &*Box::leak(Box::new(HostFunction { original, runs: Mutex::default() }));
        lock(&self.0).entry(key).or_insert_with(new)
    }
}

impl HostRun {
    /// Stores what `writer` has written, and the snapshots.
    fn look(&self, writer: WrittenBy, snapshots: &[Snapshot]) {
        let site: &Site = &self.site;
        let state = site.state;
        // Only while the launching thread waits is it known that nothing else runs.
        let is_sure: bool = self.is_alone
            && !state.watch.is_lagging()
            && state.turns.holder().is_some_and(|holder| holder.thread == site.thread && holder.has_stream_of(site));
        state.shared.scan_all(site, if is_sure { writer } else { WrittenBy::Unsure });
        if is_sure && writer == WrittenBy::Gpu {
            // The function may overwrite what the kernels before it wrote.
            state.shared.compare_all(site);
        }
        snapshots.iter().for_each(|snapshot| snapshot.store(site));
    }
}

unsafe extern "C" fn run(host: *mut c_void) {
    // SAFETY: it is the pointer that `wrapper` gave, to a value that is never freed.
    let host: &HostFunction = unsafe { &*host.cast() };
    let host_run: Option<HostRun> = lock(&host.runs).pop_front();
    quietly(|| host_run.as_ref().map(|host_run| host_run.look(WrittenBy::Gpu, &host_run.snapshots[0])));
    if let Some(function) = host.original.function {
        // SAFETY: this is the call that the program asked for.
        unsafe { function(host.original.data as *mut c_void) };
    }
    if let Some(host_run @ HostRun { site, step: (id, moment), .. }) = &host_run {
        quietly(|| {
            host_run.look(WrittenBy::Cpu, &host_run.snapshots[1]);
            site.record_step(*id, *moment..site.now(), Step::Order(Order::Hold { for_gpu: false }));
        });
    }
}

impl HostFunction {
    pub fn wrapper(&'static self) -> HostNode {
        HostNode { function: Some(run), data: std::ptr::from_ref(self) as usize }
    }

    pub fn expect(&self, host_run: HostRun) {
        lock(&self.runs).push_back(host_run);
    }

    /// Forgets the run with this step, whose launch has failed.
    pub fn cancel(&self, step: EventId) {
        lock(&self.runs).retain(|host_run| host_run.step.0 != step);
    }
}
