//! Opens and reads the files that a command is given.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hiptracer_collect::{self as collect, say};
use hiptracer_formats::{Format, Input, Source, rtg};
use hiptracer_model::timeline::{Event, Problem, Sink};

use crate::outputs::Outputs;

/// How many levels of a folder are searched for unfinished captures.
const SEARCH_DEPTH: usize = 3;

/// Completes the capture of this name, if a killed run left one.
pub fn recover(file: &Path) -> Result<()> {
    match collect::recover(file) {
        Err(collect::Error::Busy(_)) if file.exists() => {
            say(format_args!(
                "a new {0} is being recorded; this is the older one, and `report {0}.partial` reads the new",
                file.display()
            ));
        }
        recovered => drop(recovered?),
    }
    Ok(())
}

/// Opens files, unless one of the command's outputs would destroy a file.
pub fn open(files: &[PathBuf], outputs: Option<&Outputs>) -> Result<Source> {
    open_or(files, outputs, None)
}

/// Like [`open`], and also takes the captures of jobs that still run or were killed, as they are now.
pub fn open_as_they_are(files: &[PathBuf], outputs: Option<&Outputs>) -> Result<Source> {
    let mut unfinished: Vec<PathBuf> = Vec::new();
    let mut named: Vec<PathBuf> = Vec::new();
    for file in files {
        let capture: Option<PathBuf> = capture_in(file);
        if capture.is_some() || !file.exists() {
            unfinished.extend(capture.clone().or_else(|| capture_in(&file.with_added_extension("partial"))));
        } else if file.is_dir() {
            find_unfinished(file, SEARCH_DEPTH, &mut unfinished);
        } else {
            recover(file)?;
        }
        named.push(capture.unwrap_or_else(|| file.clone()));
    }
    let source = Source::open_with(&named, None, collect::make_readable(&unfinished)?)?;
    outputs.map_or(Ok(()), |outputs| outputs.check(source.inputs().map(|(_, input)| input.name())))?;
    Ok(source)
}

/// For the folder `FILE.partial` of an unfinished capture, that capture's name.
pub(crate) fn capture_in(folder: &Path) -> Option<PathBuf> {
    (folder.extension()? == "partial" && folder.is_dir()).then(|| folder.with_extension(""))
}

/// Adds the unfinished captures beneath a folder.
fn find_unfinished(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    for path in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()) {
        match capture_in(&path) {
            Some(capture) => found.push(capture),
            None if depth > 1 => find_unfinished(&path, depth - 1, found),
            None => {}
        }
    }
}

/// Opens files as rtg_tracer's tools do: `-` is standard input, and any text may have a trace's lines in it.
pub fn open_traces(files: &[PathBuf], outputs: Option<&Outputs>) -> Result<rtg::Traces> {
    let path = |file: &PathBuf| if file == Path::new("-") { "/dev/stdin".into() } else { file.clone() };
    open_or(&files.iter().map(path).collect::<Vec<PathBuf>>(), outputs, Some(&rtg::FORMAT)).map(rtg::Traces::new)
}

fn open_or(files: &[PathBuf], outputs: Option<&Outputs>, text: Option<&'static Format>) -> Result<Source> {
    files.iter().try_for_each(|file| recover(file))?;
    let source = Source::open_or(files, text)?;
    outputs.map_or(Ok(()), |outputs| outputs.check(source.inputs().map(|(_, input)| input.name())))?;
    Ok(source)
}

/// The inputs that are captures.
pub fn captures(source: &Source) -> impl Iterator<Item = &Input> {
    source.inputs().map(|(_, input)| input).filter(|input| hiptracer_store::is_capture(input.head()))
}

/// Tells the user of a problem.
pub fn tell(problem: &Problem) {
    say(format_args!("{} ({}): {}", problem.kind.name(), problem.count, problem.message));
}

/// Gives a sink all events, and tells the user what they lack.
pub fn read(source: &Source, sink: &mut dyn Sink) -> Result<()> {
    Ok(source.read(&mut |event: &Event| {
        if let Event::Problem(problem) = event {
            tell(problem);
        }
        sink.event(event)
    })?)
}
