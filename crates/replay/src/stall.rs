//! Says what waits for what when a replay stands still.
//!
//! A kernel that is only slow looks like one that will never end, and a virtual GPU is slow. So as a rule the replay
//! only says what it is waiting for. It gives up where there is reason to think that the wait cannot end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use hiptracer_model::{DispatchId, EventId};
use hiptracer_store::{Launch, Operation};

use crate::error::Error;
use crate::event::{Event, Observer};
use crate::streams::StreamKey;

/// A wait is told of after this long, beyond four times what the kernels took in the recording.
const PATIENCE: Duration = Duration::from_secs(10);
/// No more than this many are told of, and no more than this many streams' work is named.
const MOST_TOLD: usize = 3;

/// The launches on a stream since it was last seen idle.
struct Flight {
    /// The one that is likeliest to be stuck: the first that may wait for something, or else the last.
    suspect: (DispatchId, String),
    is_entangled: bool,
    launches: u64,
    /// What those that finished in the recording took there.
    recorded: Duration,
    has_unfinished: bool,
}

struct Status {
    /// The operation under way, or with `None` the end, and when it began.
    operation: Option<(EventId, String)>,
    since: Instant,
    flights: HashMap<StreamKey, Flight>,
    /// If the wait may never end: after how long to give up, and why.
    verdict: Option<(Duration, &'static str)>,
    is_told: bool,
}

pub struct Stall(Arc<Mutex<Status>>);

pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Status {
    fn recorded(&self) -> Duration {
        self.flights.values().fold(Duration::ZERO, |sum, it| sum.saturating_add(it.recorded))
    }

    /// Compares the wait with the recording.
    fn notice(&self, has_no_limit: bool) -> String {
        let outcome: String = match self.flights.values().any(|it| it.has_unfinished) {
            true => "was not seen to finish".into(),
            false => format!("took {:.1?}", self.recorded()),
        };
        let remedy: &str = if has_no_limit { "; --timeout sets a limit" } else { "" };
        format!("{}, which {outcome} in the recording{remedy}", self.describe())
    }

    fn describe(&self) -> String {
        let mut flights: Vec<&Flight> = self.flights.values().collect();
        flights.sort_by_key(|flight| (!flight.is_entangled, flight.suspect.0));
        let name = |Flight { suspect: (dispatch, kernel), launches, .. }: &&Flight| {
            let others: String = if *launches > 1 { format!(" or {} beside it", launches - 1) } else { String::new() };
            format!("dispatch {dispatch} of {}{others}", hiptracer_codeobj::demangle(kernel))
        };
        let names: Vec<String> = flights.iter().take(MOST_TOLD).map(name).collect();
        let waiter: String = match &self.operation {
            Some((event, name)) if name.is_empty() => format!("step {event}"),
            Some((event, name)) => format!("event {event} ({name})"),
            None => "the end of the replay".into(),
        };
        format!("{waiter} has waited {} s for {}", self.since.elapsed().as_secs(), names.join(", and "))
    }
}

impl Stall {
    /// With `may_give_up` false, the user has set a limit of their own.
    pub fn start(observer: Observer, may_give_up: bool) -> Stall {
        let flights: HashMap<StreamKey, Flight> = HashMap::new();
        let status = Status { operation: None, since: Instant::now(), flights, verdict: None, is_told: false };
        let status: Arc<Mutex<Status>> = Arc::new(Mutex::new(status));
        let watched: Weak<Mutex<Status>> = Arc::downgrade(&status);
        std::thread::spawn(move || {
            let mut told: usize = 0;
            while let Some(status) = watched.upgrade() {
                std::thread::sleep(Duration::from_millis(200));
                let mut status = lock(&status);
                let waited: Duration = if status.flights.is_empty() { Duration::ZERO } else { status.since.elapsed() };
                if let Some((_, reason)) = status.verdict.filter(|&(limit, _)| may_give_up && waited > limit) {
                    observer.give_up(Error::Stalled(format!("{}; {reason}", status.describe())));
                }
                if waited > PATIENCE.saturating_add(status.recorded().saturating_mul(4))
                    && !status.is_told
                    && told < MOST_TOLD
                {
                    observer.tell(Event::Message(status.notice(may_give_up)));
                    status.is_told = true;
                    told += 1;
                }
            }
        });
        Stall(status)
    }

    /// An operation begins, or with `None` the last wait.
    pub fn begin(&self, operation: Option<&Operation>) {
        let mut status = lock(&self.0);
        status.operation = operation.map(|operation| (operation.event, operation.name.clone()));
        status.since = Instant::now();
        status.is_told = false;
    }

    pub fn launched(&self, stream: StreamKey, launch: &Launch, is_entangled: bool) {
        let mut status = lock(&self.0);
        let suspect = || (launch.dispatch, launch.kernel.clone());
        let new = || Flight {
            suspect: suspect(),
            is_entangled,
            launches: 0,
            recorded: Duration::ZERO,
            has_unfinished: false,
        };
        let flight: &mut Flight = status.flights.entry(stream).or_insert_with(new);
        if !flight.is_entangled {
            flight.suspect = suspect();
        }
        flight.is_entangled |= is_entangled;
        flight.has_unfinished |= launch.time.is_none();
        flight.launches += 1;
        flight.recorded = flight.recorded.saturating_add(launch.time.unwrap_or_default());
    }

    /// A stream, or with `None` every stream, has been seen idle.
    pub fn idle(&self, stream: Option<StreamKey>) {
        let mut status = lock(&self.0);
        match stream {
            Some(stream) => _ = status.flights.remove(&stream),
            None => status.flights.clear(),
        }
        status.verdict = status.verdict.filter(|_| !status.flights.is_empty());
    }

    /// Until the work in flight has ended, a wait from now on that lasts this long is given up, for this reason.
    pub fn suspect(&self, limit: Duration, reason: &'static str) {
        let mut status = lock(&self.0);
        status.verdict = Some((limit, reason));
        status.since = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_gives_no_time_for_a_kernel_that_never_finished() {
        let notice = |has_unfinished, has_no_limit| {
            let (suspect, recorded) = ((DispatchId(2), "spin".into()), Duration::from_millis(3));
            let flight = Flight { suspect, is_entangled: false, launches: 1, recorded, has_unfinished };
            let flights = HashMap::from([(StreamKey::Made(hiptracer_model::Stream(3)), flight)]);
            Status { operation: None, since: Instant::now(), flights, verdict: None, is_told: false }
                .notice(has_no_limit)
        };
        assert!(notice(true, false).ends_with("dispatch 2 of spin, which was not seen to finish in the recording"));
        assert!(notice(false, true).ends_with("which took 3.0ms in the recording; --timeout sets a limit"));
    }
}
