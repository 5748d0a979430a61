//! What a worker does: it replays one process of a capture, and notes the outcome for the process that started it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use hiptracer_model::{DispatchId, ProcessId};
use hiptracer_replay::{
    self as replay, Alarm, Difference, Divergence, Dump, Element, Extract, FindNan, Observer, Probe, Replacement,
    Scope, Session, Stepped, Tally, Tolerance,
};
use hiptracer_store::{Action, Capture, Launch, Operation};
use serde::{Deserialize, Serialize};

use super::kernels;
use super::report::Note;
use crate::Executable;

/// The variable that holds a worker's [`Task`], as JSON. Its paths are `OsString`s, which need not be UTF-8 there.
const TASK: &str = "HIPTRACER_REPLAY_TASK";
const MOST_RESTARTS: u32 = 4;

/// What each worker does besides repeating its process. The default is to compare all results exactly.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WorkerOptions {
    /// Whether each event is waited for and timed.
    pub times: bool,
    /// Whether each kernel is waited for and timed.
    pub kernel_times: bool,
    /// The last dispatch to run.
    pub until: Option<DispatchId>,
    /// The limit on each dispatch's time.
    pub timeout: Option<Duration>,
    /// Kernels by name, each with a file that has new code for it.
    pub replace: Vec<(String, OsString)>,
    /// A dispatch whose arguments are shown, and the folder for its buffers. The replay ends after that dispatch.
    pub dump: Option<(DispatchId, OsString)>,
    /// Whether such a buffer is written to the end of its allocation.
    pub dumps_whole: bool,
    /// Stops at the first dispatch that makes NaN from good inputs, and reads untyped buffers as this type.
    pub find_nan: Option<Element>,
    /// Whether that search stops at an infinity too.
    pub finds_infinities: bool,
    /// How results are compared.
    pub tolerance: Tolerance,
}

/// What a worker is to do.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Task {
    pub(super) file: OsString,
    pub(super) process: ProcessId,
    pub(super) options: WorkerOptions,
    /// The file to which it appends each [`Note`].
    pub(super) notes: OsString,
    /// A dispatch to extract, the capture to write, and an index into [`Scope::ALL`].
    pub(super) extract: Option<(DispatchId, OsString, usize)>,
    pub(super) is_null_device: bool,
    pub(super) is_far_slower: bool,
    pub(super) skips_originals: bool,
    pub(super) restarts: u32,
}

