//! The time and the memory of `report` on a long trace, against only reading what it needs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::Value;
use tempfile::TempDir;

use crate::formats::{self, Options};
use crate::report::{Report, Target};
use crate::run::Bench;
use crate::stats::median;

/// The columns that a report cannot do without, from the storage itself: no view, join or order.
const SCANS: [&str; 4] = [
    "SELECT Id, Shape, Thread, Parent, Start, Duration FROM raw_calls",
    "SELECT Event, Start, Duration, Queue, Kernel, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, Lds, Scratch
    FROM raw_dispatches",
    "SELECT Event, Start, Duration, Process, Device, Direction, Bytes FROM raw_copies",
    "SELECT Message, Thread, Start, Duration FROM raw_markers",
];

/// Fetches every value and does nothing with it. Gives the rows and the seconds.
fn scan(capture: &Path) -> Result<(u64, f64)> {
    let flags = rusqlite::OpenFlags::SQLITE_OPEN_READ_ONLY | rusqlite::OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let began = Instant::now();
    let connection = Connection::open_with_flags(capture, flags)?;
    let mut count = 0u64;
    for sql in SCANS {
        let mut query = connection.prepare(sql)?;
        let columns = query.column_count();
        let mut rows = query.raw_query();
        while let Some(row) = rows.next()? {
            (0..columns).for_each(|column| _ = std::hint::black_box::<ValueRef>(row.get_ref_unwrap(column)));
            count += 1;
        }
    }
    Ok((count, began.elapsed().as_secs_f64()))
}

pub fn measure(bench: &Bench, options: &Options, rounds: u32, report: &mut Report) -> Result<()> {
    let folder = TempDir::new_in(&bench.scratch)?;
    let [capture, json, html]: [PathBuf; 3] =
        ["capture.db", "report.json", "report.html"].map(|name| folder.path().join(name));
    formats::long_capture(bench, options, &capture)?;
    let (mut ratios, mut megabytes, mut last): (Vec<f64>, f64, (u64, f64, f64)) = Default::default();
    for _ in 0..rounds {
        let ((events, bare), mut command) = (scan(&capture)?, Command::new(&bench.hiptracer));
        let began = Instant::now();
        let (resident, _) =
            formats::watch(bench, command.args(["report", "--json"]).arg(&capture).stdout(fs::File::create(&json)?))?;
        last = (events, bare, began.elapsed().as_secs_f64());
        megabytes = megabytes.max(resident);
        ratios.push(last.2 / bare);
    }
    let answers: Value = serde_json::from_slice(&fs::read(&json)?)?;
    let rows = ["calls", "kernels", "copies", "ranges"].into_iter().flat_map(|part| answers[part].as_array()).flatten();
    let (counted, (events, bare, seconds)): (u64, _) = (rows.filter_map(|row| row["count"].as_u64()).sum(), last);
    ensure!(counted == events, "the report counts {counted} events, not {events}");
    formats::watch(
        bench,
        Command::new(&bench.hiptracer)
            .arg("report")
            .arg(&capture)
            .arg("--html")
            .arg(&html)
            .stdout(fs::File::create(&json)?),
    )?;

    report.heading(&format!("`report` on {events} events"));
    let detail: String = format!("in the last round, {seconds:.2} s against {bare:.2} s");
    report.figure("time, in bare scans", median(ratios), Some(Target::AtMost(2.0)), &detail);
    report.figure("resident MB", megabytes, Some(Target::Under(500.0)), "");
    report.figure("HTML file, MB", html.metadata()?.len() as f64 / 1e6, Some(Target::Under(5.0)), "");
    Ok(())
}
