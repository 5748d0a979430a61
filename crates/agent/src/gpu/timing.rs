//! When GPU work ran. The GPU writes a packet's start and end into its completion signal.
//!
//! A packet with no signal is lent one of ours, which raises no interrupt. The program's own signal is left in place,
//! so that it sees the same times and no extra packets, and is read when it has counted down, or at the latest when it
//! is used again or destroyed. Only a signal that several packets count down is replaced, with a barrier after the
//! packet to pass the count on.
//!
//! Nothing here waits for the GPU. Times are gathered when signals run short, after calls that wait, and on a timer.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hiptracer_model::{DmaId, Done, Record, WorkId};
use hiptracer_rocm::hsa::{Agent, Hsa, Packet, Signal, Status};
use hiptracer_rocm::hsa_info as info;
use hiptracer_spool::clock::now_ns;
use rustc_hash::FxHashMap;

use super::queue::Queue;
use super::signals::{OwnSignals, SubmittedWork, block, dma_end, is_done, packet_end, prefetch, reset};
use super::{Gpu, Hooks, active, attached};
use crate::guest::{self, lock, quietly};
use crate::session::thread::{self, Thread};

const SIGNAL_GPU_ONLY: u64 = 1;
/// The GPU wrote each signal last, so reading one misses the cache. It is fetched this many signals ahead.
const PREFETCHED_SIGNALS: usize = 8;
const LEAST_SIGNALS: usize = 256;
const TIMER: Duration = Duration::from_millis(20);

/// How far to look for finished packets behind one that is still running.
#[derive(Clone, Copy)]
pub enum Search {
    Front,
    Nearby,
    All,
}

/// What counts a signal down.
#[derive(Clone, Copy)]
pub enum SignalUser {
    /// A packet on this agent.
    Packet(Agent),
    /// This many copies with consecutive ids, which all get the signal's times.
    Copies(u64),
}

impl SignalUser {
    /// The raw end times in its signal. The runtime makes a copy with a DMA engine or with a packet of its own.
    fn ends(self, signal: Signal) -> [u64; 2] {
        [packet_end(signal), if matches!(self, SignalUser::Copies(_)) { dma_end(signal) } else { 0 }]
    }
}

/// A use of one of the program's signals.
struct SignalUse {
    timed: SubmittedWork,
    user: SignalUser,
    /// The signal's value once the work is done.
    last_value: i64,
    /// What [`SignalUser::ends`] gave before.
    before: [u64; 2],
}

impl SignalUse {
    /// Whether the GPU has written this use's times. The value cannot tell, since its owner may have reset it.
    fn is_stamped(&self, signal: Signal) -> bool {
        self.user.ends(signal).into_iter().zip(self.before).any(|(now, before)| now != before && now != 0)
    }

    fn is_counted_down(&self, signal: Signal) -> bool {
        block(signal).value.load(Acquire) <= self.last_value
    }
}

pub struct Timing {
    watched: Mutex<FxHashMap<Signal, SignalUse>>,
    /// The runtime's ticks in a second, and what to add to its nanoseconds to get the capture's.
    system_clock: (u64, u64),
    /// Whether the timer may call the runtime, which it does under this lock.
    timer_runs: Mutex<bool>,
    unloaded: AtomicBool,
}

pub fn hooks() -> Hooks {
    unsafe extern "C" fn destroy(signal: Signal) -> Status {
        quietly(|| active().map(|gpu| gpu.end_watch(signal)));
        // SAFETY: the argument is the caller's.
        unsafe { (attached().hsa.signal_destroy)(signal) }
    }
    /// Gathers times now, since the runtime no longer converts them by the time that it unloads its tools.
    unsafe extern "C" fn shut_down() -> Status {
        quietly(|| active().map(|gpu| gpu.gather_times(Search::All)));
        // SAFETY: it has no preconditions.
        unsafe { (attached().hsa.shut_down)() }
    }
    vec![("hsa_signal_destroy", destroy as _), ("hsa_shut_down", shut_down as _)]
}

fn to_ns(ticks: u64, frequency: u64) -> u64 {
    match frequency {
        1_000_000_000 => ticks,
        _ => (u128::from(ticks) * 1_000_000_000 / u128::from(frequency.max(1))) as u64,
    }
}

impl Timing {
    pub fn new(hsa: &Hsa) -> Timing {
        let attribute = |which: u32| {
            let mut value: u64 = 0;
            // SAFETY: both attributes are 64-bit numbers.
            unsafe { (hsa.system_get_info)(which, &mut value) };
            value
        };
        let frequency: u64 = attribute(info::SYSTEM_TIMESTAMP_FREQUENCY);
        let compare = |_| {
            let before = now_ns();
            let theirs = to_ns(attribute(info::SYSTEM_TIMESTAMP), frequency);
            let after = now_ns();
            // The runtime's clock is the boot time, which is ours exactly unless the machine has slept.
            let offset: u64 =
                if (before..=after).contains(&theirs) { 0 } else { before.midpoint(after).wrapping_sub(theirs) };
            (after - before, offset)
        };
        let offset: u64 = (0..8).map(compare).min().map_or(0, |(_, offset)| offset);
        Timing {
            watched: Mutex::default(),
            system_clock: (frequency, offset),
            timer_runs: Mutex::new(true),
            unloaded: false.into(),
        }
    }

