//! The hang report: what each GPU is in, and which ranks have not joined the collectives that others wait in.
//!
//! A rank waits in a collective if its kernel is the oldest unfinished work of its queue, or if RCCL has not returned
//! from its call. Another rank has joined if it has issued that sequence number on that communicator. Where only
//! kernels are known, they are counted, and each is taken to span all ranks.

use std::collections::{BTreeMap, BTreeSet};

use hiptracer_model::{Device, Operation, Pid};

use super::pending::{Queue, Unfinished};
use super::summary::{AwaitedCollective, GpuState, Hang};
use super::{Channel, Communicator, Gpu, Issued, Ranks};
use crate::words::{bytes, short_names};

/// A GPU that finishes nothing for this long is taken to be stuck.
pub const STUCK_NS: u64 = 1_000_000_000;
/// A damaged file may claim any size for a communicator.
const MOST_RANKS: u32 = 1 << 20;

/// What the rest of the analysis knows of the job.
pub struct Job<'a> {
    pub label: &'a dyn Fn(Pid, Option<Device>) -> String,
    /// A GPU's rank in the job.
    pub rank: &'a dyn Fn(Gpu) -> Option<u32>,
    /// How many kernels of collectives each GPU has finished.
    pub finished: BTreeMap<Gpu, u64>,
    /// Whether the files have every kernel from the start of the job, so that kernels can be counted.
    pub is_whole: bool,
}

struct Inquiry<'a> {
    ranks: &'a Ranks,
    job: &'a Job<'a>,
    queues: BTreeMap<Gpu, Vec<&'a Queue>>,
    /// The processes that others wait for.
    awaited: BTreeSet<Pid>,
    /// The processes whose kernels are not being traced.
    untraced: BTreeSet<Pid>,
    /// The last moment at which any process was watched.
    last_watched: u64,
}

fn describe(it: &Issued) -> String {
    it.bytes.map_or(it.operation.name().into(), |size| format!("{} of {}", it.operation.name(), bytes(size)))
}

/// Whether two ranks' calls can be parts of one operation.
fn agree(one: &Issued, other: &Issued) -> bool {
    let is_same_kind: bool = one.operation == other.operation || one.channel.pair.is_some();
    is_same_kind && (one.bytes == other.bytes || one.operation == Operation::AllToAllV)
}

/// Whether a kernel is one of those of an operation.
fn carries(kernel: &Unfinished, it: &Issued) -> bool {
    kernel.dispatch.zip(it.dispatches).is_some_and(|(id, [first, last])| (first..=last).contains(&id))
}

