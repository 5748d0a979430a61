//! Puts each allocation at its recorded address.
//!
//! The runtime cuts allocations out of larger mappings, in a way that depends on all that came before. So replay asks
//! it for whole aligned blocks, and takes the recorded pieces as given. Allocations that ever touch the same block form
//! one cluster, which is a single HIP allocation from the first one's start to the last one's end. The runtime's own
//! mapping lived at least that long, so replay needs no more memory than the program did.

use std::collections::BTreeMap;
use std::ops::Range;

use hiptracer_model::{Allocation, BLOCK_BYTES, MemoryKind};

use crate::error::{Error, Result};
use crate::runtime::Runtime;

/// No user address on x86-64 with four levels of page tables is this high.
const ADDRESS_LIMIT: u64 = 1 << 47;

const PAGE_BYTES: u64 = 4096;

#[derive(Debug, PartialEq)]
struct Cluster {
    end: u64,
    /// Its allocations that are live or still to come.
    remaining: u64,
    placed: bool,
}

#[derive(Default)]
pub struct Memory {
    clusters: BTreeMap<u64, Cluster>,
    live: BTreeMap<u64, Allocation>,
}

/// Whether replay has to provide this memory. The rest is the program's own.
fn is_placed(allocation: &Allocation) -> bool {
    allocation.bytes != 0 && matches!(allocation.kind, MemoryKind::Device | MemoryKind::Pinned | MemoryKind::Managed)
}

impl Memory {
    /// Takes note of an allocation that is to come.
    pub fn plan(&mut self, allocation: &Allocation) -> Result<()> {
        let Allocation { address, bytes, .. } = *allocation;
        if !is_placed(allocation) {
            return Ok(());
        }
        let end: Option<u64> = address.checked_add(bytes).filter(|&end| address >= BLOCK_BYTES && end <= ADDRESS_LIMIT);
        let end: u64 = end.ok_or(Error::Placement { address, bytes, reason: "no process has such addresses" })?;
        let mut start: u64 = address - address % BLOCK_BYTES;
        // Host memory is never cut from a larger mapping, and every page of it is pinned.
        let granule: u64 = if allocation.kind == MemoryKind::Device { BLOCK_BYTES } else { PAGE_BYTES };
        let mut merged: Cluster = Cluster { end: end.next_multiple_of(granule), remaining: 1, placed: false };
        while let Some((&first, _)) =
            self.clusters.range(..merged.end).next_back().filter(|(_, other)| other.end > start)
            && let Some(other) = self.clusters.remove(&first)
        {
            (start, merged.end, merged.remaining) =
                (start.min(first), merged.end.max(other.end), merged.remaining + other.remaining);
        }
        self.clusters.insert(start, merged);
        Ok(())
    }

    /// The ends of all that is planned.
    pub fn ends(&self) -> impl Iterator<Item = u64> {
        self.clusters.values().map(|cluster| cluster.end)
    }

    fn cluster_of(&mut self, allocation: &Allocation) -> Option<(u64, &mut Cluster)> {
        let (&start, cluster) = self.clusters.range_mut(..=allocation.address).next_back()?;
        (is_placed(allocation) && allocation.address < cluster.end).then_some((start, cluster))
    }

    /// Repeats an allocation that was planned, on the current device. One in a stream's order is not zeroed.
    pub fn allocate(&mut self, runtime: &Runtime, allocation: Allocation, stream_ordered: bool) -> Result<()> {
        if let Some((address, cluster)) = self.cluster_of(&allocation).filter(|(_, cluster)| !cluster.placed) {
            let (bytes, pinned) = (cluster.end - address, allocation.kind != MemoryKind::Device);
            let (got, answered) = runtime.placing(address, bytes, || runtime.allocate(bytes, allocation.flags, pinned));
            if got? != address {
                let reason: &str = match answered {
                    true => "the runtime aligned them elsewhere",
                    false => {
                        "the range is in use, or the runtime does not choose addresses with mmap (HSA_RESERVE_SVM, or a GPU before gfx9)"
                    }
                };
                return Err(Error::Placement { address, bytes, reason });
            }
            cluster.placed = true;
        }
        if allocation.kind == MemoryKind::Device && allocation.bytes != 0 && !stream_ordered {
            runtime.clear(allocation.address, allocation.bytes)?;
        }
        self.admit(allocation);
        Ok(())
    }

    /// Makes memory that is there already known, such as a module's variable.
    pub fn admit(&mut self, allocation: Allocation) {
        self.live.insert(allocation.address, allocation);
    }

    /// Repeats a free. With `waits`, work that may still use the memory is finished first, as `hipFree` does.
    pub fn free(&mut self, runtime: &Runtime, address: u64, waits: bool) -> Result<()> {
        let Some(allocation) = self.live.remove(&address) else { return Ok(()) };
        if let Some((start, cluster)) = self.cluster_of(&allocation) {
            cluster.remaining = cluster.remaining.saturating_sub(1);
            if cluster.remaining == 0 && std::mem::take(&mut cluster.placed) {
                return runtime.free(start);
            }
        }
        if waits { runtime.wait_for_device() } else { Ok(()) }
    }

    /// Whether replay provides these addresses. It is an error if they are not within one live allocation.
    pub fn provides(&self, span: Option<Range<u64>>) -> Result<bool> {
        let span: Range<u64> = span.ok_or_else(|| Error::Unknown("more memory than there are addresses".into()))?;
        let below: Option<&Allocation> = self.live.range(..=span.start).next_back().map(|(_, allocation)| allocation);
        let holder: Option<&Allocation> = below.filter(|allocation| span.end - allocation.address <= allocation.bytes);
        holder
            .map(is_placed)
            .ok_or_else(|| Error::Unknown(format!("the {} bytes at {:#x}", span.end - span.start, span.start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    #[test]
    fn allocations_that_share_a_block_share_a_cluster() {
        let mut memory: Memory = Memory::default();
        let mut plan =
            |address: u64, bytes: u64| memory.plan(&Allocation { kind: MemoryKind::Device, address, bytes, flags: 0 });
        for (address, bytes) in [(8 * MIB, 100), (12 * MIB + 4096, 100), (14 * MIB, 2 * MIB), (9 * MIB, 3 * MIB + 1)] {
            plan(address, bytes).unwrap();
        }
        assert!(plan(u64::MAX - 5, 10).is_err() && plan(0, 10).is_err());
        let clusters: Vec<(u64, u64, u64)> =
            memory.clusters.iter().map(|(start, c)| (start / MIB, c.end / MIB, c.remaining)).collect();
        assert_eq!(clusters, [(8, 14, 3), (14, 16, 1)]);
    }
}
