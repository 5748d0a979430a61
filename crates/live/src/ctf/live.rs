//! Writes layout A while the program runs.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hiptracer_model::timeline::{Call, Domain, Event, Sink};
use hiptracer_model::{EventId, Pid, Tid};
use rustc_hash::FxHashMap;

use super::METADATA;
use super::plugin::{self, Plugin};
use crate::write_error;

/// How many runs of calls a thread remembers, in case they prove to be inside one that has yet to end.
const RECENT_RUNS: usize = 32;

/// Calls that followed each other within one call. Each time comes with the batch that it is written in.
struct Run {
    parent: Option<EventId>,
    start: (u64, u64),
    end: (u64, u64),
}

/// A CTF trace that can be read at any moment. It takes each thread's calls in the order that they end.
pub struct Live {
    folder: PathBuf,
    /// Locked, to show that the trace is being written.
    _metadata: File,
    plugin: Plugin,
    threads: FxHashMap<(Pid, Tid, Domain), VecDeque<Run>>,
    batch: u64,
}

/// Begins a trace in a folder, unless there is one.
fn claim(folder: &Path) -> io::Result<Option<File>> {
    fs::create_dir_all(folder)?;
    if fs::read_dir(folder)?.next().is_some() && !folder.join(METADATA).exists() {
        return Err(io::Error::other("it holds files that are no CTF trace; move them, or name another folder"));
    }
    let mut file: File = match File::create_new(folder.join(METADATA)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
        file => file?,
    };
    // Where locks do not work, no trace is taken for finished either.
    let _ = file.lock();
    file.write_all(plugin::metadata().0.as_bytes()).map(|()| Some(file))
}

/// Moves a trace whose run has ended to the first free one of `names`.
fn set_aside(folder: &Path, mut names: impl Iterator<Item = PathBuf>) -> Option<()> {
    let path: PathBuf = folder.join(METADATA);
    let file = File::options().write(true).open(&path).ok()?;
    // An empty one is about to be locked by its writer, and one that has moved has been set aside by another.
    let found: fs::Metadata = file.metadata().ok().filter(|found| found.len() > 0)?;
    file.try_lock().ok()?;
    fs::metadata(&path).ok().filter(|now| now.ino() == found.ino())?;
    let made: PathBuf = names.find(|name| fs::create_dir(name).is_ok() || !name.exists())?;
    fs::rename(folder, made).ok()
}

impl Live {
    /// Begins a trace in this folder, which is made if need be. No trace is ever replaced: a finished one moves to
    /// `FOLDER.1` or the next free number, and if another run is writing here, this one takes that name itself.
    pub fn create(folder: &Path) -> io::Result<Live> {
        let wanted: PathBuf = std::path::absolute(folder).map_err(|error| write_error(folder, error))?;
        let numbered = || (1u64..).map(|number| wanted.with_added_extension(number.to_string()));
        set_aside(&wanted, numbered());
        let mut claims = [wanted.clone()].into_iter().chain(numbered()).filter_map(|folder| match claim(&folder) {
            Ok(file) => Some(Ok((file?, folder))),
            Err(error) => Some(Err(write_error(&folder, error))),
        });
        let (_metadata, folder): (File, PathBuf) = claims.next().expect("the numbers do not end")?;
        Ok(Live { plugin: Plugin::new(&folder)?, folder, _metadata, threads: FxHashMap::default(), batch: 0 })
    }

    /// Where the trace is.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A call's beginning may land in another file than its neighbours, and readers merge files by time alone. So if
    /// it ties with the end of the call before it, or the beginning of the first inside it, and that has been written,
    /// it moves by a nanosecond.
    fn untied_start(&mut self, call: &Call) -> u64 {
        let runs: &mut VecDeque<Run> = self.threads.entry((call.pid, call.tid, call.domain)).or_default();
        let mut inner: Option<Run> = None;
        let batch: u64 = self.batch;
        while let Some(run) = runs.pop_back_if(|run| run.start.0 >= call.start && run.end.0 > call.start) {
            inner = Some(run);
        }
        let ties = |(time, written): (u64, u64)| time == call.start && written < batch;
        let start: u64 = match (runs.back().is_some_and(|run| ties(run.end)), inner.is_some_and(|run| ties(run.start)))
        {
            (true, false) if call.end != Some(call.start) => call.start.saturating_add(1),
            (false, true) => call.start.saturating_sub(1),
            _ => call.start,
        };
        let end: (u64, u64) = (call.end.unwrap_or(u64::MAX), batch);
        match runs.back_mut().filter(|run| run.parent.is_some() && run.parent == call.parent) {
            Some(run) => run.end = end,
            None => runs.push_back(Run { parent: call.parent, start: (start, batch), end }),
        }
        if runs.len() > RECENT_RUNS {
            runs.pop_front();
        }
        start
    }
}

impl Sink for Live {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        match event {
            Event::Call(call) => {
                let call = Call { start: self.untied_start(call), ..*call };
                self.plugin.call(&call, call.tid.0 as u32, call.id.unwrap_or_default().0);
            }
            Event::Work(work) => self.plugin.work(work, work.stream.is_some()),
            // A write between two counters of a dispatch would part them.
            Event::Counter(counter) => {
                counter.value.into_iter().for_each(|value| self.plugin.counter(counter.dispatch, counter.name, value));
                return Ok(());
            }
            _ => {}
        }
        if self.plugin.is_full() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.batch += 1;
        self.plugin.write(None, false)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.plugin.write(None, true)
    }
}
