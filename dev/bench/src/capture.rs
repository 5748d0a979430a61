//! Checks that a capture holds all of a job, since a tracer that loses events looks fast.

use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::{Connection, OpenFlags};

use crate::workload::{Job, Operation};

/// How many calls are looked at to see that their arguments vary.
const SAMPLE: u64 = 10_000;

/// What a capture holds.
#[derive(Clone, Copy)]
pub struct Contents {
    /// Calls and dispatches.
    pub events: u64,
    pub bytes: u64,
}

pub fn check(path: &Path, job: &Job) -> Result<Contents> {
    let capture = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let count = |query: &str| capture.query_row(&format!("SELECT count(*) FROM ({query})"), [], |row| row.get(0));
    let problems: Option<String> =
        capture.query_row("SELECT group_concat(Count || ' ' || Message, '; ') FROM Problems", [], |row| row.get(0))?;
    ensure!(problems.is_none(), "the capture is not whole: {}", problems.unwrap_or_default());

    let expected: u64 = job.operations();
    for function in job.functions() {
        let calls: String = format!("FROM Events WHERE Name = '{function}' AND EndNs >= StartNs");
        let found: u64 = count(&format!("SELECT Id {calls}"))?;
        ensure!(found == expected, "the capture has {found} calls of {function}, not {expected}");

        let distinct: u64 =
            count(&format!("SELECT DISTINCT Args FROM (SELECT Args {calls} LIMIT {SAMPLE}) WHERE Args != ''"))?;
        let least: u64 = if job.operation == Operation::LOOKUPS { expected.min(SAMPLE) * 99 / 100 } else { 1 };
        ensure!(
            distinct >= least,
            "the capture has {distinct} different arguments for {function}, not {least} or more"
        );
    }
    if let Some(kernel) = job.operation.kernel {
        let timed: u64 = count(&format!(
            "SELECT Id FROM Dispatches WHERE KernelName = '{kernel}' AND EndNs >= StartNs AND EventId IS NOT NULL"
        ))?;
        ensure!(timed == expected, "the capture has {timed} dispatches with times and a call, not {expected}");
    }
    let events: u64 = count("SELECT Id FROM Events")? + count("SELECT Id FROM Dispatches")?;
    Ok(Contents { events, bytes: path.metadata()?.len() })
}
