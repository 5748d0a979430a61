//! The raw values of one pass of counters, and the rows of `Counters` that the passes give together.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use hiptracer_model::counting::{Chip, Reading, Sample};
use hiptracer_model::timeline::Counter;
use hiptracer_model::{Device, DispatchId, ProcessId};
use rusqlite::{Connection, OptionalExtension};

use crate::error::Result;
use crate::reader::{Capture, bits, rows};
use crate::rows::Tables;
use crate::writer::Writer;

/// Stands for an event that the chip lacks.
const NO_COUNT: u64 = u64::MAX;

/// A dispatch, with all by which the same one is known in another run.
#[derive(Clone, Debug, PartialEq)]
pub struct Submitted {
    /// Its id.
    pub id: DispatchId,
    /// Its process.
    pub process: ProcessId,
    /// Its GPU.
    pub device: Device,
    /// Its kernel's demangled name.
    pub kernel: Rc<str>,
    /// Whether that is one of HIP's own.
    pub is_runtime: bool,
    /// Work-items in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub workgroup: [u32; 3],
    /// Bytes of LDS for each workgroup.
    pub lds: u32,
    /// Whether it was chosen for counting.
    pub is_chosen: bool,
    /// How long it ran, if that was measured.
    pub duration: Option<Duration>,
}

fn sample(connection: &Connection, dispatch: DispatchId) -> Result<Option<Sample>> {
    let mut query = connection.prepare_cached("SELECT * FROM raw_samples WHERE Dispatch = ?")?;
    let read = |row: &rusqlite::Row| {
        let compute_units = row.get(1)?;
        let simds = row.get(2)?;
        let engines = row.get(3)?;
        let chip = Chip { compute_units, simds, engines, xccs: row.get(4)?, wave_size: row.get(5)? };
        let detail: Vec<u8> = row.get(7)?;
        let count = |bytes: &[u8; 8]| Some(u64::from_le_bytes(*bytes)).filter(|&count| count != NO_COUNT);
        let reading: Reading = match row.get(6)? {
            1u8 => Reading::Counts(detail.as_chunks().0.iter().map(count).collect()),
            2 => Reading::Refused(String::from_utf8_lossy(&detail).into()),
            3 => Reading::Shared,
            _ => Reading::Awaited,
        };
        Ok(Sample { dispatch, chip, reading })
    };
    Ok(query.query_row([dispatch.0 as i64], read).optional()?)
}

impl Writer {
    /// Adds what became of a dispatch that was chosen for counting. Its beginning may come after its end.
    pub fn sample(&self, Sample { dispatch, chip, reading }: &Sample) -> Result<()> {
        let (kind, detail): (u8, Vec<u8>) = match reading {
            Reading::Awaited => (0, Vec::new()),
            Reading::Counts(counts) => (1, counts.iter().flat_map(|it| it.unwrap_or(NO_COUNT).to_le_bytes()).collect()),
            Reading::Refused(reason) => (2, reason.clone().into()),
            Reading::Shared => (3, Vec::new()),
        };
        self.tables.insert(row!(raw_samples;
            Dispatch: *dispatch, ComputeUnits: chip.compute_units, Simds: chip.simds, Engines: chip.engines,
            Xccs: chip.xccs, WaveSize: chip.wave_size, Kind: kind, Detail: &detail[..],
        ))?;
        Ok(())
    }

    /// Removes a dispatch's sample, and gives it.
    pub fn take_sample(&self, dispatch: DispatchId) -> Result<Option<Sample>> {
        let connection: &Connection = &self.tables.connection;
        let sample: Option<Sample> = sample(connection, dispatch)?;
        connection.prepare_cached("DELETE FROM raw_samples WHERE Dispatch = ?")?.execute([dispatch.0 as i64])?;
        Ok(sample)
    }

    /// Adds a row of `Counters`.
    pub fn counter(&self, counter: &Counter) -> Result<()> {
        Ok(self.tables.push_counter(counter)?)
    }
}

impl Tables {
    pub fn push_counter(&self, &Counter { dispatch, name, value, source, note }: &Counter) -> rusqlite::Result<()> {
        self.push(row!(Counters; DispatchId: dispatch, Name: name, Value: value, Source: source.name(), Note: note))
    }
}

impl Capture {
    /// What became of a dispatch, if it was chosen for counting.
    pub fn sample(&self, dispatch: DispatchId) -> Result<Option<Sample>> {
        sample(&self.connection, dispatch)
    }

    /// The dispatches of a recording, by id.
    pub fn submitted(&self) -> Result<Vec<Submitted>> {
        let sql: &str = "
            SELECT d.Id, Process, Device, Kernel, Name, Runtime, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ,
                d.Lds, d.Id IN (SELECT Dispatch FROM raw_samples), Duration
            FROM raw_dispatches d JOIN raw_kernels k ON k.Id = Kernel JOIN raw_queues q ON q.Id = Queue ORDER BY 1";
        let mut names: HashMap<u64, Rc<str>> = HashMap::new();
        rows(&self.connection, sql, [], |row| {
            let name: &str = row.get_ref(4)?.as_str()?;
            Ok(Submitted {
                id: DispatchId(bits(row, 0)?),
                process: ProcessId(bits(row, 1)?),
                device: Device(row.get(2)?),
                kernel: names.entry(bits(row, 3)?).or_insert_with(|| name.into()).clone(),
                is_runtime: row.get(5)?,
                grid: [row.get(6)?, row.get(7)?, row.get(8)?],
                workgroup: [row.get(9)?, row.get(10)?, row.get(11)?],
                lds: row.get(12)?,
                is_chosen: row.get(13)?,
                duration: row.get::<_, Option<u64>>(14)?.map(Duration::from_nanos),
            })
        })
    }
}
