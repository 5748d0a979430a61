//! Goes through one process's operations in order, on one thread.

mod launch;

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use hiptracer_model::change::{Author, Change};
use hiptracer_model::{DataOwner, Direction, DispatchId, EventId, Order, ProcessId, Source, Step, Transfer};
use hiptracer_store::{self as store, Action, Capture, Data, Launch, Operation, Unexplained};

use crate::changes::Changes;
use crate::compare::{Checked, Divergence, Judge, Tolerance};
use crate::contents::Contents;
use crate::error::{Error, Result};
use crate::launcher::{Launcher, Timer};
use crate::mapped::Mapped;
use crate::memory::{Memory, alias};
use crate::plan::{self, Prepared};
use crate::probe::Probe;
use crate::replace::Replacement;
use crate::runtime::{Handle, Runtime};
use crate::schedule::Schedule;
use crate::stall::{Alarm, Stall};
use crate::streams::{StreamKey, Streams};
use crate::tally::Tally;
use crate::transfer::{self, Buffers, Request};
use crate::types::Types;
use crate::watchdog::Watchdog;

/// A wait for a kernel that has been seen to wait for something else is given up after this long.
const PATIENCE_WHEN_STUCK: Duration = Duration::from_secs(5);
const WAITS_FOR_THE_CPU: &str = "that kernel seems to wait for the CPU, and of the messages that the two exchange with no \
    HIP call in between, a recording has only the last";
const WAITS_FOR_MORE: &str = "that kernel seems to wait for work that comes after the last that is replayed";

/// Is told of what cannot wait until a step returns, or belongs to an earlier step.
pub trait Observer {
    /// Whether each operation is to be waited for and timed.
    fn wants_times(&self) -> bool;
    /// An operation took this long: a kernel on the GPU's clock, and anything else in HIP's calls.
    fn timed(&mut self, operation: &Operation, time: Duration);
    /// This launch is about to run alone, or with `None` it has. A fault, which ends the process, would be its own.
    fn running(&mut self, launch: Option<&Launch>);
}

/// What a replay does besides repeating the operations.
#[derive(Default)]
pub struct Options<'a> {
    /// The last dispatch to run.
    pub until: Option<DispatchId>,
    /// How results are compared.
    pub tolerance: Tolerance,
    /// Whether each kernel is waited for and timed.
    pub kernel_times: bool,
    /// A limit on each dispatch.
    pub timeout: Option<Duration>,
    /// New code for kernels.
    pub replacements: &'a [Replacement],
    /// Whether a replaced kernel runs without its original, as it must when the replay is itself recorded.
    pub skips_originals: bool,
    /// Whether the device is known to run no kernels, so that bytes which they leave alone prove nothing.
    pub is_null_device: bool,
    /// Whether a virtual GPU stands for a chip, so that a kernel which takes far longer need not be stuck.
    pub is_far_slower: bool,
}

struct Player<'a> {
    capture: &'a Capture,
    process: ProcessId,
    observer: &'a mut dyn Observer,
    probe: Option<&'a mut dyn Probe>,
    options: Options<'a>,
    runtime: Runtime,
    memory: Memory,
    mapped: Mapped,
    streams: Streams,
    launcher: Launcher<'a>,
    buffers: Buffers,
    changes: Changes,
    types: Types,
    stall: Stall,
    entangled: HashSet<DispatchId>,
    /// Whether the run was killed, so that its last events may not be whole.
    is_interrupted: bool,
    unexplained: Option<Unexplained>,
    /// The launches that are to be timed or shown to the probe once they have ended.
    unfinished: Vec<(Operation, Option<Timer>)>,
    /// The operations that set up devices.
    settings: Vec<Operation>,
    /// The last call that launched, its first dispatch, and its last launch.
    launched: Option<(EventId, DispatchId, Launch)>,
    /// The call whose changes to all memory are being watched.
    watched_call: Option<EventId>,
    /// The streams that were to be waited for, and whose kernels first needed what another thread wrote.
    unsynchronised: Vec<Handle>,
    /// Once the last dispatch has run, its call.
    last_call: Option<EventId>,
    /// What the step under way has found to differ.
    differences: Vec<Difference>,
    tally: Tally,
}

