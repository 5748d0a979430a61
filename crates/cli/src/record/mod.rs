//! Runs programs with the agent preloaded, and collects what they write.

pub mod args;
mod programs;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Result, bail};
use hiptracer_collect::{self as collect, Collector, LiveSink, Outcome, Progress, Recording, identity, say};
use hiptracer_model::ProblemKind;
use hiptracer_model::settings::{Settings, Tool, tool_variables, var};

pub use self::programs::Programs;
use crate::args::Variables;
use crate::counters::CounterArgs;
use crate::libraries::{self, Library};
use crate::outputs::{CAPTURE, Guard};
use crate::{gpu, program, signals};

/// `record` and `trace`.
pub fn command(
    variables: &Variables,
    library: Option<&Path>,
    args: &args::Recording,
    counters: Option<&CounterArgs>,
) -> Result<ExitCode> {
    program::command(&args.program)?;
    let Settings { output, force, .. } = settings(variables)?;
    let guard: Guard = Guard::new(force).running(program::find(&args.program[0])).reading(&args.program[1..]);
    guard.check(&identity::output_name(&output, std::process::id(), identity::rank()), CAPTURE)?;
    let agent: PathBuf = library.map_or_else(|| Library::Agent.path(), check_library)?;
    let virtual_gpu = args.gpu.virtual_gpu.as_ref();
    gpu::require(virtual_gpu)?;
    let run = |variables: &Variables| {
        let mut command: Command = program::command(&args.program)?;
        libraries::preload(&mut command, Some(&agent), virtual_gpu)?;
        record(vec![command], &agent, variables, Progress::new(!args.no_progress), None)
    };
    let (status, outcome) = match counters.map(|counters| counters.job(virtual_gpu)).transpose()?.flatten() {
        Some(job) => job.run(variables, run)?,
        None => run(variables)?,
    };
    if outcome.is_some_and(|outcome| outcome.summary.processes == 0) {
        let name: &OsString = &args.program[0];
        say(format_args!("no GPU runtime was hooked in {}: {}", name.display(), program::why_unhooked(name)));
    }
    Ok(signals::end_as(status))
}

/// The settings that these variables give, with the environment's for the rest.
fn settings(variables: &Variables) -> Result<Settings> {
    let given = |name: &str| variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.clone());
    Ok(Settings::read(|name| given(name).or_else(|| std::env::var_os(name)), Tool::Capture)?)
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

/// Runs commands that preload `agent`, into one capture, and into `live` while they run.
/// Once they have begun, a failure to store it is only reported.
pub fn record(
    mut commands: Vec<Command>,
    agent: &Path,
    variables: &Variables,
    progress: Progress,
    live: Option<LiveSink>,
) -> Result<(ExitStatus, Option<Outcome>)> {
    let settings: Settings = settings(variables)?;
    let name = |pid: u32| identity::output_name(&settings.output, pid, identity::rank());
    collect::check_output(&name(std::process::id()))?;
    Guard::new(settings.force).check(&name(std::process::id()), CAPTURE)?;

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
        Recording::begin(spool, &name(programs.pid()), &settings, Some(&run)).and_then(|(recording, door)| {
            let mut collector: Collector =
                Collector::new(&recording, settings.debug)?.ok_or(collect::Error::Busy(spool_path))?;
            drop(door);
            live.into_iter().for_each(|sink| collector.feed(sink));
            collector.follow(|time| programs.rest(time));
            let message: &str =
                "processes were still running when the program ended, and their later events are missing";
            collector.problem(ProblemKind::Interrupted, recording.spool.has_writers().into(), message);
            if let Some(signal) = programs.signal().filter(|_| settings.tool == Tool::Capture) {
                let name: &str = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
                collector.problem(ProblemKind::Interrupted, 1, &format!("the run was killed by {name}"));
            }
            collector.finish(&settings, progress)
        });
    let outcome: Option<Outcome> =
        collected.inspect(Outcome::report).inspect_err(|error| say(format_args!("{error}"))).ok();
    Ok((programs.wait()?, outcome))
}