    #[inline]
    pub fn is_unloaded(&self) -> bool {
        self.unloaded.load(Relaxed)
    }
}

impl Gpu {
    /// Starts the timer. Its thread calls `each_tick` after each harvest.
    pub fn start_timing(&'static self, mut each_tick: impl FnMut() + Send + 'static) {
        /// Runs before the runtime's own destructors. Calls after it still gather times as they wait.
        extern "C" fn at_exit() {
            quietly(|| super::wait_for_abandoned_copies(&(0..u64::MAX)));
            quietly(|| active().map(Gpu::stop_timer));
        }
        self.audit.note_own_hooks();
        // SAFETY: neither has preconditions, and this library is never unmapped.
        unsafe { ((self.hsa.profile_copies)(true), libc::atexit(at_exit)) };
        let _ = guest::spawn("hiptracer-gpu", move || {
            loop {
                self.session.spool.keep_reserve();
                std::thread::sleep(TIMER);
                match lock(&self.timing.timer_runs) {
                    runs if *runs => {
                        self.harvest(Search::Nearby);
                        self.session.window.tick();
                        if let Some(since) = self.left_out.newly_begun() {
                            self.session.record(&Record::LeavingOut(self.session.process, since));
                        }
                    }
                    _ => return,
                }
                each_tick();
            }
        });
    }

    fn stop_timer(&self) {
        *lock(&self.timing.timer_runs) = false;
        self.session.window.stop_ticking();
        self.harvest(Search::All);
        self.queues.all().iter().for_each(|queue| self.audit.packets_left_in(queue));
    }

    /// Gathers the last times, since the runtime is shutting down and frees all signals.
    pub fn unload(&self) {
        let queues: Vec<Arc<Queue>> = self.queues.all().clone();
        queues.iter().for_each(|queue| queue.close());
        self.counting.iter().for_each(|counting| counting.close());
        self.stop_timer();
        self.probes.iter().for_each(|probes| probes.close());
        self.timing.unloaded.store(true, Relaxed);
    }

    /// Starts timing a packet. Returns a packet that must follow it, if any.
    pub fn time_packet(
        &self,
        thread: &Thread,
        queue: &Queue,
        packet: &mut Packet,
        shared: bool,
        timed: SubmittedWork,
    ) -> Option<Packet> {
        let theirs: Signal = packet.completion;
        if !shared && self.watch(theirs, SignalUser::Packet(queue.agent), 1, timed) {
            return None;
        }
        let mut signals = lock(&queue.signals);
        // Looking at a signal that the GPU is about to write would slow both, so the pool first grows a little.
        if signals.spare.is_empty() && signals.lent.len() >= LEAST_SIGNALS {
            self.reclaim(thread, queue.agent, &mut signals, Search::Front);
        }
        let ours: Signal = signals.spare.pop().or_else(|| self.fresh_signal(thread, &mut Vec::new()))?;
        signals.lent.push_back((ours, timed));
        packet.completion = ours;
        (theirs.0 != 0).then(|| Packet::fence(theirs))
    }

    /// A signal of ours with the value 1: a spare one, or else a new one.
    pub fn fresh_signal(&self, thread: &Thread, spare: &mut Vec<Signal>) -> Option<Signal> {
        let signal: Signal = spare.pop().or_else(|| {
            let mut signal = Signal::default();
            // SAFETY: `signal` is an output of that type.
            let create = || unsafe { (self.hsa.signal_create)(1, 0, 0, SIGNAL_GPU_ONLY, &mut signal) };
            (thread.muted(create) == 0).then_some(signal)
        })?;
        reset(signal);
        Some(signal)
    }

    /// Times work by the program's own signal, which the work decrements this many times. Returns false, and does
    /// nothing, if the value shows that other work counts the signal down too. rocprofiler-sdk counts down from 0.
    pub fn watch(&self, signal: Signal, user: SignalUser, decrements: i64, timed: SubmittedWork) -> bool {
        let last_value: Option<i64> =
            (signal.0 != 0).then(|| block(signal).value.load(Acquire).saturating_sub(decrements));
        let Some(last_value @ (-1 | 0)) = last_value else { return false };
        lock(&self.timing.watched).insert(signal, SignalUse { timed, user, last_value, before: user.ends(signal) });
        true
    }

    /// Ends the watch on a signal whose copy was refused.
    pub fn forget(&self, signal: Signal) {
        lock(&self.timing.watched).remove(&signal);
    }