/// Bytes that are not as they were in the recording.
pub enum Difference {
    /// A result: something that the program read.
    Result(Box<Divergence>),
    /// A sample of device memory, which the program may never have read.
    Sample(Box<Divergence>),
}

/// What a [`Session::step`] did.
pub enum Stepped {
    /// It repeated this operation, whose GPU work may still be running, and found these differences.
    Played(Box<Operation>, Vec<Difference>),
    /// It had nothing more to repeat.
    Ended(End),
}

/// Why a session has nothing more to repeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Every operation has been repeated.
    Complete,
    /// [`Options::until`] has run, or the probe has seen enough.
    LastDispatch,
    /// The next operation cannot be repeated. [`Tally::stop`] says why.
    Unreplayable,
    /// The recorded run was killed before it had stored the next operation's data.
    CutShort,
    /// An earlier step returned an error.
    Failed,
}

/// The replay of one process, which the caller advances an operation at a time.
///
/// A session loads HIP and takes the recorded addresses for good, so a process can have only one in its life.
pub struct Session<'a> {
    player: Player<'a>,
    operations: Box<dyn Iterator<Item = store::Result<Operation>> + 'a>,
    end: Option<End>,
}

impl<'a> Session<'a> {
    /// Loads HIP and all of the process's code, and reserves its addresses. No operation is repeated yet. The capture
    /// must have passed [`check`](crate::check). A probe looks at memory around launches.
    pub fn start(
        capture: &'a Capture,
        process: ProcessId,
        observer: &'a mut dyn Observer,
        probe: Option<&'a mut dyn Probe>,
        options: Options<'a>,
        alarm: Alarm,
    ) -> Result<Session<'a>> {
        let Prepared { runtime, memory, modules, entangled } = plan::prepare(capture, process)?;
        let watchdog: Option<Watchdog> = options.timeout.map(|limit| Watchdog::start(limit, alarm.give_up));
        let player = Player {
            capture,
            process,
            observer,
            probe,
            runtime,
            memory,
            mapped: Mapped::default(),
            streams: Streams::new(options.is_far_slower),
            launcher: Launcher::new(modules, options.replacements, watchdog),
            buffers: Buffers::default(),
            changes: Changes::default(),
            types: Types::default(),
            stall: Stall::start(alarm, options.timeout.is_none()),
            entangled,
            is_interrupted: capture.problems()?.iter().any(crate::is_interruption),
            unexplained: capture.first_unexplained(process)?,
            unfinished: Vec::new(),
            settings: Vec::new(),
            launched: None,
            watched_call: None,
            unsynchronised: Vec::new(),
            last_call: None,
            differences: Vec::new(),
            tally: Tally::default(),
            options,
        };
        Ok(Session { player, operations: Box::new(Schedule::of(capture, process)?), end: None })
    }

    /// Repeats the next operation, and checks the results that it has. Once a step has returned [`Stepped::Ended`] or
    /// an error, later steps do nothing and return `Ended`.
    pub fn step(&mut self) -> Result<Stepped> {
        let stepped: Result<Stepped> = match self.end {
            Some(end) => Ok(Stepped::Ended(end)),
            None => self.operations.next().transpose().map_err(Error::from).and_then(|next| self.player.take(next)),
        };
        match stepped {
            Ok(Stepped::Played(..)) => {}
            Ok(Stepped::Ended(end)) => self.end = Some(end),
            Err(_) => self.end = Some(End::Failed),
        }
        stepped
    }

    /// Waits for the work that has been launched, and returns the totals. It may be called after any step that gave no
    /// error, and then leaves the later operations out.
    pub fn finish(self) -> Result<Tally> {
        self.player.finish()
    }
}

