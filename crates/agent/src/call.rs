//! What happens around every intercepted call. This is the hot path: two clock reads and a copy of the arguments.

use hiptracer_model::{EventId, Stream, Ticks};
use hiptracer_rocm::calls::{Call, Domain, Param, Passing, Returns};
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::hip::{STREAM_PER_THREAD, Status};
use hiptracer_rocm::roles::Role;
use hiptracer_spool::CallHead;

use crate::frame::{Frame, Simple};
use crate::guest::quietly;
use crate::placement::Steering;
use crate::session::{self, Session};
use crate::thread::{self, Context, Thread};
use crate::{hip, lifetime, markers, real};

/// The call in which the HSA runtime loads its tools.
pub const HSA_INIT: &str = "hsa_init";

/// What is worked out once for each function.
#[derive(Clone, Copy)]
pub struct Plan {
    /// Whether its calls are events of the capture.
    pub wanted: bool,
    pub role: Role,
    domain: Domain,
    /// The words of its values, without texts.
    words: usize,
    has_text: bool,
    stream: Option<&'static Param>,
    /// For a HIP call, the stream that it works on when it is given none.
    implied_stream: Option<Stream>,
    /// Set if there is nothing to do but to record its calls.
    plain: bool,
    /// Set if its values can be copied as they are passed.
    simple: Option<Simple>,
}

impl Plan {
    pub fn new(call: &Call, wanted: bool) -> Plan {
        let has_text: bool = call.params.iter().any(|param| param.passing == Passing::Text);
        Plan {
            wanted,
            role: call.role(),
            domain: call.domain(),
            words: call.params.iter().map(|param| param.ty.words()).sum::<usize>() + 1,
            has_text,
            stream: call.stream().filter(|param| param.passing == Passing::Value),
            implied_stream: (call.domain() == Domain::Hip)
                .then(|| Stream(if call.has_stream_per_thread() { STREAM_PER_THREAD } else { 0 })),
            plain: wanted
                && call.role() == Role::Harmless
                && matches!(call.domain(), Domain::Hip | Domain::Hsa)
                && !has_text
                && call.symbol != HSA_INIT,
            simple: Simple::of(call),
        }
    }

    /// The stream that a HIP call works on.
    #[inline]
    fn stream(&self, frame: &Frame) -> Stream {
        let passed: u64 = self.stream.map_or(0, |param| frame.passed(param));
        if passed == 0 { self.implied_stream.unwrap_or_default() } else { Stream(passed) }
    }
}

/// A call that has returned.
pub struct Returned {
    pub id: EventId,
    pub start: Ticks,
    pub end: Ticks,
    pub succeeded: bool,
    pub stream: Stream,
    /// Whether tracing was on when it began.
    pub tracing: bool,
}

/// Stands in for the function of `frame`, and returns what it did.
#[inline(always)]
pub fn intercept(frame: &Frame) -> u64 {
    if let (Some(session), Some(real)) = (session::current(), real::known(frame.id))
        && let plan @ Plan { plain: true, .. } = &session.plans[frame.id.index()]
        && let Some(result) = thread::with(session, |thread| trace_plain(session, thread, plan, frame, real))
    {
        return result;
    }
    intercept_any(frame)
}

/// What [`trace`] comes down to for most calls: the program itself makes them, and they have no effect to note.
#[inline(always)]
fn trace_plain(session: &'static Session, thread: &Thread, plan: &Plan, frame: &Frame, real: Symbol) -> Option<u64> {
    let clock = thread.is_outside().then(|| session.spool.clock())?;
    let start: Ticks = Some(clock.now()).filter(|&now| session.is_tracing(now))?;
    let id: EventId = thread.next_harmless_event(session, start);
    thread.write(|writer| writer.open_call(frame.id, id, start));
    let stream: Option<Stream> = if plan.stream.is_some() { Some(plan.stream(frame)) } else { plan.implied_stream };
    let inner: Context =
        Context { parent: Some(id), cause: Some(id), stream, steering: Steering::Reservations, ..Context::OUTSIDE };
    let result: u64 = thread.enter(inner, false, || frame.forward(real));
    let status: i32 = frame.status(result);
    let head: CallHead = CallHead { call: frame.id, id, parent: None, start, end: clock.now(), status };
    match &plan.simple {
        Some(simple) => {
            thread.write(|writer| writer.call(&head, Simple::WORDS, |room| frame.copy(simple, status == 0, room)))
        }
        None => write(thread, plan, frame, &head, result),
    };
    Some(result)
}

