//! The collectives whose kernels have yet to be launched.
//!
//! RCCL launches in the collective's own call, or at the end of the outermost group. It then gives each communicator
//! one kernel or a few, on one of the streams that the communicator's calls named. A communicator that does not block
//! launches from a thread of RCCL's own, perhaps after the call has returned.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use hiptracer_model::{Collective, Device, EventId, Operation, Record, Stream, ThreadId, Ticks, UntracedCollective};
use hiptracer_rocm::dl::{Object, Symbol};
use hiptracer_rocm::rccl::IN_PROGRESS;

use super::communicators::Member;
use super::owner::Owners;
use super::request::Request;
use crate::frame::Frame;
use crate::guest::lock;
use crate::session::Session;
use crate::session::thread::Thread;
use crate::startup::Agent;

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// Its thread has not asked for the launch yet.
    Grouped(ThreadId),
    /// Its thread is in the call that launches.
    Launching(ThreadId),
    /// That call has left the launch to another thread.
    Deferred,
}

struct Pending {
    stage: Stage,
    /// `None` if RCCL does not know the communicator.
    request: Option<Arc<Request>>,
    /// Whether it only becomes part of a graph. It then counts at each launch of the graph, and not now.
    is_captured: bool,
    /// `None` if it is not traced.
    record: Option<Collective<Ticks>>,
}

impl Pending {
    fn is_of(&self, member: &Arc<Member>) -> bool {
        self.request.as_ref().is_some_and(|request| Arc::ptr_eq(&request.member, member))
    }
}

#[derive(Default)]
pub struct Issued {
    pending: Mutex<Vec<Pending>>,
    /// Whether `pending` has any, so that other launches take no lock.
    has_pending: AtomicBool,
    library: OnceLock<Option<Object>>,
    owners: Owners,
}

/// The traced call that issues a collective.
#[derive(Clone, Copy)]
pub struct Occasion {
    /// The id that the collective gets.
    pub id: EventId,
    pub call: EventId,
    pub start: Ticks,
    pub stream: Stream,
}

impl Request {
    /// Gives the collective its sequence number, and records it. If it is not traced, only the number is recorded.
    pub fn issue(
        &self,
        session: &Session,
        thread: &Thread,
        traced: Option<Occasion>,
        status: Option<i32>,
    ) -> Option<Collective<Ticks>> {
        let Request { ref member, operation, bytes, peer, .. } = *self;
        let sequence: u64 = member.count(operation, peer, 1);
        let Some(Occasion { id, call, start, stream }) = traced else {
            let pair: Option<[u32; 2]> = match operation {
                Operation::Send => Some([member.rank, peer?]),
                Operation::Recv => Some([peer?, member.rank]),
                _ => None,
            };
            let process = session.process;
            let untraced = UntracedCollective { process, communicator: member.id?, rank: member.rank, pair, sequence };
            thread.record(&Record::UntracedCollective(untraced));
            return None;
        };
        let record = Collective {
            id,
            event: call,
            process: session.process,
            device: member.device,
            stream: session.streams.identify(thread, stream),
            issued: start,
            operation,
            bytes,
            communicator: member.id,
            rank: member.rank,
            ranks: member.ranks,
            sequence: Some(sequence),
            peer,
            status,
        };
        thread.record(&Record::Collective(record));
        Some(record)
    }
}

impl Issued {
    fn edit(&self, change: impl FnOnce(&mut Vec<Pending>)) {
        let mut pending = lock(&self.pending);
        change(&mut pending);
        self.has_pending.store(!pending.is_empty(), Relaxed);
    }

    /// Notes the library that has this function of RCCL's.
    pub fn note_library(&self, function: Symbol) {
        if self.library.get().is_none() {
            let _ = self.library.set(Object::at(function.get()));
        }
    }

    /// Takes a collective that is about to be given to RCCL. `traced` has the id and the start of its call.
    pub fn add(&self, agent: &Agent, thread: &Thread, request: Option<Request>, traced: Option<(EventId, Ticks)>) {
        let is_captured: bool = request.as_ref().is_some_and(|it| agent.hip.captured_node(it.stream).is_some());
        let record: Option<Collective<Ticks>> = request.as_ref().filter(|_| !is_captured).and_then(|request| {
            let occasion = traced.map(|(id, start)| Occasion { id, call: id, start, stream: request.stream });
            request.issue(&agent.session, thread, occasion, None)
        });
        self.edit(|pending| {
            // RCCL takes a communicator's next operation only after it has launched the last.
            if let Some(Request { member, .. }) = &request {
                pending.retain(|earlier| earlier.stage != Stage::Deferred || !earlier.is_of(member));
            }
            pending.push(Pending {
                stage: Stage::Grouped(thread.id()),
                request: request.map(Arc::new),
                is_captured,
                record,
            });
        });
    }

