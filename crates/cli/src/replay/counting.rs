//! `replay --pmc`: a replay for each pass, so that all passes see the same dispatches and the same data.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use hiptracer_collect::Progress;
use hiptracer_model::ProbeTool;
use hiptracer_model::settings::{Tool, var};
use tempfile::TempDir;

use super::args::Replay;
use crate::args::Variables;
use crate::counters::Job;
use crate::record;
use crate::report::counters;

/// Runs the workers that `commands` gives for each pass, has `describe` complete their capture, and prints the
/// counters.
pub fn run(
    args: &Replay,
    job: &Job,
    mut variables: Variables,
    agent: &Path,
    commands: impl Fn() -> Result<Vec<Command>>,
    describe: impl Fn(&Path) -> Result<()>,
) -> Result<ExitStatus> {
    if ProbeTool::named(&args.tool).is_some() {
        bail!("the counters would count the probes of {}; replay once with each", args.tool);
    }
    let folder: TempDir = TempDir::with_prefix("hiptracer-").context("cannot make a temporary folder; set TMPDIR")?;
    let temporary = || folder.path().join("pass-1.db").to_string_lossy().replace('%', "%%").into();
    let output: PathBuf = args.output.clone().unwrap_or_else(temporary);
    variables.extend([(var::TOOL, Tool::Trace.name().into()), (var::OUTPUT, output.into())]);
    let (status, outcome) =
        job.run(&variables, |variables| record::record(commands()?, agent, variables, Progress::new(true), None))?;
    if let Some(path) = outcome.context("its recording failed")?.path {
        describe(&path)?;
        // A reader that has gone away does not fail the replay.
        let _ = counters::write(
            &counters::read(&crate::source::open(&[path], None)?, |_| true)?,
            usize::MAX,
            &mut std::io::stdout(),
        );
    }
    Ok(status)
}
