//! ROCTx: marks, ranges, and the switches that pause tracing. They work whether or not a ROCTx library is loaded.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use hiptracer_model::settings::Tool;
use hiptracer_model::{Marker, MarkerId, ProblemKind, Record, Ticks};
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::roles::{Roctx, Role};
use hiptracer_spool::Counter;
use rustc_hash::FxHashMap;

use crate::frame::Frame;
use crate::guest::{lock, quietly};
use crate::session::thread::{self, Thread};
use crate::startup::Agent;

/// The ranges that any thread may close.
#[derive(Default)]
pub struct OpenRanges(Mutex<Ranges>);

#[derive(Default)]
struct Ranges {
    /// By the handle that the program was given, with `None` for one opened while tracing was off.
    open: FxHashMap<u64, Option<MarkerId>>,
    last_handle: u64,
}

/// Stands in for a ROCTx function.
pub fn intercept(agent: &'static Agent, frame: &Frame, real: Option<Symbol>) -> u64 {
    let now: Ticks = agent.session.spool.clock().now();
    let theirs: Option<u64> = real.map(|real| frame.forward(real));
    quietly(|| thread::with(&agent.session, |thread| record(agent, thread, frame, now, theirs))).unwrap_or_default()
}

/// Records a ROCTx call, and returns what the program gets. `theirs` is the ROCTx library's answer, if there is one.
fn record(agent: &'static Agent, thread: &Thread, frame: &Frame, now: Ticks, theirs: Option<u64>) -> u64 {
    let Agent { session, ranges: free, .. } = agent;
    let Role::Roctx(function) = session.plans[frame.id.index()].role else { return 0 };
    let open = |end: Option<Ticks>| {
        let id = MarkerId(session.is_tracing(now).then(|| session.spool.draw(Counter::Marker, 1))?);
        let message: Vec<u8> = frame.text(&frame.call.params[0]).unwrap_or_default().into();
        let is_free: bool = function == Roctx::Start;
        thread.record(&Record::Marker(Marker { id, thread: thread.id(), message, start: now, end, is_free }));
        Some(id)
    };
    let close = |id: Option<MarkerId>| id.into_iter().for_each(|id| thread.record(&Record::MarkerEnd(id, now)));
    match function {
        Roctx::Mark => {
            open(Some(now));
            0
        }
        Roctx::Push => {
            let id = open(None);
            let mut ranges = thread.ranges.borrow_mut();
            ranges.push(id);
            theirs.unwrap_or(ranges.len() as u64 - 1)
        }
        Roctx::Pop => {
            let mut ranges = thread.ranges.borrow_mut();
            let level: u64 = ranges.pop().map(close).map_or(-1i64 as u64, |()| ranges.len() as u64);
            theirs.unwrap_or(level)
        }
        Roctx::Start => {
            let id = open(None);
            let mut ranges = lock(&free.0);
            // With no profiler of AMD's behind it, a library may give every range the same handle.
            let mut handle: u64 = theirs.unwrap_or(1);
            while ranges.open.contains_key(&handle) {
                ranges.last_handle += 1;
                handle = 1 << 62 | ranges.last_handle;
            }
            ranges.open.insert(handle, id);
            handle
        }
        Roctx::Stop => {
            let id: Option<MarkerId> = lock(&free.0).open.remove(&frame.argument(0)).flatten();
            close(id);
            0
        }
        Roctx::Pause | Roctx::Resume => {
            let pause: bool = function == Roctx::Pause;
            // A replay needs every call.
            if session.settings.tool == Tool::Trace && !session.paused.swap(pause, Relaxed) && pause {
                session.problem(ProblemKind::Skipped, "the program paused tracing");
            }
            0
        }
    }
}
