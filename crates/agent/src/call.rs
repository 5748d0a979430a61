//! What happens around every intercepted call. This is the hot path: two clock reads and a copy of the arguments.

use hiptracer_model::{EventId, Stream, Ticks};
use hiptracer_rocm::calls::{Call, Domain, Param, Passing, Returns};
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::hip::{STREAM_PER_THREAD, Status};
use hiptracer_rocm::roles::Role;
use hiptracer_spool::CallHead;

use crate::frame::Frame;
use crate::guest::quietly;
use crate::session::{self, Session};
use crate::thread::{self, Context, Thread};
use crate::{hip, lifetime, markers, real};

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
    stream_per_thread: bool,
}

impl Plan {
    pub fn new(call: &Call, wanted: bool) -> Plan {
        Plan {
            wanted,
            role: call.role(),
            domain: call.domain(),
            words: call.params.iter().map(|param| param.ty.words()).sum::<usize>() + 1,
            has_text: call.params.iter().any(|param| param.passing == Passing::Text),
            stream: call.stream().filter(|param| param.passing == Passing::Value),
            stream_per_thread: call.has_stream_per_thread(),
        }
    }

    /// The stream that a HIP call works on.
    #[inline]
    fn stream(&self, frame: &Frame) -> Stream {
        let passed: u64 = self.stream.map_or(0, |param| frame.passed(param));
        Stream(if passed == 0 && self.stream_per_thread { STREAM_PER_THREAD } else { passed })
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
#[inline]
pub fn intercept(frame: &Frame) -> u64 {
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
    let outer: Context = thread.context.get();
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
    let status: i32 = if frame.call.returns == Returns::Status { result as i32 } else { 0 };
    if recorded {
        let head: CallHead = CallHead { call: frame.id, id, parent: outer.parent, start, end, status };
        let words: usize = plan.words + if plan.has_text { frame.text_words() } else { 0 };
        thread.write(|writer| writer.call(&head, words, |room| frame.encode(result, status == 0, room)));
    }
    if has_effect {
        let returned: Returned = Returned { id, start, end, succeeded: status == 0, stream, tracing };
        quietly(|| hip::after(session, thread, frame, plan.role, prepared, &returned));
    }
    result
}
