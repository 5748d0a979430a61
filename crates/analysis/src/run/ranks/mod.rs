//! Relates the ranks of a job through their communicators: who waited for whom, at what bandwidth, and in what hang.

mod hang;
mod matching;
mod pending;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use hiptracer_model::ranks::{Collective, Progress};
use hiptracer_model::timeline::{Event, Span};
use hiptracer_model::{Device, DispatchId, Operation, Pid};
use rustc_hash::FxHashMap;

use super::column::Column;
use crate::{IndexMap, intern};
pub use hang::Job;
pub use matching::{Matched, Waits};
use pending::Pending;
pub use summary::*;

/// A GPU as one process has it.
pub type Gpu = (Pid, Option<Device>);

/// The operations that are numbered together: a communicator's collectives, or the transfers from one rank to another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Channel {
    /// Its index in [`Ranks::communicators`].
    communicator: usize,
    /// The sender and the receiver.
    pair: Option<[Option<u32>; 2]>,
}

#[derive(Default)]
struct Communicator {
    /// `None` if the source does not name it. It then has only one process.
    name: Option<String>,
    size: Option<u32>,
    /// By their ranks in it.
    members: BTreeMap<u32, Gpu>,
    /// The ranks that have not been seen to finish setting it up.
    unready: BTreeSet<u32>,
}

/// A collective as one rank issued it.
#[derive(Clone, Copy)]
struct Issued {
    channel: Channel,
    gpu: Gpu,
    sequence: Option<u64>,
    operation: Operation,
    bytes: Option<u64>,
    moment: u64,
    dispatches: Option<[DispatchId; 2]>,
    /// For how long its kernel had run when its process aborted a communicator, if only that ended the kernel.
    aborted_after_ns: Option<u64>,
}

/// One GPU's part in a channel.
#[derive(Default)]
struct Part {
    /// The highest sequence number that it has issued.
    last: Option<u64>,
    /// Whether any of its operations lacks a sequence number.
    is_unnumbered: bool,
    /// The rest describe its finished operations. An unknown size is 0, and any other is one more.
    sequences: Column,
    operations: Column,
    sizes: Column,
    ends: Column,
    /// Its share of the time of its kernels, among the operations of its own kind and among all.
    transfer_ns: Column,
    kernel_ns: Column,
}

/// What the events say of the relations between ranks.
#[derive(Default)]
pub struct Ranks {
    communicators: IndexMap<String, Communicator>,
    parts: FxHashMap<(Channel, Gpu), Part>,
    /// The latest finished operations, which share their kernels.
    fused: Vec<(Issued, Span)>,
    /// The operations whose kernels have not finished, or whose calls have not returned.
    unfinished: Vec<Issued>,
    pending: Pending,
}

/// The part of a kernel's time that goes with some of its bytes. If there are none, its operations share it evenly.
fn share(ns: u64, own: Option<u64>, (bytes, count): (f64, u64)) -> u64 {
    match own {
        Some(own) if bytes > 0.0 && count > 1 => (ns as f64 * own as f64 / bytes) as u64,
        _ => ns / count,
    }
}

impl Ranks {
    #[inline]
    pub fn event(&mut self, event: &Event) {
        match event {
            Event::Collective(collective) => self.collective(collective),
            Event::Member(member) => {
                let index: usize = self.communicator(Some(member.communicator), member.pid, Some(member.ranks));
                let communicator: &mut Communicator = &mut self.communicators[index];
                communicator.members.insert(member.rank, (member.pid, member.device));
                communicator.unready.extend((!member.is_ready).then_some(member.rank));
            }
            Event::Progress(progress) => self.progress(progress),
            event => self.pending.event(event),
        }
    }

    fn communicator(&mut self, name: Option<&str>, pid: Pid, size: Option<u32>) -> usize {
        let new = || Communicator { name: name.map(String::from), size, ..Communicator::default() };
        match name {
            Some(name) => intern(&mut self.communicators, name, new),
            None => intern(&mut self.communicators, &format!("\0{pid} {size:?}"), new),
        }
    }

