//! Goes through one process's operations in order, on one thread.

use std::collections::HashMap;
use std::time::Duration;

use hiptracer_model::change::Author;
use hiptracer_model::{
    Code, CodeId, DataOwner, DispatchId, EventId, LaunchMode, Order, ProcessId, QUIET_RANGE, Step, Virtual,
};
use hiptracer_rocm::roles::is_async;
use hiptracer_store::{self as store, Action, Capture, Data, Launch, Operation};

use crate::changes::Changes;
use crate::compare::{Checked, Divergence, Tolerance};
use crate::contents::Contents;
use crate::error::{Error, Result};
use crate::launcher::Launcher;
use crate::mapped::Mapped;
use crate::memory::{Memory, alias};
use crate::modules::Modules;
use crate::probe::{Probe, Scene};
use crate::replace::Replacement;
use crate::runtime::Runtime;
use crate::schedule::Schedule;
use crate::streams::Streams;
use crate::transfer::{self, Buffers};
use crate::watchdog::{Timeout, Watchdog};

/// Hears of a replay as it goes.
pub trait Observer {
    /// Whether each operation is to be waited for and timed.
    fn wants_times(&self) -> bool;
    /// An operation took this long: a kernel on the GPU's clock, and anything else in HIP's calls.
    fn timed(&mut self, operation: &Operation, time: Duration);
    /// A result differs from the recording.
    fn diverged(&mut self, operation: &Operation, divergence: &Divergence);
    /// This launch is about to run alone, or with `None` it has. A fault, which ends the process, would be its own.
    fn running(&mut self, _launch: Option<&Launch>) {}
}

/// What a replay is to do besides.
#[derive(Default)]
pub struct Options<'a> {
    /// The last dispatch to run.
    pub until: Option<DispatchId>,
    /// How results are compared, if not bit for bit.
    pub tolerance: Option<Tolerance>,
    /// Whether each kernel is waited for and timed.
    pub kernel_times: bool,
    /// A limit on each dispatch.
    pub timeout: Option<Timeout>,
    /// New code for kernels.
    pub replacements: &'a [Replacement],
    /// What looks at memory around launches.
    pub probe: Option<&'a mut dyn Probe>,
}

/// What a replay did and found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Operations repeated.
    pub operations: u64,
    /// Of those, launches.
    pub launches: u64,
    /// Results compared with the recording.
    pub checked: u64,
    /// Of those, the ones that differ.
    pub diverged: u64,
    /// Of those compared, the ones that differ within the tolerance.
    pub tolerated: u64,
    /// Results that the recording does not have for certain.
    pub unchecked: u64,
    /// Changes that a kernel may have made, which none made here, and which were written as the CPU's.
    pub assumed: u64,
    /// Copies whose stored bytes do not match their checksums.
    pub altered: u64,
}

struct Player<'a> {
    capture: &'a Capture,
    process: ProcessId,
    observer: &'a mut dyn Observer,
    options: Options<'a>,
    runtime: Runtime,
    memory: Memory,
    mapped: Mapped,
    streams: Streams,
    launcher: Launcher<'a>,
    buffers: Buffers,
    changes: Changes,
    /// The operations that set up devices.
    settings: Vec<Operation>,
    /// The last call that launched, its first dispatch, and its last launch.
    launched: Option<(EventId, DispatchId, Launch)>,
    /// Once the last dispatch has run, its call.
    last_call: Option<EventId>,
    tally: Tally,
}

/// Why the operations were not all gone through.
enum Halt {
    Done,
    Failed(Error),
}

impl From<store::Error> for Halt {
    fn from(error: store::Error) -> Halt {
        Halt::Failed(error.into())
    }
}

/// Replays one process of a capture that has passed [`check`](crate::check).
pub fn replay(capture: &Capture, process: ProcessId, observer: &mut dyn Observer) -> Result<Tally> {
    replay_with(capture, process, observer, Options::default())
}

/// Starts the runtime with all code loaded, and with room kept for all memory.
fn prepare(capture: &Capture, process: ProcessId) -> Result<(Runtime, Memory, Modules)> {
    let (mut memory, mut cooperative): (Memory, HashMap<CodeId, String>) = Default::default();
    let code: Vec<Code> = capture.code_objects(process)?;
    let mut ends: Vec<u64> = code.iter().map(|code| code.address.saturating_add(code.span)).collect();
    capture.operations(process, |operation| {
        match operation.action {
            Action::Step(Step::Allocate(allocation)) => memory.plan(&allocation)?,
            Action::Step(Step::Order(Order::CoarseGrain(address))) => memory.plan_coarse(address),
            Action::Step(Step::Alias { device, bytes, .. }) => memory.plan(&alias(device, bytes))?,
            Action::Step(Step::Virtual(Virtual::Reserve { address, bytes })) => {
                ends.push(address.saturating_add(bytes))
            }
            Action::Launch(launch) if launch.mode != LaunchMode::Plain => {
                _ = cooperative.insert(launch.code, launch.kernel)
            }
            _ => {}
        }
        Ok::<(), Error>(())
    })?;
    memory.reserve()?;
    let highest: u64 = memory.ends().chain(ends).filter(|end| QUIET_RANGE.contains(end)).max().unwrap_or(0);
    let runtime = Runtime::start(highest, capture.runtime(process)?.and_then(|recorded| recorded.release))?;
    // No two had the same address, so all can be there from the start.
    let mut modules: Modules = Modules::default();
    for code in &code {
        modules.load(&runtime, capture, code, cooperative.get(&code.id).map(String::as_str), &mut memory)?;
    }
    Ok((runtime, memory, modules))
}

