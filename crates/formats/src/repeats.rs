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

/// Why a run is left out, if it repeats one of these workloads' tables or rocpd databases.
fn repetition((format, inputs): &Run, tables: &[&Input], databases: &[&Input]) -> Option<&'static str> {
    if tables.iter().any(|table| inputs.iter().all(|input| workload::is_by_product(input, table))) {
        return Some("is of one pass of the workload beside it");
    }
    if format.name != rocprofv3::csv::FORMAT.name || databases.is_empty() {
        return None;
    }
    // A database's tables, which its first pages list, are named after its guid.
    let is_read = |guid: &String| {
        let table: String = format!("rocpd_info_node_{}", guid.replace('-', "_"));
        !guid.is_empty() && databases.iter().any(|input| memmem::find(input.head(), table.as_bytes()).is_some())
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
        let [tables, databases] = [&workload::FORMAT, &rocpd::FORMAT].map(|wanted| {
            let inputs = self.inputs().filter(|(format, _)| format.name == wanted.name);
            inputs.map(|(_, input)| input).collect::<Vec<&Input>>()
        });
        let reasons: Vec<Option<&str>> = self.runs.iter().map(|run| repetition(run, &tables, &databases)).collect();
        for (run, reason) in std::mem::take(&mut self.runs).into_iter().zip(reasons) {
            let Some(reason) = reason else {
                self.runs.push(run);
                continue;
            };
            let message: String = format!("{} {reason}; name it alone to read it", run.1[0].name().display());
            self.passed_over.push((ProblemKind::Skipped, message));
        }
        self
    }
}
