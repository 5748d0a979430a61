//! `replay`. Each recorded process is replayed by a worker: a copy of this command, which has the agent preloaded.

pub mod args;
mod counting;
pub mod diff;
pub mod extract;
mod kernels;
mod report;
mod verdict;
mod worker;

use std::fmt::Arguments;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail};
use hiptracer_collect::{Progress, say};
use hiptracer_model::settings::var;
use hiptracer_model::{DispatchId, ProblemKind, ProcessId};
use hiptracer_replay::{self as replay, Dump, FindNan, Options, Probe, Replacement, Tally};
use hiptracer_store::Capture;

use crate::args::Variables;
use crate::counters::Job;
use crate::outputs::{self, Force};
use crate::record::{self, Programs};
use crate::source;
use args::Replay;
use report::{Note, Report};
use verdict::Verdict;
use worker::{TASK_SKIPS_ORIGINALS, Task, Workers};

/// Writes a line of results. A reader that has gone away does not stop the replay.
fn show(line: Arguments) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn command(args: &Replay) -> Result<ExitCode> {
    let task: Option<Task> = Task::given();
    let ended: Result<ExitCode> = task.as_ref().map_or_else(|| supervise(args), |task| work(args, task));
    ended.with_context(|| format!("cannot replay {}", task.as_ref().map_or(&args.file, |task| &task.file).display()))
}

fn open(file: &Path) -> Result<Capture> {
    source::recover(file)?;
    let capture: Capture = Capture::open(file)?;
    replay::check(&capture)?;
    Ok(capture)
}

/// Opens a capture that a command will make `output` from, and says what may go wrong in a replay of it.
fn open_for(file: &Path, output: Option<&PathBuf>, force: Force) -> Result<Capture> {
    let capture: Capture = open(file)?;
    output.map_or(Ok(()), |output| force.guard().reading([file]).check(output, outputs::CAPTURE))?;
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

fn dump_folder(args: &Replay, dispatch: u64) -> PathBuf {
    args.into.clone().unwrap_or_else(|| format!("dispatch-{dispatch}").into())
}

fn supervise(args: &Replay) -> Result<ExitCode> {
    // The filters of probes choose what is counted, too.
    let mut variables: Variables =
        args.probes.variables(if args.counters.is_given() { "instrcount" } else { &args.tool });
    let probed: Option<PathBuf> = crate::probing::replay_output(&args.file, &args.tool);
    let output: Option<&PathBuf> = args.output.as_ref().or(probed.as_ref());
    let capture: Capture = open_for(&args.file, output, args.force)?;
    variables.extend(args.force.force.then(|| (var::FORCE, "1".into())));
    if let Some(dispatch) = args.dump {
        args.force.files(outputs::dumped_buffers(&dump_folder(args, dispatch))).check([&args.file])?;
    }
    kernels::replacements(&capture, &args.replace)?;
    let processes: Vec<ProcessId> = match args.until.or(args.dump) {
        Some(dispatch) => vec![kernels::process_of(&capture, DispatchId(dispatch))?],
        None => capture.processes()?.iter().map(|process| process.id).collect(),
    };
    let workers: Workers = Workers::new(&capture, &args.gpu)?;
    for (flag, is_given) in [
        ("--dump", args.dump.is_some()),
        ("--find-nan", args.find_nan.is_some()),
        ("--replace", !args.replace.is_empty()),
    ] {
        if is_given {
            workers.require_kernels(flag)?;
        }
    }
    let all: Vec<ProcessId> = processes.repeat(args.repeat as usize);
    let job: Option<Job> = args.counters.job(workers.virtual_gpu.as_ref())?;
    let is_recorded: bool = job.is_some() || output.is_some();
    let command = |&process: &ProcessId| {
        let mut worker: Command = args.probes.choose(&capture, process, workers.command(&args.file, process)?)?;
        worker.envs(is_recorded.then_some((TASK_SKIPS_ORIGINALS, "1")));
        Ok(worker)
    };
    let commands = || all.iter().map(command).collect::<Result<Vec<Command>>>();
    let describe = |path: &Path| {
        let launches = |&process: &ProcessId| Ok((process, replay::launches(&capture, process)?));
        Ok(capture.describe_replay(&all.iter().map(launches).collect::<Result<Vec<_>>>()?, path)?)
    };
    // The originals of replaced kernels must not be in a recording of the replay, so they get a replay of their own.
    let mut compared: Option<Tally> = None;
    if is_recorded && !args.replace.is_empty() {
        let plain = processes.iter().map(|&process| workers.command(&args.file, process));
        let status: ExitStatus = Programs::start(plain.collect::<Result<_>>()?)?.wait()?;
        let report: Report = workers.report()?;
        check_ending(status, &report)?;
        if !status.success() {
            return Ok(ExitCode::FAILURE);
        }
        compared = Some(report.tally);
    }
    let status: ExitStatus = match (job, output) {
        (Some(job), _) => counting::run(args, &job, variables, &workers.agent, commands, describe)?,
        (None, Some(output)) => {
            variables.extend([(var::TOOL, args.tool.clone().into()), (var::OUTPUT, output.into())]);
            let (status, outcome) = record::record(commands()?, &workers.agent, &variables, Progress::new(true), None)?;
            outcome.context("its recording failed")?.path.map_or(Ok(()), |path| describe(&path))?;
            status
        }
        (None, None) => Programs::start(commands()?)?.wait()?,
    };
    let report: Report = workers.report()?;
    check_ending(status, &report)?;
    // A worker that failed has said why.
    if !status.success() {
        return Ok(ExitCode::FAILURE);
    }
    if args.kernel_times {
        report.show_kernel_times();
    }
    match &report.passed_on {
        Some(first) => show(format_args!("No dispatch made NaN from good inputs, but one was given NaN: {first}")),
        None if args.infinities => show(format_args!("No dispatch wrote NaN or an infinity.")),
        None if args.find_nan.is_some() => show(format_args!("No dispatch wrote NaN.")),
        None => {}
    }
    let tally: &Tally = compared.as_ref().filter(|it| it.diverged + it.uncompared > 0).unwrap_or(&report.tally);
    let verdict = Verdict { tally, problems: capture.problems()?, args };
    Ok(verdict.show())
}

fn work(args: &Replay, task: &Task) -> Result<ExitCode> {
    let capture: Capture = Capture::open(&task.file)?;
    let replacements: Vec<Replacement> = kernels::replacements(&capture, &args.replace)?;
    let line = |line: &str| show(format_args!("{line}"));
    let mut dump: Option<Dump> =
        args.dump.map(|id| Dump::new(DispatchId(id), dump_folder(args, id), args.comparing.element, args.whole, &line));
    let mut find: Option<FindNan> = args.find_nan.map(|element| FindNan::new(element, args.infinities));
    let options: Options = Options {
        until: args.until.map(DispatchId),
        tolerance: args.comparing.tolerance(),
        kernel_times: args.kernel_times,
        timeout: args.timeout,
        replacements: &replacements,
        ..Options::default()
    };
    let probe = dump.as_mut().map(|dump| dump as &mut dyn Probe).or(find.as_mut().map(|find| find as &mut dyn Probe));
    let tally: Tally = task.replay(&capture, args.times, probe, options)?;
    if let Some(FindNan { found, passed_on, .. }) = find {
        if let Some(found) = found {
            show(format_args!("FOUND: {found}"));
            return Ok(ExitCode::FAILURE);
        }
        passed_on.map_or(Ok(()), |text| task.note(&Note::PassedOn(text)))?;
    }
    task.finish(tally)
}
