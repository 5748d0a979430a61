//! `extract`. One worker replays up to the dispatch and writes a capture, and another proves it. If that fails, they
//! try again with more of the memory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hiptracer_model::{DispatchId, ProcessId};
use hiptracer_replay::{Extract, Options, Probe, Scope};
use hiptracer_store::Capture;

use super::report::Report;
use super::worker::{Task, Workers};
use super::{args, check_ending, kernels, open_for, show};
use crate::record::Programs;

/// Tell a worker to write this file, with the scope of this number.
const TASK_OUTPUT: &str = "HIPTRACER_EXTRACT_TO";
const TASK_SCOPE: &str = "HIPTRACER_EXTRACT_SCOPE";
/// Tells one that proves a file how many seconds it has. Without all its inputs, a kernel may never end.
const TASK_SECONDS: &str = "HIPTRACER_EXTRACT_SECONDS";

pub fn command(args: &args::Extract) -> Result<ExitCode> {
    let ended: Result<ExitCode> = Task::given().map_or_else(|| supervise(args), |task| work(args, &task));
    ended.with_context(|| format!("cannot extract dispatch {} of {}", args.dispatch, args.file.display()))
}

fn supervise(args: &args::Extract) -> Result<ExitCode> {
    let capture: Capture = open_for(&args.file, Some(&args.output), args.force)?;
    let process: ProcessId = kernels::process_of(&capture, DispatchId(args.dispatch))?;
    hiptracer_collect::check_output(&args.output)?;
    let beside: PathBuf = std::path::absolute(&args.output)?.parent().map(Path::to_path_buf).unwrap_or_default();
    let folder =
        tempfile::Builder::new().prefix(".hiptracer-").tempdir_in(beside).context("cannot write beside the output")?;
    let (workers, draft): (Workers, PathBuf) = (Workers::new(&capture, &args.gpu)?, folder.path().join("draft.db"));
    workers.require_kernels("extract")?;
    let keep = || fs::rename(&draft, &args.output).with_context(|| format!("cannot write {}", args.output.display()));
    let run = |worker: Command| {
        Ok::<(ExitStatus, Report), anyhow::Error>((Programs::start(vec![worker])?.wait()?, workers.report()?))
    };

    for scope in 0..Scope::ALL.len() {
        let (began, _) = (Instant::now(), fs::remove_file(&draft));
        let mut writer: Command = workers.command(&args.file, process)?;
        writer.env(TASK_OUTPUT, &draft).env(TASK_SCOPE, scope.to_string());
        let (status, report) = run(writer)?;
        if !status.success() && report.running.is_some() && Capture::open(&draft).is_ok() {
            keep()?;
            show(format_args!(
                "Wrote {} with all memory and no result, since the dispatch fails.",
                args.output.display()
            ));
            return Ok(ExitCode::SUCCESS);
        }
        check_ending(status, &report)?;
        if !status.success() {
            return Ok(ExitCode::FAILURE);
        }
        if let Some(stop) = &report.tally.stop {
            bail!("the replay cannot get as far as that: {stop}");
        }
        if !draft.exists() {
            bail!("the run was killed before the dispatch had been recorded whole");
        }
        if report.tally.diverged > 0 {
            bail!(
                "the replay diverged on the way there, so the dispatch would not have its recorded inputs; --rtol \
                 allows for rounding"
            );
        }
        let mut prover: Command = workers.command(&draft, process)?;
        prover
            .env(TASK_SECONDS, (10 + 4 * began.elapsed().as_secs()).to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let (status, report) = run(prover)?;
        // With no result, nothing could show that too much was left out.
        let has_result: bool = report.tally.checked > 0;
        if status.success() && report.tally.diverged == 0 && (has_result || Scope::ALL[scope] != Scope::Near) {
            keep()?;
            let outcome: &str =
                if has_result { "which replays verified" } else { "in which the dispatch changes nothing" };
            let bytes: u64 = fs::metadata(&args.output)?.len();
            show(format_args!("Wrote {} ({bytes} bytes), {outcome}.", args.output.display()));
            return Ok(ExitCode::SUCCESS);
        }
    }
    keep()?;
    bail!(
        "{} has all the memory, but the dispatch gives another result each time; --rtol allows for rounding",
        args.output.display()
    )
}

fn work(args: &args::Extract, task: &Task) -> Result<ExitCode> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<u64>().ok();
    let scope: Option<Scope> = number(TASK_SCOPE).and_then(|scope| Scope::ALL.get(scope as usize).copied());
    let mut extract: Option<Extract> = std::env::var_os(TASK_OUTPUT)
        .zip(scope)
        .map(|(path, scope)| Extract::new(DispatchId(args.dispatch), path.into(), scope));
    let options: Options = Options {
        tolerance: args.comparing.tolerance(),
        timeout: number(TASK_SECONDS).map(Duration::from_secs),
        ..Options::default()
    };
    let probe = extract.as_mut().map(|extract| extract as &mut dyn Probe);
    task.finish(task.replay(&Capture::open(&task.file)?, false, probe, options)?)
}