    /// Ends the watch on a signal that is about to be used again or destroyed. Returns whether its last use may still be
    /// in flight, in which case that work gets no times.
    #[inline]
    pub fn end_watch(&self, signal: Signal) -> bool {
        let Some(watch) = (signal.0 != 0).then(|| lock(&self.timing.watched).remove(&signal)).flatten() else {
            return false;
        };
        let finished: bool = watch.is_stamped(signal);
        if finished {
            thread::with(self.session, |thread| self.report(thread, signal, watch.user, watch.timed));
        }
        !finished
    }

    pub fn harvest(&self, search: Search) {
        self.probes.iter().for_each(|probes| _ = probes.drain(matches!(search, Search::All)));
        self.gather_times(search);
    }

    fn gather_times(&self, search: Search) {
        self.audit.check_tables();
        thread::with(self.session, |thread| {
            for queue in self.queues.all().iter() {
                self.reclaim(thread, queue.agent, &mut lock(&queue.signals), search);
            }
            lock(&self.timing.watched).retain(|&signal, watch| {
                let is_counted_down: bool = watch.is_counted_down(signal);
                // The last search also takes work whose signal has been reset since.
                let is_timed: bool = (is_counted_down || matches!(search, Search::All)) && watch.is_stamped(signal);
                if is_timed {
                    self.report(thread, signal, watch.user, watch.timed);
                }
                !is_counted_down && !is_timed
            });
        });
    }

    /// Whether `test` holds for a dispatch that has reached a GPU's queue and not ended. The latest come first.
    pub fn any_unfinished_dispatch(&self, mut test: impl FnMut(WorkId) -> bool) -> bool {
        let is_dispatch = |work: WorkId| matches!(work, WorkId::Dispatch(_));
        let has_lent: bool = self.queues.all().iter().any(|queue| {
            let signals = lock(&queue.signals);
            signals.lent.iter().rev().any(|&(ours, (work, _))| is_dispatch(work) && !is_done(ours) && test(work))
        });
        let is_match = |(&signal, watch): (&Signal, &SignalUse)| {
            let (work, _) = watch.timed;
            is_dispatch(work) && !watch.is_counted_down(signal) && !watch.is_stamped(signal) && test(work)
        };
        has_lent || lock(&self.timing.watched).iter().any(is_match)
    }

    pub fn is_idle(&self) -> bool {
        let has_backlog: bool = self.queues.all().iter().any(|queue| queue.waiting() > 0);
        !has_backlog && !self.any_unfinished_dispatch(|_| true)
    }

    /// Gathers the last times of a queue that has been destroyed, and destroys its signals.
    pub fn retire(&self, queue: &Queue) {
        let mut signals = lock(&queue.signals);
        thread::with(self.session, |thread| self.reclaim(thread, queue.agent, &mut signals, Search::All));
        let OwnSignals { lent, spare } = std::mem::take(&mut *signals);
        for signal in lent.into_iter().map(|(signal, _)| signal).chain(spare).chain(lock(&queue.ring).0.take_signals())
        {
            // SAFETY: it is ours, and the queue that could have used it is gone.
            unsafe { (self.hsa.signal_destroy)(signal) };
        }
    }

    fn reclaim(&self, thread: &Thread, agent: Agent, signals: &mut OwnSignals, search: Search) {
        let most_running: usize = match search {
            Search::Front => 1,
            Search::Nearby => 64,
            Search::All => usize::MAX,
        };
        let mut running: usize = 0;
        while let Some(&(signal, timed)) = signals.lent.get(running).filter(|_| running < most_running) {
            if is_done(signal) {
                // The runtime would convert a time that was never written into a believable one.
                if block(signal).end.load(Relaxed) != 0 {
                    self.report(thread, signal, SignalUser::Packet(agent), timed);
                }
                signals.lent.remove(running);
                signals.lent.get(running + PREFETCHED_SIGNALS).inspect(|(later, _)| prefetch(*later));
                reset(signal);
                signals.spare.push(signal);
            } else {
                running += 1;
            }
        }
    }

    /// Records the times in a signal.
    fn report(&self, thread: &Thread, signal: Signal, user: SignalUser, (work, enqueued): SubmittedWork) {
        let mut times: [u64; 2] = [0; 2];
        // SAFETY: the signal is alive, and `times` is an output of that size.
        let status: Status = thread.muted(|| unsafe {
            match user {
                SignalUser::Packet(agent) => (self.hsa.dispatch_time)(agent, signal, &mut times),
                SignalUser::Copies(_) => (self.hsa.copy_time)(signal, &mut times),
            }
        });
        let (frequency, offset) = self.timing.system_clock;
        let [start, end] = times.map(|ticks| to_ns(ticks, frequency).wrapping_add(offset));
        if status != 0 || start > end {
            return;
        }
        let record = |work: WorkId| thread.record(&Record::Done(Done { work, enqueued, start, end }));
        match (work, user) {
            (WorkId::Dma(first), SignalUser::Copies(count)) => {
                (first.0..first.0 + count).for_each(|id| record(WorkId::Dma(DmaId(id))));
            }
            _ => record(work),
        }
    }
}
