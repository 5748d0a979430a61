//! Leaves out the runs that add nothing to the others, so that a whole folder gives each dispatch once.

use memchr::memmem;

use crate::input::Input;
use crate::rocprof::workload;
use crate::source::{Format, Source};
use crate::{rocpd, rocprof, rocprofv3};

type Run = (&'static Format, Vec<Input>);

/// Some formats also take their tools' summaries. An MPI launcher or a shell that ran under rocprofv3 leaves only a
/// list of agents.
fn has_events((format, inputs): &Run) -> bool {
    match format.name {
        name if name == rocprofv3::csv::FORMAT.name => inputs.iter().any(rocprofv3::csv::has_events),
        name if name == workload::FORMAT.name => inputs.iter().any(workload::has_events),
        name => name != rocprof::FORMAT.name || inputs.iter().any(rocprof::has_events),
    }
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
            match reason {
                Some(reason) => self.skip(format!("{} {reason}; name it alone to read it", run.1[0])),
                None => self.runs.push(run),
            }
        }
        self
    }
}
