//! Writes lines while a program runs, into the files that rtg_tracer would make.

use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hiptracer_model::Tid;
use hiptracer_model::timeline::{Event, Problem, Sink};
use rustc_hash::FxHashMap;

use super::lower::{Lower, Style};
use super::print;
use super::record::Record;
use crate::write_error;

/// Lines wait for a flush, or until there are this many bytes of them.
const WAITING_BYTES: usize = 1 << 20;

/// Where the lines of a process go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Into this file.
    File(PathBuf),
    /// Into this folder, as `FOLDER/FOLDER.TID.txt`.
    Threads(PathBuf),
}

impl Layout {
    /// The file or the folder.
    pub fn path(&self) -> &Path {
        let (Layout::File(path) | Layout::Threads(path)) = self;
        path
    }
}

enum Files {
    One(File),
    /// The start of each file's name. They are open only while they are written, since descriptors are the program's.
    Threads(OsString),
}

/// The trace of one running process. It only ever holds whole lines.
pub struct Live {
    lower: Lower,
    layout: Layout,
    files: Files,
    /// Each file's waiting lines.
    lines: FxHashMap<Tid, Vec<u8>>,
    waiting: usize,
    tell: fn(&Problem),
}

fn thread_file(stem: &OsString, tid: Tid) -> PathBuf {
    [stem.clone(), format!(".{tid}.txt").into()].into_iter().collect::<OsString>().into()
}

impl Live {
    /// Makes the file or the folder. `tell` hears of what the trace lacks.
    pub fn create(layout: Layout, style: Style, tell: fn(&Problem)) -> io::Result<Live> {
        let files: io::Result<Files> = match &layout {
            Layout::File(path) => File::create(path).map(Files::One),
            // The program may change its working directory.
            Layout::Threads(folder) => fs::create_dir_all(folder)
                .and_then(|()| fs::canonicalize(folder))
                .map(|whole| Files::Threads(whole.join(whole.file_name().unwrap_or_default()).into())),
        };
        let files: Files = files.map_err(|error| write_error(layout.path(), error))?;
        Ok(Live { lower: Lower::new(style), layout, files, lines: FxHashMap::default(), waiting: 0, tell })
    }
}

impl Sink for Live {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        if let Event::Problem(problem) = event {
            (self.tell)(problem);
        }
        self.lower.event(event, |record| {
            let tid: Tid = match (&self.files, record) {
                (Files::One(_), _) | (_, Record::Profile(_)) => Tid(0),
                (_, Record::Call(call)) => call.thread.tid,
                (_, Record::Range(range)) => range.thread.tid,
                (_, Record::Packet(packet)) => packet.thread.tid,
            };
            let entry: Entry<Tid, Vec<u8>> = self.lines.entry(tid);
            if let (Entry::Vacant(_), Files::Threads(stem)) = (&entry, &self.files) {
                File::create(thread_file(stem, tid)).map_err(|error| write_error(self.layout.path(), error))?;
            }
            let lines: &mut Vec<u8> = entry.or_default();
            let before: usize = lines.len();
            print::line(lines, record);
            self.waiting += lines.len() - before;
            Ok(())
        })?;
        if self.waiting > WAITING_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.waiting = 0;
        for (&tid, lines) in self.lines.iter_mut().filter(|(_, lines)| !lines.is_empty()) {
            let written: io::Result<()> = match &mut self.files {
                Files::One(file) => file.write_all(lines).map(|()| lines.clear()),
                Files::Threads(stem) => (File::options().append(true).open(thread_file(stem, tid)))
                    .and_then(|mut file| file.write_all(&std::mem::take(lines))),
            };
            written.map_err(|error| write_error(self.layout.path(), error))?;
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        self.lower.left_out().iter().for_each(self.tell);
        self.flush()
    }
}
