//! The recording that this process takes part in. It begins with the first GPU call, and lasts as long as the process.

use std::num::NonZeroU64;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

use hiptracer_collect::{identity, say};
use hiptracer_model::settings::{Settings, Tool, var};
use hiptracer_model::{Problem, ProblemKind, ProcessId, Record, Ticks};
use hiptracer_rocm::calls::{CALLS, Call, CallId};
use hiptracer_spool::{Lock, Spool};
use rustc_hash::FxHashMap;

use crate::call::{HSA_INIT, Plan};
use crate::guest::{lock, quietly};
use crate::rtg::Rtg;
use crate::standalone::Standalone;
use crate::{hip, lifetime, markers, placement, thread};

const NOT_BEGUN: u8 = 0;
const BEGINNING: u8 = 1;
/// There is a session, or there never will be.
const SETTLED: u8 = 2;

static STATE: AtomicU8 = AtomicU8::new(NOT_BEGUN);
static SESSION: AtomicPtr<Session> = AtomicPtr::new(std::ptr::null_mut());

/// All of the agent's locks are in here, so that a forked child, which starts afresh, cannot inherit one that is held.
pub struct Session {
    pub spool: &'static Spool,
    pub process: ProcessId,
    pub settings: Settings,
    /// One for each row of the call table.
    pub plans: Box<[Plan]>,
    pub hsa_init: CallId,
    pub paused: AtomicBool,
    window: Range<Ticks>,
    /// Within the window, tracing lasts the first number of ticks in every second number of them.
    period: Option<(u64, NonZeroU64)>,
    problems: Mutex<FxHashMap<String, u64>>,
    pub hip: hip::State,
    pub ranges: markers::OpenRanges,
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

/// The session, which begins now if it has not, unless nothing is to be recorded.
#[inline]
pub fn get() -> Option<&'static Session> {
    current().or_else(|| begin_once(Tool::Capture))
}

/// Like [`get`], with this tool unless the settings name one.
#[cold]
pub fn begin_once(tool: Tool) -> Option<&'static Session> {
    if STATE.compare_exchange(NOT_BEGUN, BEGINNING, Acquire, Acquire).is_err() {
        while STATE.load(Acquire) == BEGINNING {
            std::thread::yield_now();
        }
        return current();
    }
    let begun = quietly(|| begin(tool).inspect_err(|error| say(format_args!("{error}; nothing is recorded"))).ok()?);
    let session: Option<&'static Session> = begun.flatten();
    SESSION.store(session.map_or(std::ptr::null_mut(), |session| std::ptr::from_ref(session).cast_mut()), Release);
    STATE.store(SETTLED, Release);
    // Starting a thread calls the linker, so it comes after the threads that wait above have been let go.
    quietly(|| session?.standalone.map(Standalone::start));
    session
}

/// Leaves this process to another copy of the library. Two would hook each other's hooks.
pub fn never_begin() {
    STATE.store(SETTLED, Release);
}

/// Leaves the parent's session to the parent.
pub fn forget_in_child() {
    SESSION.store(std::ptr::null_mut(), Relaxed);
    STATE.store(NOT_BEGUN, Relaxed);
}

fn begin(tool: Tool) -> Result<Option<&'static Session>, Box<dyn std::error::Error>> {
    let mut settings: Settings = Settings::read(|name| std::env::var_os(name), tool)?;
    if settings.tool == Tool::Off {
        return Ok(None);
    }
    let rtg: Option<Rtg> = Rtg::if_asked();
    if rtg.is_some() {
        let get = |name: &str| std::env::var_os(name).filter(|_| ![var::TOOL, var::DOMAINS].contains(&name));
        settings = Settings::read(get, Tool::Trace)?;
    }
    lifetime::watch_forks();
    let shared: Option<Spool> = match std::env::var_os(var::SESSION).map(|path| Spool::open(Path::new(&path))) {
        _ if rtg.is_some() => None,
        Some(Ok(spool)) => Some(spool).filter(|spool| !spool.is_closed()),
        // On another host, or after the command line has finished.
        Some(Err(error)) if error.kind() == std::io::ErrorKind::NotFound => None,
        Some(Err(error)) => return Err(format!("cannot use the command line's spool: {error}").into()),
        None => None,
    };
    let (spool, standalone): (&'static Spool, Option<&'static Standalone>) = match shared {
        Some(spool) => (Box::leak(Box::new(spool)), None),
        None => Standalone::new(&settings, rtg.as_ref()).map(|standalone| (standalone.spool(), Some(standalone)))?,
    };
    let (process, alive) = spool.join()?;
    lifetime::close_in_child(lifetime::Descriptor::Alive, alive.descriptor());

    let selection = &settings.selection;
    let wanted = |call: &Call| {
        let in_domains = || settings.domains.iter().any(|name| name == call.domain().name());
        rtg.as_ref().map_or_else(in_domains, |rtg| rtg.wants(call)) && selection.calls.keeps(&[call.name])
    };
    let edge =
        |time: Option<std::time::Duration>, unset: u64| time.map_or(Ticks(unset), |time| spool.ticks_after(time));
    let ticks = |time: std::time::Duration| spool.ticks_after(time).0 - spool.origin().ticks.0;
    let session: &'static Session = Box::leak(Box::new(Session {
        spool,
        process,
        plans: CALLS.iter().map(|call| Plan::new(call, wanted(call))).collect(),
        hsa_init: CallId::of(HSA_INIT.as_bytes()).ok_or("the table of calls lacks hsa_init")?,
        paused: AtomicBool::new(selection.paused),
        window: edge(selection.from.or(selection.period.map(|_| Default::default())), 0)..edge(selection.to, u64::MAX),
        period: selection.period.and_then(|period| Some((ticks(period.length), NonZeroU64::new(ticks(period.every))?))),
        problems: Mutex::default(),
        hip: hip::State::default(),
        ranges: markers::OpenRanges::default(),
        standalone,
        _alive: alive,
        settings,
    }));
    session.record(&Record::Process(identity::process(process)));
    if session.is_for_replay() {
        placement::enable_steering();
    }
    Ok(Some(session))
}

impl Session {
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
