//! Goes through one process's operations in order, on one thread.

mod cut;
mod launch;

use std::collections::HashSet;
use std::ops::Range;
use std::time::Duration;

use hiptracer_model::change::{Author, Change};
use hiptracer_model::{DataOwner, Direction, DispatchId, EventId, Order, ProcessId, Source, Step, Transfer};
use hiptracer_store::{Action, Capture, Data, Launch, Operation, Unexplained};

use crate::alone;
use crate::changes::Changes;
use crate::compare::{Checked, Judge};
use crate::contents::Contents;
use crate::cut::Cutter;
use crate::error::{Error, Result};
use crate::event::{Event, Observer};
use crate::launcher::{Launcher, Timer};
use crate::mapped::Mapped;
use crate::memory::{Memory, alias};
use crate::options::Options;
use crate::plan::{self, Prepared};
use crate::probe::{self, Probe};
use crate::replace::Replacement;
use crate::runtime::{Filler, Handle, Runtime};
use crate::schedule::Schedule;
use crate::stall::Stall;
use crate::streams::{StreamKey, Streams};
use crate::tally::Tally;
use crate::transfer::{self, Buffers, Request};
use crate::types::Types;
use crate::watchdog::Watchdog;

/// A wait for a kernel that has been seen to wait for something else is given up after this long.
const PATIENCE_WHEN_STUCK: Duration = Duration::from_secs(5);
const WAITS_FOR_THE_CPU: &str = "that kernel seems to wait for the CPU, and of the messages that the two exchange with no \
    HIP call in between, a recording has only the last";
const NO_RESULT: &str = "the recording lacks the result of a collective, which had not ended or could not be read";
const HUNG_BEFORE: &str = "that kernel did not finish in the recording either";
const WAITS_FOR_MORE: &str = "that kernel seems to wait for work that comes after the last that is replayed";

/// The replay of one process, which the caller advances an operation at a time.
///
/// A session loads HIP and takes the recorded addresses for good, so a process can have only one in its life.
pub struct Session<'a> {
    capture: &'a Capture,
    process: ProcessId,
    /// Those that are still to be repeated.
    operations: Box<dyn Iterator<Item = Result<Operation>> + 'a>,
    observer: Observer,
    probe: Option<Box<dyn Probe>>,
    cutter: Option<Cutter<'a>>,
    options: &'a Options,
    runtime: Runtime,
    memory: Memory,
    mapped: Mapped,
    streams: Streams,
    launcher: Launcher<'a>,
    buffers: Buffers,
    changes: Changes,
    judge: Judge,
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
    differences: Vec<Event>,
    tally: Tally,
}

