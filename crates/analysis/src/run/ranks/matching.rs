//! Matches the ranks' parts of each collective, by communicator and sequence number.
//!
//! A collective ends on all ranks at nearly the same moment, so the rank on which it was shortest came last. Its time
//! there is the time of the transfer, and what the other ranks spent beyond that is their wait.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hiptracer_model::{Operation, Pid};
use rustc_hash::FxHashMap;

use super::summary::CollectiveTotals;
use super::{Channel, Communicator, Gpu, Part, Ranks};

/// How many ends of each rank's collectives go into the comparison of clocks.
const MOST_ENDS: usize = 1000;

/// One GPU's waiting in matched collectives.
#[derive(Clone, Copy, Default)]
pub struct Waits {
    /// How many it took part in, and to how many it came last.
    pub count: u64,
    pub came_last: u64,
    pub waited_ns: u64,
    /// What the other ranks waited in those that it reached last.
    pub caused_ns: u64,
    /// What it would cause if all ranks of each collective were as likely to come last.
    pub even_share_ns: u64,
}

/// The outcome of matching.
#[derive(Default)]
pub struct Matched {
    /// How many operations were found on all of their ranks that the files have, and on two at least.
    pub count: u64,
    pub waits: BTreeMap<Gpu, Waits>,
    /// For pairs of processes, how much later the second typically ended the collectives that they share.
    pub offsets: Vec<([Pid; 2], i128)>,
    /// With the most time first.
    pub totals: Vec<CollectiveTotals>,
}

/// One operation, over the ranks that finished it.
#[derive(Clone, Copy)]
struct Shared {
    operation: Operation,
    /// The largest of its sizes, coded as in [`Part::sizes`].
    size: u64,
    transfer_ns: u64,
    /// The least time of its kernels, and the index of the part that has that.
    shortest: (u64, usize),
    all_ns: u64,
    parts: usize,
    /// When it ended in the first part.
    end: u64,
}

/// The totals of one row, with the bus bytes and the time of the operations that have a size.
#[derive(Default)]
struct Row {
    totals: CollectiveTotals,
    bus: (u64, u64),
}

fn add(sum: &mut u64, value: u64) {
    *sum = sum.saturating_add(value);
}

impl Part {
    /// The index and the number of each finished operation. If the source gives no numbers, their order does.
    fn numbered(&self, by_order: bool) -> Vec<(usize, u64)> {
        match by_order {
            true => self.ends.order().into_indices().zip(0..).collect(),
            false => (0..self.sequences.len()).map(|index| (index, self.sequences.get(index))).collect(),
        }
    }
}

fn gather(parts: &[(Gpu, &Part)], by_order: bool) -> FxHashMap<u64, Shared> {
    let mut all: FxHashMap<u64, Shared> = FxHashMap::default();
    for (place, (_, part)) in parts.iter().enumerate() {
        for (index, number) in part.numbered(by_order) {
            let ns: u64 = part.kernel_ns.get(index);
            let shared: &mut Shared = all.entry(number).or_insert(Shared {
                operation: Operation::ALL[part.operations.get(index) as usize],
                size: 0,
                transfer_ns: u64::MAX,
                shortest: (ns, place),
                all_ns: 0,
                parts: 0,
                end: part.ends.get(index),
            });
            shared.size = shared.size.max(part.sizes.get(index));
            shared.transfer_ns = shared.transfer_ns.min(part.transfer_ns.get(index));
            shared.shortest = shared.shortest.min((ns, place));
            shared.parts += 1;
            add(&mut shared.all_ns, ns);
        }
    }
    all
}

impl Row {
    fn add(&mut self, shared: &Shared, communicator: &Communicator) {
        let bytes: Option<u64> = shared.size.checked_sub(1);
        let most_parts: u32 = if shared.operation.is_point_to_point() { 2 } else { u32::MAX };
        self.totals.may_include_waits |=
            communicator.size.is_some_and(|size| shared.parts < size.min(most_parts) as usize);
        self.totals.count += 1;
        add(&mut self.totals.total_ns, shared.transfer_ns);
        bytes.into_iter().for_each(|bytes| add(self.totals.bytes.get_or_insert(0), bytes));
        if let Some(bus_bytes) =
            bytes.zip(communicator.size).and_then(|(bytes, ranks)| shared.operation.bus_bytes(bytes, ranks))
        {
            add(&mut self.bus.0, bus_bytes);
            add(&mut self.bus.1, shared.transfer_ns);
        }
    }
}

