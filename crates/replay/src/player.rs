//! Goes through one process's operations in order, on one thread.

use std::collections::HashMap;
use std::time::Duration;

use hiptracer_model::{Code, DataOwner, Device, HipEvent, Order, ProcessId, QUIET_RANGE, Step, Stream, ThreadId};
use hiptracer_rocm::hip::{STREAM_LEGACY, STREAM_PER_THREAD};
use hiptracer_store::{Action, Capture, Launch, Operation};

use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::modules::Modules;
use crate::runtime::{Handle, Runtime};
use crate::transfer::{Buffers, Checked, Divergence};

/// Hears of a replay as it goes.
pub trait Observer {
    /// Whether each operation is to be waited for and timed.
    fn wants_times(&self) -> bool;
    /// An operation took this long: a kernel on the GPU's clock, and anything else in HIP's calls.
    fn timed(&mut self, operation: &Operation, time: Duration);
    /// A download differs from the recording.
    fn diverged(&mut self, operation: &Operation, divergence: &Divergence);
}

/// What a replay did and found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Operations repeated.
    pub operations: u64,
    /// Of those, launches.
    pub launches: u64,
    /// Downloads compared with the recording.
    pub checked: u64,
    /// Of those, the ones that differ.
    pub diverged: u64,
    /// Downloads that the program ended before it had.
    pub unchecked: u64,
    /// Copies whose stored bytes do not match their checksums.
    pub altered: u64,
}

struct Player<'a> {
    capture: &'a Capture,
    observer: &'a mut dyn Observer,
    runtime: Runtime,
    memory: Memory,
    modules: Modules,
    buffers: Buffers,
    streams: HashMap<Stream, Handle>,
    thread_streams: HashMap<(ThreadId, Device), Handle>,
    events: HashMap<HipEvent, Handle>,
    used: Vec<Device>,
    tally: Tally,
}

/// Replays one process of a capture that has passed [`check`](crate::check).
pub fn replay(capture: &Capture, process: ProcessId, observer: &mut dyn Observer) -> Result<Tally> {
    let mut memory: Memory = Memory::default();
    capture.operations(process, |operation| match operation.action {
        Action::Step(Step::Allocate(allocation)) => memory.plan(&allocation),
        _ => Ok(()),
    })?;
    let code: Vec<Code> = capture.code_objects(process)?;
    let ends = memory.ends().chain(code.iter().map(|code| code.address.saturating_add(code.span)));
    let runtime: Runtime = Runtime::start(ends.filter(|end| QUIET_RANGE.contains(end)).max().unwrap_or(0))?;
    // No two had the same address, so all can be there from the start.
    let mut modules: Modules = Modules::default();
    code.iter().try_for_each(|code| modules.load(&runtime, capture, code, &mut memory))?;

    let (buffers, streams, thread_streams, events, used, tally) = Default::default();
    let mut player =
        Player { capture, observer, runtime, memory, modules, buffers, streams, thread_streams, events, used, tally };
    capture.operations(process, |operation| {
        player.play(&operation).map_err(|cause| Error::At {
            event: operation.event,
            name: operation.name,
            cause: cause.into(),
        })
    })?;
    // A fault in the last kernel is part of the result.
    player
        .used
        .iter()
        .try_for_each(|&device| player.runtime.use_device(device).and_then(|()| player.runtime.wait_for_device()))?;
    Ok(player.tally)
}

