//! Gives each queue that is running probed kernels a tracer of its own.
//!
//! A wave keeps its chunk while it waits at a barrier, so a pool must have a chunk for every wave that has started.
//! One queue never has more started waves than the GPU holds. Several queues can, because the driver preempts a queue
//! by saving its waves to memory, and then runs another queue's. A shared pool could then be used up by workgroups that
//! each wait for one more chunk.
//!
//! A pool is large, so a tracer whose dispatches have all ended passes to the next queue that needs one.

use std::sync::{Arc, Mutex};

use hiptracer_instrument::Tracer;
use hiptracer_model::QueueId;
use hiptracer_rocm::hsa::Agent;

use crate::guest::lock;

/// Tells a process's tracers apart. A rewritten kernel holds the address of one tracer's pool.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TracerId(usize);

/// The use of a tracer, which no other queue gets before this is dropped and the tracer is idle.
pub struct Lease {
    pub id: TracerId,
    pub tracer: Arc<Tracer>,
    _claim: Arc<()>,
}

struct Entry {
    agent: Agent,
    /// The queue that used it last.
    queue: QueueId,
    tracer: Arc<Tracer>,
    /// Each lease has a clone of this.
    claims: Arc<()>,
}

impl Entry {
    fn is_free(&self) -> bool {
        Arc::strong_count(&self.claims) == 1 && self.tracer.is_idle()
    }

    fn lease(&mut self, index: usize, queue: QueueId) -> Lease {
        self.queue = queue;
        Lease { id: TracerId(index), tracer: self.tracer.clone(), _claim: self.claims.clone() }
    }
}

#[derive(Default)]
pub struct Tracers(Mutex<Vec<Entry>>);

impl Tracers {
    /// The tracer that a queue has, or else a free one of its GPU.
    pub fn lease(&self, agent: Agent, queue: QueueId) -> Option<Lease> {
        let mut entries = lock(&self.0);
        let own: Option<usize> = entries.iter().position(|entry| entry.queue == queue);
        let index: usize = own.or_else(|| entries.iter().position(|entry| entry.agent == agent && entry.is_free()))?;
        Some(entries[index].lease(index, queue))
    }

    /// Adds a tracer for a queue that found none.
    pub fn add(&self, agent: Agent, queue: QueueId, tracer: Tracer) -> Lease {
        let mut entries = lock(&self.0);
        let index: usize = entries.len();
        entries.push(Entry { agent, queue, tracer: Arc::new(tracer), claims: Arc::default() });
        entries[index].lease(index, queue)
    }

    pub fn all(&self) -> Vec<Arc<Tracer>> {
        lock(&self.0).iter().map(|entry| entry.tracer.clone()).collect()
    }

    pub fn of_gpu(&self, agent: Agent) -> Vec<Arc<Tracer>> {
        lock(&self.0).iter().filter(|entry| entry.agent == agent).map(|entry| entry.tracer.clone()).collect()
    }
}
