//! Writes a folder with a CSV file for each public relation of a capture.
//!
//! The events go through a temporary capture, so the files cannot disagree with what SQL gives.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use hiptracer_model::timeline::{Event, Sink, text};
use hiptracer_store::Capture;
use hiptracer_store::import::Importer;
use rusqlite::types::ValueRef;
use rusqlite::{Rows, Statement};
use tempfile::NamedTempFile;

use crate::output::Output;
use crate::sort::no_room;
use crate::table::write_text;

/// Each relation, with the columns that are written.
const RELATIONS: [(&str, &str); 14] = [
    ("Processes", "*"),
    ("Devices", "*"),
    ("EventTypes", "*"),
    ("Events", "*"),
    ("Dispatches", "*"),
    ("Copies", "*"),
    ("Barriers", "*"),
    ("BarrierDependencies", "*"),
    ("Allocations", "*"),
    ("Markers", "Id, Message, Pid, Tid, StartNs, EndNs"),
    ("Counters", "*"),
    ("AccessSites", "*"),
    ("InstructionCounts", "*"),
    ("Problems", "*"),
];

/// A folder of CSV files that is being written.
pub struct CsvWriter {
    folder: PathBuf,
    importer: Importer,
    capture: NamedTempFile,
}

fn temporary(error: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    no_room(io::Error::other(error))
}

impl CsvWriter {
    /// Begins the folder, which may exist. Files of other names in it are left alone.
    pub fn create(folder: &Path) -> io::Result<CsvWriter> {
        if folder == Path::new("-") || folder.exists() && !folder.is_dir() {
            let message: String = format!("cannot write {}: CSV needs a folder; name one with -o", folder.display());
            return Err(io::Error::new(ErrorKind::NotADirectory, message));
        }
        let capture: NamedTempFile = NamedTempFile::with_prefix("hiptracer-").map_err(no_room)?;
        Ok(CsvWriter { folder: folder.into(), importer: Importer::new(capture.path()).map_err(temporary)?, capture })
    }
}

fn write_row<'a>(out: &mut Output, values: impl Iterator<Item = ValueRef<'a>>) -> io::Result<()> {
    for (index, value) in values.enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        match value {
            ValueRef::Null => {}
            ValueRef::Integer(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes())?,
            ValueRef::Real(number) => write!(out, "{number:?}")?,
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => write_text(out, &text(bytes))?,
        }
    }
    out.write_all(b"\r\n")
}

fn write_relation(mut query: Statement, out: &mut Output) -> io::Result<()> {
    write_row(out, query.column_names().into_iter().map(ValueRef::from))?;
    let (columns, mut rows): (usize, Rows) = (query.column_count(), query.raw_query());
    while let Some(row) = rows.next().map_err(temporary)? {
        write_row(out, (0..columns).map(|column| row.get_ref_unwrap(column)))?;
    }
    out.flush()
}

impl Sink for CsvWriter {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.importer.event(event).map_err(temporary)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.importer.finish().map_err(temporary)?;
        let capture: Capture = Capture::open(self.capture.path()).map_err(temporary)?;
        fs::create_dir_all(&self.folder)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot make {}: {error}", self.folder.display())))?;
        let mut outputs: Vec<Output> = Vec::new();
        for (relation, columns) in RELATIONS {
            let mut output: Output = Output::create(&self.folder.join(relation).with_extension("csv"))?;
            write_relation(
                capture.sql().prepare(&format!("SELECT {columns} FROM {relation}")).map_err(temporary)?,
                &mut output,
            )?;
            outputs.push(output);
        }
        // Older files give way only once all the new ones are whole.
        outputs.iter_mut().try_for_each(Output::commit)
    }
}