impl Player<'_> {
    fn play(&mut self, operation: &Operation) -> Result<()> {
        self.runtime.use_device(operation.device)?;
        if !self.used.contains(&operation.device) {
            self.used.push(operation.device);
        }
        self.runtime.take_time();
        let is_async: bool = operation.name.contains("Async");
        let mut kernel_time: Option<Duration> = None;
        match &operation.action {
            Action::Launch(launch) => kernel_time = self.launch(operation, launch)?,
            Action::Step(Step::Allocate(allocation)) => self.memory.allocate(&self.runtime, *allocation, is_async)?,
            Action::Step(Step::Free { address, waits }) => self.memory.free(&self.runtime, *address, *waits)?,
            Action::Step(Step::Order(order)) => self.order(operation, *order)?,
            Action::Step(Step::Transfer(transfer)) => {
                let (stream, mut data) = (self.stream(operation)?, self.capture.data(DataOwner::Copy(operation.event)));
                match self.buffers.repeat(&self.runtime, &self.memory, transfer, stream, &mut data)? {
                    Checked::NoResult => {}
                    Checked::NotRecorded => self.tally.unchecked += 1,
                    Checked::Matches => self.tally.checked += 1,
                    Checked::Differs(divergence) => {
                        (self.tally.checked, self.tally.diverged) = (self.tally.checked + 1, self.tally.diverged + 1);
                        self.observer.diverged(operation, &divergence);
                    }
                }
                self.tally.altered += u64::from(data.is_altered());
                // Later work on other streams may count on a call that waited.
                if self.observer.wants_times() || !is_async {
                    self.runtime.wait_for_stream(stream)?;
                }
            }
        }
        // These are the second half of a launch.
        if matches!(operation.action, Action::Step(Step::Order(Order::LaunchEvents(_)))) {
            return Ok(());
        }
        self.tally.operations += 1;
        if self.observer.wants_times() {
            self.observer.timed(operation, kernel_time.unwrap_or_else(|| self.runtime.take_time()));
        }
        Ok(())
    }

    /// Returns the kernel's time, if that is wanted.
    fn launch(&mut self, operation: &Operation, launch: &Launch) -> Result<Option<Duration>> {
        let (function, stream) = (self.modules.function(&self.runtime, launch)?, self.stream(operation)?);
        self.tally.launches += 1;
        if !self.observer.wants_times() {
            return self.runtime.launch(function, launch, stream, Default::default()).map(|()| None);
        }
        let events: [Handle; 2] = [self.runtime.create_event(0)?, self.runtime.create_event(0)?];
        self.runtime.launch(function, launch, stream, events)?;
        self.runtime.wait_for_stream(stream)?;
        let time: Duration = self.runtime.between(events)?;
        events.into_iter().try_for_each(|event| self.runtime.destroy_event(event)).map(|()| Some(time))
    }

    fn stream(&mut self, operation: &Operation) -> Result<Handle> {
        let own: (ThreadId, Device) = (operation.thread, operation.device);
        match operation.stream {
            Stream(0 | STREAM_LEGACY) => Ok(Handle::default()),
            Stream(STREAM_PER_THREAD) => match self.thread_streams.get(&own) {
                Some(&stream) => Ok(stream),
                None => Ok(*self.thread_streams.entry(own).or_insert(self.runtime.create_stream(0, 0)?)),
            },
            stream => self.streams.get(&stream).copied().ok_or_else(|| Error::Unknown(format!("the stream {stream}"))),
        }
    }

    fn event(&self, event: HipEvent) -> Result<Handle> {
        self.events.get(&event).copied().ok_or_else(|| Error::Unknown(format!("the event {event}")))
    }

    fn order(&mut self, operation: &Operation, order: Order) -> Result<()> {
        let creates: bool = matches!(order, Order::CreateStream { .. });
        let stream: Handle = if creates { Handle::default() } else { self.stream(operation)? };
        let runtime: &Runtime = &self.runtime;
        match order {
            Order::CreateStream { flags, priority } => {
                runtime.create_stream(flags, priority).map(|handle| _ = self.streams.insert(operation.stream, handle))
            }
            Order::DestroyStream => {
                self.streams.remove(&operation.stream).map_or(Ok(()), |stream| runtime.destroy_stream(stream))
            }
            Order::SyncStream => runtime.wait_for_stream(stream),
            Order::SyncDevice => runtime.wait_for_device(),
            Order::CreateEvent(event, flags) => {
                runtime.create_event(flags).map(|handle| _ = self.events.insert(event, handle))
            }
            Order::DestroyEvent(event) => {
                self.events.remove(&event).map_or(Ok(()), |event| runtime.destroy_event(event))
            }
            Order::RecordEvent(event) => runtime.record_event(self.event(event)?, stream),
            Order::SyncEvent(event) => runtime.wait_for_event(self.event(event)?),
            Order::WaitEvent(event) => runtime.stream_wait_event(stream, self.event(event)?),
            Order::LaunchEvents(events) => {
                let mut given = events.into_iter().filter(|&event| event != HipEvent(0));
                given.try_for_each(|event| runtime.record_event(self.event(event)?, stream))
            }
            Order::EnablePeer(peer) => runtime.enable_peer(peer),
            Order::SetLimit(limit, bytes) => runtime.set_limit(limit, bytes),
        }
    }
}
