//! The collector's end of the spool.

#![allow(missing_docs, reason = "a field or a variant has a comment only where its name does not say it all")]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hiptracer_model::{EventId, ProcessId, StackId, ThreadId, Ticks};
use hiptracer_rocm::calls::CallId;

use crate::clock::{Reading, Timebase};
use crate::entry::{self, Entry};
use crate::file::Spool;
use crate::layout::{CHUNK_BYTES, Header, MAX_CHUNKS, Slot, state};
use crate::lock::{Lock, Seat};
use crate::mapping::chunk_offset;

/// Reads a spool, as its one collector.
pub struct Reader<'a> {
    spool: &'a Spool,
    seat: Lock,
    this_boot: bool,
}

/// Published entries that are not in the capture yet, oldest chunk first.
pub struct Batch(Vec<Piece>);

struct Piece {
    chunk: usize,
    sequence: u64,
    thread: ThreadId,
    from: usize,
    to: usize,
    sealed: bool,
}

/// A call that a thread has not returned from.
#[derive(Clone, Copy, Debug)]
pub struct OpenCall {
    pub thread: ThreadId,
    pub call: CallId,
    pub id: EventId,
    pub start: Ticks,
    pub stack: Option<StackId>,
}

/// The call that a chunk's writer is inside. One that it enters while this reads is left out, since it could be torn.
fn open_call(slot: &Slot) -> Option<OpenCall> {
    let id = EventId(slot.open_event.load(Acquire));
    let call: CallId = (slot.open_call.load(Acquire) as usize).checked_sub(1).and_then(CallId::new)?;
    let start = Ticks(slot.open_start.load(Acquire));
    let thread = ThreadId(slot.thread.load(Acquire));
    let stack: Option<StackId> = (slot.stack_event.load(Acquire) == id.0).then(|| StackId(slot.stack.load(Acquire)));
    (slot.open_event.load(Acquire) == id.0).then_some(OpenCall { thread, call, id, start, stack })
}

impl Batch {
    /// Whether it neither holds an entry nor frees a chunk.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many chunks storing it would free.
    pub fn full_chunks(&self) -> usize {
        self.0.iter().filter(|piece| piece.sealed).count()
    }
}

