//! `replay`. Each recorded process is replayed by a copy of this command, which has the agent preloaded.

use std::ffi::{OsStr, OsString};
use std::fmt::Arguments;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hiptracer_collect::{Progress, say};
use hiptracer_model::settings::{Tool, var};
use hiptracer_model::{ProblemKind, ProcessId};
use hiptracer_replay::{self as replay, Divergence, Observer, Tally};
use hiptracer_store::{Capture, Operation};
use hiptracer_vgpu_config::{Config, NULL_PRODUCT_NAME};

use crate::args::{Replay, Variables};
use crate::libraries::{self, Library};
use crate::record::{self, Programs};
use crate::{gpu, source};

/// The variables that tell a worker which process of which capture to replay, and where to add its tally.
const TASK_PROCESS: &str = "HIPTRACER_REPLAY_PROCESS";
const TASK_FILE: &str = "HIPTRACER_REPLAY_FILE";
const TASK_TALLIES: &str = "HIPTRACER_REPLAY_TALLIES";

/// Beyond this many, divergences are only counted.
const SHOWN_DIVERGENCES: u64 = 10;

/// Writes a line of results. A reader that has gone away does not stop the replay.
fn show(line: Arguments) {
    let _ = writeln!(std::io::stdout(), "{line}");
}

pub fn command(args: &Replay) -> Result<ExitCode> {
    let (ended, file): (Result<ExitCode>, OsString) =
        match [TASK_PROCESS, TASK_FILE, TASK_TALLIES].map(std::env::var_os) {
            [Some(process), Some(file), Some(tallies)] => (work(args, &process, Path::new(&file), &tallies), file),
            _ => (supervise(args), args.file.clone().into()),
        };
    ended.with_context(|| format!("cannot replay {}", file.display()))
}

fn open(file: &Path) -> Result<Capture> {
    source::recover(file)?;
    let capture: Capture = Capture::open(file)?;
    replay::check(&capture)?;
    Ok(capture)
}

fn choose_gpu(args: &Replay, capture: &Capture) -> Result<Option<Config>> {
    let recorded = capture.gpus()?;
    if recorded.iter().any(|gpu| gpu.name == NULL_PRODUCT_NAME) {
        say(format_args!("it was recorded on the null device, so its results are not those of its kernels"));
    }
    if args.gpu.virtual_gpu.is_some() || gpu::is_present()? {
        return Ok(args.gpu.virtual_gpu.clone());
    }
    let config: Config = gpu::like(&recorded)?;
    say(format_args!("there is no AMD GPU here, so it is replayed on a virtual {config}"));
    Ok(Some(config))
}

/// This very command again. Going through `/proc` keeps it right when it was started through another dynamic linker.
fn this_command() -> Result<Command> {
    let line: Vec<u8> = fs::read("/proc/self/cmdline").context("cannot read this command's arguments")?;
    let mut words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0).map(OsStr::from_bytes);
    let mut command: Command = Command::new("/proc/self/exe");
    command.arg0(words.next().unwrap_or_default()).args(words);
    Ok(command)
}

fn supervise(args: &Replay) -> Result<ExitCode> {
    let capture: Capture = open(&args.file)?;
    if args.output.as_ref().is_some_and(|output| fs::canonicalize(output).ok() == fs::canonicalize(&args.file).ok()) {
        bail!("-o names the same file, which would be replaced; name another");
    }
    let doubts = capture
        .problems()?
        .into_iter()
        .filter(|problem| matches!(problem.kind, ProblemKind::Unfaithful | ProblemKind::Interrupted));
    doubts.for_each(|problem| say(format_args!("{problem}")));
    let (virtual_gpu, agent): (Option<Config>, PathBuf) = (choose_gpu(args, &capture)?, Library::Agent.path()?);

    let tallies =
        tempfile::NamedTempFile::with_prefix("hiptracer-").context("cannot make a temporary file; set TMPDIR")?;
    let mut workers: Vec<Command> = Vec::new();
    for process in capture.processes()? {
        let mut worker: Command = this_command()?;
        worker.env(TASK_PROCESS, process.id.to_string()).env(TASK_FILE, &args.file).env(TASK_TALLIES, tallies.path());
        worker.envs(replay::environment(&capture.gpus()?));
        // Inside a recording, the agent is there to record this too.
        if std::env::var_os(var::RUN).is_none() {
            worker.env(var::TOOL, Tool::Off.name());
        }
        libraries::preload(&mut worker, Some(&agent), virtual_gpu.as_ref())?;
        workers.push(worker);
    }
    let status: ExitStatus = match &args.output {
        Some(output) => {
            let variables: Variables = vec![(var::TOOL, args.tool.clone().into()), (var::OUTPUT, output.into())];
            let (status, outcome) = record::record(workers, &agent, &variables, Progress::new(true), None)?;
            outcome.map(|_| status).context("its recording failed")?
        }
        None => Programs::start(workers)?.wait()?,
    };
    if let Some(signal) = status.signal() {
        let name: &str = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
        bail!("the replay was ended by {name}; --times shows the last event that finished");
    }
    // A worker that failed has said why.
    Ok(if status.success() { verdict(&sum_tallies(&fs::read_to_string(tallies.path())?)) } else { ExitCode::FAILURE })
}

