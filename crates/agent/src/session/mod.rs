//! The recording that this process takes part in. It begins with the first GPU call, and lasts as long as the process.

mod streams;
pub mod thread;

use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::Duration;

use hiptracer_model::settings::{Selection, Settings, Tool};
use hiptracer_model::{Problem, ProblemKind, ProcessId, Record, Ticks};
use hiptracer_spool::{Lock, Spool};
use rustc_hash::FxHashMap;

use crate::guest::lock;
use crate::plan::Plan;
use crate::standalone::Standalone;

static SESSION: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

pub struct Session {
    pub spool: &'static Spool,
    pub process: ProcessId,
    pub settings: Settings,
    /// One for each row of the call table.
    pub plans: Box<[Plan]>,
    pub paused: AtomicBool,
    pub streams: streams::Streams,
    window: Range<Ticks>,
    /// For periodic tracing: how many ticks each stretch lasts, and how many lie between the starts of two stretches.
    period: Option<(u64, NonZeroU64)>,
    problems: Mutex<FxHashMap<String, u64>>,
    /// Set if this process collects for itself.
    pub standalone: Option<&'static Standalone>,
    _alive: Lock,
}

/// The session, if it has begun.
#[inline]
pub fn current() -> Option<&'static Session> {
    // SAFETY: the pointer is null or that of a leaked session.
    unsafe { SESSION.load(Acquire).as_ref() }
}

pub fn set_current(session: Option<&'static Session>) {
    SESSION.store(session.map_or(std::ptr::null_mut(), |session| std::ptr::from_ref(session).cast_mut()), Release);
}

impl Session {
    /// Makes the session of a process that has joined `spool`.
    pub fn new(
        spool: &'static Spool,
        process: ProcessId,
        alive: Lock,
        settings: Settings,
        plans: Box<[Plan]>,
        standalone: Option<&'static Standalone>,
    ) -> Session {
        let Selection { from, to, period, paused, .. } = settings.selection;
        let edge = |time: Option<Duration>, unset: u64| time.map_or(Ticks(unset), |time| spool.ticks_after(time));
        let ticks = |time: Duration| spool.ticks_after(time).0 - spool.origin().ticks.0;
        Session {
            spool,
            process,
            plans,
            paused: AtomicBool::new(paused),
            window: edge(from.or(period.map(|_| Duration::ZERO)), 0)..edge(to, u64::MAX),
            period: period.and_then(|period| Some((ticks(period.length), NonZeroU64::new(ticks(period.every))?))),
            streams: streams::Streams::default(),
            problems: Mutex::default(),
            standalone,
            _alive: alive,
            settings,
        }
    }

    /// Whether what begins at this moment goes into the capture.
    #[inline]
    pub fn is_tracing(&self, now: Ticks) -> bool {
        self.window.contains(&now)
            && !self.paused.load(Relaxed)
            && self.period.is_none_or(|(length, every)| (now.0 - self.window.start.0) % every < length)
    }

    pub fn is_for_replay(&self) -> bool {
        self.settings.tool == Tool::Capture
    }

    /// The kind of a problem that makes a recording unreplayable, and that in a trace is of this kind.
    pub fn unreplayable_or(&self, kind: ProblemKind) -> ProblemKind {
        if self.is_for_replay() { ProblemKind::Unreplayable } else { kind }
    }

    /// Writes a record from whichever thread this is.
    pub fn record(&'static self, record: &Record) {
        thread::with(self, |thread| thread.record(record));
    }

    /// Counts one more occurrence of a problem.
    pub fn problem(&'static self, kind: ProblemKind, message: &str) {
        let count: u64 = *lock(&self.problems).entry(message.into()).and_modify(|count| *count += 1).or_insert(1);
        self.record(&Record::Problem(self.process, Problem { kind, count, message: message.into() }));
    }
}