/// Does as [`replay`], and more.
pub fn replay_with<'a>(
    capture: &'a Capture,
    process: ProcessId,
    observer: &'a mut dyn Observer,
    options: Options<'a>,
) -> Result<Tally> {
    let (runtime, memory, modules) = prepare(capture, process)?;
    let launcher: Launcher = Launcher::new(modules, options.replacements, options.timeout.map(Watchdog::start));
    let (mapped, streams, buffers, changes, settings, launched, last_call, tally) = Default::default();
    #[rustfmt::skip]
    let mut player: Player = Player {
        capture, process, observer, options, runtime, memory, mapped, streams, launcher, buffers, changes, settings,
        launched, last_call, tally,
    };
    let mut schedule: Schedule = Schedule::default();
    let played = capture.operations(process, |operation| {
        std::iter::from_fn(|| schedule.due(operation.at)).try_for_each(|due| player.take(due))?;
        schedule.admit(operation).map_or(Ok(()), |operation| player.take(operation))
    });
    if let Err(Halt::Failed(error)) =
        played.and_then(|()| std::iter::from_fn(|| schedule.due(i64::MAX)).try_for_each(|due| player.take(due)))
    {
        return Err(error);
    }
    // A fault in the last kernel is part of the result.
    player.streams.wait_for_all(&player.runtime)?;
    Ok(player.tally)
}