#[inline(never)]
fn write(thread: &Thread, plan: &Plan, frame: &Frame, head: &CallHead, result: u64) -> Option<()> {
    let words: usize = plan.words + if plan.has_text { frame.text_words() } else { 0 };
    thread.write(|writer| writer.call(head, words, |room| frame.encode(result, head.status == 0, room)))
}

#[inline(never)]
fn intercept_any(frame: &Frame) -> u64 {
    let real: Option<Symbol> = real::get(frame.id, frame.return_address());
    match (session::get(), real) {
        (Some(session), _) if frame.call.domain() == Domain::Roctx => markers::intercept(session, frame, real),
        (Some(session), Some(real)) => thread::with(session, |thread| trace(session, thread, frame, real)),
        (None, Some(real)) => frame.forward(real),
        (None, None) if frame.call.domain() == Domain::Roctx => 0,
        // Only a weak reference gets here, since the linker would have refused the program without this library.
        (_, None) => {
            if frame.call.returns == Returns::Status {
                Status::NOT_SUPPORTED.0 as u64
            } else {
                0
            }
        }
    }
}

#[inline]
fn trace(session: &'static Session, thread: &Thread, frame: &Frame, real: Symbol) -> u64 {
    let plan: &Plan = &session.plans[frame.id.index()];
    let outer: Context = thread.context();
    let is_hip: bool = plan.domain == Domain::Hip;
    // HIP calls a few of its own exports.
    if outer.muted || is_hip && outer.stream.is_some() {
        return frame.forward(real);
    }
    if frame.id == session.hsa_init {
        quietly(lifetime::register_as_tool);
    }
    let stream: Stream = plan.stream(frame);
    let has_effect: bool = plan.role != Role::Harmless;
    let prepared: Option<hip::Prepared> =
        if has_effect { quietly(|| hip::before(session, thread, frame, plan.role, stream)).flatten() } else { None };

    let start: Ticks = session.spool.clock().now();
    let tracing: bool = session.is_tracing(start);
    let recorded: bool = tracing && plan.wanted;
    let id: Option<EventId> = (recorded || tracing && has_effect).then(|| thread.next_event(session, start));
    let inner: Context = Context {
        parent: if recorded { id } else { outer.parent },
        cause: outer.cause.or(id),
        stream: if is_hip { Some(stream) } else { outer.stream },
        steering: outer.steering.max(hip::steering(plan.role)),
        muted: false,
        described: outer.described || matches!(prepared, Some(hip::Prepared::Transfer(_))),
    };
    // The runtime's own threads wait in the driver for ever, which is no news.
    if let (Some(id), true, None, false) = (id, recorded, outer.parent, plan.domain == Domain::Kfd) {
        thread.write(|writer| writer.open_call(frame.id, id, start));
    }
    let result: u64 = thread.within(inner, || frame.forward(real));
    let end: Ticks = session.spool.clock().now();

    let id: EventId = id.unwrap_or_default();
    let status: i32 = frame.status(result);
    if recorded {
        let head: CallHead = CallHead { call: frame.id, id, parent: outer.parent, start, end, status };
        write(thread, plan, frame, &head, result);
    }
    if has_effect {
        let returned: Returned = Returned { id, start, end, succeeded: status == 0, stream, tracing };
        quietly(|| hip::after(session, thread, frame, plan.role, prepared, &returned));
    }
    result
}
