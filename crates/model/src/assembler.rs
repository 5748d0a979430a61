//! Assembles copies, the only events of a timeline that span several records.
//!
//! HIP does a copy or a fill with DMA transfers, with kernels of its own or with the CPU, often in pieces. The timeline
//! has one copy for the call. It spans the pieces, or the call itself if there are none. A piece that no call describes,
//! as in a graph or an HSA program, is a copy by itself.
//!
//! The capture and the live outputs both get their copies here, so they agree. A thread's records come in order, but
//! those of different threads do not: a piece may come before its kernel, or after its call has returned. The one
//! assumption is that work is submitted before it is done. Giving a recent record again changes nothing.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ids::{CopyId, Device, EventId, KernelId, ProcessId, QueueId, Stream, ThreadId, WorkId};
use crate::records::{Queue, Thread, Work, WorkKind};
use crate::steps::{Direction, Effect, Step};
use crate::timeline::{Engine, Span};

/// How many finished copies are remembered, in case another thread hands over a further piece.
const REMEMBERED_COPIES: usize = 4096;
/// Dispatches whose kernel's record was dropped would pile up, so no more than this many wait.
const MOST_UNRESOLVED: usize = 1 << 16;

/// A copy or a fill, or a piece of one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are those of the timeline's `Work` and `Transfer`")]
pub struct CopyWork {
    pub cause: Option<EventId>,
    pub thread: Option<ThreadId>,
    pub process: Option<ProcessId>,
    pub device: Option<Device>,
    pub queue: Option<QueueId>,
    pub stream: Option<Stream>,
    pub enqueued: u64,
    pub span: Option<Span>,
    pub direction: Option<Direction>,
    pub bytes: Option<u64>,
    pub engine: Engine,
}

/// A copy that is new, or of which more is known than before.
pub struct CopyUpdate {
    /// Its id, which stays the same in later updates.
    pub id: CopyId,
    /// All that is known of it. It has no span while a piece is running.
    pub copy: CopyWork,
    /// Whether this is its first update with a span.
    pub has_just_ended: bool,
}

/// What the parts of one copy have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Key {
    Call(EventId),
    Alone(WorkId),
}

#[derive(Default)]
struct Parts {
    id: Option<CopyId>,
    /// The copy as its call describes it, with the call's own times.
    call: Option<CopyWork>,
    pieces: Vec<(WorkId, CopyWork)>,
    has_ended: bool,
}

impl Parts {
    /// The whole copy, unless the call that describes it has yet to return.
    fn join(&self, key: Key) -> Option<CopyWork> {
        let pieces = self.pieces.iter().map(|(_, piece)| piece);
        if let Key::Alone(_) = key {
            return pieces.copied().next();
        }
        let mut copy: CopyWork = self.call?;
        if let Some(span) = pieces.clone().map(|piece| piece.span).reduce(|a, b| Some(a?.cover(b?))) {
            let uses_dma: bool = pieces.clone().any(|piece| piece.engine == Engine::Dma);
            copy.span = span;
            copy.engine = if uses_dma { Engine::Dma } else { Engine::Kernel };
            copy.queue = pieces.filter_map(|piece| piece.queue).min().filter(|_| !uses_dma);
        }
        Some(copy)
    }
}

/// The arguments of [`CopyAssembler::submitted`].
type Submission = (Option<ThreadId>, Work<u64>, Option<Span>);

/// Takes records, and gives each copy whenever it changes.
#[derive(Default)]
pub struct CopyAssembler {
    /// The threads so far.
    pub threads: FxHashMap<ThreadId, Thread>,
    /// The queues so far.
    pub queues: FxHashMap<QueueId, Queue>,
    /// For each kernel so far, whether HIP copies or fills with it.
    pub is_copy_kernel: FxHashMap<KernelId, bool>,
    /// The highest id that a copy has.
    pub last_id: CopyId,
    /// Dispatches whose kernel or queue has not come yet.
    unresolved: FxHashMap<WorkId, Submission>,
    copies: FxHashMap<Key, Parts>,
    /// The copy of each piece, and the piece's position in it.
    owners: FxHashMap<WorkId, (Key, usize)>,
    changed: FxHashSet<Key>,
    /// The copies that have ended, oldest first.
    ended: VecDeque<Key>,
}

impl CopyAssembler {
    /// Takes the effect of a call, which matters if it is a transfer.
    pub fn effect(&mut self, thread: ThreadId, effect: &Effect<u64>) {
        let Step::Transfer(transfer) = effect.step else { return };
        let key = Key::Call(effect.event);
        self.copies.entry(key).or_default().call = Some(CopyWork {
            cause: Some(effect.event),
            thread: Some(thread),
            process: self.threads.get(&thread).map(|thread| thread.process),
            device: Some(effect.device),
            queue: None,
            stream: Some(effect.stream),
            enqueued: effect.start,
            span: Some(Span { start: effect.start, end: effect.end }),
            direction: Some(transfer.direction),
            bytes: transfer.extent.into_iter().try_fold(1, u64::checked_mul),
            engine: Engine::Host,
        });
        self.changed.insert(key);
    }

