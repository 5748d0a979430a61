//! Tells what GPU work writes from what the CPU writes, by waiting for work that can reach memory which they share.
//!
//! The work may itself be waiting for the host, so every wait is given up in the end. Its stream is then *lagging*: the
//! memory stays entered, and is scanned before each call and after each of the program's waits, until the stream has
//! caught up. Nothing here makes a stream wait.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hiptracer_model::{Order, Step, Ticks};
use rustc_hash::FxHashMap;

use super::api::Mark;
use super::changes::ALL_MEMORY;
use super::shared::{Visit, Who};
use super::site::Site;
use crate::gpu::Packet;
use crate::guest::lock;

/// A wait is given up after this long, unless more and more of the shared memory changes.
const PATIENCE: Duration = Duration::from_secs(2);
/// Even then it ends after this many times as long. Someone who asks for every kernel's changes is given all of that.
const MOST_ROUNDS: u32 = 30;
/// Each wait that is given up after a kernel divides the patience for that kernel by this.
const IMPATIENCE: u32 = 8;
/// A step that must come just before a call is put this many ticks earlier.
const JUST_BEFORE: u64 = 64;

/// Work on one stream that could not be waited for.
struct Lag {
    site: Site,
    /// The end of that work. With none, it is taken to have ended.
    mark: Option<Mark>,
    visit: Visit,
}

#[derive(Default)]
pub struct Watch {
    lags: Mutex<Vec<Lag>>,
    is_lagging: AtomicBool,
    /// The kernel that was launched last, by its address in the agent.
    last_kernel: AtomicUsize,
    /// How often a wait has been given up after each kernel.
    given_up: Mutex<FxHashMap<usize, u32>>,
}

impl Watch {
    #[inline]
    pub fn is_lagging(&self) -> bool {
        self.is_lagging.load(Relaxed)
    }

    pub fn launched(&self, packet: &Packet) {
        self.last_kernel.store(Arc::as_ptr(&packet.kernel) as usize, Relaxed);
    }

    /// A reset is about to destroy streams and events.
    pub fn forget(&self) {
        drop(self.take_lags());
        self.is_lagging.store(false, Relaxed);
    }

    /// HIP is not called under the lock.
    fn take_lags(&self) -> Vec<Lag> {
        std::mem::take(&mut lock(&self.lags))
    }

    fn put_lags(&self, more: Vec<Lag>) {
        let mut lags = lock(&self.lags);
        lags.extend(more);
        self.is_lagging.store(!lags.is_empty(), Relaxed);
    }
}

fn mark(site: &Site) -> Option<Mark> {
    site.state.api()?.mark(site.stream)
}

/// Says whether all these marks are reached within some time.
fn poll(marks: &[Option<Mark>], patience: Duration) -> bool {
    let began = Instant::now();
    while !marks.iter().flatten().all(Mark::is_reached) {
        match began.elapsed() {
            waited if waited >= patience => return false,
            waited if waited < Duration::from_micros(50) => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 8).min(Duration::from_millis(2))),
        }
    }
    true
}

/// Waits for the streams of these sites, and records that. If it has to give up, it returns their marks.
fn wait(sites: &[Site], visit: &Visit) -> Result<(), Vec<Option<Mark>>> {
    let Some(site) = sites.first() else { return Ok(()) };
    let state = site.state;
    let marks: Vec<Option<Mark>> = sites.iter().map(mark).collect();
    let is_behind = |site: &Site| {
        state.shared.is_held_for_value(Some(site))
            || lock(&state.watch.lags).iter().any(|it| it.site.has_stream_of(site))
    };
    if sites.iter().any(is_behind) {
        return Err(marks);
    }
    let kernel: usize = state.watch.last_kernel.load(Relaxed);
    let given_up: u32 = lock(&state.watch.given_up).get(&kernel).copied().unwrap_or(0);
    let mut changed: usize = 0;
    for _ in 0..MOST_ROUNDS {
        if poll(&marks, PATIENCE / IMPATIENCE.pow(given_up.min(4))) {
            sites.iter().for_each(|site| site.order(Order::SyncStream));
            return Ok(());
        }
        let before: usize = std::mem::replace(&mut changed, state.shared.changed_bytes(site, visit));
        if changed <= before && !site.session.settings.changes {
            break;
        }
    }
    *lock(&state.watch.given_up).entry(kernel).or_default() += 1;
    Err(marks)
}