impl<'a> Inquiry<'a> {
    fn queues_of(&self, gpu: Gpu) -> impl Iterator<Item = &'a Queue> {
        self.queues.get(&gpu).into_iter().flatten().copied()
    }

    fn running(&self, gpu: Gpu) -> impl Iterator<Item = &'a Unfinished> {
        self.queues_of(gpu).filter_map(Queue::running)
    }

    /// How long a GPU's process was watched after a moment.
    fn watched_since(&self, gpu: Gpu, moment: u64) -> Option<u64> {
        Some(self.ranks.pending.hosts.get(&gpu.0)?.watched_until?.saturating_sub(moment))
    }

    /// How long the longest of the chosen kernels and copies that a GPU is in has run. Other queues may be busy meanwhile.
    fn running_ns(&self, gpu: Gpu, is_chosen: impl Fn(&Unfinished) -> bool) -> Option<u64> {
        let began = |queue: &Queue| Some(queue.running().filter(|it| is_chosen(it))?.enqueued.max(queue.last_end));
        self.watched_since(gpu, self.queues_of(gpu).filter_map(began).min()?)
    }

    fn is_waiting(&self, it: &Issued) -> bool {
        it.dispatches.is_none() || it.aborted_after_ns.is_some() || self.running(it.gpu).any(|head| carries(head, it))
    }

    fn waited_ns(&self, it: &Issued) -> Option<u64> {
        let in_kernel = || self.running_ns(it.gpu, |head| carries(head, it));
        it.aborted_after_ns.or_else(in_kernel).or_else(|| self.watched_since(it.gpu, it.moment))
    }

    fn job_rank(&self, gpu: Gpu, communicator: &Communicator) -> u32 {
        let within = || communicator.members.iter().find(|member| *member.1 == gpu).map(|member| *member.0);
        (self.job.rank)(gpu).or_else(within).unwrap_or_default()
    }

    /// Describes one operation, given the ranks on which it is unfinished. `None` if no rank has got to it.
    fn collective(&mut self, channel: Channel, sequence: u64, parts: &[&Issued]) -> Option<AwaitedCollective> {
        let communicator: &Communicator = &self.ranks.communicators[channel.communicator];
        let (waiting, queued): (Vec<&Issued>, Vec<&Issued>) = parts.iter().partition(|it| self.is_waiting(it));
        waiting.first()?;
        // Where ranks disagree, the first rank's call is the usual one only if half of them agree with it.
        let agreeing: usize = parts.iter().filter(|it| agree(parts[0], it)).count();
        let usual: &Issued = parts.iter().find(|it| agree(parts[0], it) == (2 * agreeing >= parts.len()))?;
        let rank = |it: &&Issued| self.job_rank(it.gpu, communicator);
        let mut found = AwaitedCollective {
            communicator: Some(communicator.name.clone().unwrap_or("(unknown)".into())),
            sequence: Some(sequence),
            operation: usual.operation.name().into(),
            bytes: usual.bytes,
            waited_ns: waiting.iter().filter_map(|it| self.waited_ns(it)).max(),
            is_aborted: waiting.iter().all(|it| it.aborted_after_ns.is_some()),
            waiting: waiting.iter().map(rank).collect(),
            queued: queued.iter().map(rank).collect(),
            differing: parts.iter().filter(|it| !agree(usual, it)).map(|it| (rank(it), describe(it))).collect(),
            ..AwaitedCollective::default()
        };
        self.awaited.extend(queued.iter().map(|it| it.gpu.0));
        let expected: Vec<u32> = match channel.pair {
            Some(pair) => pair.into_iter().flatten().collect(),
            None => (0..communicator.size.unwrap_or(0).min(MOST_RANKS)).collect(),
        };
        for rank in expected {
            match communicator.members.get(&rank) {
                None => found.unseen.push(rank),
                Some(&gpu) if self.ranks.parts.get(&(channel, gpu)).and_then(|part| part.last) < Some(sequence) => {
                    found.missing.push((self.job.rank)(gpu).unwrap_or(rank));
                    self.awaited.insert(gpu.0);
                }
                Some(&gpu) if self.untraced.contains(&gpu.0) && parts.iter().all(|it| it.gpu != gpu) => {
                    found.untraced.push((self.job.rank)(gpu).unwrap_or(rank));
                }
                Some(_) => {}
            }
        }
        Some(found)
    }

    /// The first operation of each channel that some rank waits in.
    fn collectives(&mut self) -> Vec<AwaitedCollective> {
        let mut unfinished: BTreeMap<(Channel, u64), Vec<&Issued>> = BTreeMap::new();
        for it in &self.ranks.unfinished {
            it.sequence.into_iter().for_each(|sequence| unfinished.entry((it.channel, sequence)).or_default().push(it));
        }
        let mut found: BTreeMap<Channel, Vec<AwaitedCollective>> = BTreeMap::new();
        for ((channel, sequence), parts) in unfinished {
            let earlier: &mut Vec<AwaitedCollective> = found.entry(channel).or_default();
            // Of a group's operations, the first that a rank has not joined is the one that matters.
            if earlier.last().is_none_or(|last| !last.has_cause())
                && let Some(new) = self.collective(channel, sequence, &parts)
                && (earlier.is_empty() || new.has_cause())
            {
                *earlier = vec![new];
            }
        }
        found.into_values().flatten().collect()
    }

    /// A communicator whose ranks are still inside the call that sets it up.
    fn setting_up(&mut self, communicator: &Communicator) -> Option<AwaitedCollective> {
        let is_inside = |pid: Pid| {
            let calls = self.ranks.pending.hosts.get(&pid).into_iter().flat_map(|host| &host.calls);
            calls.into_iter().any(|call| call.starts_with("ncclCommInit") || call == "ncclGroupEnd")
        };
        let unready = communicator.unready.iter().map(|rank| (*rank, communicator.members[rank]));
        let inside: Vec<(u32, Gpu)> = unready.filter(|(_, gpu)| is_inside(gpu.0)).collect();
        inside.first()?;
        let since = |gpu: Gpu| self.ranks.pending.hosts[&gpu.0].last_call;
        // A rank that never made the call has left no trace of this communicator.
        let absent = (0..communicator.size?.min(MOST_RANKS)).filter(|rank| !communicator.members.contains_key(rank));
        Some(AwaitedCollective {
            communicator: communicator.name.clone(),
            sequence: Some(0),
            operation: "ncclCommInitRank".into(),
            waited_ns: inside.iter().filter_map(|&(_, gpu)| self.watched_since(gpu, since(gpu))).max(),
            waiting: inside.iter().map(|&(rank, gpu)| (self.job.rank)(gpu).unwrap_or(rank)).collect(),
            unseen: absent.collect(),
            ..AwaitedCollective::default()
        })
    }

    /// The first kernel of a collective that some GPU is in, of those that no call of RCCL's describes.
    fn by_kernels(&mut self) -> Option<AwaitedCollective> {
        let described: BTreeSet<_> = self.ranks.unfinished.iter().flat_map(|it| it.dispatches).flatten().collect();
        let is_bare =
            |head: &&Unfinished| head.is_collective && head.dispatch.is_none_or(|id| !described.contains(&id));
        let is_counted: bool = self.job.is_whole && self.ranks.parts.is_empty() && self.untraced.is_empty();
        let finished = |gpu: Gpu| self.job.finished.get(&gpu).copied().filter(|_| is_counted).unwrap_or(0);
        let heads = self.queues.keys().filter_map(|&gpu| Some((gpu, self.running(gpu).find(is_bare)?)));
        let mut heads: Vec<(Gpu, &Unfinished)> = heads.collect();
        let before: u64 = heads.iter().map(|&(gpu, _)| finished(gpu)).min()?;
        heads.retain(|&(gpu, _)| finished(gpu) == before);

        // For each rank: the most such kernels that one of its GPUs has finished, and has been given.
        let mut counts: BTreeMap<u32, (u64, u64, Pid)> = BTreeMap::new();
        let idle_hosts = self.ranks.pending.hosts.keys().map(|&pid| (pid, None));
        for (gpu, rank) in
            self.queues.keys().copied().chain(idle_hosts).filter_map(|gpu| Some((gpu, (self.job.rank)(gpu)?)))
        {
            let given: u64 = finished(gpu) + self.queues_of(gpu).map(|queue| queue.collectives).sum::<u64>();
            let known: &mut (u64, u64, Pid) = counts.entry(rank).or_insert((0, 0, gpu.0));
            *known = (known.0.max(finished(gpu)), known.1.max(given), known.2);
        }
        let waiting: BTreeSet<u32> = heads.iter().filter_map(|&(gpu, _)| (self.job.rank)(gpu)).collect();
        waiting.first()?;
        counts.retain(|rank, count| !waiting.contains(rank) && count.0 <= before);
        let untraced = counts.extract_if(.., |_, count| self.untraced.contains(&count.2));
        let untraced: Vec<u32> = untraced.map(|(rank, _)| rank).collect();
        let found = AwaitedCollective {
            sequence: is_counted.then_some(before + 1),
            operation: short_names(&[&heads[0].1.name]).concat(),
            waited_ns: heads.iter().filter_map(|&(gpu, _)| self.running_ns(gpu, |head| is_bare(&head))).max(),
            waiting: waiting.into_iter().collect(),
            untraced,
            missing: counts.iter().filter(|it| it.1.1 <= before).map(|it| *it.0).collect(),
            queued: counts.iter().filter(|it| it.1.1 > before).map(|it| *it.0).collect(),
            ..AwaitedCollective::default()
        };
        self.awaited.extend(counts.values().map(|count| count.2));
        Some(found)
    }

    fn state(&self, gpu @ (pid, device): Gpu) -> GpuState {
        let running: Vec<String> = self.running(gpu).map(|head| short_names(&[&head.name]).concat()).collect();
        let unfinished: u64 = self.queues_of(gpu).map(|queue| queue.unfinished).sum();
        let oldest: Option<u64> = self.queues_of(gpu).filter_map(|queue| Some(queue.head.as_ref()?.enqueued)).min();
        let has_worked: bool = self.queues.contains_key(&gpu);
        let last_end: u64 = self.queues_of(gpu).map(|queue| queue.last_end).fold(oldest.unwrap_or(0), u64::max);
        let idle_ns = || self.watched_since(gpu, last_end).filter(|_| has_worked);
        let still_ns: Option<u64> = self.running_ns(gpu, |_| true).or_else(idle_ns);
        let host = self.ranks.pending.hosts.get(&pid);
        GpuState {
            label: (self.job.label)(pid, device),
            pid,
            device,
            queued: unfinished - running.len() as u64,
            running,
            still_ns,
            ended_early_ns: host
                .and_then(|host| self.last_watched.checked_sub(host.watched_until?))
                .filter(|&ns| ns >= STUCK_NS),
            is_stuck: unfinished > 0 && still_ns >= Some(STUCK_NS),
            is_untraced: self.untraced.contains(&pid),
            calls: host.iter().flat_map(|host| &host.calls).cloned().collect(),
            range: host.and_then(|host| Some(host.range.as_ref()?.1.clone())),
        }
    }
}

