//! RCCL's calls: which collective each is, and which kernels carry it out.
//!
//! Communicators and sequence numbers are followed whether or not tracing is on, so that the records of different ranks
//! agree wherever a trace begins. GPU work belongs to the HIP call that RCCL makes, whose parent is RCCL's call.

mod buffers;
mod communicators;
mod issued;
mod owner;
mod recording;
mod request;

use std::cell::Cell;

use hiptracer_model::{EventId, Ticks};
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::rccl::{IN_PROGRESS, RcclCall};
use hiptracer_spool::CallHead;

use crate::call;
use crate::context::Context;
use crate::frame::Frame;
use crate::guest::quietly;
use crate::hip::window::{self, CallUnderWay};
use crate::plan::Plan;
use crate::session::thread::Thread;
use crate::startup::Agent;
use communicators::{Communicators, Creation};
pub use issued::{Occasion, before_launch, is_launching};
pub use recording::follow_deferred;
pub use request::Request;

#[derive(Default)]
pub struct State {
    communicators: Communicators,
    issued: issued::Issued,
}

thread_local! {
    /// Whether the thread is inside a call of RCCL's.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    /// Whether RCCL started the thread.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
    /// How many groups the thread has open.
    static OPEN_GROUPS: Cell<u32> = const { Cell::new(0) };
}

/// Whether this thread is inside a call of RCCL's.
pub fn is_inside() -> bool {
    IS_INSIDE.get()
}

/// Whether this thread is inside a call of RCCL's, or is one that RCCL started.
#[inline]
pub fn runs_here() -> bool {
    IS_INSIDE.get() || IS_WORKER.get()
}

/// Notes that RCCL started this thread.
pub fn adopt_thread() {
    IS_WORKER.set(true);
}

fn is_accepted(status: i32) -> bool {
    status == 0 || status == IN_PROGRESS
}

/// Stands in for a function of RCCL's.
pub fn intercept(agent: &'static Agent, thread: &Thread, frame: &Frame, real: Symbol, kind: RcclCall) -> u64 {
    let outer: Context = thread.context();
    // RCCL builds some operations from its own exports, such as an all-to-all from sends and receives.
    if outer.muted || is_inside() {
        return frame.forward(real);
    }
    let session = &agent.session;
    let plan: &Plan = &session.plans[frame.id.index()];
    if OPEN_GROUPS.get() == 0 {
        window::follow(agent, thread);
    }
    // A window must have both the inputs and the outputs of a launch, or neither.
    let may_launch: bool = matches!((kind, OPEN_GROUPS.get()), (RcclCall::Collective(_), 0) | (RcclCall::GroupEnd, 1));
    let is_counted: bool = may_launch && session.is_for_replay() && thread.is_outside();
    let _under_way: Option<CallUnderWay> = is_counted.then(|| window::admit_after_edge(agent, thread));
    let start: Ticks = session.spool.clock().now();
    let id: Option<EventId> = session.is_tracing(start).then(|| thread.next_event(session, start));
    let recorded: Option<EventId> = id.filter(|_| plan.wanted);
    let stack: Option<hiptracer_model::StackId> = recorded.and_then(|_| crate::stacks::take(session, thread, frame));
    if let (Some(id), None) = (recorded, outer.parent) {
        thread.write(|writer| writer.open_call(frame.id, id, start));
        stack.and_then(|stack| thread.write(|writer| writer.open_stack(id, stack)));
    }

    IS_INSIDE.set(true);
    let prepare = || thread.muted(|| before(agent, thread, frame, real, kind, id.map(|id| (id, start))));
    let creation: Option<Creation> = quietly(prepare).flatten();
    let begin = || thread.muted(|| recording::before(agent, thread, frame, kind, recorded));
    let begun: Option<recording::Begun> = session.is_for_replay().then(|| quietly(begin)).flatten();
    let result: u64 = thread.within(Context { parent: recorded.or(outer.parent), ..outer }, || frame.forward(real));
    let end: Ticks = session.spool.clock().now();
    let status: i32 = frame.status(result);
    quietly(|| thread.muted(|| after(agent, thread, kind, creation, status)));
    if let Some(begun) = begun {
        quietly(|| thread.muted(|| recording::after(begun, real, kind, status)));
    }
    IS_INSIDE.set(false);

    if let Some(id) = recorded {
        let head = CallHead { call: frame.id, id, parent: outer.parent, start, end, status };
        call::write(session, thread, plan, frame, &head, result, stack);
    }
    result
}

/// Runs before a call. `traced` has the call's id and start, unless tracing is off.
fn before(
    agent: &'static Agent,
    thread: &Thread,
    frame: &Frame,
    real: Symbol,
    kind: RcclCall,
    traced: Option<(EventId, Ticks)>,
) -> Option<Creation> {
    let State { communicators, issued } = &agent.rccl;
    match kind {
        RcclCall::Collective(form) => {
            issued.note_library(real);
            let member = communicators.member(&agent.session, frame.argument(form.communicator));
            let request: Option<Request> = member.map(|member| Request::read(frame, form, member));
            issued.add(agent, thread, request, traced);
        }
        RcclCall::GroupStart => OPEN_GROUPS.set(OPEN_GROUPS.get() + 1),
        RcclCall::GroupEnd | RcclCall::GroupSimulateEnd => OPEN_GROUPS.set(OPEN_GROUPS.get().saturating_sub(1)),
        RcclCall::Destroy => communicators.forget(frame.argument(0)).iter().for_each(|member| issued.forget(member)),
        _ => return communicators.begin(&agent.session, frame, kind),
    }
    if OPEN_GROUPS.get() == 0 && matches!(kind, RcclCall::Collective(_) | RcclCall::GroupEnd) {
        issued.begin_launch(thread);
    }
    None
}

fn after(agent: &'static Agent, thread: &Thread, kind: RcclCall, creation: Option<Creation>, status: i32) {
    let State { communicators, issued } = &agent.rccl;
    let is_outside_groups: bool = OPEN_GROUPS.get() == 0;
    match kind {
        RcclCall::Collective(_) if !is_accepted(status) => issued.refuse(thread, status, 1),
        RcclCall::GroupSimulateEnd if is_outside_groups => issued.refuse(thread, status, usize::MAX),
        RcclCall::Collective(_) | RcclCall::GroupEnd if is_outside_groups => issued.end_launch(thread, status),
        _ => {}
    }
    if let Some(creation) = creation.filter(|_| is_accepted(status)) {
        communicators.accepted(thread, creation);
    }
    if is_outside_groups && !matches!(kind, RcclCall::Collective(_)) {
        communicators.settle(&agent.session, thread, status == 0);
    }
}
