//! The allocations that a trace's addresses lie in.
//!
//! A replay asks HIP only for whole blocks, and lays the program's allocations within them. So the capture of a replay
//! is given those of the capture that it repeats, with the moments at which that submitted each kernel.

use std::path::Path;

use hiptracer_model::{DispatchId, EventId, ProcessId};
use rusqlite::Connection;

use crate::constants::expand;
use crate::error::Result;
use crate::reader::{Capture, bits, rows};
use crate::writer::Writer;

/// An allocation of the program.
#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    /// The call that made it. For a replay, that is one of the capture that it repeats.
    pub event: Option<EventId>,
    /// As in `Allocations`.
    pub kind: String,
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// When it was made.
    pub start: u64,
    /// When it was freed.
    pub end: Option<u64>,
}

impl Capture {
    /// The allocations of a process, oldest first.
    pub fn regions(&self, process: ProcessId) -> Result<Vec<Region>> {
        let sql: &str = "
            SELECT EventId, Kind, Address, Bytes, StartNs, EndNs FROM raw_replayed_allocations WHERE Process = ?1
            UNION ALL
            SELECT EventId, Kind, Address, Bytes, StartNs, EndNs FROM Allocations JOIN raw_processes p USING (Pid)
            WHERE p.Id = ?1 AND NOT EXISTS (SELECT * FROM raw_replayed_dispatches)
            ORDER BY 5";
        rows(&self.connection, sql, [process.0 as i64], |row| {
            let event = row.get::<_, Option<u64>>(0)?.map(EventId);
            let address = bits(row, 2)?;
            let bytes = bits(row, 3)?;
            Ok(Region { event, kind: row.get(1)?, address, bytes, start: bits(row, 4)?, end: row.get(5)? })
        })
    }

    /// Tells the capture of a replay what it repeats, and gives its dispatches the ids that they have here. `replays`
    /// has, for each of its processes in turn, the process that it repeats and the dispatches that it launched.
    pub fn describe_replay(&self, replays: &[(ProcessId, Vec<DispatchId>)], path: &Path) -> Result<()> {
        let replayers: Vec<_> = Capture::open(path)?.processes()?;
        let writer = Writer::resume(path)?;
        let mut moment = self.connection.prepare(
            "SELECT coalesce(r.EnqueuedNs, d.EnqueuedNs) FROM Dispatches d LEFT JOIN raw_replayed_dispatches r USING (Id)
             WHERE Id = ?",
        )?;
        for ((process, launches), replayer) in replays.iter().zip(replayers) {
            let sql: &str = "SELECT d.Id FROM raw_dispatches d JOIN raw_kernels k ON k.Id = Kernel
                JOIN raw_queues q ON q.Id = Queue WHERE Process = ? AND NOT Runtime ORDER BY 1";
            let repeats: Vec<i64> = rows(writer.tables.flushed()?, sql, [replayer.id.0], |row| row.get(0))?;
            for (repeat, launch) in repeats.into_iter().zip(launches) {
                let enqueued: i64 = moment.query_row([launch.0], |row| row.get(0))?;
                writer.tables.push(row!(raw_replayed_dispatches; Id: repeat, Source: *launch, EnqueuedNs: enqueued))?;
            }
            for region in self.regions(*process)? {
                writer.region(replayer.id, &region)?;
            }
        }
        let highest: i64 =
            self.connection.query_row("SELECT coalesce(max(Id), 0) FROM raw_dispatches", [], |row| row.get(0))?;
        writer.renumber_dispatches(highest)?;
        writer.finish().map(drop)
    }
}

/// Each table and column that holds the id of a dispatch, and the rows in which it does.
const DISPATCH_IDS: [(&str, &str, &str); 8] = [
    ("raw_dispatches", "Id", "1"),
    ("raw_replayed_dispatches", "Id", "1"),
    ("raw_probed", "Dispatch", "1"),
    ("raw_samples", "Dispatch", "1"),
    ("raw_inner_steps", "$Step.Launch.dispatch", "Kind = $Step.Launch"),
    ("Counters", "DispatchId", "1"),
    ("AccessSites", "DispatchId", "1"),
    ("InstructionCounts", "DispatchId", "1"),
];

impl Writer {
    /// Adds an allocation of the capture that this one is derived from.
    pub fn region(&self, process: ProcessId, region: &Region) -> Result<()> {
        Ok(self.tables.push(row!(raw_replayed_allocations;
            Process: process, EventId: region.event, Kind: &region.kind, Address: region.address, Bytes: region.bytes,
            StartNs: region.start, EndNs: region.end,
        ))?)
    }

    /// Gives the first repeat of each dispatch the id of the original. All others get ids above `highest`.
    fn renumber_dispatches(&self, highest: i64) -> Result<()> {
        let connection: &Connection = self.tables.flushed()?;
        connection.execute_batch(&format!(
            "CREATE TEMP TABLE ids(Old INTEGER PRIMARY KEY, New INT);
             INSERT INTO ids SELECT min(Id), Source FROM raw_replayed_dispatches GROUP BY Source;
             INSERT OR IGNORE INTO ids SELECT Id, Id + {highest} + 1 FROM raw_dispatches;"
        ))?;
        // An id goes by way of a negative one, since its new value may be another's old one.
        for (table, column, rows) in DISPATCH_IDS {
            connection.execute_batch(&expand(&format!(
                "UPDATE {table} SET {column} = -1 - New FROM ids WHERE Old = {table}.{column} AND {rows};
                 UPDATE {table} SET {column} = -1 - {column} WHERE {column} < 0 AND {rows};"
            )))?;
        }
        Ok(connection.execute_batch("DROP TABLE ids")?)
    }
}
