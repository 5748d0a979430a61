//! What each process had begun and not finished when its capture ended.

use std::collections::{BTreeMap, BTreeSet};

use hiptracer_model::timeline::{Domain, Event, Kernel, Work, WorkKind};
use hiptracer_model::{DispatchId, Pid, QueueId};

use super::Gpu;
use crate::run::work::{direction_index, direction_name, is_collective};

/// A kernel or a copy that was not seen to finish.
pub struct Unfinished {
    pub name: String,
    pub enqueued: u64,
    pub dispatch: Option<DispatchId>,
    pub is_collective: bool,
}

/// One queue of a GPU, or its copies that have no queue.
#[derive(Default)]
pub struct Queue {
    /// When its last finished work was handed over, and when any last ended.
    last_enqueued: u64,
    pub last_end: u64,
    /// When its last kernel was handed over.
    last_kernel: u64,
    /// The oldest of its unfinished work, and how much there is.
    pub head: Option<Unfinished>,
    pub unfinished: u64,
    /// When its unfinished barriers were handed over.
    barriers: BTreeSet<u64>,
    /// How many of its unfinished kernels are those of collectives.
    pub collectives: u64,
}

impl Queue {
    /// Its oldest unfinished work, unless that is behind a wait for another queue. A barrier from before work that has
    /// finished is one whose end was not measured.
    pub fn running(&self) -> Option<&Unfinished> {
        let waits =
            |head: &Unfinished| self.barriers.range(self.last_enqueued..).next().is_some_and(|&at| at <= head.enqueued);
        self.head.as_ref().filter(|head| !waits(head))
    }
}

#[derive(Default)]
pub struct Host {
    pub watched_until: Option<u64>,
    /// The functions that its threads have not returned from.
    pub calls: BTreeSet<String>,
    /// When the latest of those calls began.
    pub last_call: u64,
    /// When it began to abort a communicator, each time.
    pub aborts: BTreeSet<u64>,
    /// The open range that began last, with its start.
    pub range: Option<(u64, String)>,
    /// The last moment at which it is known to have left out a kernel.
    left_out: Option<u64>,
}

#[derive(Default)]
pub struct Pending {
    queues: Vec<Queue>,
    indices: BTreeMap<(Gpu, Option<QueueId>), usize>,
    /// The queue of the last work, which is mostly that of the next.
    last: Option<((Gpu, Option<QueueId>), usize)>,
    pub hosts: BTreeMap<Pid, Host>,
}

impl Pending {
    #[inline]
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Work(work) => self.work(work),
            Event::Call(call) if call.domain == Domain::Rccl && call.name == "ncclCommAbort" => {
                self.hosts.entry(call.pid).or_default().aborts.insert(call.start);
            }
            Event::Call(call) if call.end.is_none() && matches!(call.domain, Domain::Hip | Domain::Rccl) => {
                let host: &mut Host = self.hosts.entry(call.pid).or_default();
                host.calls.insert(call.name.into());
                host.last_call = host.last_call.max(call.start);
            }
            Event::Marker(marker) if marker.end.is_none() => {
                let range: &mut Option<(u64, String)> = &mut self.hosts.entry(marker.pid).or_default().range;
                *range = range.take().max(Some((marker.start, marker.message.into())));
            }
            Event::Watched(watched) => self.hosts.entry(watched.pid).or_default().watched_until = Some(watched.until),
            Event::LeftOut(stretch) => {
                let left_out: &mut Option<u64> = &mut self.hosts.entry(stretch.pid).or_default().left_out;
                *left_out = (*left_out).max(Some(stretch.span.end));
            }
            _ => {}
        }
    }

    #[inline]
    fn work(&mut self, work: &Work) {
        let (Some(pid), Some(enqueued)) = (work.pid, work.enqueued) else { return };
        let key: (Gpu, Option<QueueId>) = ((pid, work.device), work.queue);
        let index: usize = match self.last {
            Some((last, index)) if last == key => index,
            _ => *self.indices.entry(key).or_insert_with(|| {
                self.queues.push(Queue::default());
                self.queues.len() - 1
            }),
        };
        self.last = Some((key, index));
        let queue: &mut Queue = &mut self.queues[index];
        if matches!(work.kind, WorkKind::Kernel(_)) {
            queue.last_kernel = queue.last_kernel.max(enqueued);
        }
        let (name, dispatch): (String, Option<DispatchId>) = match (work.span, &work.kind) {
            (Some(_), WorkKind::Barrier(_)) | (None, WorkKind::Kernel(Kernel { is_copy: true, .. })) => return,
            (Some(span), _) => {
                queue.last_enqueued = queue.last_enqueued.max(enqueued);
                queue.last_end = queue.last_end.max(span.end);
                return;
            }
            (None, WorkKind::Barrier(_)) => {
                queue.barriers.insert(enqueued);
                return;
            }
            (None, WorkKind::Kernel(kernel)) => (kernel.name.into(), kernel.id),
            (None, WorkKind::Copy(copy)) => (format!("a {} copy", direction_name(direction_index(copy))), None),
        };
        let is_collective: bool = is_collective(&name);
        queue.unfinished += 1;
        queue.collectives += u64::from(is_collective);
        if queue.head.as_ref().is_none_or(|head| enqueued < head.enqueued) {
            queue.head = Some(Unfinished { name, enqueued, dispatch, is_collective });
        }
    }

    /// The processes whose latest kernels were left out, so that what their GPUs are doing is unknown.
    pub fn untraced(&self) -> BTreeSet<Pid> {
        let mut left_out: BTreeMap<Pid, u64> =
            self.hosts.iter().filter_map(|(&pid, host)| Some((pid, host.left_out?))).collect();
        for (&((pid, _), _), &index) in &self.indices {
            if left_out.get(&pid).is_some_and(|&moment| moment < self.queues[index].last_kernel) {
                left_out.remove(&pid);
            }
        }
        left_out.into_keys().collect()
    }

    /// The queues of each GPU that was given work.
    pub fn by_gpu(&self) -> BTreeMap<Gpu, Vec<&Queue>> {
        let mut gpus: BTreeMap<Gpu, Vec<&Queue>> = BTreeMap::new();
        self.indices.iter().for_each(|(&(gpu, _), &index)| gpus.entry(gpu).or_default().push(&self.queues[index]));
        gpus
    }
}
