//! Gives each communicator an id on which all of its ranks agree, with no message between them.
//!
//! The id is a hash of what every rank passes to RCCL alike: the `ncclUniqueId`, or for a split the parent's id, the
//! number of the split and the colour.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hiptracer_collect::identity;
use hiptracer_model::{CommunicatorId, Device, Membership, Operation, Record, ThreadId};
use hiptracer_rocm::calls::CallId;
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::rccl::RcclCall;
use rustc_hash::FxHashMap;

use crate::frame::Frame;
use crate::guest::lock;
use crate::hip::raw;
use crate::real;
use crate::session::Session;
use crate::session::thread::Thread;

/// An `ncclUniqueId`.
type UniqueId = [u64; 16];

/// A send or a receive, and its peer.
type PointToPoint = (Operation, Option<u32>);

/// One rank of a communicator.
pub struct Member {
    /// The address of RCCL's own structure.
    pub handle: u64,
    /// `None` if the communicator was made by a call that the agent does not follow.
    pub id: Option<CommunicatorId>,
    pub rank: u32,
    pub ranks: u32,
    pub device: Device,
    /// How many collectives it has issued, under `None`, and how many sends to and receives from each peer.
    counts: Mutex<FxHashMap<Option<PointToPoint>, u64>>,
    splits: AtomicU64,
}

impl Member {
    /// Changes the count that an operation belongs to, and returns the new count.
    pub fn count(&self, operation: Operation, peer: Option<u32>, change: i64) -> u64 {
        let mut counts = lock(&self.counts);
        let count: &mut u64 = counts.entry(operation.is_point_to_point().then_some((operation, peer))).or_default();
        *count = count.saturating_add_signed(change);
        *count
    }
}

/// A call that creates communicators.
pub struct Creation {
    id: CommunicatorId,
    /// Where RCCL puts the handles, and how many.
    output: u64,
    handles: u64,
    /// Whether RCCL may write the handle after the call has returned, as it does for a split that does not block.
    is_written_late: bool,
}

/// A communicator that RCCL may still be setting up, so that it cannot be asked for its rank.
struct Unsettled {
    id: CommunicatorId,
    /// The thread whose call or group is setting it up.
    thread: Option<ThreadId>,
    output: u64,
    handle: Option<u64>,
}

impl Unsettled {
    fn handle(&mut self) -> Option<u64> {
        self.handle = self.handle.or_else(|| raw::word_at(self.output).filter(|&handle| handle != 0));
        self.handle
    }
}

#[derive(Default)]
pub struct Communicators {
    /// By handle.
    members: Mutex<FxHashMap<u64, Arc<Member>>>,
    unsettled: Mutex<Vec<Unsettled>>,
    /// How often each rank of this process has used each seed. With `NCCL_COMM_ID` set, all unique ids are equal.
    seeds: Mutex<FxHashMap<(u64, u32), u64>>,
}

/// FNV-1a, whose value is the same in every process and every build.
struct Fnv(u64);

impl std::hash::Hasher for Fnv {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
    value.hash(&mut hasher);
    std::hash::Hasher::finish(&hasher)
}

/// Asks RCCL for a number that describes a communicator.
fn ask(function: &str, handle: u64) -> Option<u32> {
    type Getter = unsafe extern "C" fn(u64, *mut i32) -> i32;
    let getter: Symbol = real::known(CallId::of(function.as_bytes())?)?;
    let mut value: i32 = -1;
    // SAFETY: each of these functions has this signature, and the handle is one that the program is using.
    let status: i32 = unsafe { std::mem::transmute::<Symbol, Getter>(getter)(handle, &mut value) };
    value.try_into().ok().filter(|_| status == 0)
}

impl Communicators {
    /// The id of the next communicator that this rank makes from a seed.
    fn next_id(&self, seed: u64, rank: u32) -> CommunicatorId {
        let uses: u64 = *lock(&self.seeds).entry((seed, rank)).and_modify(|uses| *uses += 1).or_default();
        CommunicatorId::of_hash(hash((seed, uses)))
    }

