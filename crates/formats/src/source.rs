//! Recognises files by their contents, and reads any number of them as one run.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_model::timeline::{Event, Problem, Sink, WorkKind};
use hiptracer_model::{DispatchId, Pid, ProblemKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::capture;
use crate::error::{Error, Result};
use crate::input::Input;

/// The first that recognises a file reads it.
const FORMATS: &[Format] = &[
    capture::FORMAT, //
];

/// How deep a folder is searched for traces.
const MAX_DEPTH: usize = 4;
/// A pid that an earlier file has taken is raised by this, which is beyond Linux's largest.
const PID_STRIDE: u32 = 10_000_000;

/// A kind of file that can be read.
pub struct Format {
    /// What it is called in a message, such as "an rpd database".
    pub name: &'static str,
    /// Whether a file is of this kind.
    pub recognises: fn(&Input) -> bool,
    /// Yields the events of some files, without finishing the sink.
    pub read: fn(&[Input], &mut dyn Sink) -> Result<()>,
    /// Whether one run is spread over several files, so that those of one folder are read together.
    pub joins: bool,
}

/// Some files, which can be read any number of times.
pub struct Source {
    runs: Vec<(&'static Format, Vec<Input>)>,
}

fn recognise(input: &Input) -> Option<&'static Format> {
    FORMATS.iter().find(|format| (format.recognises)(input))
}

fn unknown(input: &Input) -> Error {
    let cause: &str = match input.head() {
        [] => "it is empty",
        _ if input.is_database() => "it is a database of another kind, or is cut short",
        _ => "its contents are not those of a trace",
    };
    let names: Vec<&str> = FORMATS.iter().map(|format| format.name).collect();
    input.error(format!("{cause}; name one of these: {}", names.join(", ")))
}

impl Source {
    /// Opens files. A folder stands for the traces in it.
    pub fn open(paths: &[PathBuf]) -> Result<Source> {
        let mut source: Source = Source { runs: Vec::new() };
        for path in paths {
            if !path.is_dir() {
                let input: Input = Input::open(path)?;
                source.add(recognise(&input).ok_or_else(|| unknown(&input))?, input);
            } else if source.search(path, MAX_DEPTH)? == 0 {
                return Err(Error::Input(path.clone(), "it is a folder with no trace in it; name a file".into()));
            }
        }
        Ok(source)
    }

    fn search(&mut self, folder: &Path, depth: usize) -> Result<usize> {
        let entries = fs::read_dir(folder).map_err(|error| Error::Input(folder.into(), error.to_string()))?;
        let (mut paths, mut found): (Vec<PathBuf>, usize) = (entries.flatten().map(|entry| entry.path()).collect(), 0);
        paths.sort();
        for path in paths {
            if path.is_dir() && depth > 1 {
                found += self.search(&path, depth - 1)?;
            } else if let Some(input) = path.is_file().then(|| Input::open(&path).ok()).flatten()
                && let Some(format) = recognise(&input)
            {
                self.add(format, input);
                found += 1;
            }
        }
        Ok(found)
    }

    fn add(&mut self, format: &'static Format, input: Input) {
        let joins = |(other, inputs): &&mut (&Format, Vec<Input>)| {
            format.joins && other.name == format.name && inputs[0].name().parent() == input.name().parent()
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

    /// Yields all events, without finishing the sink.
    pub fn read(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut names: Names = Names::default();
        for (format, inputs) in &self.runs {
            if self.runs.len() == 1 {
                (format.read)(inputs, sink)?;
            } else {
                names.begin();
                (format.read)(inputs, &mut |event: &Event| sink.event(&names.rename(*event)))?;
            }
            for input in inputs.iter().filter(|input| input.is_cut_short()) {
                let message: &str = &format!("{} is cut short", input.name().display());
                sink.event(&Event::Problem(Problem { kind: ProblemKind::Lost, count: 1, message }))?;
            }
        }
        Ok(())
    }
}

/// Keeps the processes and dispatches of separate runs apart.
#[derive(Default)]
struct Names {
    taken: FxHashSet<Pid>,
    pids: FxHashMap<Pid, Pid>,
    dispatch_offset: u64,
    next_dispatch: u64,
}

impl Names {
    fn begin(&mut self) {
        self.pids.clear();
        self.dispatch_offset = self.next_dispatch;
    }

    fn pid(&mut self, pid: &mut Pid) {
        *pid = *self.pids.entry(*pid).or_insert_with(|| {
            let mut free: Pid = *pid;
            while !self.taken.insert(free) {
                free.0 = free.0.wrapping_add(PID_STRIDE);
            }
            free
        });
    }

    fn dispatch(&mut self, id: &mut DispatchId) {
        id.0 = id.0.wrapping_add(self.dispatch_offset);
        self.next_dispatch = self.next_dispatch.max(id.0.saturating_add(1));
    }

    fn rename<'a>(&mut self, mut event: Event<'a>) -> Event<'a> {
        match &mut event {
            Event::Process(process) => self.pid(&mut process.pid),
            Event::Gpu(gpu) => gpu.pid.iter_mut().for_each(|pid| self.pid(pid)),
            Event::Call(call) => self.pid(&mut call.pid),
            Event::Marker(marker) => self.pid(&mut marker.pid),
            Event::Allocation(allocation) => self.pid(&mut allocation.pid),
            Event::Counter(counter) => self.dispatch(&mut counter.dispatch),
            Event::Work(work) => {
                work.pid.iter_mut().for_each(|pid| self.pid(pid));
                if let WorkKind::Kernel(kernel) = &mut work.kind {
                    kernel.id.iter_mut().for_each(|id| self.dispatch(id));
                }
            }
            Event::Epoch(_) | Event::Problem(_) => {}
        }
        event
    }
}
