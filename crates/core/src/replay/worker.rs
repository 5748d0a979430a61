//! Starts the workers, which are the processes that replay. [`Task`] is their side.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use hiptracer_collect::say;
use hiptracer_model::settings::{Tool, var};
use hiptracer_model::{ProcessId, Runtime};
use hiptracer_replay::{self as replay, Event, Options};
use hiptracer_rocm::installs;
use hiptracer_store::Capture;
use hiptracer_vgpu_config::{Config, NULL_PRODUCT_NAME};
use tempfile::NamedTempFile;

use super::NewCode;
use super::report::{Journal, Report};
use super::task::Task;
use crate::libraries::{self, Library};
use crate::plain::Plain;
use crate::record::Programs;
use crate::{Executable, gpu};

/// What the workers of one command share.
pub struct Workers {
    pub agent: PathBuf,
    pub virtual_gpu: Option<Config>,
    hiptracer: Executable,
    environment: Vec<(&'static str, &'static str)>,
    was_on_a_chip: bool,
    journal: RefCell<Journal>,
}

fn choose_gpu(given: Option<&Config>, capture: &Capture) -> Result<Option<Config>> {
    let recorded = capture.gpus()?;
    if recorded.iter().any(|gpu| gpu.name == NULL_PRODUCT_NAME) {
        say(format_args!("it was recorded on the null device, so its results are not those of its kernels"));
    }
    if given.is_some() || gpu::is_present()? {
        return Ok(given.cloned());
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

impl Workers {
    pub fn new(hiptracer: &Executable, capture: &Capture, given: Option<&Config>) -> Result<Workers> {
        warn_of_other_release(capture)?;
        let file = NamedTempFile::with_prefix("hiptracer-").context("cannot make a temporary file; set TMPDIR")?;
        Ok(Workers {
            virtual_gpu: choose_gpu(given, capture)?,
            agent: Library::Agent.path()?,
            hiptracer: hiptracer.clone(),
            environment: replay::environment(&capture.gpus()?),
            was_on_a_chip: capture.gpus()?.iter().any(gpu::is_real),
            journal: RefCell::new(Journal { file, partial: Vec::new(), report: Report::default() }),
        })
    }

    /// Whether the workers' device runs no kernels.
    fn is_null(&self) -> bool {
        self.virtual_gpu.as_ref().is_some_and(|config| !config.executes())
    }

    /// Fails on a device that runs no kernels, since what `user`, a flag or a command, shows would be wrong.
    pub fn require_kernels(&self, user: &str) -> Result<()> {
        ensure!(!self.is_null(), "{user} needs a GPU that runs kernels, and the null device runs none");
        Ok(())
    }

    /// A worker that replays one process of a capture on the workers' device, with new code for some kernels.
    pub fn command(&self, file: &Path, process: ProcessId, options: Options, replace: &[NewCode]) -> Result<Command> {
        let is_far_slower: bool = self.was_on_a_chip && self.virtual_gpu.is_some();
        let options = Options { is_null_device: self.is_null(), is_far_slower, ..options };
        let journal: OsString = self.journal.borrow().file.path().into();
        let task = Task { file: file.into(), process, options, replace: replace.into(), journal, restarts: 0 };
        let mut worker: Command = task.command(&self.hiptracer)?;
        worker.envs(self.environment.iter().copied());
        // Inside a recording, the agent is there to record this too.
        if std::env::var_os(var::RUN).is_none() {
            worker.env(var::TOOL, Tool::Off.name());
        }
        libraries::preloading(worker, Some(&self.agent), self.virtual_gpu.as_ref())
    }

    /// Passes on the workers' new events. A failure to read them is left for [`report`](Self::report) to return.
    pub fn follow(&self, on_event: Option<&dyn Fn(&Event)>) {
        _ = self.journal.borrow_mut().follow(on_event);
    }

    /// Runs workers one after another until one fails, and returns how the last ended.
    pub fn run(&self, commands: Vec<Command>, on_event: Option<&dyn Fn(&Event)>) -> Result<ExitStatus> {
        Programs::start(commands, &|| self.follow(on_event))?.wait()
    }

    /// What the workers have done since this was last asked.
    pub fn report(&self) -> Result<Report> {
        let mut journal = self.journal.borrow_mut();
        journal.follow(None)?;
        Ok(std::mem::take(&mut journal.report))
    }
}
