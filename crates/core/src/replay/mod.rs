//! `replay` and `extract`. Each recorded process is replayed by a worker: a child process of the hiptracer binary, which
//! has the agent preloaded. The workers share this process's stdout and stderr, and describe each divergence there.

mod counting;
pub mod extract;
mod kernels;
mod report;
mod task;
mod worker;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use hiptracer_analysis::counters::Kernel;
use hiptracer_collect::{Progress, say};
use hiptracer_model::settings::{Tool, var};
use hiptracer_model::{Problem, ProblemKind, ProcessId};
use hiptracer_replay as replay;
pub use hiptracer_replay::{Alarm, Element, Tally, Tolerance, Verdict};
use hiptracer_store::Capture;
use hiptracer_vgpu_config::Config;

use crate::counters::{self, Job};
use crate::outputs::{self, Guard, Outputs};
use crate::record::{self, Programs};
use crate::{DispatchChoice, Executable, Variables, source};
pub use report::Report;
pub use task::{Ending, Event, Task, WorkerOptions};
use worker::Workers;

/// How to replay a capture. The default is once, with nothing recorded.
#[derive(Clone, Default)]
pub struct Options {
    /// What each worker does besides repeating its process.
    pub worker: WorkerOptions,
    /// How many more times to replay, each time in a new process.
    pub repeats: usize,
    /// The capture into which the replay is recorded. With probes, the default is named after the input and the tool.
    pub output: Option<PathBuf>,
    /// Whether an output may replace the input, or a file of another kind.
    pub force: bool,
    /// What is recorded, as a value of [`var::TOOL`]. The default is `capture`.
    pub tool: Option<String>,
    /// Which dispatches are probed or counted.
    pub dispatches: DispatchChoice,
    /// The counters to collect, with a replay for each pass.
    pub counters: counters::Options,
    /// The virtual GPU to replay on. The default is the machine's GPUs, or with none a virtual one like the recorded.
    pub virtual_gpu: Option<Config>,
}

/// What came of a replay.
pub struct Replayed {
    /// What the workers did and found, or `None` if one failed, which has then printed why.
    pub report: Option<Report>,
    /// The counters of each kernel, if any were asked for.
    pub counters: Vec<Kernel>,
    /// The capture's problems, which may explain a divergence.
    pub problems: Vec<Problem>,
}

/// Repeats a capture without its program, and checks every result. A divergence is no error: see [`Report::tally`].
pub fn run(hiptracer: &Executable, file: &Path, options: &Options) -> Result<Replayed> {
    supervise(hiptracer, file, options).with_context(|| format!("cannot replay {}", file.display()))
}

/// Opens a capture, unless it cannot be replayed at all.
pub(crate) fn open(file: &Path) -> Result<Capture> {
    source::recover(file)?;
    let capture = Capture::open(file)?;
    replay::check(&capture)?;
    Ok(capture)
}

/// Opens a capture that a command will make `output` from, and says what may go wrong in a replay of it.
fn open_for(file: &Path, output: Option<&Path>, force: bool) -> Result<Capture> {
    let capture: Capture = open(file)?;
    output.map_or(Ok(()), |output| Guard::new(force).reading([file]).check(output, outputs::CAPTURE))?;
    let mut doubts = capture.problems()?;
    doubts.retain(|problem| problem.kind == ProblemKind::Unfaithful || replay::is_interruption(problem));
    doubts.iter().for_each(|problem| say(format_args!("{problem}")));
    Ok(capture)
}

/// Fails if the workers were ended by a signal, as the runtime ends a process whose kernel has faulted.
fn check_ending(status: ExitStatus, report: &Report) -> Result<()> {
    let Some(signal) = status.signal() else { return Ok(()) };
    let name: &str = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
    match &report.running {
        Some(dispatch) => bail!("the replay was ended by {name} in {dispatch}"),
        None => bail!("the replay was ended by {name}; with --kernel-times, the dispatch that was running is named"),
    }
}

fn supervise(hiptracer: &Executable, file: &Path, options: &Options) -> Result<Replayed> {
    let WorkerOptions { until, dump, replace, find_nan, .. } = &options.worker;
    let tool: &str = options.tool.as_deref().unwrap_or(Tool::Capture.name());
    let output: Option<PathBuf> = options.output.clone().or_else(|| crate::probing::replay_output(file, tool));
    let capture: Capture = open_for(file, output.as_deref(), options.force)?;
    let problems: Vec<Problem> = capture.problems()?;
    if let Some((_, folder)) = dump {
        Outputs::files(outputs::dumped_buffers(folder.as_ref()), options.force).check([file])?;
    }
    kernels::replacements(&capture, replace)?;
    let processes: Vec<ProcessId> = match until.or(dump.as_ref().map(|&(dispatch, _)| dispatch)) {
        Some(dispatch) => vec![kernels::process_of(&capture, dispatch)?],
        None => capture.processes()?.iter().map(|process| process.id).collect(),
    };
    let workers = Workers::new(hiptracer, &capture, options.virtual_gpu.as_ref())?;
    for (flag, is_given) in
        [("--dump", dump.is_some()), ("--find-nan", find_nan.is_some()), ("--replace", !replace.is_empty())]
    {
        if is_given {
            workers.require_kernels(flag)?;
        }
    }
    let all: Vec<ProcessId> = processes.repeat(options.repeats + 1);
    let job: Option<Job> = options.counters.job(workers.virtual_gpu.as_ref())?;
    let is_recorded: bool = job.is_some() || output.is_some();
    let command = |&process: &ProcessId| {
        let task = Task { skips_originals: is_recorded, ..workers.task(file, process, &options.worker) };
        options.dispatches.tell_worker(&capture, process, workers.command(&task)?)
    };
    let commands = || all.iter().map(command).collect::<Result<Vec<Command>>>();
    let describe = |path: &Path| {
        let launches = |&process: &ProcessId| Ok((process, replay::launches(&capture, process)?));
        Ok(capture.describe_replay(&all.iter().map(launches).collect::<Result<Vec<_>>>()?, path)?)
    };
    // The originals of replaced kernels must not be in a recording of the replay, so they get a replay of their own.
    let mut compared: Option<Tally> = None;
    if is_recorded && !replace.is_empty() {
        let plain = processes.iter().map(|&process| workers.command(&workers.task(file, process, &options.worker)));
        let (status, report) = workers.run(plain.collect::<Result<_>>()?)?;
        check_ending(status, &report)?;
        if !status.success() {
            return Ok(Replayed { report: None, counters: Vec::new(), problems });
        }
        compared = Some(report.tally);
    }
    let mut variables: Variables = options.dispatches.variables();
    variables.extend(options.force.then(|| (var::FORCE, "1".into())));
    let (status, counters): (ExitStatus, Vec<Kernel>) = match (job, output) {
        (Some(job), _) => counting::run(options, &job, variables, &workers.agent, commands, describe)?,
        (None, Some(output)) => {
            variables.extend([(var::TOOL, tool.into()), (var::OUTPUT, output.into())]);
            let (status, outcome) = record::record(commands()?, &workers.agent, &variables, Progress::new(true), None)?;
            outcome.context("its recording failed")?.path.map_or(Ok(()), |path| describe(&path))?;
            (status, Vec::new())
        }
        (None, None) => (Programs::start(commands()?)?.wait()?, Vec::new()),
    };
    let mut report: Report = workers.report()?;
    check_ending(status, &report)?;
    report.tally = compared.filter(|it| it.diverged + it.uncompared > 0).unwrap_or(report.tally);
    Ok(Replayed { report: status.success().then_some(report), counters, problems })
}