impl Player<'_> {
    fn take(&mut self, operation: Operation) -> std::result::Result<(), Halt> {
        // What the last dispatch changed is still checked.
        let is_check: bool =
            matches!(operation.action, Action::Step(Step::Change(_) | Step::Order(Order::SyncStream | Order::Compare)));
        if self.last_call.is_some_and(|call| call != operation.event || !is_check) {
            return Err(Halt::Done);
        }
        self.play(&operation).map_err(|cause| {
            let name: String = match &operation.action {
                Action::Launch(launch) => crate::name(launch),
                Action::Step(Step::Change(_)) if operation.name.is_empty() => "a write of the CPU's".into(),
                _ => operation.name,
            };
            Halt::Failed(Error::At { event: operation.event, name, cause: cause.into() })
        })
    }

    fn play(&mut self, operation: &Operation) -> Result<()> {
        self.streams.use_device(&self.runtime, operation.device)?;
        self.runtime.take_time();
        let kernel_time: Option<Duration> = match &operation.action {
            Action::Launch(launch) => self.launch(operation, launch)?,
            Action::Step(step) => {
                let mut data: Data = self.capture.data(DataOwner::Copy(operation.step));
                let checked: Checked = self.step(operation, *step, &mut data)?;
                self.tally.altered += u64::from(data.is_altered());
                self.count(operation, checked);
                None
            }
        };
        let is_part: bool = match operation.action {
            Action::Step(Step::Order(Order::LaunchEvents(_))) => true,
            Action::Step(Step::Transfer(_) | Step::Virtual(_)) | Action::Launch(_) => false,
            Action::Step(_) => operation.step != operation.event || operation.name.is_empty(),
        };
        self.tally.operations += u64::from(!is_part);
        match kernel_time {
            Some(time) if self.options.kernel_times => self.observer.timed(operation, time),
            _ if !is_part && self.observer.wants_times() => {
                self.observer.timed(operation, kernel_time.unwrap_or_else(|| self.runtime.take_time()));
            }
            _ => {}
        }
        Ok(())
    }

    fn count(&mut self, operation: &Operation, checked: Checked) {
        self.tally.checked +=
            u64::from(!matches!(checked, Checked::NoResult | Checked::NotRecorded | Checked::Assumed));
        match checked {
            Checked::NoResult | Checked::Matches => {}
            Checked::NotRecorded => self.tally.unchecked += 1,
            Checked::Assumed => self.tally.assumed += 1,
            Checked::Tolerated => self.tally.tolerated += 1,
            Checked::Differs(mut divergence) => {
                let is_change: bool = !matches!(operation.action, Action::Step(Step::Transfer(_)));
                divergence.writer =
                    self.launched.as_ref().filter(|launched| is_change && launched.0 == operation.event).map(
                        |(_, first, last)| {
                            if *first == last.dispatch {
                                crate::name(last)
                            } else {
                                format!("dispatches {first} to {}", last.dispatch)
                            }
                        },
                    );
                self.tally.diverged += 1;
                self.observer.diverged(operation, &divergence);
            }
        }
    }

    fn step(&mut self, operation: &Operation, step: Step, data: &mut Data) -> Result<Checked> {
        let (runtime, event, tolerance) = (&self.runtime, operation.event, self.options.tolerance);
        let contents: Contents = Contents { runtime, memory: &self.memory };
        match step {
            Step::Allocate(allocation) => {
                self.streams.wait_for_users(runtime, operation, &allocation)?;
                self.memory.allocate(runtime, allocation, event, is_async(&operation.name))?
            }
            Step::Alias { host, device, bytes } => self.memory.register(runtime, host, alias(device, bytes), event)?,
            Step::Free { address, waits } => {
                self.memory
                    .at(address)
                    .filter(|_| !waits)
                    .into_iter()
                    .for_each(|block| self.streams.freed(operation, block.span()));
                self.memory.free(runtime, address, waits)?;
            }
            Step::Virtual(step) => self.mapped.repeat(runtime, &mut self.memory, step, event)?,
            Step::Order(Order::Watch) => {
                self.streams.wait_for_all(runtime).and_then(|()| self.changes.watch(contents))?
            }
            Step::Order(Order::Compare) => return self.changes.compare(contents, tolerance),
            Step::Order(order) => {
                self.settings
                    .extend(matches!(order, Order::EnablePeer(_) | Order::SetLimit(..)).then(|| operation.clone()));
                self.streams.repeat(runtime, operation, order)?;
            }
            Step::Change(change) => {
                if change.author != Author::Cpu {
                    self.streams.settle(runtime)?;
                }
                return self.changes.repeat(contents, &change, data, tolerance);
            }
            Step::Transfer(transfer) => {
                let (stream, _) = self.streams.of(runtime, operation)?;
                let checked: Checked = self.buffers.repeat(contents, &transfer, stream, data, tolerance)?;
                // Later work on other streams may count on a call that waited, or on what the CPU saw arrive.
                let is_seen: bool = transfer::pinned(contents, transfer.dst, transfer.extent).is_some();
                if self.observer.wants_times() || !is_async(&operation.name) || is_seen {
                    runtime.wait_for_stream(stream)?;
                }
                return Ok(checked);
            }
            Step::Launch(..) => {}
        }
        Ok(Checked::NoResult)
    }

    /// Shows the probe the memory before a launch or after it, and says whether it has seen enough.
    fn show(&mut self, operation: &Operation, launch: &Launch, is_after: bool) -> Result<bool> {
        let Some(probe) = self.options.probe.as_mut().filter(|probe| probe.wants(launch)) else { return Ok(false) };
        if let LaunchMode::MultiDevice(_) = launch.mode {
            return Err(Error::Unsupported("looking at one part of a launch on several devices"));
        }
        self.streams.wait_for_all(&self.runtime)?;
        let scene: Scene = Scene {
            capture: self.capture,
            process: self.process,
            contents: Contents { runtime: &self.runtime, memory: &self.memory },
            operation,
            launch,
            kernel: &self.launcher.modules.function(&self.runtime, launch)?.1,
            settings: &self.settings,
        };
        if is_after { probe.after(&scene) } else { probe.before(&scene).map(|()| false) }
    }

    /// Returns the kernel's time, if that is wanted.
    fn launch(&mut self, operation: &Operation, launch: &Launch) -> Result<Option<Duration>> {
        self.streams.use_device(&self.runtime, self.launcher.modules.of(launch)?.device)?;
        self.show(operation, launch, false)?;
        let timed: bool = self.options.kernel_times || self.observer.wants_times();
        // One that did not finish in the recording may have faulted.
        let alone: bool = timed || launch.time.is_none() || self.launcher.is_replaced(launch);
        if alone && self.streams.settle(&self.runtime)? {
            self.observer.running(Some(launch));
        }
        self.runtime.use_device(operation.device)?;
        let stream = self.streams.of(&self.runtime, operation)?;
        let time: Option<Duration> = self.launcher.launch(&self.runtime, &self.memory, launch, stream, timed)?;
        self.streams.launched(launch);
        if alone && self.streams.settle(&self.runtime)? {
            self.observer.running(None);
        }
        let first = self
            .launched
            .take()
            .filter(|launched| launched.0 == operation.event)
            .map_or(launch.dispatch, |launched| launched.1);
        self.launched =
            Some((operation.event, first, Launch { arguments: Vec::new(), kernel: launch.kernel.clone(), ..*launch }));
        self.tally.launches += 1;
        if self.show(operation, launch, true)? || self.options.until == Some(launch.dispatch) {
            self.last_call = Some(operation.event);
        }
        Ok(time)
    }
}
