//! Leaves out the runs that add nothing to the others, so that a whole folder gives each dispatch once.

use hiptracer_model::ProblemKind;
use memchr::memmem;

use crate::input::Input;
use crate::rocprof::workload;
use crate::source::{Format, Source};
use crate::{rocpd, rocprof, rocprofv3};

type Run = (&'static Format, Vec<Input>);

/// The formats that also take their tools' summaries, and how each tells the other files from those.
type EventTest = (&'static Format, fn(&Input) -> bool);
const EVENT_TESTS: [EventTest; 3] = [
    (&rocprofv3::csv::FORMAT, rocprofv3::csv::has_events),
    (&workload::FORMAT, workload::has_events),
    (&rocprof::FORMAT, rocprof::has_events),
];

/// An MPI launcher or a shell that ran under rocprofv3 leaves only a list of agents.
fn has_events((format, inputs): &Run) -> bool {
    let test: Option<&EventTest> = EVENT_TESTS.iter().find(|(other, _)| other.name == format.name);
    test.is_none_or(|(_, has_events)| inputs.iter().any(has_events))
}

/// Why a run is left out, if it repeats one of the others.
fn repetition(place: usize, runs: &[Run]) -> Option<&'static str> {
    let (format, inputs): &Run = &runs[place];
    let others = |wanted: &'static Format| {
        let others = runs.iter().enumerate().filter(move |(at, run)| *at != place && run.0.name == wanted.name);
        others.flat_map(|(_, run)| &run.1)
    };
    if others(&workload::FORMAT).any(|table| inputs.iter().all(|input| workload::is_by_product(input, table))) {
        return Some("is of one pass of the workload beside it");
    }
    if format.name != rocprofv3::csv::FORMAT.name || others(&rocpd::FORMAT).next().is_none() {
        return None;
    }
    // A database's tables, which its first pages list, are named after its guid.
    let is_read = |guid: &String| {
        let table: String = format!("rocpd_info_node_{}", guid.replace('-', "_"));
        !guid.is_empty() && others(&rocpd::FORMAT).any(|input| memmem::find(input.head(), table.as_bytes()).is_some())
    };
    let guids = rocprofv3::csv::guids(inputs);
    (!guids.is_empty() && guids.iter().all(is_read)).then_some("was converted from a database that is read")
}

impl Source {
    /// Leaves out the runs that repeat others, and those that have no events, unless none has.
    pub(crate) fn without_repeats(mut self) -> Source {
        if self.runs.len() > 1 && self.runs.iter().any(has_events) {
            self.runs.retain(has_events);
        }
        for place in (0..self.runs.len()).rev() {
            if let Some(reason) = repetition(place, &self.runs) {
                let (_, inputs) = self.runs.remove(place);
                let message: String = format!("{} {reason}; name it alone to read it", inputs[0].name().display());
                self.passed_over.push((ProblemKind::Skipped, message));
            }
        }
        self
    }
}
