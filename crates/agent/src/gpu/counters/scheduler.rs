//! Gives each counted dispatch a GPU to itself, since counters see the work of all its queues.
//!
//! The program's threads never wait. A dispatch is held in its queue by a barrier, after a packet that says when it has
//! reached the front, and a thread of ours opens those barriers in turn. So the program's own dependencies are met
//! before a dispatch asks for the GPU, and cannot block it while it has it. That thread also takes the values before
//! the next turn, so one set of buffers serves. While no counted dispatch is waiting, others get no barrier.
//!
//! Kernels may still wait for each other while they run. When nothing has moved for a while, the next one is let in,
//! and those that shared the GPU get no values.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::Ordering::Release;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hiptracer_model::counting::Reading;
use hiptracer_model::{DispatchId, QueueId};
use hiptracer_rocm::aqlprofile::Profile;
use hiptracer_rocm::hsa::{Packet, Signal};
use rustc_hash::FxHashSet;

use super::registers::Registers;
use crate::gpu::Gpu;
use crate::gpu::signals::{block, is_done};
use crate::guest::{lock, quietly};
use crate::session::thread::Thread;

const POLL_INTERVAL: Duration = Duration::from_micros(30);
/// How long the end of a queue or of the process waits for values. A kernel is seen to end before they are read.
const FINAL_TIMEOUT: Duration = Duration::from_secs(1);
/// The timeout is divided by this when the running kernels have all exceeded it before.
const SLOW_KERNEL_DIVISOR: u32 = 20;

/// The signals of a barrier: the GPU sets `reached` to 0, and we set `open`.
#[derive(Clone, Copy)]
struct Gate {
    reached: Signal,
    open: Signal,
}

/// A dispatch that has not been seen to end.
struct Ticket {
    /// Its position among all dispatches on the GPU.
    number: u64,
    /// The address of its kernel.
    kernel: u64,
    counted: Option<DispatchId>,
    gate: Option<Gate>,
    done: Signal,
    /// When it was first seen at its gate.
    waiting_since: Option<Instant>,
    /// Whether nothing of ours holds it back.
    may_run: bool,
    is_shared: bool,
}

#[derive(Default)]
struct State {
    /// Only the first of each queue can be running.
    queues: BTreeMap<QueueId, VecDeque<Ticket>>,
    issued: u64,
    /// How many of the tickets are counted, and how many have gates.
    counted: usize,
    gated: usize,
    last_move: Option<Instant>,
    slow_kernels: FxHashSet<u64>,
    spare: Vec<Signal>,
    /// Whether aqlprofile may no longer be called.
    is_exiting: bool,
}

pub struct Scheduler {
    pub registers: Registers,
    timeout: Duration,
    state: Mutex<State>,
    wake: Condvar,
}

impl State {
    fn fronts(&mut self) -> impl Iterator<Item = &mut Ticket> {
        self.queues.values_mut().filter_map(VecDeque::front_mut)
    }

    fn forget(&mut self, ticket: &Ticket) {
        self.counted -= usize::from(ticket.counted.is_some());
        self.gated -= usize::from(ticket.gate.is_some());
    }

    fn take_finished(&mut self) -> Option<Ticket> {
        let ticket: Ticket = self.queues.values_mut().find_map(|queue| queue.pop_front_if(|it| is_done(it.done)))?;
        self.forget(&ticket);
        self.spare.extend(ticket.gate.into_iter().flat_map(|gate| [gate.reached, gate.open]).chain([ticket.done]));
        self.last_move = Some(Instant::now());
        Some(ticket)
    }
}

impl Ticket {
    fn let_in(&mut self) {
        self.may_run = true;
        self.gate.iter().for_each(|gate| block(gate.open).value.store(0, Release));
    }
}

impl Scheduler {
    pub fn new(registers: Registers, timeout: Duration) -> Scheduler {
        Scheduler { registers, timeout, state: Mutex::default(), wake: Condvar::new() }
    }

