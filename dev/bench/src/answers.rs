//! The time and the memory of `report` on a long trace, against only reading what it needs.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::TempDir;

use crate::formats::{self, Options};
use crate::report::{Report, Target};
use crate::run::Bench;
use crate::stats::medians;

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
    let [capture, html]: [PathBuf; 2] = ["capture.db", "report.html"].map(|name| folder.path().join(name));
    formats::long_capture(bench, options, &capture)?;
    let mut megabytes: f64 = 0.0;
    let mut events: u64 = 0;
    let mut detail = String::new();
    let [ratio] = medians(rounds, || {
        let bare: f64;
        (events, bare) = scan(&capture)?;
        let (answers, usage) = bench.report(&capture)?;
        let tables = ["calls", "kernels", "copies", "ranges"].into_iter().flat_map(|part| answers[part].as_array());
        let counted: u64 = tables.flatten().filter_map(|row| row["count"].as_u64()).sum();
        ensure!(counted == events, "the report counts {counted} events, not {events}");
        megabytes = megabytes.max(usage.resident_mb()?);
        detail = format!("in the last round, {:.2} s against {bare:.2} s", usage.seconds);
        Ok([usage.seconds / bare])
    })?;
    bench.read(&["report"], &capture, &["--html".as_ref(), html.as_ref()])?;

    report.heading(&format!("`report` on {events} events"));
    report.figure("time, in bare scans", ratio, Some(Target::AtMost(2.0)), &detail);
    report.figure("resident MB", megabytes, Some(Target::Under(500.0)), "");
    report.figure("HTML file, MB", html.metadata()?.len() as f64 / 1e6, Some(Target::Under(5.0)), "");
    Ok(())
}