fn counts(tally: &mut Tally) -> [&mut u64; 6] {
    let Tally { operations, launches, checked, diverged, unchecked, altered } = tally;
    [operations, launches, checked, diverged, unchecked, altered]
}

fn sum_tallies(lines: &str) -> Tally {
    let mut sum: Tally = Tally::default();
    for line in lines.lines() {
        counts(&mut sum)
            .into_iter()
            .zip(line.split(' '))
            .for_each(|(count, word)| *count += word.parse::<u64>().unwrap_or(0));
    }
    sum
}

fn verdict(&Tally { operations, launches, checked, diverged, unchecked, altered }: &Tally) -> ExitCode {
    let plural = |count: u64, one: &str, many: &str| format!("{count} {}", if count == 1 { one } else { many });
    show(format_args!(
        "Replayed {}, with {}.",
        plural(operations, "event", "events"),
        plural(launches, "launch", "launches")
    ));
    if unchecked > 0 {
        show(format_args!(
            "{} could not be checked, since the program ended first.",
            plural(unchecked, "result", "results")
        ));
    }
    if altered > 0 {
        show(format_args!(
            "The stored data of {} has been changed since it was recorded.",
            plural(altered, "copy", "copies")
        ));
    }
    let checked_text: String = format!("{} checked", plural(checked, "result", "results"));
    match (diverged, altered, checked) {
        (1.., ..) => show(format_args!("REPLAY DIVERGED: {checked_text}, {diverged} different from the recording")),
        (0, 1.., _) => show(format_args!("REPLAY FAILED: {checked_text}, but the capture is not what was recorded")),
        (0, 0, 0) => {
            show(format_args!("REPLAY FINISHED: {checked_text}, since nothing was copied back from the GPU to compare"))
        }
        (0, 0, 1..) => show(format_args!("REPLAY VERIFIED: {checked_text}, all equal to the recording")),
    }
    if diverged > 0 {
        say(format_args!(
            "results are compared bit for bit, so they also differ if they depend on the order of floating-point atomics, on another GPU's rounding, or on memory that the CPU and the GPU use at once"
        ));
    }
    if diverged + altered == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

struct Printer {
    times: bool,
    divergences: u64,
}

impl Observer for Printer {
    fn wants_times(&self) -> bool {
        self.times
    }

    /// As HIPTracer prints it.
    fn timed(&mut self, operation: &Operation, time: Duration) {
        show(format_args!(
            "Event ID: {}\tElapsed: {:.6}\tName: {}",
            operation.event,
            time.as_secs_f64() * 1e3,
            operation.name
        ));
    }

    fn diverged(&mut self, operation: &Operation, divergence: &Divergence) {
        self.divergences += 1;
        if self.divergences <= SHOWN_DIVERGENCES {
            show(format_args!("Event {} ({}) diverged: {divergence}", operation.event, operation.name));
        }
    }
}

fn work(args: &Replay, process: &OsStr, file: &Path, tallies: &OsStr) -> Result<ExitCode> {
    let (process, capture) = (ProcessId(process.to_string_lossy().parse()?), Capture::open(file)?);
    let mut tally: Tally = replay::replay(&capture, process, &mut Printer { times: args.times, divergences: 0 })?;
    writeln!(
        File::options().append(true).open(tallies)?,
        "{}",
        counts(&mut tally).map(|count| count.to_string()).join(" ")
    )?;
    Ok(ExitCode::SUCCESS)
}
