//! The CSV files of rocprofv3 and of `rocpd convert`: one for each kind of record, read singly or as the set that
//! shares a prefix. A set gives more than its files do alone, since they name each other's processes and GPUs.

mod layout;
mod owners;
mod rows;
mod runs;

use std::collections::BTreeSet;

use hiptracer_model::Pid;
use hiptracer_model::timeline::{Event, Sink};
pub use layout::missing_column;
use layout::{CsvFile, word};

use super::prefix;
use crate::error::Result;
use crate::input::Input;
use crate::merge::Names;
use crate::source::{Format, Reader};
use crate::table::Header;

pub const FORMAT: Format = Format {
    name: "rocprofv3's CSV",
    recognises: |input| CsvFile::recognise(input).is_some(),
    reader: Reader::Set(joins, read),
};

/// Files of one prefix are one run. So are files that were renamed, unless two hold the same kind of record.
fn joins(one: &Input, other: &Input) -> bool {
    let subject =
        |input: &Input| CsvFile::recognise(input).filter(CsvFile::has_events).map(|file| (file.kind, file.interface()));
    prefix(one) == prefix(other) && subject(one).is_none_or(|own| Some(own) != subject(other))
}

/// Whether a file has records that are read as events.
pub fn has_events(input: &Input) -> bool {
    CsvFile::recognise(input).is_some_and(|file| file.has_events())
}

/// The length of a file's header, if the file begins with that. Its reader needs no more of the file's head.
pub fn header_bytes(input: &Input) -> Option<usize> {
    CsvFile::recognise(input)?.header().filter(Header::is_first)?;
    memchr::memchr2(b'\n', b'\r', input.head())
}

/// The guids of the databases that `rocpd convert` made these files from.
pub fn guids(inputs: &[Input]) -> BTreeSet<String> {
    let mut guids: BTreeSet<String> = BTreeSet::new();
    let first: Option<CsvFile> = inputs.iter().filter_map(CsvFile::recognise).min_by_key(|file| file.kind);
    if let Some(file) = first.filter(|file| file.open().is_ok_and(|(_, columns)| columns.guid.exists())) {
        // Reading the file proper reports its faults.
        _ = file.survey(|row, columns| Ok(_ = guids.insert(word(row, columns.guid).into())));
    }
    guids
}

fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    let mut files: Vec<CsvFile> = inputs.iter().filter_map(CsvFile::recognise).collect();
    if !files.iter().any(CsvFile::has_events) {
        let cause: &str = "it has no events, only rocprofv3's summary or PC samples";
        return Err(inputs[0].error(format!("{cause}; name the _trace.csv files of that run")));
    }
    files.sort_by_key(|file| file.kind);
    // By default, rocprofv3 names its files after the process.
    let named: Option<Pid> = prefix(&inputs[0]).and_then(|prefix| prefix.strip_suffix('_')?.parse().ok()).map(Pid);
    let runs: Vec<Vec<CsvFile>> = runs::split(files)?;
    if let [only] = &runs[..] {
        return rows::read(only, named, sink);
    }
    let mut names = Names::default();
    for run in runs {
        names.begin();
        rows::read(&run, named, &mut |event: &Event| sink.event(&names.rename(*event)))?;
    }
    Ok(())
}