/// What a worker tells its caller as it goes.
pub enum Event<'a> {
    /// With [`WorkerOptions::times`], an operation took this long.
    Timed(&'a Operation, Duration),
    /// A result differs from the recording.
    Diverged(&'a Operation, &'a Divergence),
    /// A sample of device memory differs from the recording.
    SampleDiffers(&'a Operation, &'a Divergence),
    /// A line that describes the dispatch of [`WorkerOptions::dump`].
    Dumped(&'a str),
}

/// How a worker's task ended.
pub enum Ending {
    /// The outcome is noted, and the process should end with success.
    Done,
    /// The outcome is noted, but a kernel is still running. The process should end with success, and without running
    /// its exit handlers, in which the runtime would wait for that kernel.
    LeftRunning,
    /// [`WorkerOptions::find_nan`] found this, and the process should end with failure.
    FoundNan(String),
}

impl Task {
    /// The task of this process, if it was started as a worker.
    pub fn given() -> Option<Result<Task>> {
        let json: String = std::env::var(TASK).ok()?;
        Some(serde_json::from_str(&json).with_context(|| format!("{TASK} is not from this release of hiptracer")))
    }

    pub(super) fn command(&self, hiptracer: &Executable) -> Result<Command> {
        let mut worker: Command = hiptracer.worker()?;
        worker.env(TASK, serde_json::to_string(self)?);
        Ok(worker)
    }

    fn note(&self, note: &Note) -> Result<()> {
        let line: String = serde_json::to_string(note)? + "\n";
        Ok(File::options().append(true).open(&self.notes)?.write_all(line.as_bytes())?)
    }

    /// Loads ROCm into this process, and replays. If the process has its own memory at a recorded address, it is
    /// replaced by a new one, which has its heap and its libraries elsewhere.
    pub fn run(&self, on_event: &dyn Fn(Event), alarm: Alarm) -> Result<Ending> {
        let mut ended: Result<Ending> = self.replay(on_event, alarm);
        if let Err(error) = &ended
            && matches!(error.downcast_ref(), Some(replay::Error::Occupied { .. }))
            && self.restarts < MOST_RESTARTS
        {
            let again = Task { restarts: self.restarts + 1, ..self.clone() };
            ended = Err(again.command(&Executable::Current)?.exec().into());
        }
        ended.with_context(|| match &self.extract {
            Some((dispatch, ..)) => format!("cannot extract dispatch {dispatch} of {}", self.file.display()),
            None => format!("cannot replay {}", self.file.display()),
        })
    }

    fn replay(&self, on_event: &dyn Fn(Event), alarm: Alarm) -> Result<Ending> {
        let &WorkerOptions { until, tolerance, kernel_times, timeout, dumps_whole, .. } = &self.options;
        let capture = Capture::open(Path::new(&self.file))?;
        let replacements: Vec<Replacement> = kernels::replacements(&capture, &self.options.replace)?;
        let options = replay::Options {
            until,
            tolerance,
            kernel_times,
            timeout,
            replacements: &replacements,
            skips_originals: self.skips_originals,
            is_null_device: self.is_null_device,
            is_far_slower: self.is_far_slower,
        };

        let on_line = |line: &str| on_event(Event::Dumped(line));
        let dump = self.options.dump.as_ref();
        let mut dump = dump.map(|(id, folder)| Dump::new(*id, folder.into(), tolerance.element, dumps_whole, &on_line));
        let mut find = self.options.find_nan.map(|element| FindNan::new(element, self.options.finds_infinities));
        let mut extract = self.extract.as_ref().map(|(id, to, scope)| Extract::new(*id, to.into(), Scope::ALL[*scope]));
        let probe: Option<&mut dyn Probe> = match (&mut dump, &mut find, &mut extract) {
            (Some(dump), ..) => Some(dump),
            (_, Some(find), _) => Some(find),
            (.., Some(extract)) => Some(extract),
            _ => None,
        };

        let mut relay = Relay { task: self, on_event };
        let mut session = Session::start(&capture, self.process, &mut relay, probe, options, alarm)?;
        while let Stepped::Played(operation, differences) = session.step()? {
            for difference in &differences {
                on_event(match difference {
                    Difference::Result(divergence) => Event::Diverged(&operation, divergence),
                    Difference::Sample(divergence) => Event::SampleDiffers(&operation, divergence),
                });
            }
        }
        let tally: Tally = session.finish()?;
        if let Some(FindNan { found, passed_on, .. }) = find {
            if let Some(found) = found {
                return Ok(Ending::FoundNan(found));
            }
            passed_on.map_or(Ok(()), |text| self.note(&Note::PassedOn(text)))?;
        }
        let ending: Ending = if tally.is_left_running { Ending::LeftRunning } else { Ending::Done };
        self.note(&Note::Done(tally))?;
        Ok(ending)
    }
}

/// Passes what a replay observes on to the notes and to the caller.
struct Relay<'a> {
    task: &'a Task,
    on_event: &'a dyn Fn(Event),
}

impl Observer for Relay<'_> {
    fn wants_times(&self) -> bool {
        self.task.options.times
    }

    fn timed(&mut self, operation: &Operation, time: Duration) {
        if let Action::Launch(Launch { kernel, time: recorded, .. }) = &operation.action {
            let _ = self.task.note(&Note::Kernel { kernel: kernel.clone(), time, recorded: *recorded });
        }
        if self.wants_times() {
            (self.on_event)(Event::Timed(operation, time));
        }
    }

    fn running(&mut self, launch: Option<&Launch>) {
        let _ = self.task.note(&Note::Running(launch.map(replay::name)));
    }
}