    fn progress(&mut self, it: &Progress) {
        let Some((communicator, _, known)) = self.communicators.get_full(it.communicator) else { return };
        let Some(&gpu) = known.members.get(&it.rank) else { return };
        let channel = Channel { communicator, pair: it.pair.map(|pair| pair.map(Some)) };
        let part: &mut Part = self.parts.entry((channel, gpu)).or_default();
        part.last = part.last.max(Some(it.sequence));
    }

    fn collective(&mut self, it: &Collective) {
        // RCCL refused it.
        if it.sequence.is_none() && it.status.is_some() {
            return;
        }
        let communicator: usize = self.communicator(it.communicator, it.pid, it.ranks);
        let gpu: Gpu = (it.pid, it.device);
        self.communicators[communicator].members.extend(it.rank.map(|rank| (rank, gpu)));
        let pair: Option<[Option<u32>; 2]> = match it.operation {
            Operation::Send => Some([it.rank, it.peer]),
            Operation::Recv => Some([it.peer, it.rank]),
            // These differ between ranks, so each rank has a channel of its own for them.
            Operation::Other => Some([it.rank; 2]),
            _ => None,
        };
        let channel = Channel { communicator, pair };
        let part: &mut Part = self.parts.entry((channel, gpu)).or_default();
        part.last = part.last.max(it.sequence);
        part.is_unnumbered |= it.sequence.is_none();
        let Collective { sequence, operation, bytes, issued: moment, dispatches, .. } = *it;
        // A capture gives its calls before its collectives.
        let aborted_after_ns: Option<u64> = it.span.zip(self.pending.hosts.get(&it.pid)).and_then(|(span, host)| {
            let abort: u64 = *host.aborts.range(span.start..).next().filter(|&&abort| abort < span.end)?;
            Some(abort - span.start).filter(|&ns| ns >= hang::STUCK_NS)
        });
        let issued = Issued { channel, gpu, sequence, operation, bytes, moment, dispatches, aborted_after_ns };
        match it.span.filter(|_| aborted_after_ns.is_none()) {
            Some(span) => {
                if self.fused.last().is_some_and(|(last, _)| (last.gpu, last.dispatches) != (gpu, dispatches)) {
                    self.share_kernel();
                }
                self.fused.push((issued, span));
            }
            None if dispatches.is_some() || it.status.is_none() => self.unfinished.push(issued),
            None => {}
        }
    }

    /// Gives each of the operations that one kernel carried out its share of that kernel's time.
    fn share_kernel(&mut self) {
        let kind = |it: &Issued| (it.channel.communicator, it.operation);
        let mut all: (f64, u64) = Default::default();
        let mut by_kind: BTreeMap<(usize, Operation), (f64, u64)> = BTreeMap::new();
        for (it, _) in &self.fused {
            for (bytes, count) in [&mut all, by_kind.entry(kind(it)).or_default()] {
                *bytes += it.bytes.unwrap_or(0) as f64;
                *count += 1;
            }
        }
        for (it, span) in self.fused.drain(..) {
            let part: &mut Part = self.parts.entry((it.channel, it.gpu)).or_default();
            part.sequences.push(it.sequence.unwrap_or(0));
            part.operations.push(it.operation as u64);
            part.sizes.push(it.bytes.map_or(0, |bytes| bytes.saturating_add(1)));
            part.ends.push(span.end);
            part.transfer_ns.push(share(span.duration(), it.bytes, by_kind[&kind(&it)]));
            part.kernel_ns.push(share(span.duration(), it.bytes, all));
        }
    }

    /// Each GPU's rank in a communicator that has all GPUs which are in any. It is empty if there is no such one.
    pub fn world(&self) -> BTreeMap<Gpu, u32> {
        let named = || self.communicators.values().filter(|it| it.name.is_some() && it.unready.is_empty());
        let gpus: BTreeSet<&Gpu> = named().flat_map(|it| it.members.values()).collect();
        let world: Option<&Communicator> = named().filter(|it| it.members.len() == gpus.len()).max_by_key(|it| it.size);
        world.iter().flat_map(|it| &it.members).map(|(&rank, &gpu)| (gpu, rank)).collect()
    }
}
