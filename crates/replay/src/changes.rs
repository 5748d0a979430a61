//! Repeats what the CPU wrote, and checks what kernels wrote. What a GPU wrote is never written here.

use std::collections::BTreeMap;
use std::ops::Range;

use hiptracer_model::bytes;
use hiptracer_model::change::{Author, Change, Checksum};
use hiptracer_store::{self as store, Data};

use crate::compare::{Checked, Comparison, Divergence, Judge};
use crate::contents::{Contents, Snapshot};
use crate::error::Result;

const PIECE_BYTES: u64 = 32 << 20;
/// Whether a kernel has touched memory is judged in words of this size.
const WORD_BYTES: usize = 4;

/// The runs of a change, whose new bytes `data` then gives in turn.
pub fn runs(change: &Change, data: &mut Data) -> Result<Vec<Range<u64>>> {
    let mut table: Vec<u8> = Vec::new();
    data.read(&mut table, change.table_bytes() as usize)?;
    let runs: Option<Vec<Range<u64>>> = change.places(&table).filter(|runs| runs.iter().all(|run| !run.is_empty()));
    Ok(runs.ok_or_else(|| store::Error::Damaged(format!("the change at {:#x} makes no sense", change.address)))?)
}

/// A watched range.
struct Watched {
    /// What it should hold once the work that can reach it has ended.
    expected: Vec<u8>,
    /// Whether the recording has a change there that work on the GPU made, or may have made.
    has_result: bool,
    /// Whether the CPU may have used it while that work did.
    is_in_doubt: bool,
    /// Whether words that a kernel seemed to write have been written as another thread's.
    is_patched: bool,
}

#[derive(Default)]
pub struct Changes {
    /// While a launch is watched, what all memory should hold after it.
    expected: Option<Snapshot>,
    /// By their addresses. They do not overlap.
    ranges: BTreeMap<u64, Watched>,
    recorded: Vec<u8>,
}

/// The part of some bytes at `start` that lies in a span, as offsets into each of the two.
fn overlap(start: u64, len: usize, span: &Range<u64>) -> [Range<usize>; 2] {
    let first: u64 = start.max(span.start);
    let last: u64 = (start + len as u64).min(span.end).max(first);
    [start, span.start].map(|base| (first - base) as usize..(last - base) as usize)
}

/// Writes the words of `recorded` that no kernel has changed from `expected`. Says whether it wrote any, and whether it
/// left any to a kernel.
fn write_untouched(contents: Contents, address: u64, expected: &[u8], recorded: &[u8]) -> Result<[bool; 2]> {
    let current: Vec<u8> = contents.of(address..address + expected.len() as u64)?;
    let mut untouched: Vec<Range<usize>> = Vec::new();
    let mut is_any_left: bool = false;
    let mut start: usize = 0;
    while start < expected.len() {
        let word: Range<usize> =
            start..expected.len().min(start + WORD_BYTES - (address as usize + start) % WORD_BYTES);
        start = word.end;
        match untouched.last_mut() {
            _ if recorded[word.clone()] == expected[word.clone()] => {}
            _ if current[word.clone()] != expected[word.clone()] => is_any_left = true,
            Some(last) if last.end == word.start => last.end = word.end,
            _ => untouched.push(word),
        }
    }
    untouched.iter().try_for_each(|run| contents.write(address + run.start as u64, &recorded[run.clone()]))?;
    Ok([!untouched.is_empty(), is_any_left])
}

impl Changes {
    pub fn watch(&mut self, contents: Contents) -> Result<()> {
        self.expected = Some(contents.snapshot(contents.memory.blocks())?);
        Ok(())
    }

    /// Checks that the launch changed what it did in the recording, and nothing else.
    pub fn compare(&mut self, contents: Contents, judge: &Judge) -> Result<Checked> {
        let Some(expected) = self.expected.take() else { return Ok(Checked::NoResult) };
        let mut bytes: u64 = 0;
        let mut is_tolerated: bool = false;
        for (address, recorded) in expected {
            let span: Range<u64> = address..address + recorded.len() as u64;
            if contents.memory.at(address).is_some_and(|block| block.span() == span) {
                let mut comparison = Comparison::new(judge);
                comparison.add(address, &recorded, &contents.of(span)?);
                match comparison.finish(|address| contents.memory.name(address)) {
                    differs @ Checked::Differs(_) => return Ok(differs),
                    checked => is_tolerated |= matches!(checked, Checked::Tolerated(_)),
                }
                bytes += recorded.len() as u64;
            }
        }
        Ok(if is_tolerated { Checked::Tolerated(bytes) } else { Checked::Matches(bytes) })
    }

    /// Whether all memory is watched, so that a comparison of a range would count a result twice.
    pub fn watches_all(&self) -> bool {
        self.expected.is_some()
    }

    /// A later call has begun, so a launch whose changes were to be compared was not waited for.
    pub fn abandon_watch(&mut self) {
        self.expected = None;
    }

    pub fn watch_range(&mut self, contents: Contents, span: Range<u64>) -> Result<()> {
        if self.watches(&span) {
            return Err(store::Error::Damaged(format!("the memory at {:#x} is watched twice", span.start)).into());
        }
        let expected: Vec<u8> = contents.of(span.clone())?;
        self.ranges.insert(span.start, Watched { expected, has_result: false, is_in_doubt: false, is_patched: false });
        Ok(())
    }

