//! The CSV files of rocprofv3 and of `rocpd convert`: one for each kind of record, read singly or as the set that
//! shares a prefix. A set gives more than its files do alone, since they name each other's processes and GPUs.

mod layout;
mod owners;
mod rows;

use std::collections::BTreeSet;

use hiptracer_model::Pid;
use hiptracer_model::timeline::{Event, Sink, Span};
pub use layout::missing_column;
use layout::{CsvFile, Kind, word};

use super::prefix;
use crate::error::Result;
use crate::input::Input;
use crate::merge::Names;
use crate::source::Format;

pub const FORMAT: Format =
    Format { name: "rocprofv3's CSV", recognises: |input| CsvFile::recognise(input).is_some(), read, joins };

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

/// From the first start to the last end in some files.
fn extent(files: &[CsvFile]) -> Result<Option<Span>> {
    let mut extent: Option<Span> = None;
    for file in files.iter().filter(|file| file.has_events()) {
        file.survey(|row, columns| {
            if let (Some(start), Some(end)) = (row.integer(columns.start)?, row.integer(columns.end)?) {
                let known: Span = extent.unwrap_or(Span { start, end });
                extent = Some(Span { start: known.start.min(start), end: known.end.max(end) });
            }
            Ok(())
        })?;
    }
    Ok(extent)
}

/// Whether counters are of another run than the traces beside them, as when two runs had the same `-o`.
fn are_two_runs(counters: &[CsvFile], others: &[CsvFile]) -> Result<bool> {
    if counters.is_empty() || !others.iter().any(|file| file.kind == Kind::Kernels) {
        return Ok(false);
    }
    let extents: Option<(Span, Span)> = extent(counters)?.zip(extent(others)?);
    Ok(extents.is_some_and(|(one, other)| one.end < other.start || other.end < one.start))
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
    let (counters, others): (Vec<CsvFile>, Vec<CsvFile>) = files.iter().partition(|file| file.kind == Kind::Counters);
    if !are_two_runs(&counters, &others)? {
        return rows::read(&files, named, sink);
    }
    files.retain(|file| matches!(file.kind, Kind::Agents | Kind::Counters));
    let mut names = Names::default();
    for run in [others, files] {
        names.begin();
        rows::read(&run, named, &mut |event: &Event| sink.event(&names.rename(*event)))?;
    }
    Ok(())
}
