//! `control`: starts, stops and saves running jobs from outside.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hiptracer_collect::{Command, Job, Outcome, Pending, check_output};

use crate::outputs::{CAPTURE, Guard};
use crate::source::capture_in;

/// The paths in a folder. Anything else has none.
fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The captures that these names stand for.
///
/// A shell completes `run.db` to the folder `run.db.partial`, which is all that exists while the job runs. Any other
/// folder stands for the unfinished captures in it.
fn capture_names(given: &[PathBuf]) -> Vec<PathBuf> {
    let expand = |given: &PathBuf| {
        let name: PathBuf = capture_in(given).unwrap_or_else(|| given.clone());
        let mut running: Vec<PathBuf> = paths_in(&name).filter_map(|path| capture_in(&path)).collect();
        running.sort();
        if running.is_empty() { vec![name] } else { running }
    };
    given.iter().flat_map(expand).collect()
}

/// The finished captures of the ranks that have left these jobs. They lie in a folder that was given, and their names
/// differ from a running capture's only in numbers.
fn finished_ranks(given: &[PathBuf], running: &[PathBuf]) -> Vec<PathBuf> {
    let pattern =
        |path: &Path| -> Option<String> { Some(path.file_name()?.to_string_lossy().replace(char::is_numeric, "")) };
    let patterns: HashSet<Option<String>> = running.iter().map(|path| pattern(path)).collect();
    let is_finished =
        |path: &PathBuf| patterns.contains(&pattern(path)) && !running.contains(path) && (CAPTURE.recognises)(path);
    given.iter().flat_map(|folder| paths_in(folder)).filter(is_finished).collect()
}

fn find(captures: &[PathBuf]) -> Result<Vec<Job>> {
    Ok(captures.iter().map(|capture| Job::find(capture)).collect::<Result<_, _>>()?)
}

fn send(jobs: &[Job], command: Command) -> Result<Vec<Pending<'_>>> {
    Ok(jobs.iter().map(|job| job.send(command)).collect::<Result<_, _>>()?)
}

/// Starts or stops the tracing or recording of the jobs that are writing these captures.
pub fn switch(captures: &[PathBuf], is_on: bool) -> Result<()> {
    let jobs: Vec<Job> = find(&capture_names(captures))?;
    let pending: Vec<Pending> = send(&jobs, if is_on { Command::Start } else { Command::Stop })?;
    Ok(pending.iter().map(Pending::wait).fold(Ok(()), Result::and)?)
}

/// A capture that [`save`] has written.
pub enum Saved<'a> {
    /// What a running job had so far.
    Running(&'a Outcome),
    /// The copy of the capture of a rank that had ended.
    Finished(&'a Path),
}

/// Saves what the jobs have so far, and lets them go on. If `output` is a folder, as it must be for several jobs, each
/// capture keeps its name there.
pub fn save(given: &[PathBuf], output: &Path, force: bool, on_saved: &dyn Fn(Saved)) -> Result<()> {
    let running: Vec<PathBuf> = capture_names(given);
    let jobs: Vec<Job> = find(&running)?;
    let is_folder: bool = running.len() > 1 || output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/");
    let finished: Vec<PathBuf> = if is_folder { finished_ranks(given, &running) } else { Vec::new() };
    if is_folder && let Err(error) = std::fs::create_dir_all(output) {
        bail!("cannot make the folder {} for the saved captures: {error}", output.display());
    }
    let mut outputs: Vec<PathBuf> = Vec::new();
    for capture in running.iter().chain(&finished) {
        let name: PathBuf =
            if is_folder { output.join(capture.file_name().unwrap_or_default()) } else { output.into() };
        if outputs.contains(&name) || check_output(&name)? == check_output(capture)? {
            bail!("{} is the name of another capture of these jobs; name another output", name.display());
        }
        Guard::new(force).check(&name, CAPTURE)?;
        outputs.push(name);
    }
    let pending: Vec<Pending> = send(&jobs, Command::Save)?;
    let saved = pending.iter().zip(&outputs).map(|(pending, name)| {
        pending.save_as(name).map(|it| on_saved(Saved::Running(&it))).map_err(anyhow::Error::from)
    });
    let copied = finished.iter().zip(&outputs[jobs.len()..]).map(|(capture, name)| {
        let copied = std::fs::copy(capture, name).map(|_| on_saved(Saved::Finished(name)));
        copied.with_context(|| format!("cannot copy {} to {}", capture.display(), name.display()))
    });
    saved.chain(copied).fold(Ok(()), Result::and)
}
