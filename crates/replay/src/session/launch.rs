//! Launches, and what is done around them: timing, probes, and the comparison of a new build with the original.
//!
//! A kernel that is timed or probed runs alone where it can. One that waits for a later launch is shown to the probe
//! when both have ended, and is not timed.
//!
//! At each launch of a replaced kernel, the original runs first. Its writes are undone, the new build runs on the same
//! memory, and the two are compared. So a wrong build is found even if the program read nothing back.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hiptracer_model::{Device, LaunchMode};
use hiptracer_store::{Action, Launch, Operation};

use super::Session;
use crate::compare::{Checked, Comparison};
use crate::contents::Contents;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::footprint::{Footprint, Plan};
use crate::launcher::Timer;
use crate::memory::Reach;
use crate::probe::Scene;
use crate::signature::{Pointer, Signature};
use crate::streams::StreamKey;

/// A new build is checked not to write any allocation of up to this size that it should only read. Of a larger one,
/// only what lies just after its pointers is checked.
const READ_ONLY_BYTES: u64 = 64 << 20;
/// A new build is given up on after this long, beyond this many times what the original took.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWDOWN: u32 = 100;
const NEVER_ENDS: &str = "the original ended long before on the same inputs, so the new build seems never to end";

impl Session<'_> {
    /// Lets the GPUs get as far as they can, and says whether they are idle. If so, finishes with the launches that
    /// were waiting for that.
    pub(super) fn settle(&mut self) -> Result<bool> {
        if !self.streams.settle(&self.runtime)? {
            return Ok(false);
        }
        self.stall.idle(None);
        for (operation, timer) in std::mem::take(&mut self.unfinished) {
            let Action::Launch(launch) = &operation.action else { continue };
            if let Some(timer) = timer {
                let time: Duration = timer.read(&self.runtime)?;
                self.observer.tell(Event::KernelTimed { kernel: launch.kernel.clone(), time, recorded: launch.time });
                self.tell_time(&operation, time);
            }
            if self.last_call.is_none() && self.show(&operation, launch, true)? {
                self.last_call = self.launched.as_ref().map(|launched| launched.0);
            }
        }
        Ok(true)
    }

    fn signature(&mut self, launch: &Launch) -> Result<Rc<Signature>> {
        Ok(self.launcher.modules.function(&self.runtime, launch)?.1.clone())
    }

    fn pointers(&mut self, launch: &Launch) -> Result<Vec<Pointer>> {
        Ok(self.signature(launch)?.pointers(&launch.arguments, |address| Some(self.memory.at(address)?.span())))
    }

    /// Shows the probe the memory before a launch or after it, and says whether it has seen enough.
    fn show(&mut self, operation: &Operation, launch: &Launch, is_after: bool) -> Result<bool> {
        if !self.probe.as_ref().is_some_and(|probe| probe.wants(launch)) {
            return Ok(false);
        }
        if let LaunchMode::MultiDevice(_) = launch.mode {
            return Err(Error::Unsupported("looking at one part of a launch on several devices"));
        }
        let signature: Rc<Signature> = self.signature(launch)?;
        let scene = Scene {
            capture: self.capture,
            process: self.process,
            contents: Contents { runtime: &self.runtime, memory: &self.memory },
            operation,
            launch,
            signature: &signature,
            settings: &self.settings,
            options: self.options,
            observer: &self.observer,
        };
        let Some(probe) = &mut self.probe else { return Ok(false) };
        if is_after { probe.after(&scene, &mut self.tally) } else { probe.before(&scene).map(|()| false) }
    }

    fn enqueue(
        &mut self,
        operation: &Operation,
        launch: &Launch,
        replaces: bool,
        timed: bool,
    ) -> Result<Option<Timer>> {
        let contents @ Contents { runtime, .. } = Contents { runtime: &self.runtime, memory: &self.memory };
        runtime.use_device(operation.device)?;
        let (stream, device) = self.streams.of(runtime, operation)?;
        let is_entangled: bool = self.entangled.contains(&launch.dispatch);
        self.streams.launched(launch, is_entangled);
        self.stall.launched(StreamKey::of(operation), launch, is_entangled);
        runtime.use_device(device)?;
        let own: Device = self.launcher.modules.of(launch)?.device;
        if own == device {
            return self.launcher.launch(contents, launch, stream, replaces, timed);
        }
        // A graph's kernel may be on another device than the stream that the graph is launched on.
        runtime.wait_for_stream(stream)?;
        let stream = runtime.use_device(own).and_then(|()| runtime.own_stream())?;
        let timer: Option<Timer> = self.launcher.launch(contents, launch, stream, replaces, timed)?;
        runtime.wait_for_stream(stream).map(|()| timer)
    }

    /// Whether a new build and its original both use an address. Each has its own variables that are not global.
    fn is_common(&self, address: u64) -> bool {
        self.memory.at(address).is_some_and(|block| block.reach != Reach::Hsa)
    }

    /// Runs the original of a replaced kernel, and takes back what it wrote. Gives nothing if it cannot end by itself.
    fn run_original(&mut self, operation: &Operation, launch: &Launch) -> Result<Option<Original>> {
        let plan = Plan::new(launch, self.pointers(launch)?);
        let plan = Plan { small: plan.small.max(READ_ONLY_BYTES), takes_neighbours: true, ..plan };
        let footprint: Footprint = plan.take(Contents { runtime: &self.runtime, memory: &self.memory })?;
        let began = Instant::now();
        self.enqueue(operation, launch, false, false)?;
        if !self.settle()? {
            return Ok(None);
        }
        let time: Duration = began.elapsed();
        let contents = Contents { runtime: &self.runtime, memory: &self.memory };
        let mut left: BTreeMap<u64, Vec<u8>> = BTreeMap::new();
        for piece in footprint.written(contents)?.into_iter().filter(|piece| self.is_common(piece.address)) {
            contents.write(piece.address, &piece.before)?;
            left.insert(piece.address, piece.after);
        }
        Ok(Some(Original { footprint, left, time }))
    }

    /// Compares all that a new build can reach with what its original left there.
    fn compare_with(&mut self, operation: &Operation, launch: &Launch, mut original: Original) -> Result<()> {
        let contents = Contents { runtime: &self.runtime, memory: &self.memory };
        let mut comparison = Comparison::new(&self.judge);
        let has_result: bool = !original.left.is_empty();
        let mut current: Option<u64> = None;
        let mut earlier_bytes: u64 = 0;
        for span in original.footprint.spans().filter(|span| self.is_common(span.start)) {
            let expected: Vec<u8> =
                original.left.remove(&span.start).unwrap_or_else(|| original.footprint.before(span.clone()));
            let block: Option<u64> = self.memory.at(span.start).map(|block| block.allocation.address);
            // A difference is told of within its own allocation.
            if current != block {
                if comparison.differs() {
                    break;
                }
                earlier_bytes += comparison.restart();
                current = block;
            }
            comparison.add(span.start, &expected, &contents.of(span)?);
        }
        let checked: Checked = match comparison.finish(|address| self.memory.name(address)) {
            Checked::Matches(bytes) if !has_result => Checked::Unchanged(bytes),
            Checked::Differs(mut divergence) => {
                divergence.writer = Some(format!("the new build in {}", crate::name(launch)));
                Checked::Differs(divergence)
            }
            checked => checked,
        };
        self.tally.bytes += earlier_bytes;
        self.tally.replaced += 1;
        self.count(operation, checked);
        Ok(())
    }

    pub(super) fn launch(&mut self, operation: &Operation, launch: &Launch) -> Result<()> {
        self.streams.use_device(&self.runtime, self.launcher.modules.of(launch)?.device)?;
        if *self.watched_call.get_or_insert(operation.event) != operation.event {
            self.changes.abandon_watch();
        }
        if self.options.tolerance.needs_types() {
            let pointers: Vec<Pointer> = self.pointers(launch)?;
            self.judge.types.launched(&pointers);
        }
        let timed: bool = self.options.kernel_times || self.options.times;
        let is_probed: bool = self.probe.as_ref().is_some_and(|probe| probe.wants(launch));
        let is_replaced: bool = self.launcher.is_replaced(launch);
        // One that did not finish in the recording may have faulted.
        let is_watched: bool = timed || is_probed || is_replaced || launch.time.is_none();
        // Work that has not settled is waiting for something, which may be this launch.
        let is_alone: bool = is_watched && self.unfinished.is_empty() && self.settle()?;
        self.show(operation, launch, false)?;
        if is_watched {
            self.observer.tell(Event::Running(is_alone.then(|| crate::name(launch))));
        }
        let earlier = self.launched.take().filter(|launched| launched.0 == operation.event);
        let first = earlier.map_or(launch.dispatch, |launched| launched.1);
        let named = Launch { arguments: Vec::new(), kernel: launch.kernel.clone(), ..*launch };
        self.launched = Some((operation.event, first, named));
        self.tally.launches += 1;

        let mut compares: bool = is_replaced && !self.options.skips_originals;
        if compares && self.is_interrupted && launch.time.is_none() {
            let text: &str = "did not finish in the recording, so only its new build runs, and they are not compared";
            self.observer.tell(Event::Message(format!("{} {text}", crate::name(launch))));
            compares = false;
        }
        let can_compare: bool = compares && is_alone && !matches!(launch.mode, LaunchMode::MultiDevice(_));
        let original: Option<Original> = if can_compare { self.run_original(operation, launch)? } else { None };
        // An original that waits for later work is still running, and stands for the new build.
        let timer: Option<Timer> = match can_compare && original.is_none() {
            true => None,
            false => self.enqueue(operation, launch, true, timed)?,
        };
        match original {
            Some(original) => {
                self.stall.suspect(PATIENCE + original.time * SLOWDOWN, NEVER_ENDS);
                self.streams.wait_for_all(&self.runtime)?;
                self.compare_with(operation, launch, original)?;
            }
            None => self.tally.uncompared += u64::from(compares),
        }
        if timer.is_some() || is_probed {
            self.unfinished.push((operation.clone(), timer));
        }
        if is_watched && self.settle()? {
            self.observer.tell(Event::Running(None));
        } else if let Some((_, timer)) = self.unfinished.last_mut().filter(|_| is_watched) {
            // Its time would be that of the wait that has just been given up.
            *timer = None;
        }
        if self.options.until == Some(launch.dispatch) {
            self.last_call = Some(operation.event);
        }
        Ok(())
    }
}

/// What the original of a replaced kernel did.
struct Original {
    /// The memory before it.
    footprint: Footprint,
    /// The pieces that it changed, as it left them.
    left: BTreeMap<u64, Vec<u8>>,
    time: Duration,
}