    /// Runs before a call, and describes it if it creates communicators.
    pub fn begin(&self, session: &'static Session, frame: &Frame, kind: RcclCall) -> Option<Creation> {
        let number = |position: usize| u32::try_from(frame.argument(position)).ok();
        let first = |id: CommunicatorId, handles: u64| Creation {
            id,
            output: frame.argument(0),
            handles,
            is_written_late: false,
        };
        let child = |id: CommunicatorId| Creation { id, output: frame.argument(3), handles: 1, is_written_late: true };
        // The rank is recorded now, since the call does not return until all other ranks have made it.
        let join = |unique: UniqueId, rank: u32| {
            let ranks: u32 = number(1).filter(|&ranks| rank < ranks)?;
            let communicator: CommunicatorId = self.next_id(hash((unique, ranks)), rank);
            let process = session.process;
            session.record(&Record::Membership(Membership {
                process,
                communicator,
                rank,
                ranks,
                device: None,
                is_ready: false,
            }));
            Some(first(communicator, 1))
        };
        match kind {
            RcclCall::InitRank => join(frame.structure(2), number(3)?),
            // SAFETY: RCCL reads at least one id there.
            RcclCall::InitRankScalable if number(3)? > 0 => join(unsafe { raw::value(frame.argument(4)) }?, number(2)?),
            RcclCall::InitAll => {
                let unique: u64 = std::hash::RandomState::new().hash_one((identity::host(), std::process::id()));
                Some(first(CommunicatorId::of_hash(unique), number(1)?.into()))
            }
            RcclCall::Split => {
                let parent: Arc<Member> = self.member(session, frame.argument(0))?;
                let split: u64 = parent.splits.fetch_add(1, Relaxed);
                // A rank that passes a negative colour gets no communicator.
                Some(child(CommunicatorId::of_hash(hash((parent.id?.0, split, number(1)?)))))
            }
            RcclCall::Shrink => {
                // The parent of a shrink may have failed, and is then not to be asked anything.
                let parent: Arc<Member> = lock(&self.members).get(&frame.argument(0))?.clone();
                // SAFETY: RCCL reads that many ranks there.
                let mut excluded: Vec<i32> = unsafe { raw::list(frame.argument(1), number(2)?.into()) };
                excluded.sort_unstable();
                Some(child(self.next_id(hash((parent.id?.0, excluded)), parent.rank)))
            }
            _ => None,
        }
    }

    /// Runs after RCCL has accepted a call that creates communicators.
    pub fn accepted(&self, thread: &Thread, creation: Creation) {
        for output in (0..creation.handles).map(|index| creation.output + 8 * index) {
            let mut new = Unsettled { id: creation.id, thread: Some(thread.id()), output, handle: None };
            if new.handle().is_some() || creation.is_written_late {
                lock(&self.unsettled).push(new);
            }
        }
    }

    /// Runs when a thread's call or outermost group has ended. If RCCL `is_done` with it, its communicators are set up.
    /// Otherwise they are taken up at their first use.
    pub fn settle(&self, session: &'static Session, thread: &Thread, is_done: bool) {
        let mut handles: Vec<u64> = Vec::new();
        for new in lock(&self.unsettled).iter_mut().filter(|new| new.thread == Some(thread.id())) {
            new.thread = None;
            handles.extend(new.handle().filter(|_| is_done));
        }
        for handle in handles {
            self.member(session, handle);
        }
    }

    /// Takes the id of a new communicator.
    fn take_unsettled(&self, handle: u64) -> Option<CommunicatorId> {
        let mut unsettled = lock(&self.unsettled);
        let index: usize = unsettled.iter_mut().rposition(|new| new.handle() == Some(handle))?;
        Some(unsettled.remove(index).id)
    }

    /// The rank behind a handle that the program is passing to RCCL, unless RCCL refuses the handle.
    pub fn member(&self, session: &'static Session, handle: u64) -> Option<Arc<Member>> {
        if let Some(known) = lock(&self.members).get(&handle) {
            return Some(known.clone());
        }
        let rank: u32 = ask("ncclCommUserRank", Some(handle).filter(|&handle| handle != 0)?)?;
        let ranks: u32 = ask("ncclCommCount", handle)?;
        let device = Device(ask("ncclCommCuDevice", handle)?);
        let id: Option<CommunicatorId> = self.take_unsettled(handle);
        if let Some(communicator) = id {
            let process = session.process;
            let device: Option<Device> = Some(device);
            session.record(&Record::Membership(Membership {
                process,
                communicator,
                rank,
                ranks,
                device,
                is_ready: true,
            }));
        }
        let member = Member { handle, id, rank, ranks, device, counts: Mutex::default(), splits: AtomicU64::new(0) };
        Some(lock(&self.members).entry(handle).or_insert(Arc::new(member)).clone())
    }

    /// Forgets a handle that is being destroyed.
    pub fn forget(&self, handle: u64) -> Option<Arc<Member>> {
        self.take_unsettled(handle);
        lock(&self.members).remove(&handle)
    }
}