    /// Takes work, with its times if they are known yet. It matters if it is a DMA transfer or one of HIP's copy kernels.
    #[inline]
    pub fn submitted(&mut self, thread: Option<ThreadId>, work: &Work<u64>, span: Option<Span>) {
        let piece = |engine: Engine, process: ProcessId, device: Option<Device>| CopyWork {
            cause: work.event,
            thread,
            process: Some(process),
            device,
            queue: None,
            stream: work.stream,
            enqueued: work.enqueued,
            span,
            direction: None,
            bytes: None,
            engine,
        };
        let piece: CopyWork = match &work.kind {
            WorkKind::Barrier(_) => return,
            WorkKind::Dma(dma) => CopyWork {
                direction: Some(dma.direction),
                bytes: Some(dma.bytes),
                ..piece(Engine::Dma, dma.process, dma.device)
            },
            WorkKind::Dispatch(dispatch) => match self.is_copy_kernel.get(&dispatch.kernel) {
                Some(false) => return,
                Some(true) if let Some(queue) = self.queues.get(&dispatch.queue) => {
                    let (direction, bytes) = dispatch.copies.unzip();
                    let piece: CopyWork = piece(Engine::Kernel, queue.process, Some(queue.device));
                    CopyWork { queue: Some(queue.id), direction, bytes, ..piece }
                }
                _ => {
                    if self.unresolved.len() < MOST_UNRESOLVED {
                        self.unresolved.insert(work.kind.id(), (thread, work.clone(), span));
                    }
                    return;
                }
            },
        };
        self.piece(work.kind.id(), piece, work.described);
    }

    /// Takes work that is known to copy or fill. If `is_described`, its cause is a call whose effect is a transfer.
    pub fn piece(&mut self, id: WorkId, piece: CopyWork, is_described: bool) {
        if self.owners.contains_key(&id) {
            return piece.span.into_iter().for_each(|span| self.done(id, span));
        }
        let key: Key = piece.cause.filter(|_| is_described).map_or(Key::Alone(id), Key::Call);
        let pieces: &mut Vec<(WorkId, CopyWork)> = &mut self.copies.entry(key).or_default().pieces;
        self.owners.insert(id, (key, pieces.len()));
        pieces.push((id, piece));
        self.changed.insert(key);
    }

    /// Takes the times of any work.
    #[inline]
    pub fn done(&mut self, id: WorkId, span: Span) {
        if let Some(&(key, position)) = self.owners.get(&id) {
            self.copies.entry(key).and_modify(|parts| parts.pieces[position].1.span = Some(span));
            self.changed.insert(key);
        } else if let Some((_, _, times)) = self.unresolved.get_mut(&id) {
            *times = Some(span);
        }
    }

    /// The copies that have changed since the last time, in the order in which they were enqueued.
    pub fn updates(&mut self) -> Vec<CopyUpdate> {
        for (thread, work, span) in std::mem::take(&mut self.unresolved).into_values() {
            self.submitted(thread, &work, span);
        }
        let mut changed: Vec<(Key, CopyWork)> =
            self.changed.drain().filter_map(|key| Some((key, self.copies.get(&key)?.join(key)?))).collect();
        changed.sort_unstable_by_key(|(key, copy)| (copy.enqueued, *key));
        let updates: Vec<CopyUpdate> = changed.into_iter().map(|(key, copy)| self.update(key, copy)).collect();
        self.forget_oldest();
        updates
    }

    fn update(&mut self, key: Key, copy: CopyWork) -> CopyUpdate {
        let parts: &mut Parts = self.copies.entry(key).or_default();
        let id: CopyId = *parts.id.get_or_insert(CopyId(self.last_id.0.saturating_add(1)));
        self.last_id = self.last_id.max(id);
        let has_just_ended: bool = copy.span.is_some() && !parts.has_ended;
        if has_just_ended {
            parts.has_ended = true;
            self.ended.push_back(key);
        }
        CopyUpdate { id, copy, has_just_ended }
    }

    fn forget_oldest(&mut self) {
        for key in self.ended.drain(..self.ended.len().saturating_sub(REMEMBERED_COPIES)) {
            // A piece that came late may still be running.
            if self.copies[&key].pieces.iter().all(|(_, piece)| piece.span.is_some()) {
                let pieces = self.copies.remove(&key).into_iter().flat_map(|parts| parts.pieces);
                pieces.for_each(|(id, _)| _ = self.owners.remove(&id));
            }
        }
    }

    /// Whether some pieces are in no copy, since their call failed, never returned, or has been forgotten.
    pub fn has_stray_pieces(&self) -> bool {
        self.copies.values().any(|parts| parts.id.is_none())
    }

    /// After the last update, the copies that never ended. Each stray piece is a copy by itself.
    pub fn unended(&self) -> Vec<CopyWork> {
        let mut copies: Vec<CopyWork> = Vec::new();
        for (&key, parts) in self.copies.iter().filter(|(_, parts)| !parts.has_ended) {
            match parts.join(key) {
                Some(copy) => copies.push(copy),
                None => copies.extend(parts.pieces.iter().map(|(_, piece)| piece)),
            }
        }
        copies.sort_by_key(|copy| copy.enqueued);
        copies
    }
}
