//! Opens and reads the files that a command is given.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hiptracer_collect::{self as collect, say};
use hiptracer_formats::{Format, Input, Source, rtg};
use hiptracer_model::timeline::{Event, Problem, Sink};

use crate::outputs::Outputs;

/// Completes the capture of this name, if a killed run left one.
pub fn recover(file: &Path) -> Result<()> {
    match collect::recover(file) {
        Err(collect::Error::Busy(_)) if file.exists() => {
            say(format_args!("a new {} is being recorded; this is the older one", file.display()));
        }
        recovered => drop(recovered?),
    }
    Ok(())
}

/// Opens files, unless one of the command's outputs would destroy a file.
pub fn open(files: &[PathBuf], outputs: Option<&Outputs>) -> Result<Source> {
    open_or(files, outputs, None)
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