impl Player<'_> {
    /// Returns why the replay ends here: for a dispatch that no call explains, if there is one, or else for `usual`.
    fn end_before_unexplained(&mut self, usual: End) -> End {
        // A killed program may not have got to write the steps of its last launch.
        let is_refused = |it: &Unexplained| self.last_call.is_none() && !(self.is_interrupted && it.has_call);
        let Some(Unexplained { kernel, .. }) = self.unexplained.take().filter(is_refused) else {
            return if self.last_call.is_some() { End::LastDispatch } else { usual };
        };
        self.tally.stop = Some(format!("{} {kernel}", crate::UNEXPLAINED));
        End::Unreplayable
    }

    /// Repeats the next operation, unless there is none or the replay must end before it.
    fn take(&mut self, next: Option<Operation>) -> Result<Stepped> {
        let Some(operation) = next else { return Ok(Stepped::Ended(self.end_before_unexplained(End::Complete))) };
        // What the last dispatch changed is still checked.
        let is_check: bool = matches!(
            operation.action,
            Action::Step(
                Step::Change(_) | Step::Order(Order::SyncStream | Order::Compare | Order::CompareRange { .. })
            )
        );
        if self.last_call.is_some_and(|call| call != operation.event || !is_check) {
            return Ok(Stepped::Ended(End::LastDispatch));
        }
        if self.unexplained.as_ref().is_some_and(|unexplained| unexplained.at <= operation.at) {
            return Ok(Stepped::Ended(self.end_before_unexplained(End::CutShort)));
        }
        if let Action::Step(Step::Order(Order::Stop(bytes))) = operation.action {
            let message: String = self.capture.stop_message(operation.step, bytes)?;
            self.tally.stop = Some(format!("event {}: {message}", operation.event));
            return Ok(Stepped::Ended(End::Unreplayable));
        }
        let mut data: Data = self.capture.data(DataOwner::Copy(operation.step));
        match self.play(&operation, &mut data) {
            Ok(()) => Ok(Stepped::Played(Box::new(operation), std::mem::take(&mut self.differences))),
            Err(_) if self.is_interrupted && data.is_cut_short() => Ok(Stepped::Ended(End::CutShort)),
            Err(cause) => {
                let name: String = match &operation.action {
                    Action::Launch(launch) => crate::name(launch),
                    Action::Step(Step::Change(_)) if operation.name.is_empty() => "a write of the CPU's".into(),
                    _ => operation.name,
                };
                Err(Error::At { event: operation.event, name, cause: cause.into() })
            }
        }
    }

    /// Waits for the last work, since a fault in that is part of the result.
    fn finish(mut self) -> Result<Tally> {
        self.stall.begin(None);
        let is_idle: bool = self.settle()?;
        // A run is often killed because a kernel does not end.
        self.tally.is_left_running = !is_idle && self.is_interrupted && self.unfinished.is_empty();
        if !is_idle && !self.tally.is_left_running {
            self.stall.suspect(PATIENCE_WHEN_STUCK, WAITS_FOR_MORE);
            self.streams.wait_for_all(&self.runtime)?;
            self.settle()?;
        }
        self.tally.unchecked += self.changes.forget(0..u64::MAX);
        Ok(self.tally)
    }

    fn play(&mut self, operation: &Operation, data: &mut Data) -> Result<()> {
        self.stall.begin(Some(operation));
        self.streams.use_device(&self.runtime, operation.device)?;
        self.runtime.take_time();
        let step: Step = match &operation.action {
            Action::Launch(launch) => {
                self.tally.operations += 1;
                return self.launch(operation, launch);
            }
            Action::Step(step) => *step,
        };
        let checked: Checked = self.repeat(operation, step, data)?;
        self.tally.altered += u64::from(data.is_altered());
        self.count(operation, checked);
        let is_part: bool = match step {
            Step::Order(Order::LaunchEvents(_)) => true,
            Step::Transfer(_) | Step::Virtual(_) => false,
            _ => operation.step != operation.event || operation.name.is_empty(),
        };
        self.tally.operations += u64::from(!is_part);
        if !is_part && self.observer.wants_times() {
            self.observer.timed(operation, self.runtime.take_time());
        }
        Ok(())
    }

    fn count(&mut self, operation: &Operation, checked: Checked) {
        self.tally.count(&checked);
        let Checked::Differs(mut divergence) = checked else { return };
        let is_change: bool = !matches!(operation.action, Action::Step(Step::Transfer(_)));
        let launched = self.launched.as_ref().filter(|launched| is_change && launched.0 == operation.event);
        let writer = |(_, first, last): &(EventId, DispatchId, Launch)| match *first == last.dispatch {
            true => crate::name(last),
            false => format!("dispatches {first} to {}", last.dispatch),
        };
        divergence.writer = divergence.writer.take().or_else(|| launched.map(writer));
        self.differences.push(Difference::Result(divergence));
    }

    fn repeat(&mut self, operation: &Operation, step: Step, data: &mut Data) -> Result<Checked> {
        let runtime = &self.runtime;
        let event = operation.event;
        match step {
            Step::Allocate(allocation) => {
                self.streams.wait_for_users(runtime, operation, &allocation)?;
                self.memory.allocate(runtime, allocation, event, operation.is_async)?
            }
            Step::Alias { host, device, bytes } => self.memory.register(runtime, host, alias(device, bytes), event)?,
            Step::Free { address, waits } => {
                if let Some(span) = self.memory.free(runtime, address, waits)? {
                    self.tally.unchecked += self.changes.forget(span.clone());
                    self.types.forget(span.clone());
                    if !waits {
                        self.streams.freed(operation, span);
                    }
                }
            }
            Step::Virtual(step) => self.mapped.repeat(runtime, &mut self.memory, step, event)?,
            Step::Order(order) => return self.order(operation, order),
            Step::Change(change) => return self.change(change, data),
            Step::Transfer(transfer) => return self.transfer(operation, transfer, data),
            Step::Launch(..) => {}
        }
        Ok(Checked::NoResult)
    }

    fn order(&mut self, operation: &Operation, order: Order) -> Result<Checked> {
        if order == Order::Watch && !self.settle()? {
            return Ok(Checked::NotRecorded);
        }
        let contents = Contents { runtime: &self.runtime, memory: &self.memory };
        let judge = Judge { tolerance: self.options.tolerance, types: &self.types };
        match order {
            Order::Watch => {
                self.watched_call = None;
                self.changes.watch(contents)?;
            }
            Order::Compare => return self.changes.compare(contents, judge),
            Order::WatchRange { address, bytes } => {
                self.changes.watch_range(contents, address..address.saturating_add(bytes))?
            }
            // The recorder's own wait comes before the changes that it then found, and the kernel may need those.
            Order::SyncStream
                if operation.step != operation.event
                    && self.changes.watches(&(0..u64::MAX))
                    && let Ok((stream, _)) = self.streams.of(&self.runtime, operation) =>
            {
                if self.streams.settle_stream(&self.runtime, stream)? {
                    self.stall.idle(Some(StreamKey::of(operation)));
                } else {
                    self.stall.suspect(PATIENCE_WHEN_STUCK, WAITS_FOR_THE_CPU);
                    self.unsynchronised.push(stream);
                }
            }
            Order::CompareRange { address, .. } => {
                self.unsynchronised.drain(..).try_for_each(|stream| self.runtime.wait_for_stream(stream))?;
                let checked: Checked = self.changes.compare_range(contents, address, judge)?;
                let is_counted_later: bool = self.changes.watches_all() && self.watched_call == Some(operation.event);
                return Ok(if is_counted_later { Checked::NoResult } else { checked });
            }
            _ => {
                let is_setting: bool = matches!(order, Order::EnablePeer(_) | Order::SetLimit(..));
                self.settings.extend(is_setting.then(|| operation.clone()));
                self.streams.repeat(&self.runtime, operation, order)?;
                match order {
                    Order::SyncStream => self.stall.idle(Some(StreamKey::of(operation))),
                    Order::SyncDevice if self.streams.has_one_device() => self.stall.idle(None),
                    _ => {}
                }
            }
        }
        Ok(Checked::NoResult)
    }

    fn change(&mut self, mut change: Change, data: &mut Data) -> Result<Checked> {
        if self.options.is_null_device && change.author == Author::GpuOrThread {
            change.author = Author::Gpu;
        }
        // A watched range is compared only after a wait that the recording has as a step.
        let is_watched: bool = self.changes.watches(&(change.address..change.address.saturating_add(1)));
        let is_sure: bool = matches!(change.author, Author::Gpu | Author::GpuOrThread) && is_watched;
        if change.author != Author::Cpu && !is_sure && !self.settle()? {
            self.stall.suspect(PATIENCE_WHEN_STUCK, WAITS_FOR_THE_CPU);
        }
        let contents = Contents { runtime: &self.runtime, memory: &self.memory };
        let judge = Judge { tolerance: self.options.tolerance, types: &self.types };
        let checked: Checked = self.changes.repeat(contents, &change, data, judge)?;
        if change.author != Author::Sample {
            return Ok(checked);
        }
        // Nothing says that the program read these bytes, and they may be a kernel's scratch space.
        self.tally.samples += 1;
        if let Checked::Differs(divergence) = checked {
            self.tally.samples_differing += 1;
            self.differences.push(Difference::Sample(divergence));
        }
        Ok(Checked::NoResult)
    }

    fn transfer(&mut self, operation: &Operation, transfer: Transfer, data: &mut Data) -> Result<Checked> {
        let runtime: &Runtime = &self.runtime;
        let contents = Contents { runtime, memory: &self.memory };
        let (stream, _) = self.streams.of(runtime, operation)?;
        let may_return_early: bool = operation.is_async;
        let pinned: Option<Range<u64>> = transfer::pinned_end(contents, &transfer);
        let is_watched: bool = pinned.as_ref().is_some_and(|span| self.changes.watches(span));
        let is_deferred: bool = match transfer.direction {
            _ if !may_return_early || pinned.is_none() => false,
            Direction::HostToDevice if data.exists()? => !self.streams.settle_stream(runtime, stream)?,
            Direction::HostToDevice => is_watched,
            Direction::DeviceToHost | Direction::HostToHost => !data.exists()?,
            Direction::DeviceToDevice | Direction::Fill => false,
        };
        let judge = Judge { tolerance: self.options.tolerance, types: &self.types };
        let checked: Checked = self.buffers.repeat(contents, Request { transfer, stream, is_deferred, judge }, data)?;
        if let (Source::Memory(src), true) = (transfer.src, self.options.tolerance.needs_types()) {
            let place = |place| self.memory.find(place, transfer.extent).ok().flatten().map(|(place, _)| place);
            if let Some((src, dst)) = place(src).zip(place(transfer.dst).and_then(|dst| dst.span(transfer.extent))) {
                self.types.copied(src.address, dst);
            }
        }
        if is_deferred {
            let is_lost: bool = transfer.direction == Direction::DeviceToHost && !is_watched;
            return Ok(if is_lost { Checked::NotRecorded } else { checked });
        }
        // Later work on other streams may count on a call that waited, or on what the CPU saw arrive.
        let is_idle: bool = match () {
            _ if !may_return_early => runtime.wait_for_stream(stream).map(|()| true)?,
            _ if self.observer.wants_times() || pinned.is_some() && !is_watched => {
                self.streams.settle_stream(runtime, stream)?
            }
            _ => false,
        };
        if is_idle {
            self.stall.idle(Some(StreamKey::of(operation)));
        }
        Ok(checked)
    }
}
