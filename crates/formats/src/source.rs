//! Recognises files by their contents, and reads any number of them as one run.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Event, Problem, Sink};
use rustc_hash::FxHashSet;

use crate::cut::{Cut, Plan};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::merge::{Names, shifted};
use crate::{capture, hiptracer, rocpd, rocprof, rocprofv3, rpd};

/// The first that recognises a file reads it.
const FORMATS: &[Format] = &[
    capture::FORMAT, //
    rocpd::FORMAT,
    rpd::FORMAT,
    hiptracer::FORMAT,
    rocprofv3::json::FORMAT,
    rocprofv3::csv::FORMAT,
    rocprof::FORMAT,
    // Last, since any text may have a line of it.
    crate::rtg::FORMAT,
];

/// Formats in which a tool writes the same run side by side, the fullest first, and what such files' names share.
type Family = (&'static [Format], fn(&Input) -> Option<String>);
const FAMILIES: &[Family] = &[(&[rocpd::FORMAT, rocprofv3::json::FORMAT, rocprofv3::csv::FORMAT], rocprofv3::prefix)];

/// How deep a folder is searched for traces.
const MAX_DEPTH: usize = 4;
/// Epochs this close are two readings of one clock.
const SAME_CLOCK_NS: u64 = 100_000;

/// A kind of file that can be read.
pub struct Format {
    /// What it is called in a message, such as "an rpd database".
    pub name: &'static str,
    /// Whether a file is of this kind.
    pub recognises: fn(&Input) -> bool,
    /// Yields the events of some files, without finishing the sink.
    pub read: fn(&[Input], &mut dyn Sink) -> Result<()>,
    /// Whether two files of one folder are parts of one run, and so are read together.
    pub joins: fn(&Input, &Input) -> bool,
}

/// Some files, which can be read any number of times.
pub struct Source {
    runs: Vec<(&'static Format, Vec<Input>)>,
    /// What is added to the times of each run.
    shifts: Vec<u64>,
    plan: Option<Plan>,
    /// What a folder has that is not read.
    passed_over: Vec<(ProblemKind, String)>,
}

/// Leaves out the files of a folder that repeat another in a poorer format.
fn drop_repeats(files: &mut Vec<(&'static Format, Input)>) {
    for (formats, run) in FAMILIES {
        let place = |(format, input): &(&Format, Input)| {
            Some((run(input)?, formats.iter().position(|other| other.name == format.name)?))
        };
        let places: FxHashSet<(String, usize)> = files.iter().filter_map(place).collect();
        files.retain(|file| {
            place(file).is_none_or(|(run, rank)| !(0..rank).any(|better| places.contains(&(run.clone(), better))))
        });
    }
}

fn recognise(input: &Input) -> Option<&'static Format> {
    let by_name =
        || Some(&crate::rtg::FORMAT).filter(|_| file_name(input.name()).starts_with("rtg_trace") && input.is_long());
    FORMATS.iter().find(|format| (format.recognises)(input)).or_else(by_name)
}

fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// Whether a file that cannot be read may be a trace all the same.
fn is_named_as_trace(path: &Path) -> bool {
    let name: Cow<str> = file_name(path);
    ["trace.txt", "_trace.csv", "results.json"].iter().any(|part| name.contains(part))
        || name.split('.').skip(1).any(|extension| ["db", "rpd"].contains(&extension))
}

fn unknown(input: &Input) -> Error {
    if let Some(column) = rocprofv3::csv::missing_column(input) {
        return input
            .error(format!("it is like rocprofv3's CSV, but lacks the column {column}; use the original file"));
    }
    let cause: &str = match input.head() {
        [] => "it is empty",
        _ if input.is_cut_short() => "it is cut short before its first record",
        _ if input.is_database() => "it is a database of another kind, or is damaged",
        _ => "its contents are not those of a trace",
    };
    let names: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
    input.error(format!("{cause}; name one of these: {}", names.join(", ")))
}

impl Source {
    /// Opens files. A folder stands for the traces in it.
    pub fn open(paths: &[PathBuf]) -> Result<Source> {
        Self::open_or(paths, None)
    }

    /// Opens files, and takes a named text that no format recognises to be of this one.
    pub fn open_or(paths: &[PathBuf], text: Option<&'static Format>) -> Result<Source> {
        let mut source: Source = Source { runs: Vec::new(), shifts: Vec::new(), plan: None, passed_over: Vec::new() };
        for path in paths {
            if !path.is_dir() {
                let input: Input = Input::open(path)?;
                let format = recognise(&input).or(text.filter(|_| !input.head().contains(&0)));
                source.add(format.ok_or_else(|| unknown(&input))?, input);
            } else if source.search(path, MAX_DEPTH, false)? == 0 {
                let reasons: String = source.passed_over.iter().map(|(_, reason)| format!("\n  {reason}")).collect();
                return Err(Error::Input(
                    path.clone(),
                    format!("it is a folder with no trace in it; name a file{reasons}"),
                ));
            }
        }
        Ok(source)
    }

    /// Returns how many traces it found. `has_results` says that a folder above has rocprof's results.
    fn search(&mut self, folder: &Path, depth: usize, mut has_results: bool) -> Result<usize> {
        let entries = fs::read_dir(folder).map_err(|error| Error::Input(folder.into(), error.to_string()))?;
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let mut files: Vec<(&Format, Input)> = Vec::new();
        // A tool leaves the file of a domain that had no events empty.
        for path in paths.iter().filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)) {
            match Input::open(path).and_then(|input| Ok((recognise(&input).ok_or_else(|| unknown(&input))?, input))) {
                Ok(file) => files.push(file),
                Err(error) if is_named_as_trace(path) => self.passed_over.push((ProblemKind::Lost, error.to_string())),
                Err(_) => {}
            }
        }
        let mut found: usize = files.len();
        has_results |=
            files.iter().any(|(format, input)| format.name == rocprof::FORMAT.name && rocprof::is_result(input));
        drop_repeats(&mut files);
        files.into_iter().for_each(|(format, input)| self.add(format, input));
        for path in paths.iter().filter(|path| path.is_dir() && depth > 1) {
            if has_results && file_name(path).starts_with("rpl_data_") {
                let message: String =
                    format!("{} is taken to repeat the results above it; name it to read it", path.display());
                self.passed_over.push((ProblemKind::Skipped, message));
            } else {
                found += self.search(path, depth - 1, has_results)?;
            }
        }
        Ok(found)
    }

    fn add(&mut self, format: &'static Format, input: Input) {
        let joins = |(other, inputs): &&mut (&Format, Vec<Input>)| {
            other.name == format.name
                && inputs[0].name().parent() == input.name().parent()
                && inputs.iter().all(|other| (format.joins)(other, &input))
        };
        match self.runs.iter_mut().find(joins) {
            Some((_, inputs)) => inputs.push(input),
            None => self.runs.push((format, vec![input])),
        }
    }

    /// Each file, with its format.
    pub fn inputs(&self) -> impl Iterator<Item = (&'static Format, &Input)> {
        self.runs.iter().flat_map(|(format, inputs)| inputs.iter().map(|input| (*format, input)))
    }

    /// Removes the files of one format.
    pub(crate) fn take(&mut self, format: &Format) -> Vec<Input> {
        self.runs.extract_if(.., |run| run.0.name == format.name).flat_map(|run| run.1).collect()
    }

    /// Puts the runs that begin with an [`Event::Epoch`] on the clock that started first. Hosts' clocks differ by days.
    pub fn on_one_clock(mut self) -> Source {
        let epoch = |(format, inputs): &(&Format, Vec<Input>)| {
            let mut epoch: Option<u64> = None;
            let _stopped = (format.read)(inputs, &mut |event: &Event| {
                epoch = if let Event::Epoch(epoch) = event { Some(*epoch) } else { None };
                Err(std::io::ErrorKind::Interrupted.into())
            });
            epoch
        };
        let epochs: Vec<Option<u64>> = self.runs.iter().filter(|_| self.runs.len() > 1).map(epoch).collect();
        let first: u64 = epochs.iter().flatten().copied().min().unwrap_or(0);
        let shift =
            |epoch: Option<u64>| epoch.map(|epoch| epoch - first).filter(|&shift| shift > SAME_CLOCK_NS).unwrap_or(0);
        self.shifts = epochs.into_iter().map(shift).collect();
        self
    }

    /// Makes it yield only what a cut keeps. This reads it, and fails for a filter that matches nothing.
    pub fn cut(mut self, cut: Cut) -> Result<Source> {
        self.plan = cut.is_set().then(|| Plan::new(cut, &|sink| self.read_whole(sink))).transpose()?;
        Ok(self)
    }

    /// Yields its events, without finishing the sink.
    pub fn read(&self, sink: &mut dyn Sink) -> Result<()> {
        match &self.plan {
            Some(plan) => plan.apply(&|sink| self.read_whole(sink), sink),
            None => self.read_whole(sink),
        }
    }

    fn read_whole(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut names: Names = Names::default();
        for (index, (format, inputs)) in self.runs.iter().enumerate() {
            if self.runs.len() == 1 {
                (format.read)(inputs, sink)?;
            } else {
                names.begin();
                let shift: u64 = self.shifts.get(index).copied().unwrap_or(0);
                (format.read)(inputs, &mut |event: &Event| sink.event(&shifted(names.rename(*event), shift)))?;
            }
            for input in inputs.iter().filter(|input| input.is_cut_short()) {
                let message: &str = &format!("{} is cut short", input.name().display());
                sink.event(&Event::Problem(Problem { kind: ProblemKind::Lost, count: 1, message }))?;
            }
        }
        for (kind, message) in &self.passed_over {
            sink.event(&Event::Problem(Problem { kind: *kind, count: 1, message }))?;
        }
        Ok(())
    }
}
