//! Tells rocprof's files apart, and reads each run of a folder once, however many forms it is there in.

mod csv;
mod database;
mod join;
mod json;
mod line;
mod raw;
mod record;
pub mod workload;

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::Sink;

use crate::error::Result;
use crate::input::Input;
use crate::source::{Format, Reader};
use crate::table::Header;
use join::Joiner;

/// rocprof's results and raw text.
pub const FORMAT: Format = Format {
    name: "rocprof's results (.db, .json or .csv) or raw text",
    recognises: |input| Kind::of(input).is_some(),
    reader: Reader::Set(|one, other| base(one).zip(base(other)).is_none_or(|(one, other)| one == other), read),
};

/// Results that were written further apart than this may be of different runs.
const WRITING_TIME: Duration = Duration::from_secs(2);

/// The fullest come first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Database,
    Json,
    Csv,
    Raw,
    Statistics,
}

impl Kind {
    fn of(input: &Input) -> Option<Kind> {
        // rocprofv3's statistics have more columns.
        let is_statistics = |header: Header| !header.column("MinNs").exists();
        match () {
            _ if input.is_database() => database::recognises(input).then_some(Kind::Database),
            _ if json::recognises(input) => Some(Kind::Json),
            _ if raw::recognises(input) => Some(Kind::Raw),
            _ if Header::find(input, csv::REQUIRED).is_some() => Some(Kind::Csv),
            _ => Header::find(input, &["TotalDurationNs", "Calls"])
                .is_some_and(is_statistics)
                .then_some(Kind::Statistics),
        }
    }
}

/// A file's name, without the `.gz` that it may have been given.
fn name(input: &Input) -> &Path {
    let path: &Path = input.name();
    let is_zipped: bool = path.extension() == Some(OsStr::new("gz"));
    Path::new(if is_zipped { path.file_stem() } else { path.file_name() }.unwrap_or_default())
}

/// Whether a file is one of the results, which rocprof makes from the raw text.
pub fn is_result(input: &Input) -> bool {
    name(input).extension().is_some_and(|end| ["db", "json", "csv"].iter().any(|known| end == *known))
        && !name(input).to_string_lossy().ends_with("stats.csv")
}

/// Whether a file of this format has more than totals, or than the bare list of dispatches that rocprof-compute's
/// `analyze` saves.
pub fn has_events(input: &Input) -> bool {
    match Kind::of(input) {
        Some(Kind::Csv) => Header::find(input, csv::REQUIRED).is_some_and(|it| csv::KernelColumns::of(&it).measures()),
        kind => kind != Some(Kind::Statistics),
    }
}

/// What the files of one run are called. Raw text goes with the default results, and statistics with any.
fn base(input: &Input) -> Option<&OsStr> {
    let is_statistics: bool = name(input).to_string_lossy().ends_with("stats.csv");
    if is_result(input) { name(input).file_stem() } else { (!is_statistics).then_some("results".as_ref()) }
}

/// Whether rocprof made one file from the same records as the other, which is the one to read.
fn repeats((kind, input): (Kind, &Input), (other_kind, other): (Kind, &Input)) -> bool {
    let own = name(input).to_string_lossy();
    let others = name(other).to_string_lossy();
    match (kind, other_kind) {
        // It joins the files `PID_NAME` into `NAME`.
        (Kind::Raw, Kind::Raw) => {
            others.split_once('_').is_some_and(|(pid, rest)| rest == own && pid.parse::<u32>().is_ok())
        }
        // `--merge-traces` leaves such joined files beside its results.
        (Kind::Raw, Kind::Database) => {
            others == "results.db"
                && !own.starts_with(|first: char| first.is_ascii_digit())
                && (own.ends_with("_trace.txt") || own == "results.txt")
        }
        _ => other_kind < kind && name(input).file_stem() == name(other).file_stem(),
    }
}

fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    let mut files: Vec<(Kind, &Input)> = inputs.iter().filter_map(|input| Some((Kind::of(input)?, input))).collect();
    files.retain(|file| file.0 != Kind::Statistics);
    if files.is_empty() {
        let remedy: &str = "name the run's .db, .json or kernel .csv, such as results.db, or its rpl_data folder";
        return Err(inputs[0].error(format!("it holds only rocprof's totals, and no events; {remedy}")));
    }
    let (repeated, files): (Vec<_>, Vec<_>) =
        files.iter().copied().partition(|&file| files.iter().any(|&other| repeats(file, other)));
    // rocprof leaves the files of an earlier run that a later one does not write.
    let changed = |input: &Input| input.name().metadata().and_then(|file| file.modified()).ok();
    let newest_read = files.iter().filter_map(|file| changed(file.1)).max().map(|time| time + WRITING_TIME);
    for (_, input) in repeated.iter().filter(|file| changed(file.1) > newest_read) {
        let what: &str = "is newer than the fuller results beside it; name it alone to read it";
        input.report(sink, ProblemKind::Skipped, 1, what)?;
    }
    let mut joiner = Joiner::new(sink);
    let mut texts: Vec<&Input> = Vec::new();
    for (kind, input) in files {
        match kind {
            Kind::Database => database::read(input, &mut joiner)?,
            Kind::Json => json::read(input, &mut joiner)?,
            Kind::Csv => csv::read(input, &mut joiner)?,
            Kind::Raw | Kind::Statistics => {
                texts.push(input);
                continue;
            }
        }
        joiner.end_run()?;
    }
    raw::read(&texts, &mut joiner)?;
    Ok(joiner.end_run()?)
}
