//! Launches kernels.

use std::time::Duration;

use hiptracer_model::LaunchMode;
use hiptracer_store::Launch;

use crate::contents::Contents;
use crate::error::Result;
use crate::modules::Modules;
use crate::replace::{Replacement, StandIn, StandIns};
use crate::runtime::{Function, Handle, Queued, Runtime};
use crate::watchdog::Watchdog;

pub struct Launcher<'a> {
    pub modules: Modules,
    replacements: &'a [Replacement],
    stand_ins: StandIns,
    watchdog: Option<Watchdog>,
    /// The parts of a launch on several devices that have come so far.
    gathered: Vec<(Function, Launch, Handle)>,
}

impl<'a> Launcher<'a> {
    pub fn new(modules: Modules, replacements: &'a [Replacement], watchdog: Option<Watchdog>) -> Launcher<'a> {
        Launcher { modules, replacements, stand_ins: StandIns::default(), watchdog, gathered: Vec::new() }
    }

    /// Whether a dispatch that does not end is given up on, and named.
    pub fn has_time_limit(&self) -> bool {
        self.watchdog.is_some()
    }

    pub fn is_replaced(&self, launch: &Launch) -> bool {
        self.replacements.iter().any(|replacement| replacement.kernel == launch.kernel)
    }

    /// Launches on a stream of the device in use, with the new code if `replaces` and there is any. With `timed`, it
    /// returns the events around the kernel.
    pub fn launch(
        &mut self,
        Contents { runtime, memory }: Contents,
        launch: &Launch,
        stream: Handle,
        replaces: bool,
        timed: bool,
    ) -> Result<Option<Timer>> {
        let mut function: Function = self.modules.function(runtime, launch)?.0.clone();
        let mut stand_in: Option<&StandIn> = None;
        if let Some(replacement) = self.replacements.iter().find(|new| replaces && new.kernel == launch.kernel) {
            let new: &StandIn = self.stand_ins.get(runtime, memory, replacement, self.modules.of(launch)?, launch)?;
            new.copy_variables(runtime, stream, false)?;
            (function, stand_in) = (new.function.clone(), Some(new));
        }
        let mut events: [Handle; 2] = Default::default();
        if let LaunchMode::MultiDevice(count) = launch.mode {
            self.gathered.push((function, launch.clone(), stream));
            if self.gathered.len() < count as usize {
                return Ok(None);
            }
            let gathered: Vec<(Function, Launch, Handle)> = std::mem::take(&mut self.gathered);
            let all = gathered.iter().map(|(function, launch, stream)| Queued { function, launch, stream: *stream });
            self.watchdog.iter_mut().for_each(|watchdog| watchdog.begin(launch));
            runtime.launch_together(&all.collect::<Vec<Queued>>())?;
        } else {
            if timed {
                events = [runtime.create_event(0)?, runtime.create_event(0)?];
            }
            self.watchdog.iter_mut().for_each(|watchdog| watchdog.begin(launch));
            runtime.launch(Queued { function: &function, launch, stream }, events)?;
        }
        self.watchdog.iter().try_for_each(|watchdog| watchdog.follow(runtime, stream))?;
        stand_in.iter().try_for_each(|new| new.copy_variables(runtime, stream, true))?;
        Ok((events[0] != Handle::default()).then_some(Timer(events)))
    }
}

/// The events around a kernel.
pub struct Timer([Handle; 2]);

impl Timer {
    /// The time of a kernel that has ended.
    pub fn read(self, runtime: &Runtime) -> Result<Duration> {
        runtime.wait_for_event(self.0[1])?;
        let time: Duration = runtime.between(self.0)?;
        self.0.into_iter().try_for_each(|event| runtime.destroy_event(event)).map(|()| time)
    }
}
