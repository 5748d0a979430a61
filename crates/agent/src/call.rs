//! What happens around every intercepted call. This is the hot path: two clock reads and a copy of the arguments.

use hiptracer_model::timeline::Domain;
use hiptracer_model::{EventId, StackId, Stream, Ticks};
use hiptracer_rocm::calls::Returns;
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::graph_roles::GraphCall;
use hiptracer_rocm::hip::Status;
use hiptracer_rocm::roles::Role;
use hiptracer_spool::clock::Clock;
use hiptracer_spool::{CallHead, HAS_STACK};

use crate::context::{Context, Steering};
use crate::frame::{Frame, Layout};
use crate::guest::quietly;
use crate::hip::origins;
use crate::hip::window::CallUnderWay;
use crate::plan::Plan;
use crate::session::thread::{self, Thread};
use crate::session::{self, Phase, Session};
use crate::standalone::Standalone;
use crate::startup::{self, Agent};
use crate::{gpu, hip, library, markers, rccl, real, stacks};

/// Stands in for the function of `frame`, and returns what it did.
#[inline(always)]
pub fn intercept(frame: &Frame) -> u64 {
    if let (Some(session), Some(real)) = (session::current(), real::known(frame.id))
        && session.is_asleep()
        && let plan @ Plan { sleeps: true, .. } = &session.plans[frame.id.index()]
        && let Some(result) = thread::with(session, |thread| pass_on(session, thread, plan, frame, real))
    {
        return result;
    }
    if let (Some(session), Some(real)) = (session::current(), real::known(frame.id))
        && let plan @ Plan { plain: true, .. } = &session.plans[frame.id.index()]
        && let Some(result) = thread::with(session, |thread| trace_plain(session, thread, plan, frame, real))
    {
        before_return(session);
        return result;
    }
    let result: u64 = intercept_any(frame);
    session::current().inspect(|session| before_return(session));
    result
}

/// Writes the lines of rtg text that are waiting, if this process makes any.
#[inline(always)]
fn before_return(session: &'static Session) {
    if let Some(text) = session.standalone.and_then(Standalone::text)
        && thread::with(session, Thread::is_outside)
    {
        text.catch_up();
    }
}

/// The fast form of [`trace`] outside a window. It reads no clock and writes nothing.
#[inline(always)]
fn pass_on(session: &'static Session, thread: &Thread, plan: &Plan, frame: &Frame, real: Symbol) -> Option<u64> {
    thread.is_outside().then_some(())?;
    let is_counted: bool = plan.delays_edges && session.is_for_replay();
    let _under_way: Option<CallUnderWay> = if is_counted { Some(startup::get()?.hip.windows.admit()?) } else { None };
    // Another thread may have begun a window just before this call was counted.
    (session.phase() == Phase::Outside).then_some(())?;
    let inner = Context { stream: plan.implied_stream, steering: Steering::Reservations, ..Context::OUTSIDE };
    let result: u64 = thread.enter(inner, false, || frame.forward(real));
    thread.has_used_hip.update(|before| before | (plan.domain == Domain::Hip));
    if plan.waits {
        // Work from inside the window may only now have ended.
        quietly(gpu::harvest);
    }
    Some(result)
}