/// Notes work that could not be waited for. A visit goes with the last of its streams.
fn lag(sites: &[Site], marks: Vec<Option<Mark>>, mut visit: Visit) {
    for (site, mark) in sites.iter().zip(marks).rev() {
        let mut lags: Vec<Lag> = site.state.watch.take_lags();
        let mut visit: Visit = std::mem::take(&mut visit);
        lags.extract_if(.., |lag| lag.site.has_stream_of(site)).for_each(|earlier| visit.absorb(earlier.visit));
        lags.push(Lag { site: *site, mark, visit });
        site.state.watch.put_lags(lags);
        site.state.ledger.watched.spoil(&ALL_MEMORY);
    }
}

/// Takes work that has ended out of its memory. Reading prefetched pages has brought them to the host, so they are
/// sent back: across PCIe, a kernel would lose most kinds of atomics.
fn leave(site: &Site, visit: Visit) {
    let undone: Vec<(Range<u64>, i32)> = site.state.shared.leave(site, visit);
    if let Some(api) = site.state.api().filter(|_| !undone.is_empty()) {
        undone.into_iter().for_each(|(range, device)| api.prefetch(range, device, site.stream));
        poll(&[mark(site)], PATIENCE);
    }
}

/// Follows work on the streams of these sites, and says whether it could be waited for. If not, `enter` is first given
/// the chance to let it into more memory.
pub fn finish(sites: &[Site], mut visit: Visit, enter: impl FnOnce(&mut Visit)) -> bool {
    let Some(site) = sites.first() else { return false };
    if let Err(marks) = wait(sites, &visit) {
        enter(&mut visit);
        lag(sites, marks, visit);
        return false;
    }
    site.state.shared.scan(site, &visit, Who::Gpu);
    leave(site, visit);
    true
}

/// Scans the memory of lagging work, and ends the lags that are over. While work is lagging, this comes
/// before each call with an effect, and also after each call that waited, whose start is then `call_began`.
pub fn review(site: &Site, call_began: Option<Ticks>) {
    let state = site.state;
    let _turn = state.turns.take(site);
    let (over, lagging): (Vec<Lag>, Vec<Lag>) =
        state.watch.take_lags().into_iter().partition(|lag| lag.mark.as_ref().is_none_or(Mark::is_reached));
    let who: Who = if call_began.is_some() { Who::GpuDuringCall } else { Who::Unsure };
    let is_unknown: bool =
        over.iter().chain(&lagging).fold(false, |any, lag| state.shared.scan(site, &lag.visit, who) | any);
    if let (Some(Ticks(began)), true) = (call_began, is_unknown) {
        // Another thread may have written what the call was waiting for, so a replay makes the call after that.
        let times: Range<Ticks> = Ticks(began.saturating_sub(JUST_BEFORE))..site.now();
        site.put(site.draw(), times, Step::Order(Order::Hold { for_gpu: false }));
    }
    state.watch.put_lags(lagging);
    for Lag { site: lagged, visit, .. } in over {
        let lagged = Site { call: site.call, ..lagged };
        lagged.order(Order::SyncStream);
        // Pages that stayed on a GPU have not been read yet.
        if state.shared.has_prefetched(&visit) {
            state.shared.scan(&lagged, &visit, Who::Gpu);
        }
        // The lagged stream may have been destroyed since.
        leave(site, visit);
    }
}