impl<'a> Reader<'a> {
    /// Becomes the collector, unless there is one.
    pub fn new(spool: &'a Spool) -> io::Result<Option<Reader<'a>>> {
        Ok(spool.take(Seat::Collector)?.map(|seat| Reader { spool, seat, this_boot: spool.is_of_this_boot() }))
    }

    /// The descriptor that a forked child must close.
    pub fn descriptor(&self) -> RawFd {
        self.seat.descriptor()
    }

    /// A timebase from the readings that the spool keeps.
    pub fn timebase(&self) -> Timebase {
        Timebase::new(self.spool.origin(), self.spool.header().latest.0.load())
    }

    /// Reads both clocks and keeps the reading in the spool, unless the machine has been restarted since it was made.
    pub fn read_clocks(&self) -> Option<Reading> {
        let reading: Reading = self.this_boot.then(|| self.spool.clock().read())?;
        self.spool.header().latest.0.store(reading);
        Some(reading)
    }

    /// Those of the first `chunks` that have a writer, or had one.
    fn used(&self, chunks: usize) -> impl Iterator<Item = (usize, u32, &'a Slot)> {
        let header: &'a Header = self.spool.header();
        let states =
            header.states.iter().take(chunks).map(|current| current.load(Acquire)).zip(&header.slots).enumerate();
        states
            .map(|(index, (current, slot))| (index, current, slot))
            .filter(|&(_, current, slot)| current >= state::OWNED && slot.process.load(Acquire) != 0)
    }

    /// What there is to read, in no more than `most` full chunks and the open ones before them.
    ///
    /// Each thread's entries come in the order in which they were written. The scan of the chunks is not atomic: a
    /// thread may fill its chunk after the scan has passed it, and take one that the scan has yet to reach. So a chunk
    /// that was taken during the scan is left for the next batch.
    pub fn batch(&self, most: usize) -> Batch {
        let chunks_taken: &AtomicU64 = &self.spool.header().chunks_taken.0;
        let taken_before: u64 = chunks_taken.load(Acquire);
        // Touching the mapping beyond the end of a file that was cut short would raise SIGBUS.
        let file_bytes: u64 = self.spool.file.with(File::metadata).map_or(0, |metadata| metadata.len());
        let in_file: usize = (file_bytes as usize).saturating_sub(chunk_offset(0)) / CHUNK_BYTES;
        let piece = |(chunk, current, slot): (usize, u32, &Slot)| Piece {
            chunk,
            sequence: slot.sequence.load(Relaxed),
            thread: ThreadId(slot.thread.load(Relaxed)),
            from: slot.committed.load(Relaxed) as usize,
            to: slot.written.load(Acquire) as usize,
            sealed: current == state::SEALED,
        };
        let mut pieces: Vec<Piece> =
            self.used(in_file).map(piece).filter(|piece| piece.sealed || piece.from < piece.to).collect();
        let taken_meanwhile: Range<u64> = taken_before..chunks_taken.load(Acquire);
        pieces.retain(|piece| !taken_meanwhile.contains(&piece.sequence));
        pieces.sort_unstable_by_key(|piece| piece.sequence);
        let mut full = pieces.iter().enumerate().filter(|(_, piece)| piece.sealed);
        if let Some((beyond, _)) = full.nth(most) {
            pieces.truncate(beyond);
        }
        Batch(pieces)
    }

    fn words(&self, piece: &Piece) -> &[u64] {
        self.spool.mapping.published(piece.chunk, piece.from, piece.to)
    }

    /// The entries of a batch, each with its thread.
    pub fn entries<'b>(&'b self, batch: &'b Batch) -> impl Iterator<Item = (ThreadId, Entry<'b>)> {
        batch.0.iter().flat_map(|piece| {
            entry::split(self.words(piece)).map(|words| (piece.thread, entry::decode(words).unwrap_or(Entry::Damaged)))
        })
    }

    /// How many entries a batch holds.
    pub fn count(&self, batch: &Batch) -> u64 {
        batch.0.iter().map(|piece| entry::split(self.words(piece)).count() as u64).sum()
    }

    /// Notes that a batch is in the capture, and frees its full chunks.
    pub fn commit(&mut self, batch: Batch) {
        let header: &Header = self.spool.header();
        for piece in batch.0 {
            let slot: &Slot = &header.slots[piece.chunk];
            if piece.sealed {
                slot.process.store(0, Relaxed);
                slot.written.store(0, Relaxed);
                slot.committed.store(0, Relaxed);
                header.states[piece.chunk].store(state::FREE, Release);
            } else {
                slot.committed.store(piece.to as u32, Relaxed);
            }
        }
    }

    /// The calls that threads are inside now.
    pub fn open_calls(&self) -> Vec<OpenCall> {
        self.used(MAX_CHUNKS)
            .filter(|&(_, current, _)| current == state::OWNED)
            .filter_map(|(.., slot)| open_call(slot))
            .collect()
    }

    /// Seals the chunks of processes that have ended, or of all if the spool is closed for good, and returns the calls
    /// that their threads were inside.
    pub fn reap(&mut self, all: bool) -> Vec<OpenCall> {
        let mut open: Vec<OpenCall> = Vec::new();
        for (index, _, slot) in self.used(MAX_CHUNKS).filter(|&(_, current, _)| current == state::OWNED) {
            let process = ProcessId(slot.process.load(Acquire));
            let dead: bool = !self.spool.is_taken(Seat::Writer(process));
            if dead || all {
                open.extend(open_call(slot));
            }
            if dead {
                slot.open_call.store(0, Relaxed);
                self.spool.header().states[index].store(state::SEALED, Release);
            }
        }
        open
    }
}