/// Lets a recording's window begin or end before a call of the program's, and keeps it from doing so during the call.
#[inline]
fn admit(agent: &'static Agent, thread: &Thread, plan: &Plan) -> Option<CallUnderWay<'static>> {
    // Variables are registered before `main`, when HIP must not be started.
    let is_early: bool = matches!(plan.domain, Domain::Hsa | Domain::Kfd) || plan.role == Role::RegisterManaged;
    (agent.session.is_for_replay() && thread.is_outside() && !is_early && !rccl::runs_here()).then_some(())?;
    if !plan.delays_edges {
        hip::window::follow(agent, thread);
    }
    plan.delays_edges.then(|| hip::window::admit_after_edge(agent, thread))
}

/// The fast form of [`trace`], for a call that the program itself makes and that has no effect to record.
#[inline(always)]
fn trace_plain(session: &'static Session, thread: &Thread, plan: &Plan, frame: &Frame, real: Symbol) -> Option<u64> {
    let clock = thread.is_outside().then(|| session.spool.clock())?;
    let start: Ticks = Some(clock.now()).filter(|&now| session.is_well_inside(now))?;
    let id: EventId = thread.next_harmless_event(session, start);
    thread.write(|writer| writer.open_call(frame.id, id, start));
    let handle: Option<Stream> = if plan.stream.is_some() { Some(plan.stream(frame)) } else { plan.implied_stream };
    let stream: Option<Stream> = handle.map(|handle| session.streams.identify(thread, handle));
    let inner =
        Context { parent: Some(id), cause: Some(id), stream, steering: Steering::Reservations, ..Context::OUTSIDE };
    let result: u64 = thread.enter(inner, false, || frame.forward(real));
    thread.has_used_hip.update(|before| before | (plan.domain == Domain::Hip));
    let status: i32 = frame.status(result);
    let head = CallHead { call: frame.id, id, parent: None, start, end: clock.now(), status };
    write(session, thread, plan, frame, &head, result, None);
    Some(result)
}

/// Turns the handle among a call's values into the stream that it stands for, and adds the stack to the values.
#[inline(always)]
fn complete(
    session: &Session,
    thread: &Thread,
    plan: &Plan,
    stack: Option<StackId>,
    room: &mut [u64],
    (used, read): (usize, u32),
) -> (usize, u32) {
    if let Some(word) = plan.stream_word {
        room[word] = session.streams.identify(thread, Stream(room[word])).0;
    }
    let Some(stack) = stack else { return (used, read) };
    room[used] = stack.0;
    (used + 1, read | HAS_STACK)
}

/// Appends a call to the spool.
#[inline(always)]
pub fn write(
    session: &'static Session,
    thread: &Thread,
    plan: &Plan,
    frame: &Frame,
    head: &CallHead,
    result: u64,
    stack: Option<StackId>,
) -> Option<()> {
    let (Some(layout), 0) = (&plan.layout, head.status) else {
        return write_any(session, thread, plan, frame, head, result, stack);
    };
    thread.write(
        #[inline(always)]
        |writer| {
            writer.call(
                head,
                plan.words.max(Layout::REGISTERS),
                #[inline(always)]
                |room| {
                    let copied: (usize, u32) = frame.copy(layout, room);
                    complete(session, thread, plan, stack, room, copied)
                },
            )
        },
    )
}

#[inline(never)]
fn write_any(
    session: &'static Session,
    thread: &Thread,
    plan: &Plan,
    frame: &Frame,
    head: &CallHead,
    result: u64,
    stack: Option<StackId>,
) -> Option<()> {
    let is_failure: bool = head.status != 0 && head.parent.is_none() && plan.domain != Domain::Kfd;
    let stack: Option<StackId> = stack.or_else(|| is_failure.then(|| stacks::take(session, thread, frame))?);
    let words: usize = plan.words + 1 + if plan.has_text { frame.text_words() } else { 0 };
    let encode = |room: &mut [u64]| {
        let encoded: (usize, u32) = frame.encode(result, head.status == 0, room);
        complete(session, thread, plan, stack, room, encoded)
    };
    thread.write(|writer| writer.call(head, words, encode))
}

#[inline(never)]
fn intercept_any(frame: &Frame) -> u64 {
    let real: Option<Symbol> = real::get(frame.id, frame.return_address());
    match (startup::get(), real) {
        (Some(agent), _) if frame.call.is_roctx() => markers::intercept(agent, frame, real),
        (Some(agent), Some(real)) if let Some(kind) = agent.session.plans[frame.id.index()].rccl => {
            thread::with(&agent.session, |thread| rccl::intercept(agent, thread, frame, real, kind))
        }
        (Some(agent), Some(real)) => thread::with(&agent.session, |thread| trace(agent, thread, frame, real)),
        (None, Some(real)) => frame.forward(real),
        (None, None) if frame.call.is_roctx() => 0,
        // Only a weak reference gets here, since the linker would have refused the program without this library.
        (_, None) if frame.call.returns == Returns::Status => Status::NOT_SUPPORTED.0 as u64,
        (_, None) => 0,
    }
}

#[inline]
fn trace(agent: &'static Agent, thread: &Thread, frame: &Frame, real: Symbol) -> u64 {
    let session: &'static Session = &agent.session;
    let plan: &Plan = &session.plans[frame.id.index()];
    let outer: Context = thread.context();
    let is_hip: bool = plan.domain == Domain::Hip;
    if plan.loads_tools {
        quietly(library::register_as_tool);
    }
    // The agent's own calls are not traced, and nor are the exports that HIP calls from inside another call.
    if outer.muted || is_hip && outer.stream.is_some() {
        return frame.forward(real);
    }
    let _under_way: Option<CallUnderWay> = admit(agent, thread, plan);
    let is_configured: bool = plan.stream.is_none() && matches!(plan.role, Role::Launch(_));
    let stream: Stream = if is_configured { hip::launch::configured_stream(frame) } else { plan.stream(frame) };
    let has_effect: bool = plan.role != Role::Harmless;
    let prepare = || quietly(|| hip::before(agent, thread, frame, plan.role, stream)).flatten();
    let prepared: Option<hip::Prepared> = if has_effect { prepare() } else { None };

    // Replay goes by time, and what was stored for a call, such as the CPU's writes, must come before that call.
    let clock: Clock = session.spool.clock();
    let start: Ticks = if has_effect && session.is_for_replay() { clock.after_now() } else { clock.now() };
    let tracing: bool = session.is_tracing(start);
    let recorded: bool = tracing && plan.wanted;
    let id: Option<EventId> = (recorded || tracing && has_effect).then(|| thread.next_event(session, start));
    let inner = Context {
        parent: if recorded { id } else { outer.parent },
        cause: outer.cause.or(id),
        stream: if is_hip { Some(session.streams.identify(thread, stream)) } else { outer.stream },
        steering: outer.steering.max(hip::steering(plan.role)),
        muted: false,
        described: outer.described
            || matches!((plan.role, &prepared), (Role::Copy(_) | Role::Fill(_), Some(hip::Prepared::Requests(_)))),
        wants_packets: outer.wants_packets || matches!(prepared, Some(hip::Prepared::Launch(_))),
    };
    let takes_stack: bool = recorded && plan.takes_stack && (is_hip || outer.parent.is_none());
    let stack: Option<StackId> = if takes_stack { stacks::take(session, thread, frame) } else { None };
    // The runtime's own threads always wait in the driver, so a KFD call that never returns is not reported.
    if let (Some(id), true, None, false) = (id, recorded, outer.parent, plan.domain == Domain::Kfd) {
        thread.write(|writer| writer.open_call(frame.id, id, start));
        stack.and_then(|stack| thread.write(|writer| writer.open_stack(id, stack)));
    }
    let follow = || thread.muted(|| origins::before(agent, thread, frame, plan.role, stream, inner.cause));
    let followed = origins::follows(agent, plan.role).then(|| quietly(follow)).flatten();
    let result: u64 = thread.within(inner, || hip::forward(frame, real, id, prepared.as_ref()));
    let end: Ticks = session.spool.clock().now();
    thread.has_used_hip.update(|before| before | is_hip);

    let id: EventId = id.unwrap_or_default();
    let status: i32 = frame.status(result);
    if let Some(captured) = followed.filter(|_| status == 0) {
        quietly(|| thread.muted(|| origins::after(agent, thread, frame, plan.role, stream, captured)));
    }
    if status == 0 {
        match (plan.role, inner.cause) {
            (Role::CreateStream(..), _) => {
                frame.output(0).into_iter().for_each(|new| session.streams.created(Stream(new)))
            }
            (Role::Launch(_) | Role::LaunchMany(_) | Role::Graph(GraphCall::Launch), Some(cause)) => {
                let is_captured = || thread.muted(|| agent.hip.captured_node(stream).is_some());
                quietly(|| gpu::audit_launch(session, cause, matches!(plan.role, Role::Graph(_)), is_captured));
            }
            _ => {}
        }
    }
    if recorded {
        let head = CallHead { call: frame.id, id, parent: outer.parent, start, end, status };
        write(session, thread, plan, frame, &head, result, stack);
    }
    if has_effect {
        let Plan { role, is_async, .. } = *plan;
        let returned = hip::Returned { role, is_async, id, start, end, succeeded: status == 0, stream, tracing };
        quietly(|| hip::after(agent, thread, frame, prepared, &returned));
    }
    result
}