    /// Queues the dispatch at the end of `outgoing` for its turn, and adds the packets that go around it.
    pub fn enter(
        &self,
        gpu: &Gpu,
        thread: &Thread,
        queue: QueueId,
        counted: Option<DispatchId>,
        outgoing: &mut Vec<Packet>,
    ) -> Option<()> {
        let profile: &Profile = self.registers.profile()?;
        let mut state: MutexGuard<State> = lock(&self.state);
        self.reap(&mut state);
        let needs_gate: bool = counted.is_some() || state.counted > 0;
        let mut signal = || gpu.fresh_signal(thread, &mut state.spare);
        let gate: Option<Gate> = if needs_gate { Some(Gate { reached: signal()?, open: signal()? }) } else { None };
        let done: Signal = signal()?;
        let dispatch: Packet = outgoing.pop()?;
        outgoing.extend(gate.into_iter().flat_map(|gate| [Packet::fence(gate.reached), Packet::wait_for(gate.open)]));
        outgoing.extend(counted.map(|_| profile.start).into_iter().chain([dispatch]));
        outgoing.extend(counted.iter().flat_map(|_| &profile.finish).copied().chain([Packet::fence(done)]));

        let number: u64 = state.issued;
        let kernel: u64 = dispatch.kernel_object;
        let may_run: bool = !needs_gate;
        let ticket = Ticket { number, kernel, counted, gate, done, waiting_since: None, may_run, is_shared: false };
        state.queues.entry(queue).or_default().push_back(ticket);
        state.issued += 1;
        state.counted += usize::from(counted.is_some());
        state.gated += usize::from(needs_gate);
        needs_gate.then(|| self.wake.notify_one())
    }

    fn reap(&self, state: &mut State) {
        while let Some(Ticket { counted, is_shared, .. }) = state.take_finished() {
            if let Some(dispatch) = counted.filter(|_| !state.is_exiting) {
                self.registers.record(dispatch, if is_shared { Reading::Shared } else { self.registers.read() });
            }
        }
    }

    /// Lets in the oldest dispatch that is at its gate, if it may go, and returns whether it did.
    fn admit(&self, state: &mut State) -> bool {
        let now = Instant::now();
        let last_move: Option<Instant> = state.last_move;
        let mut slow_kernels: FxHashSet<u64> = std::mem::take(&mut state.slow_kernels);
        let (mut running, waiting): (Vec<&mut Ticket>, Vec<&mut Ticket>) = state.fronts().partition(|it| it.may_run);
        let arrived = waiting.into_iter().filter(|it| it.gate.is_some_and(|gate| is_done(gate.reached)));
        let admitted: Option<()> = arrived.min_by_key(|it| it.number).and_then(|next| {
            let since: Instant = (*next.waiting_since.get_or_insert(now)).max(last_move.unwrap_or(now));
            running.retain(|other| next.counted.is_some() || other.counted.is_some() && !other.is_shared);
            let is_known: bool = running.iter().all(|other| slow_kernels.contains(&other.kernel));
            if !running.is_empty()
                && now - since < if is_known { self.timeout / SLOW_KERNEL_DIVISOR } else { self.timeout }
            {
                return None;
            }
            for other in &mut running {
                (other.is_shared, next.is_shared) = (true, true);
                slow_kernels.insert(other.kernel);
            }
            self.registers.profile().filter(|_| next.counted.is_some()).into_iter().for_each(Profile::clear);
            next.let_in();
            Some(())
        });
        (state.slow_kernels, state.last_move) = (slow_kernels, admitted.map(|()| now).or(last_move).or(Some(now)));
        admitted.is_some()
    }

    /// The thread that opens the gates. It goes on during the exit, when the runtime may wait for its queues.
    pub fn serve(&self) {
        loop {
            let waited = self.wake.wait_while(lock(&self.state), |state| state.gated == 0);
            let mut state: MutexGuard<State> = waited.unwrap_or_else(PoisonError::into_inner);
            quietly(|| {
                self.reap(&mut state);
                while self.admit(&mut state) {}
            });
            drop(state);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    /// Waits up to [`FINAL_TIMEOUT`] for the counted dispatches of one queue, or of all.
    fn wait_for(&self, only: Option<QueueId>) -> MutexGuard<'_, State> {
        let began = Instant::now();
        loop {
            let state: MutexGuard<State> = lock(&self.state);
            let queues = state.queues.iter().filter(|(id, _)| only.is_none_or(|only| **id == only));
            let is_busy: bool = queues.flat_map(|(_, tickets)| tickets).any(|ticket| ticket.counted.is_some());
            if !is_busy || state.is_exiting || began.elapsed() > FINAL_TIMEOUT {
                return state;
            }
            drop(state);
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    pub fn stop_reading(&self) {
        self.wait_for(None).is_exiting = true;
    }

    /// Forgets one queue, or all. Their signals are never used again, since the GPU may still write them.
    pub fn leave(&self, only: Option<QueueId>) {
        let mut state: MutexGuard<State> = self.wait_for(only);
        let gone: Vec<_> = state.queues.extract_if(.., |id, _| only.is_none_or(|only| *id == only)).collect();
        for mut ticket in gone.into_iter().flat_map(|(_, tickets)| tickets) {
            state.forget(&ticket);
            ticket.let_in();
        }
    }
}
