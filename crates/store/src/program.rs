//! What one process did, in an order in which one thread can do it again.
//!
//! If one call returned before another began, any moment within each keeps their order, so calls go by their starts.
//! The exception is a call that obtains an address or a handle, which may be one that another thread gave up while the
//! call was running: it goes by its end. The events that a launch records come just after it.

use hiptracer_model::{CodeId, Device, EventId, ProcessId, Step, Stream, ThreadId};
use rusqlite::Row;

use crate::error::{Error, Result};
use crate::reader::{Capture, bits};
use crate::steps;

/// One call that replay repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// Its id.
    pub event: EventId,
    /// The function's name.
    pub name: String,
    /// Its thread.
    pub thread: ThreadId,
    /// Its device.
    pub device: Device,
    /// Its stream.
    pub stream: Stream,
    /// What it did.
    pub action: Action,
}

/// What a call did.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Anything but a launch.
    Step(Step),
    /// A launch.
    Launch(Launch),
}

/// A launch of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// The kernel's code object.
    pub code: CodeId,
    /// Its mangled name.
    pub kernel: String,
    /// Work-items in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub workgroup: [u32; 3],
    /// Bytes of LDS beyond the kernel's own.
    pub shared_bytes: u32,
    /// The block of explicit arguments.
    pub arguments: Vec<u8>,
}

const OPERATIONS: &str = "
    SELECT s.Start + s.Duration * (Kind IN (0, 4, 8)), Event, Name, s.Thread, Device, s.Stream, NULL, NULL,
        Kind, Detail, Address, Source, Width, Height, Depth, RowPitch, SlicePitch, SourceRowPitch, SourceSlicePitch
    FROM raw_steps s JOIN raw_threads t ON t.Id = s.Thread JOIN raw_calls c ON c.Id = Event
        JOIN raw_shapes h ON h.Id = Shape
    WHERE Process = ?1 AND Domain = 'hip'
    UNION ALL
    SELECT c.Start, Event, h.Name, Thread, Device, d.Stream, Mangled, Arguments,
        Code, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, max(d.Lds - k.Lds, 0), NULL, NULL, NULL
    FROM raw_dispatches d JOIN raw_queues q ON q.Id = Queue JOIN raw_kernels k ON k.Id = Kernel
        JOIN raw_calls c ON c.Id = Event JOIN raw_shapes h ON h.Id = Shape
    WHERE Process = ?1 AND NOT Runtime
    ORDER BY 1, 2, 7 NULLS LAST";

/// The first column of [`OPERATIONS`] that differs between steps and launches.
const DETAILS: usize = 8;

fn operation(row: &Row) -> Result<Operation> {
    let event: EventId = EventId(bits(row, 1)?);
    let action: Action = match row.get::<_, Option<String>>(6)? {
        Some(kernel) => {
            let three =
                |first: usize| -> Result<[u32; 3]> { Ok([row.get(first)?, row.get(first + 1)?, row.get(first + 2)?]) };
            Action::Launch(Launch {
                code: CodeId(bits(row, DETAILS)?),
                kernel,
                grid: three(DETAILS + 1)?,
                workgroup: three(DETAILS + 4)?,
                shared_bytes: row.get(DETAILS + 7)?,
                arguments: row.get(7)?,
            })
        }
        None => {
            let mut columns: [u64; steps::COLUMNS] = Default::default();
            for (index, column) in columns.iter_mut().enumerate() {
                *column = bits(row, DETAILS + index)?;
            }
            let step =
                steps::decode(columns).ok_or_else(|| Error::Damaged(format!("event {event} has an unknown effect")));
            Action::Step(step?)
        }
    };
    let (thread, device, stream) = (ThreadId(bits(row, 3)?), Device(row.get(4)?), Stream(bits(row, 5)?));
    Ok(Operation { event, name: row.get(2)?, thread, device, stream, action })
}

impl Capture {
    /// Gives `visit` each operation of a process in turn, until it fails.
    pub fn operations<E: From<Error>>(
        &self,
        process: ProcessId,
        mut visit: impl FnMut(Operation) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let mut query = self.connection.prepare(OPERATIONS).map_err(Error::from)?;
        let mut rows = query.query([process.0 as i64]).map_err(Error::from)?;
        while let Some(row) = rows.next().map_err(Error::from)? {
            visit(operation(row)?)?;
        }
        Ok(())
    }
}