    /// Runs before the call that launches the thread's collectives.
    pub fn begin_launch(&self, thread: &Thread) {
        for own in lock(&self.pending).iter_mut().filter(|it| it.stage == Stage::Grouped(thread.id())) {
            own.stage = Stage::Launching(thread.id());
        }
    }

    /// Runs after that call.
    pub fn end_launch(&self, thread: &Thread, status: i32) {
        let mut own: Vec<Pending> = Vec::new();
        self.edit(|pending| {
            for mut launched in pending.extract_if(.., |it| it.stage == Stage::Launching(thread.id())) {
                launched.record.iter_mut().for_each(|record| record.status = Some(status));
                launched.record.into_iter().for_each(|record| thread.record(&Record::Collective(record)));
                own.extend((status == IN_PROGRESS).then_some(Pending { stage: Stage::Deferred, ..launched }));
            }
            pending.append(&mut own);
        });
    }

    /// Takes back up to `most` of the thread's latest collectives, which will never run.
    pub fn refuse(&self, thread: &Thread, status: i32, most: usize) {
        let is_own = |it: &Pending| [Stage::Grouped(thread.id()), Stage::Launching(thread.id())].contains(&it.stage);
        self.edit(|pending| {
            for _ in 0..most {
                let Some(index) = pending.iter().rposition(is_own) else { return };
                let Pending { request, is_captured, record, .. } = pending.remove(index);
                if let Some(request) = request.filter(|_| !is_captured) {
                    request.member.count(request.operation, request.peer, -1);
                }
                if let Some(record) = record {
                    thread.record(&Record::Collective(Collective { sequence: None, status: Some(status), ..record }));
                }
            }
        });
    }

    /// Drops what is left of a communicator that is being destroyed.
    pub fn forget(&self, member: &Arc<Member>) {
        self.edit(|pending| pending.retain(|it| !it.is_of(member)));
    }
}

/// Whether RCCL may be about to launch a kernel.
#[inline]
pub fn is_launching(agent: &Agent) -> bool {
    agent.rccl.issued.has_pending.load(Relaxed)
}

/// Runs before a HIP call that launches a kernel. If that is RCCL's launch, the kernel is joined to its collectives.
/// Returns those of them that are being captured into a graph.
pub fn before_launch(
    agent: &Agent,
    thread: &Thread,
    frame: &Frame,
    stream: Stream,
    call: Option<EventId>,
) -> Vec<Arc<Request>> {
    let issued: &Issued = &agent.rccl.issued;
    let is_own_call: bool = super::is_inside();
    let library: Option<&Object> = issued.library.get().and_then(Option::as_ref);
    if !is_own_call && !library.is_some_and(|library| library.holds(frame.return_address())) {
        return Vec::new();
    }
    // The null stream has one handle on all GPUs.
    let device: Option<Device> = agent.hip.current_device();
    let pending = lock(&issued.pending);
    let may_be_launched = |it: &&Pending| match it.stage {
        Stage::Grouped(_) => false,
        Stage::Launching(owner) => !is_own_call || owner == thread.id(),
        Stage::Deferred => !is_own_call,
    };
    let with_requests = pending.iter().filter(may_be_launched).filter_map(|it| Some((it, it.request.as_ref()?)));
    let mut served: Vec<(&Pending, &Arc<Request>)> =
        with_requests.filter(|it| Some(it.1.member.device) == device).collect();
    // The kernel is on a stream that one of its communicator's calls named, unless RCCL has used one of its own.
    let has_named_stream: bool = served.iter().any(|it| it.1.stream == stream);
    let candidates = served.iter().filter(|it| !has_named_stream || it.1.stream == stream);
    let mut handles: Vec<u64> = candidates.map(|it| it.1.member.handle).collect();
    handles.sort_unstable();
    handles.dedup();
    if handles.len() > 1
        && let Some(owner) = issued.owners.of(frame, &handles)
    {
        handles = vec![owner];
    }
    served.retain(|it| handles.contains(&it.1.member.handle));
    let ids: Vec<EventId> = served.iter().filter_map(|it| Some(it.0.record?.id)).collect();
    if let Some(call) = call.filter(|_| !ids.is_empty()) {
        agent.expected.kernel_of(call, ids);
    }
    served.into_iter().filter(|it| it.0.is_captured).map(|it| it.1.clone()).collect()
}
