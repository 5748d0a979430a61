//! What changed in a range of memory, as runs of bytes.
//!
//! A change's data is a table of its runs and then their new bytes. The table has two little-endian 64-bit numbers for
//! each run: the gap since the last one's end, and its length. A single run has no table.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Memory is compared with `memcmp` in blocks of this size, and only those that differ are looked into.
const BLOCK_BYTES: usize = 16 << 10;
/// Runs begin and end on these, so that they hold whole numbers of any type.
const WORD_BYTES: usize = 8;
/// Runs that are no further apart than this become one.
const LONGEST_GAP: usize = 32;

/// The bytes that one run takes in the table.
pub const RUN_BYTES: usize = 16;

/// Memory was found to differ from what it last held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Who changed it.
    pub author: Author,
    /// Where the first run begins, for a GPU.
    pub address: u64,
    /// How many runs there are.
    pub runs: u64,
    /// How many bytes they have in all.
    pub bytes: u64,
}

/// Who changed memory, and so what a replay does about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    /// The CPU. Replay writes the bytes.
    Cpu,
    /// A GPU. Replay checks them, and never writes them.
    Gpu,
    /// A kernel that has ended, in a watched range, unless another thread of the program wrote there meanwhile. Replay
    /// writes the words that the kernel has left alone, and checks the rest.
    GpuOrThread,
    /// The CPU or work that was in flight, in a watched range. Replay lets that work get as far as it can, and then
    /// does as for [`GpuOrThread`](Self::GpuOrThread).
    Unknown,
    /// Nobody in particular: these bytes of device memory were there for the CPU to read when a wait ended.
    Sample,
    /// Probably the CPU, but kernels have run, and the range is not watched. If replay writes the bytes, it is unsure.
    Doubtful {
        /// The [`Checksum`] of the bytes before. Replay writes them only if they still have it, and else checks them.
        old: u64,
        /// Whether those kernels had ended, so that none can have been caught half way.
        is_final: bool,
    },
}

/// Tells whether runs of bytes are what they were. It is no defence against someone who wants them to seem so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum(pub u64);

impl Checksum {
    /// The checksum with one more run.
    pub fn with(self, run: &[u8]) -> Checksum {
        let mix = |sum: u64, word: u64| (sum.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (words, rest) = run.as_chunks::<8>();
        let words = words.iter().map(|word| u64::from_le_bytes(*word));
        Checksum(words.chain(rest.iter().map(|&byte| byte.into())).fold(self.0, mix))
    }
}

/// Adds a run to a sorted list, joining it to the last if they are close.
pub fn push_run(runs: &mut Vec<Range<usize>>, run: Range<usize>) {
    match runs.last_mut() {
        Some(last) if run.start <= last.end + LONGEST_GAP => last.end = last.end.max(run.end),
        _ => runs.push(run),
    }
}

/// The runs in which two slices of one length differ, as if both began at the offset `base`.
pub fn differing_runs(old: &[u8], new: &[u8], base: usize) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut start: usize = 0;
    let end: usize = old.len().min(new.len());
    while start < end {
        let block: Range<usize> = start..end.min((base + start + 1).next_multiple_of(BLOCK_BYTES) - base);
        if old[block.clone()] != new[block.clone()] {
            let head: usize = block.end.min((base + start).next_multiple_of(WORD_BYTES) - base);
            let ((old_words, tail), (new_words, _)) =
                (old[head..block.end].as_chunks::<WORD_BYTES>(), new[head..block.end].as_chunks::<WORD_BYTES>());
            let edge = |edge: Range<usize>| (old[edge.clone()] != new[edge.clone()]).then_some(edge);
            let words = old_words.iter().zip(new_words).zip((head..).step_by(WORD_BYTES));
            let words = words.filter(|((old, new), _)| old != new).map(|(_, at)| at..at + WORD_BYTES);
            let changed = edge(start..head).into_iter().chain(words).chain(edge(block.end - tail.len()..block.end));
            changed.for_each(|run| push_run(&mut runs, base + run.start..base + run.end));
        }
        start = block.end;
    }
    runs
}

impl Change {
    /// The change of these sorted runs of the memory at `base`, and its table. There must be one at least.
    pub fn of(author: Author, base: u64, runs: &[Range<usize>]) -> (Change, Vec<u8>) {
        let mut table: Vec<u8> = Vec::new();
        let mut end: usize = runs[0].start;
        for run in runs.iter().filter(|_| runs.len() > 1) {
            table.extend([run.start - end, run.len()].into_iter().flat_map(|number| (number as u64).to_le_bytes()));
            end = run.end;
        }
        let address = base + runs[0].start as u64;
        let bytes = runs.iter().map(|run| run.len() as u64).sum();
        (Change { author, address, runs: runs.len() as u64, bytes }, table)
    }

    /// The size of its table.
    pub fn table_bytes(&self) -> u64 {
        if self.runs > 1 { self.runs.saturating_mul(RUN_BYTES as u64) } else { 0 }
    }

    /// The addresses of its runs, given its table, unless they make no sense.
    pub fn places(&self, table: &[u8]) -> Option<Vec<Range<u64>>> {
        let numbers = table.as_chunks::<8>().0.as_chunks::<2>().0.iter().map(|pair| pair.map(u64::from_le_bytes));
        let mut end: u64 = self.address;
        let place = |[gap, bytes]: [u64; 2]| {
            let start: u64 = end.checked_add(gap)?;
            end = start.checked_add(bytes)?;
            Some(start..end)
        };
        let places: Vec<Range<u64>> =
            numbers.chain(table.is_empty().then_some([0, self.bytes])).map(place).collect::<Option<_>>()?;
        (places.iter().map(|place| place.end - place.start).sum::<u64>() == self.bytes).then_some(places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_cover_every_difference_and_come_back_from_their_table() {
        let mut seed: u64 = 7;
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % limit
        };
        for _ in 0..200 {
            let old: Vec<u8> = vec![0; 1 + below(40_000)];
            let base: usize = below(100);
            let mut new: Vec<u8> = old.clone();
            for at in [0, old.len() - 1].into_iter().skip(below(3)).chain((0..1 + below(9)).map(|_| below(old.len()))) {
                new[at] = 1;
            }
            let (change, table) = Change::of(Author::Cpu, 1000, &differing_runs(&old, &new, base));
            assert_eq!(table.len() as u64, change.table_bytes());
            assert!(change.bytes <= 11 * (WORD_BYTES + LONGEST_GAP) as u64);
            let mut patched: Vec<u8> = old.clone();
            for place in change.places(&table).unwrap() {
                let run: Range<usize> = place.start as usize - 1000 - base..place.end as usize - 1000 - base;
                patched[run.clone()].copy_from_slice(&new[run]);
            }
            assert!(patched == new);
        }
    }

    #[test]
    fn a_table_that_overflows_or_miscounts_is_refused() {
        let (change, table) = Change::of(Author::Gpu, 0, &[0..8, 100..116]);
        assert_eq!(change.places(&table), Some(vec![0..8, 100..116]));
        assert_eq!(Change { bytes: 25, ..change }.places(&table), None);
        assert_eq!(change.places(&[0xff; 32]), None);
    }
}
