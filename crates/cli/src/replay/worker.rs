//! Starts the processes that replay, and is one.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hiptracer_collect::say;
use hiptracer_model::settings::{Tool, var};
use hiptracer_model::{ProcessId, Runtime};
use hiptracer_replay::{self as replay, Alarm, Divergence, Observer, Options, Probe, Tally};
use hiptracer_rocm::installs;
use hiptracer_store::{Action, Capture, Launch, Operation};
use hiptracer_vgpu_config::{Config, NULL_PRODUCT_NAME, PRODUCT_NAME};
use tempfile::NamedTempFile;

use super::report::{Note, Report};
use super::show;
use crate::libraries::{self, Library};
use crate::plain::Plain;
use crate::{args, gpu, program};

/// The variables that tell a worker which process of which capture to replay, and where to add its notes.
const TASK_PROCESS: &str = "HIPTRACER_REPLAY_PROCESS";
const TASK_FILE: &str = "HIPTRACER_REPLAY_FILE";
const TASK_NOTES: &str = "HIPTRACER_REPLAY_TALLIES";
/// Has a character for each time that the worker has started again.
const TASK_TRIES: &str = "HIPTRACER_REPLAY_TRIES";

/// Tells it that its device runs no kernels.
const TASK_IS_NULL: &str = "HIPTRACER_REPLAY_NULL";
/// Tells it that a virtual GPU stands for a chip.
const TASK_IS_FAR_SLOWER: &str = "HIPTRACER_REPLAY_FAR_SLOWER";
/// Tells it to run a replaced kernel without its original.
pub const TASK_SKIPS_ORIGINALS: &str = "HIPTRACER_REPLAY_SKIPS_ORIGINALS";

/// Beyond this many, divergences are only counted.
const SHOWN_DIVERGENCES: u64 = 10;
const MOST_TRIES: usize = 4;

/// What the workers of one command share.
pub struct Workers {
    pub agent: PathBuf,
    pub virtual_gpu: Option<Config>,
    environment: Vec<(&'static str, &'static str)>,
    was_on_a_chip: bool,
    notes: NamedTempFile,
}

fn choose_gpu(given: &args::Gpu, capture: &Capture) -> Result<Option<Config>> {
    let recorded = capture.gpus()?;
    if recorded.iter().any(|gpu| gpu.name == NULL_PRODUCT_NAME) {
        say(format_args!("it was recorded on the null device, so its results are not those of its kernels"));
    }
    if given.virtual_gpu.is_some() || gpu::is_present()? {
        return Ok(given.virtual_gpu.clone());
    }
    let config: Config = gpu::like(&recorded)?;
    say(format_args!("there is no AMD GPU here, so it is replayed on a virtual {config}"));
    Ok(Some(config))
}

/// Says so if the release that a capture was made with is nowhere to be found. The capture has that runtime's path, but
/// a capture may come from anybody, so no library is loaded on its word.
fn warn_of_other_release(capture: &Capture) -> Result<()> {
    let Some(process) = capture.processes()?.into_iter().next() else { return Ok(()) };
    if let Some(Runtime { release: Some((major, minor)), library, .. }) = capture.runtime(process.id)?
        && !installs::is_overridden()
        && installs::of_release((major, minor)).is_empty()
    {
        say(format_args!(
            "it was recorded on HIP {major}.{minor} ({}), which was not found, so another release replays it; to use \
             that one, activate its Python environment or set ROCM_PATH",
            Plain(&library)
        ));
    }
    Ok(())
}

/// This very command again. Going through `/proc` keeps it right when it was started through another dynamic linker.
fn this_command() -> Result<Command> {
    let mut words = program::own_words()?.into_iter();
    let mut command: Command = Command::new("/proc/self/exe");
    command.arg0(words.next().unwrap_or_default()).args(words);
    Ok(command)
}

impl Workers {
    pub fn new(capture: &Capture, given: &args::Gpu) -> Result<Workers> {
        warn_of_other_release(capture)?;
        Ok(Workers {
            virtual_gpu: choose_gpu(given, capture)?,
            agent: Library::Agent.path()?,
            environment: replay::environment(&capture.gpus()?),
            was_on_a_chip: capture.gpus()?.iter().any(|gpu| ![PRODUCT_NAME, NULL_PRODUCT_NAME].contains(&&*gpu.name)),
            notes: NamedTempFile::with_prefix("hiptracer-").context("cannot make a temporary file; set TMPDIR")?,
        })
    }

    /// Whether their device runs no kernels.
    pub fn is_null(&self) -> bool {
        self.virtual_gpu.as_ref().is_some_and(|config| !config.executes())
    }

    /// Fails if it does, since what a flag or a command shows would be wrong.
    pub fn require_kernels(&self, user: &str) -> Result<()> {
        ensure!(!self.is_null(), "{user} needs a GPU that runs kernels, and the null device runs none");
        Ok(())
    }