impl AwaitedCollective {
    /// Whether it shows why the ranks in it wait.
    fn has_cause(&self) -> bool {
        !(self.missing.is_empty() && self.queued.is_empty() && self.differing.is_empty())
    }
}

impl Ranks {
    /// `None` unless a rank waits in a collective, or a GPU is stuck.
    pub fn hang(&self, job: &Job) -> Option<Hang> {
        let last_watched: u64 = self.pending.hosts.values().filter_map(|host| host.watched_until).max().unwrap_or(0);
        let queues: BTreeMap<Gpu, Vec<&Queue>> = self.pending.by_gpu();
        let mut inquiry = Inquiry {
            ranks: self,
            job,
            queues,
            awaited: BTreeSet::new(),
            untraced: self.pending.untraced(),
            last_watched,
        };
        let mut collectives: Vec<AwaitedCollective> = inquiry.collectives();
        collectives.extend(self.communicators.values().filter_map(|it| inquiry.setting_up(it)));
        collectives.extend(inquiry.by_kernels());
        for it in &mut collectives {
            it.is_stuck = it.waited_ns.is_none_or(|ns| ns >= STUCK_NS);
            for ranks in [&mut it.waiting, &mut it.missing, &mut it.queued, &mut it.untraced] {
                ranks.sort_unstable();
            }
        }
        // A rank that is missing because it waits in another collective is a victim, and not the cause.
        let waiting: BTreeSet<u32> = collectives.iter().flat_map(|it| &it.waiting).copied().collect();
        collectives.sort_by_key(|it| (it.missing.iter().all(|rank| waiting.contains(rank)), !it.has_cause()));

        let mut gpus: BTreeSet<Gpu> = inquiry.queues.keys().copied().filter(|gpu| gpu.1.is_some()).collect();
        let with_gpus: BTreeSet<Pid> = gpus.iter().map(|gpu| gpu.0).collect();
        let is_of_interest = |pid: &&Pid| inquiry.awaited.contains(pid) || !self.pending.hosts[pid].calls.is_empty();
        let others = self.pending.hosts.keys().filter(is_of_interest).filter(|pid| !with_gpus.contains(pid));
        gpus.extend(others.map(|&pid| (pid, None)));
        let mut gpus: Vec<GpuState> = gpus.into_iter().map(|gpu| inquiry.state(gpu)).collect();
        gpus.sort_by_key(|it| (!inquiry.awaited.contains(&it.pid), (job.rank)((it.pid, it.device))));
        (!collectives.is_empty() || gpus.iter().any(|gpu| gpu.is_stuck)).then_some(Hang { collectives, gpus })
    }
}