    /// Checks every byte of a watched range, whether the recording has a change there or not.
    pub fn compare_range(&mut self, contents: Contents, address: u64, judge: &Judge) -> Result<Checked> {
        let Some(Watched { expected, has_result, is_in_doubt, is_patched }) = self.ranges.remove(&address) else {
            return Ok(Checked::NoResult);
        };
        let mut comparison = Comparison::new(judge);
        for (piece, start) in expected.chunks(PIECE_BYTES as usize).zip((address..).step_by(PIECE_BYTES as usize)) {
            comparison.add(start, piece, &contents.of(start..start + piece.len() as u64)?);
        }
        Ok(match comparison.finish(|address| contents.memory.name(address)) {
            Checked::Matches(_) if is_patched && !has_result => Checked::Unproven,
            Checked::Matches(bytes) if !has_result => Checked::Unchanged(bytes),
            Checked::Differs(found) => Checked::Differs(Divergence { is_in_doubt, ..*found }.into()),
            checked => checked,
        })
    }

    /// Whether any of a span is in a watched range.
    pub fn watches(&self, span: &Range<u64>) -> bool {
        let below = self.ranges.range(..span.end).next_back();
        below.is_some_and(|(start, watched)| start + watched.expected.len() as u64 > span.start)
    }

    /// Stops watching the ranges that begin in a span, and returns how many there were.
    pub fn forget(&mut self, span: Range<u64>) -> u64 {
        self.ranges.extract_if(span, |_, _| true).count() as u64
    }

    /// Notes bytes that a watched launch is to leave, and says whether it is watched there.
    fn expect(&mut self, address: u64) -> bool {
        let block = self.expected.as_mut().and_then(|expected| expected.range_mut(..=address).next_back());
        let room = block
            .and_then(|(start, bytes)| bytes.get_mut((address - start) as usize..)?.get_mut(..self.recorded.len()));
        room.map(|room| room.copy_from_slice(&self.recorded)).is_some()
    }

    /// Takes the recorded bytes of a span into the ranges that are watched there, and writes those that seem to be the
    /// CPU's. Says whether there were any such.
    fn expect_in_ranges(&mut self, contents: Contents, span: &Range<u64>, author: Author) -> Result<bool> {
        let mut is_assumed: bool = false;
        for (&start, watched) in self.ranges.range_mut(..span.end).rev() {
            let [own, given] = overlap(start, watched.expected.len(), span);
            if own.is_empty() {
                break;
            }
            if matches!(author, Author::GpuOrThread | Author::Unknown) {
                let address = start + own.start as u64;
                let [wrote, left] =
                    write_untouched(contents, address, &watched.expected[own.clone()], &self.recorded[given.clone()])?;
                is_assumed |= wrote;
                watched.has_result |= left;
                watched.is_patched |= wrote && author == Author::GpuOrThread;
                watched.is_in_doubt |= wrote || author == Author::Unknown;
            }
            watched.has_result |= author == Author::Gpu;
            watched.expected[own].copy_from_slice(&self.recorded[given]);
        }
        Ok(is_assumed)
    }

    pub fn repeat(&mut self, contents: Contents, change: &Change, data: &mut Data, judge: &Judge) -> Result<Checked> {
        let runs: Vec<Range<u64>> = runs(change, data)?;
        let writes: bool = match change.author {
            Author::Cpu => true,
            Author::Gpu | Author::GpuOrThread | Author::Unknown | Author::Sample => false,
            // If no kernel has touched the bytes here, none did in the recording.
            Author::Doubtful { old, .. } => {
                let add = |sum: Checksum, run: &Range<u64>| contents.of(run.clone()).map(|bytes| sum.with(&bytes));
                runs.iter().try_fold(Checksum::default(), add)?.0 == old
            }
        };
        let mut comparison = Comparison::new(judge);
        let mut is_compared: bool = false;
        let mut is_assumed: bool = false;
        for run in runs {
            for piece in bytes::split(run.clone(), PIECE_BYTES) {
                let address: u64 = piece.start;
                contents.memory.holding(piece.clone())?;
                data.read(&mut self.recorded, (piece.end - piece.start) as usize)?;
                let is_watched: bool = change.author != Author::Sample && (self.expect(address) | self.watches(&piece));
                if is_watched {
                    is_assumed |= self.expect_in_ranges(contents, &piece, change.author)?;
                }
                if writes {
                    contents.write(address, &self.recorded)?;
                } else if !is_watched {
                    comparison.add(address, &self.recorded, &contents.of(piece)?);
                    is_compared = true;
                }
            }
        }
        Ok(match (comparison.finish(|address| contents.memory.name(address)), change.author) {
            // A kernel that has failed to write here would look the same.
            (_, Author::Doubtful { .. }) if writes => Checked::Unproven,
            _ if is_assumed => Checked::Assumed,
            _ if !is_compared => Checked::NoResult,
            // The recording may have caught a kernel half way.
            (Checked::Differs(_), Author::Doubtful { is_final: false, .. }) => Checked::NotRecorded,
            (checked, _) => checked,
        })
    }
}