impl Matched {
    fn add_waits(&mut self, parts: &[(Gpu, &Part)], mut all: FxHashMap<u64, Shared>, by_order: bool) {
        all.retain(|_, shared| shared.parts == parts.len());
        self.count += all.len() as u64;
        // The first takes up how unevenly the ranks started.
        if let Some(&first) = all.keys().min().filter(|_| all.len() > 1) {
            all.remove(&first);
        }
        for (place, &(gpu, part)) in parts.iter().enumerate() {
            let waits: &mut Waits = self.waits.entry(gpu).or_default();
            let mut offsets: Vec<i128> = Vec::new();
            for (index, number) in part.numbered(by_order) {
                let Some(&Shared { operation, shortest: (shortest, last), all_ns, end, .. }) = all.get(&number) else {
                    continue;
                };
                let all_waits: u64 = all_ns.saturating_sub(shortest.saturating_mul(parts.len() as u64));
                waits.count += 1;
                add(&mut waits.waited_ns, part.kernel_ns.get(index) - shortest);
                add(&mut waits.even_share_ns, all_waits / parts.len() as u64);
                if last == place {
                    waits.came_last += 1;
                    add(&mut waits.caused_ns, all_waits);
                }
                // A rank that only sends may finish long before the others.
                let ends_together: bool =
                    matches!(operation, Operation::AllReduce | Operation::AllGather | Operation::ReduceScatter);
                if ends_together && offsets.len() < MOST_ENDS {
                    offsets.push(i128::from(part.ends.get(index)) - i128::from(end));
                }
            }
            offsets.sort_unstable();
            self.offsets.extend(offsets.get(offsets.len() / 2).map(|&median| ([parts[0].0.0, gpu.0], median)));
        }
    }
}

impl Ranks {
    /// Matches all collectives. Call it after the last event.
    pub fn matched(&mut self) -> Matched {
        self.share_kernel();
        let mut channels: BTreeMap<Channel, Vec<(Gpu, &Part)>> = BTreeMap::new();
        self.parts.iter().for_each(|(&(channel, gpu), part)| channels.entry(channel).or_default().push((gpu, part)));
        let mut matched = Matched::default();
        let mut rows: BTreeMap<(usize, &'static str), Row> = BTreeMap::new();
        for (channel, mut parts) in channels {
            parts.sort_by_key(|&(gpu, part)| (Reverse(part.ends.len()), gpu));
            let by_order: bool = parts.iter().any(|(_, part)| part.is_unnumbered);
            // Order is a guide only if all ranks have as many.
            if by_order && parts.iter().any(|(_, part)| part.ends.len() != parts[0].1.ends.len()) {
                parts.truncate(1);
            }
            let all: FxHashMap<u64, Shared> = gather(&parts, by_order);
            for shared in all.values() {
                let operation: &str =
                    if shared.operation.is_point_to_point() { "SendRecv" } else { shared.operation.name() };
                rows.entry((channel.communicator, operation))
                    .or_default()
                    .add(shared, &self.communicators[channel.communicator]);
            }
            if parts.len() > 1 {
                matched.add_waits(&parts, all, by_order);
            }
        }
        let totals = |((index, operation), Row { totals, bus }): ((usize, &'static str), Row)| CollectiveTotals {
            communicator: self.communicators[index].name.clone(),
            ranks: self.communicators[index].size,
            operation,
            bus_bytes_per_second: (bus.1 > 0).then(|| bus.0 as f64 * 1e9 / bus.1 as f64),
            ..totals
        };
        matched.totals = rows.into_iter().map(totals).collect();
        matched.totals.sort_by_key(|row| Reverse(row.total_ns));
        matched
    }
}
