//! Tells what GPU work writes from what the CPU writes, by waiting for work that can reach memory which they share.
//!
//! The work may itself be waiting for the host, so every wait is given up in the end. Its stream is then *lagging*: the
//! memory stays entered, and is scanned before each call and after each of the program's waits, until the stream has
//! caught up. Nothing here makes a stream wait.
//!
//! The wait gives each change an author. A replay writes the CPU's changes and only checks a kernel's, since writing
//! those too would hide a kernel that computes nothing. A launch that can reach no shared memory needs no such wait.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hiptracer_model::{Order, Step, Ticks};
use rustc_hash::FxHashMap;

use super::api::StreamMarker;
use super::changes::ALL_MEMORY;
use super::shared::{EnteredRegions, WrittenBy};
use super::site::Site;
use crate::gpu::SeenDispatch;
use crate::guest::lock;
use crate::polling::wait_until;

/// A wait is given up after this long, unless more and more of the shared memory changes.
const TIMEOUT: Duration = Duration::from_secs(2);
/// A wait lasts at most this many timeouts. When every kernel's changes are stored, it is never given up sooner.
const MOST_ROUNDS: u32 = 30;
/// Each wait that is given up after a kernel divides the timeout for that kernel by this.
const TIMEOUT_DIVISOR: u32 = 8;
/// A step that must come just before a call is put this many ticks earlier.
const JUST_BEFORE: u64 = 64;

/// Work on one stream that could not be waited for.
struct LaggingWork {
    site: Site,
    /// The end of that work. With none, it is taken to have ended.
    mark: Option<StreamMarker>,
    visit: EnteredRegions,
}

#[derive(Default)]
pub struct Watch {
    lags: Mutex<Vec<LaggingWork>>,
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

    pub fn launched(&self, packet: &SeenDispatch) {
        self.last_kernel.store(Arc::as_ptr(&packet.kernel) as usize, Relaxed);
    }

    /// Forgets all lagging work, before a device reset destroys its streams and events.
    pub fn forget(&self) {
        drop(self.take_lags());
        self.is_lagging.store(false, Relaxed);
    }

    /// Takes the lagging work out of the list, so that HIP is not called under the lock.
    fn take_lags(&self) -> Vec<LaggingWork> {
        std::mem::take(&mut lock(&self.lags))
    }

    fn put_lags(&self, more: Vec<LaggingWork>) {
        let mut lags = lock(&self.lags);
        lags.extend(more);
        self.is_lagging.store(!lags.is_empty(), Relaxed);
    }
}

fn mark(site: &Site) -> Option<StreamMarker> {
    site.state.api()?.mark(site.stream)
}

/// Returns whether all these marks are reached within some time.
fn poll(marks: &[Option<StreamMarker>], timeout: Duration) -> bool {
    wait_until(timeout, || marks.iter().flatten().all(StreamMarker::is_reached))
}

/// Waits for the streams of these sites, and records that. If it has to give up, it returns their marks.
fn wait(sites: &[Site], visit: &EnteredRegions) -> Result<(), Vec<Option<StreamMarker>>> {
    let Some(site) = sites.first() else { return Ok(()) };
    let state = site.state;
    let marks: Vec<Option<StreamMarker>> = sites.iter().map(mark).collect();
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
        if poll(&marks, TIMEOUT / TIMEOUT_DIVISOR.pow(given_up.min(4))) {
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
fn lag(sites: &[Site], marks: Vec<Option<StreamMarker>>, mut visit: EnteredRegions) {
    for (site, mark) in sites.iter().zip(marks).rev() {
        let mut lags: Vec<LaggingWork> = site.state.watch.take_lags();
        let mut visit: EnteredRegions = std::mem::take(&mut visit);
        lags.extract_if(.., |lag| lag.site.has_stream_of(site)).for_each(|earlier| visit.absorb(earlier.visit));
        lags.push(LaggingWork { site: *site, mark, visit });
        site.state.watch.put_lags(lags);
        site.state.ledger.watched.invalidate(&ALL_MEMORY);
    }
}

/// Takes work that has ended out of its memory. Reading prefetched pages has brought them to the host, so they are
/// sent back: across PCIe, a kernel would lose most kinds of atomics.
fn leave(site: &Site, visit: EnteredRegions) {
    let undone: Vec<(Range<u64>, i32)> = site.state.shared.leave(site, visit);
    if let Some(api) = site.state.api().filter(|_| !undone.is_empty()) {
        undone.into_iter().for_each(|(range, device)| api.prefetch(range, device, site.stream));
        poll(&[mark(site)], TIMEOUT);
    }
}

/// Runs after work on the streams of these sites, and returns whether it could be waited for. If not, `enter` may first
/// add regions to those that the work has entered.
pub fn finish(sites: &[Site], mut visit: EnteredRegions, enter: impl FnOnce(&mut EnteredRegions)) -> bool {
    let Some(site) = sites.first() else { return false };
    if let Err(marks) = wait(sites, &visit) {
        enter(&mut visit);
        lag(sites, marks, visit);
        return false;
    }
    site.state.shared.scan(site, &visit, WrittenBy::Gpu);
    leave(site, visit);
    true
}

/// Scans the memory of lagging work, and ends the lags that are over. While work is lagging, this comes
/// before each call with an effect, and also after each call that waited, whose start is then `call_began`.
pub fn review(site: &Site, call_began: Option<Ticks>) {
    let state = site.state;
    let _turn = state.turns.take(site);
    let (over, lagging): (Vec<LaggingWork>, Vec<LaggingWork>) =
        state.watch.take_lags().into_iter().partition(|lag| lag.mark.as_ref().is_none_or(StreamMarker::is_reached));
    let writer: WrittenBy = if call_began.is_some() { WrittenBy::GpuDuringCall } else { WrittenBy::Unsure };
    let is_unknown: bool =
        over.iter().chain(&lagging).fold(false, |any, lag| state.shared.scan(site, &lag.visit, writer) | any);
    if let (Some(Ticks(began)), true) = (call_began, is_unknown) {
        // Another thread may have written what the call was waiting for, so a replay makes the call after that.
        let times: Range<Ticks> = Ticks(began.saturating_sub(JUST_BEFORE))..site.now();
        site.record_step(site.new_step_id(), times, Step::Order(Order::Hold { for_gpu: false }));
    }
    state.watch.put_lags(lagging);
    for LaggingWork { site: lagged, visit, .. } in over {
        let lagged = Site { call: site.call, ..lagged };
        lagged.order(Order::SyncStream);
        // Pages that stayed on a GPU have not been read yet.
        if state.shared.has_prefetched(&visit) {
            state.shared.scan(&lagged, &visit, WrittenBy::Gpu);
        }
        // The lagged stream may have been destroyed since.
        leave(site, visit);
    }
}