    pub fn command(&self, file: &Path, process: ProcessId) -> Result<Command> {
        let mut worker: Command = this_command()?;
        worker.env(TASK_PROCESS, process.to_string()).env(TASK_FILE, file).env(TASK_NOTES, self.notes.path());
        worker.envs(self.environment.iter().copied());
        worker.envs(self.is_null().then_some((TASK_IS_NULL, "1")));
        worker.envs((self.was_on_a_chip && self.virtual_gpu.is_some()).then_some((TASK_IS_FAR_SLOWER, "1")));
        // Inside a recording, the agent is there to record this too.
        if std::env::var_os(var::RUN).is_none() {
            worker.env(var::TOOL, Tool::Off.name());
        }
        libraries::preload(&mut worker, Some(&self.agent), self.virtual_gpu.as_ref())?;
        Ok(worker)
    }

    /// What the workers have noted since this was last asked.
    pub fn report(&self) -> Result<Report> {
        let notes: String = fs::read_to_string(self.notes.path())?;
        self.notes.as_file().set_len(0)?;
        Ok(Report::read(&notes))
    }
}

/// What a worker is to do.
pub struct Task {
    pub file: PathBuf,
    process: ProcessId,
    notes: PathBuf,
}

/// Ends a worker whose GPU is stuck. The runtime's handlers would wait for it.
fn give_up(error: replay::Error) -> ! {
    say(format_args!("{error}"));
    signal_hook::low_level::exit(1)
}

impl Task {
    /// The task of this process, if it is a worker.
    pub fn given() -> Option<Task> {
        let [process, file, notes] = [TASK_PROCESS, TASK_FILE, TASK_NOTES].map(std::env::var_os);
        Some(Task { process: ProcessId(process?.to_str()?.parse().ok()?), file: file?.into(), notes: notes?.into() })
    }

    pub fn note(&self, note: &Note) -> Result<()> {
        Ok(File::options()
            .append(true)
            .open(&self.notes)?
            .write_all(format!("{}\n", serde_json::to_string(note)?).as_bytes())?)
    }

    /// Notes what the replay found. The process ends here if its GPU cannot be left in order.
    pub fn finish(&self, tally: Tally) -> Result<ExitCode> {
        let is_stuck: bool = tally.is_left_running;
        self.note(&Note::Done(tally))?;
        if is_stuck {
            signal_hook::low_level::exit(0);
        }
        Ok(ExitCode::SUCCESS)
    }

    /// With `times`, prints each event's.
    pub fn replay(
        &self,
        capture: &Capture,
        times: bool,
        probe: Option<&mut dyn Probe>,
        options: Options,
    ) -> Result<Tally> {
        let mut printer = Printer { task: self, times, divergences: 0, has_shown_sample: false };
        let is_set = |name: &str| std::env::var_os(name).is_some();
        let options = Options {
            is_null_device: is_set(TASK_IS_NULL),
            is_far_slower: is_set(TASK_IS_FAR_SLOWER),
            skips_originals: is_set(TASK_SKIPS_ORIGINALS),
            ..options
        };
        let probe = probe.map(|probe| probe as &mut dyn Probe);
        let alarm = Alarm { tell: |text| say(format_args!("{text}")), give_up };
        let mut tries: OsString = std::env::var_os(TASK_TRIES).unwrap_or_default();
        match replay::replay(capture, self.process, &mut printer, probe, options, alarm) {
            // A new process has its heap and its libraries elsewhere.
            Err(replay::Error::Occupied { .. }) if tries.len() < MOST_TRIES => {
                tries.push("x");
                Err(this_command()?.env(TASK_TRIES, tries).exec().into())
            }
            ended => Ok(ended?),
        }
    }
}

struct Printer<'a> {
    task: &'a Task,
    times: bool,
    divergences: u64,
    has_shown_sample: bool,
}

impl Observer for Printer<'_> {
    fn wants_times(&self) -> bool {
        self.times
    }

    fn timed(&mut self, operation: &Operation, time: Duration) {
        if let Action::Launch(Launch { kernel, time: recorded, .. }) = &operation.action {
            let _ = self.task.note(&Note::Kernel { kernel: kernel.clone(), time, recorded: *recorded });
        }
        if self.times {
            // As HIPTracer prints it.
            show(format_args!(
                "Event ID: {}\tElapsed: {:.6}\tName: {}",
                operation.event,
                time.as_secs_f64() * 1e3,
                operation.name
            ));
        }
    }

    fn diverged(&mut self, operation: &Operation, divergence: &Divergence) {
        self.divergences += 1;
        match &divergence.writer {
            _ if self.divergences > SHOWN_DIVERGENCES => {}
            Some(writer) => show(format_args!("What {writer} wrote diverged: {divergence}")),
            None => show(format_args!("Event {} ({}) diverged: {divergence}", operation.event, operation.name)),
        }
    }

    fn sample_differs(&mut self, operation: &Operation, divergence: &Divergence) {
        if !std::mem::replace(&mut self.has_shown_sample, true) {
            show(format_args!("A sample of device memory after event {} differs: {divergence}", operation.event));
        }
    }

    fn running(&mut self, launch: Option<&Launch>) {
        let _ = self.task.note(&Note::Running(launch.map(replay::name)));
    }
}
