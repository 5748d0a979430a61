//! Runs programs with the agent preloaded, and collects what they write.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hiptracer_collect::{self as collect, Collector, LiveSink, Outcome, Progress, Recording, identity, say};
use hiptracer_model::ProblemKind;
use hiptracer_model::settings::{Settings, Tool, tool_variables, var};

use crate::args::{self, Variables};
use crate::libraries::{self, Library};
use crate::signals::{self, Signals};
use crate::{gpu, program};

/// `record` and `trace`.
pub fn command(variables: &Variables, library: Option<&Path>, args: &args::Recording) -> Result<ExitCode> {
    let mut command: Command = program::command(&args.program)?;
    let agent: PathBuf = library.map_or_else(|| Library::Agent.path(), check_library)?;
    gpu::require(args.gpu.virtual_gpu.as_ref())?;
    libraries::preload(&mut command, Some(&agent), args.gpu.virtual_gpu.as_ref())?;
    let (status, outcome) = record(vec![command], &agent, variables, Progress::new(!args.no_progress), None)?;
    if outcome.is_some_and(|outcome| outcome.summary.processes == 0) {
        let name: &OsString = &args.program[0];
        say(format_args!("no GPU runtime was hooked in {}: {}", name.display(), program::why_unhooked(name)));
    }
    Ok(signals::end_as(status))
}

fn check_library(given: &Path) -> Result<PathBuf> {
    let library: PathBuf = std::path::absolute(given)?;
    if !library.is_file() {
        bail!("there is no library {}; leave -l out to use the built-in one", given.display());
    }
    if !libraries::can_be_preloaded(&library) {
        bail!("LD_PRELOAD cannot hold the space or colon in {}; move it, or leave -l out", library.display());
    }
    Ok(library)
}

/// The programs of a run, which go one after another until one fails.
pub struct Programs {
    waiting: std::vec::IntoIter<Command>,
    child: Child,
    signals: Signals,
    ended: Option<Result<ExitStatus>>,
}

impl Programs {
    pub fn start(commands: Vec<Command>) -> Result<Programs> {
        let (signals, mut waiting) = (Signals::catch()?, commands.into_iter());
        let child: Child = Self::spawn(waiting.next().context("there is nothing to run")?)?;
        Ok(Programs { waiting, child, signals, ended: None })
    }

    fn spawn(mut command: Command) -> Result<Child> {
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// Sleeps for this long if they are still running, and says whether they are.
    fn rest(&mut self, time: Duration) -> bool {
        while self.ended.is_none() {
            // Until it is waited for, the child's pid cannot be another's.
            self.signals.forward(&self.child);
            match self.child.try_wait() {
                Ok(None) => {
                    std::thread::sleep(time);
                    return true;
                }
                Ok(Some(status)) => match self.waiting.next().filter(|_| status.success()).map(Self::spawn) {
                    Some(Ok(child)) => self.child = child,
                    Some(Err(error)) => self.ended = Some(Err(error)),
                    None => self.ended = Some(Ok(status)),
                },
                Err(error) => self.ended = Some(Err(error.into())),
            }
        }
        false
    }

    /// How the last one ended. Signals are still caught afterwards, so that the capture gets finished.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        while self.rest(Duration::from_millis(5)) {}
        self.ended.take().context("the program has been waited for")?
    }
}

/// Runs commands that preload `agent`, into one capture, and into `live` while they run.
/// Once they have begun, a failure to store it is only reported.
pub fn record(
    mut commands: Vec<Command>,
    agent: &Path,
    variables: &Variables,
    progress: Progress,
    live: Option<LiveSink>,
) -> Result<(ExitStatus, Option<Outcome>)> {
    let given = |name: &str| variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.clone());
    let settings: Settings = Settings::read(|name| given(name).or_else(|| std::env::var_os(name)), Tool::Capture)?;
    let name = |pid: u32| identity::output_name(&settings.output, pid, identity::rank());
    collect::check_output(&name(std::process::id()))?;

    let (spool, run) = (collect::new_spool(&settings)?, identity::new_run());
    let spool_path: PathBuf = spool.0.path().into();
    for command in &mut commands {
        command.envs(variables.iter().cloned()).envs(tool_variables(agent, |name| std::env::var_os(name)));
        command
            .env(var::SESSION, &spool_path)
            .env(var::RUN, &run)
            .env(var::OUTPUT, std::path::absolute(&settings.output)?);
    }
    let mut programs: Programs = Programs::start(commands).inspect_err(|_| _ = std::fs::remove_file(&spool_path))?;

    let collected =
        Recording::begin(spool, &name(programs.child.id()), &settings, Some(&run)).and_then(|(recording, door)| {
            let mut collector: Collector =
                Collector::new(&recording, settings.debug)?.ok_or(collect::Error::Busy(spool_path))?;
            drop(door);
            live.into_iter().for_each(|sink| collector.feed(sink));
            collector.follow(|time| programs.rest(time));
            let message: &str =
                "processes were still running when the program ended, and their later events are missing";
            collector.problem(ProblemKind::Interrupted, recording.spool.has_writers().into(), message);
            collector.finish(&settings, progress)
        });
    let outcome: Option<Outcome> =
        collected.inspect(Outcome::report).inspect_err(|error| say(format_args!("{error}"))).ok();
    Ok((programs.wait()?, outcome))
}
