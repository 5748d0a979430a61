//! `replay --pmc`: a replay for each pass, so that all passes see the same dispatches and the same data.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};
use hiptracer_analysis::counters::Kernel;
use hiptracer_collect::Progress;
use hiptracer_model::ProbeTool;
use hiptracer_model::settings::{Tool, var};
use tempfile::TempDir;

use super::Options;
use crate::counters::Job;
use crate::{Variables, record, report, source};

/// Runs the workers that `commands` gives for each pass, and has `describe` complete their capture. Returns how the
/// last pass ended, and each kernel's counters.
pub fn run(
    options: &Options,
    job: &Job,
    mut variables: Variables,
    agent: &Path,
    commands: impl Fn() -> Result<Vec<Command>>,
    describe: impl Fn(&Path) -> Result<()>,
) -> Result<(ExitStatus, Vec<Kernel>)> {
    if let Some(tool) = options.tool.as_deref().filter(|tool| ProbeTool::named(tool).is_some()) {
        bail!("the counters would count the probes of {tool}; replay once with each");
    }
    let folder = TempDir::with_prefix("hiptracer-").context("cannot make a temporary folder; set TMPDIR")?;
    let temporary = || record::literal_output(&folder.path().join("pass-1.db")).into();
    let output: PathBuf = options.output.clone().unwrap_or_else(temporary);
    variables.extend([(var::TOOL, Tool::Trace.name().into()), (var::OUTPUT, output.into())]);
    let (status, outcome) =
        job.run(&variables, |variables| record::record(commands()?, agent, variables, Progress::new(true), None))?;
    let Some(path) = outcome.context("its recording failed")?.path else { return Ok((status, Vec::new())) };
    describe(&path)?;
    Ok((status, report::counters(&source::open(&[path], None)?, |_| true)?))
}