impl<'a> Session<'a> {
    /// Loads HIP and all of the process's code, and reserves its addresses. No operation is repeated yet. The capture
    /// must have passed [`check`](crate::check).
    pub fn start(
        capture: &'a Capture,
        process: ProcessId,
        options: &'a Options,
        replacements: &'a [Replacement],
        observer: Observer,
    ) -> Result<Session<'a>> {
        observer.tell(Event::Started);
        let Prepared { runtime, memory, modules, entangled } = plan::prepare(capture, process, options.device)?;
        let watchdog: Option<Watchdog> = options.timeout.map(|limit| Watchdog::start(limit, observer.clone()));
        Ok(Session {
            capture,
            process,
            operations: Box::new(alone::select(
                Schedule::of(capture, process)?,
                options.device,
                &capture.code_objects(process)?,
            )),
            probe: probe::choose(options),
            cutter: options
                .cut
                .as_ref()
                .map(|(what, path)| Cutter::new(capture, process, what, path.as_ref()))
                .transpose()?,
            runtime,
            memory,
            mapped: Mapped::default(),
            streams: Streams::new(options.is_far_slower),
            launcher: Launcher::new(modules, replacements, watchdog),
            buffers: Buffers::default(),
            changes: Changes::default(),
            judge: Judge { tolerance: options.tolerance, types: Types::default() },
            stall: Stall::start(observer.clone(), options.timeout.is_none()),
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
            observer,
        })
    }

    /// Repeats the next operation, tells the observer of the results that differ, and returns the operation. Its GPU
    /// work may still be running. Once a step has returned `None` or an error, later steps do nothing and return `None`.
    pub fn step(&mut self) -> Result<Option<Operation>> {
        let next: Result<Option<Operation>> = self.operations.next().transpose();
        let played: Result<Option<Operation>> = next.and_then(|next| self.take(next));
        match played {
            Ok(Some(_)) => self.differences.drain(..).for_each(|difference| self.observer.tell(difference)),
            _ => (self.operations, self.unexplained) = (Box::new(std::iter::empty()), None),
        }
        played
    }

    /// Ends the replay at the dispatch that no call explains, if there is one, and gives that as the reason.
    fn stop_at_unexplained(&mut self) {
        // A killed program may not have got to write the steps of its last launch.
        let is_refused = |it: &Unexplained| self.last_call.is_none() && !(self.is_interrupted && it.has_call);
        if let Some(Unexplained { kernel, .. }) = self.unexplained.take().filter(is_refused) {
            self.tally.stop = Some(format!("{} {kernel}", crate::UNEXPLAINED));
        }
    }

    /// Repeats the next operation, unless there is none or the replay must end before it.
    fn take(&mut self, next: Option<Operation>) -> Result<Option<Operation>> {
        let is_explained = |next: &Operation| self.unexplained.as_ref().is_none_or(|first| next.at < first.at);
        let Some(operation) = next.filter(is_explained) else {
            self.stop_at_unexplained();
            return Ok(None);
        };
        // What the last dispatch changed is still checked.
        let is_check: bool = matches!(
            operation.action,
            Action::Step(
                Step::Change(_) | Step::Order(Order::SyncStream | Order::Compare | Order::CompareRange { .. })
            )
        );
        if self.last_call.is_some_and(|call| call != operation.event || !is_check) {
            return Ok(None);
        }
        if let Action::Step(Step::Order(Order::Stop(bytes))) = operation.action {
            let message: String = self.capture.stop_message(operation.step, bytes)?;
            self.tally.stop = Some(format!("event {}: {message}", operation.event));
            return Ok(None);
        }
        if !self.cut_before(&operation)? {
            return Ok(None);
        }
        let mut data: Data = self.capture.data(DataOwner::Copy(operation.step));
        if let Action::Step(Step::Transfer(transfer)) = operation.action
            && transfer.is_from_peers()
        {
            if !self.is_interrupted && !data.exists()? {
                self.tally.stop = Some(format!("event {}: {NO_RESULT}", operation.event));
                return Ok(None);
            }
            self.tally.from_peers += if data.exists()? { transfer.bytes() } else { 0 };
        }
        match self.play(&operation, &mut data) {
            Ok(()) => Ok(Some(operation)),
            Err(_) if self.is_interrupted && data.is_cut_short() => Ok(None),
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

    /// Waits for the work that has been launched, since a fault in that is part of the result, and returns the totals.
    /// It may be called after any step that gave no error, and then leaves the later operations out.
    pub fn finish(mut self) -> Result<Tally> {
        self.stall.begin(None);
        let is_idle: bool = self.settle()?;
        // A run is often killed because a kernel does not end. It is waited for only if the user has said how long.
        let may_be_left: bool = self.is_interrupted && self.unfinished.is_empty() && !self.launcher.has_time_limit();
        self.tally.is_left_running = !is_idle && may_be_left;
        if !is_idle && !self.tally.is_left_running {
            let has_hung: bool = self.launched.as_ref().is_some_and(|(.., last)| last.time.is_none());
            self.stall.suspect(PATIENCE_WHEN_STUCK, if has_hung { HUNG_BEFORE } else { WAITS_FOR_MORE });
            self.streams.wait_for_all(&self.runtime)?;
            self.settle()?;
        }
        self.finish_cut()?;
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
        if !is_part {
            self.tell_time(operation, self.runtime.take_time());
        }
        Ok(())
    }

    fn tell_time(&self, operation: &Operation, time: Duration) {
        if self.options.times {
            self.observer.tell(Event::Timed { event: operation.event, name: operation.name.clone(), time });
        }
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
        self.differences.push(Event::Diverged { event: operation.event, name: operation.name.clone(), divergence });
    }

    fn repeat(&mut self, operation: &Operation, step: Step, data: &mut Data) -> Result<Checked> {
        let runtime = &self.runtime;
        let event = operation.event;
        match step {
            Step::Allocate(allocation) => {
                self.streams.wait_for_users(runtime, operation, &allocation)?;
                let filler: Filler = self.streams.filler(runtime)?;
                self.memory.allocate(runtime, allocation, event, operation.is_async, filler)?
            }
            Step::Alias { host, device, bytes } => self.memory.register(runtime, host, alias(device, bytes), event)?,
            Step::Free { address, waits } => {
                if let Some(span) = self.memory.free(runtime, address, waits)? {
                    self.tally.unchecked += self.changes.forget(span.clone());
                    self.judge.types.forget(span.clone());
                    if !waits {
                        self.streams.freed(operation, span);
                    }
                }
            }
            Step::Virtual(step) => self.mapped.repeat(runtime, &mut self.memory, step, event)?,
            Step::Order(order) => return self.order(operation, order),
            Step::Change(change) => return self.change(event, change, data),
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
        match order {
            Order::Watch => {
                self.watched_call = None;
                self.changes.watch(contents)?;
            }
            Order::Compare => return self.changes.compare(contents, &self.judge),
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
                let checked: Checked = self.changes.compare_range(contents, address, &self.judge)?;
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

    fn change(&mut self, event: EventId, mut change: Change, data: &mut Data) -> Result<Checked> {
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
        let checked: Checked = self.changes.repeat(contents, &change, data, &self.judge)?;
        if change.author != Author::Sample {
            return Ok(checked);
        }
        // Nothing says that the program read these bytes, and they may be a kernel's scratch space.
        self.tally.samples += 1;
        if let Checked::Differs(divergence) = checked {
            self.tally.samples_differing += 1;
            self.differences.push(Event::SampleDiffers { event, divergence });
        }
        Ok(Checked::NoResult)
    }

    fn transfer(&mut self, operation: &Operation, transfer: Transfer, data: &mut Data) -> Result<Checked> {
        let runtime: &Runtime = &self.runtime;
        let contents = Contents { runtime, memory: &self.memory };
        let (stream, _) = self.streams.of(runtime, operation)?;
        let pinned: Option<Range<u64>> = transfer::pinned_end(contents, &transfer);
        let is_watched: bool = pinned.as_ref().is_some_and(|span| self.changes.watches(span));
        let is_deferred: bool = match transfer.direction {
            _ if !operation.is_async || pinned.is_none() => false,
            Direction::HostToDevice if data.exists()? => !self.streams.settle_stream(runtime, stream)?,
            Direction::HostToDevice => is_watched,
            Direction::DeviceToHost | Direction::HostToHost => !data.exists()?,
            Direction::DeviceToDevice | Direction::Fill => false,
        };
        let request = Request { transfer, stream, is_deferred, judge: &self.judge };
        let checked: Checked = self.buffers.repeat(contents, request, data)?;
        if let (Source::Memory(src), true) = (transfer.src, self.options.tolerance.needs_types()) {
            let place = |place| self.memory.place(place, transfer.extent).ok().flatten();
            if let Some((src, dst)) = place(src).zip(place(transfer.dst).and_then(|dst| dst.span(transfer.extent))) {
                self.judge.types.copied(src.address, dst);
            }
        }
        if is_deferred {
            let is_lost: bool = transfer.direction == Direction::DeviceToHost && !is_watched;
            return Ok(if is_lost { Checked::NotRecorded } else { checked });
        }
        // Later work on other streams may count on a call that waited, or on what the CPU saw arrive.
        let is_idle: bool = match () {
            _ if !operation.is_async => runtime.wait_for_stream(stream).map(|()| true)?,
            _ if self.options.times || pinned.is_some() && !is_watched => {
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
