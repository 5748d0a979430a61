//! What one process did, in an order in which one thread can do it again.
//!
//! If one call returned before another began, any moment within each keeps their order, so calls go by their starts.
//! The exception is a call that obtains an address or a handle, which may be one that another thread gave up while the
//! call was running: it goes by its end. The events that a launch records come just after it. An inner step has one
//! moment, and goes by that.

use std::time::Duration;

use hiptracer_model::{CodeId, Device, DispatchId, EventId, LaunchMode, ProcessId, Step, Stream, ThreadId};
use rusqlite::Row;

use crate::error::{Error, Result};
use crate::reader::{Capture, bits};
use crate::steps;

/// One call that replay repeats, or a part of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// The call's id, or with no call the step's own.
    pub event: EventId,
    /// The id that its data is stored under.
    pub step: EventId,
    /// The function's name; empty with no call.
    pub name: String,
    /// Its moment, in nanoseconds from the start of the run.
    pub at: i64,
    /// When it ended.
    pub end: i64,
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
    /// Its id in the capture.
    pub dispatch: DispatchId,
    /// How it was launched.
    pub mode: LaunchMode,
    /// How long it ran, if it was seen to finish.
    pub time: Option<Duration>,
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

/// A step of kind 20 stands for a dispatch. So does a launch call, unless such steps describe it.
const OPERATIONS: &str = "
    WITH steps AS (
        SELECT s.Start + s.Duration * (Kind IN (0, 4, 8)) AS At, Event AS Call, s.*
        FROM raw_steps s JOIN raw_calls c ON c.Id = Event JOIN raw_shapes h ON h.Id = Shape WHERE Domain = 'hip'
        UNION ALL
        SELECT Start, * FROM raw_inner_steps
        UNION ALL
        SELECT c.Start, Event, Event, Thread, c.Start, 0, Device, d.Stream, 20, 0, d.Id, 0, 0, 0, 0, 0, 0, 0, 0
        FROM raw_dispatches d JOIN raw_queues q ON q.Id = Queue JOIN raw_kernels k ON k.Id = Kernel
            JOIN raw_calls c ON c.Id = Event
        WHERE NOT Runtime AND d.Id NOT IN (SELECT Address FROM raw_inner_steps WHERE Kind = 20))
    SELECT At, s.Event, coalesce(Call, s.Event), coalesce(h.Name, ''), s.Thread, s.Start + s.Duration, Device, s.Stream,
        Code, Mangled, Arguments, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, max(d.Lds - k.Lds, 0), d.Duration,
        Kind, Detail, Address, Source, Width, Height, Depth, RowPitch, SlicePitch, SourceRowPitch, SourceSlicePitch
    FROM steps s JOIN raw_threads t ON t.Id = s.Thread
        LEFT JOIN raw_calls c ON c.Id = Call LEFT JOIN raw_shapes h ON h.Id = Shape
        LEFT JOIN raw_dispatches d ON d.Id = iif(Kind = 20, Address, NULL) LEFT JOIN raw_kernels k ON k.Id = Kernel
    WHERE Process = ?1
    ORDER BY 1, 2, Kind != 20, Address";

/// Where the columns of a dispatch and of a step begin in [`OPERATIONS`].
const DISPATCH: usize = 8;
const STEP: usize = 19;

fn launch(row: &Row, dispatch: DispatchId, mode: LaunchMode) -> rusqlite::Result<Launch> {
    let three = |first: usize| Ok::<_, rusqlite::Error>([row.get(first)?, row.get(first + 1)?, row.get(first + 2)?]);
    Ok(Launch {
        dispatch,
        mode,
        code: CodeId(bits(row, DISPATCH)?),
        kernel: row.get(DISPATCH + 1)?,
        arguments: row.get(DISPATCH + 2)?,
        grid: three(DISPATCH + 3)?,
        workgroup: three(DISPATCH + 6)?,
        shared_bytes: row.get(DISPATCH + 9)?,
        time: row.get::<_, Option<u64>>(DISPATCH + 10)?.map(Duration::from_nanos),
    })
}

fn operation(row: &Row) -> Result<Operation> {
    let event: EventId = EventId(bits(row, 2)?);
    let mut columns: [u64; steps::COLUMNS] = Default::default();
    for (index, column) in columns.iter_mut().enumerate() {
        *column = bits(row, STEP + index)?;
    }
    let action: Action = match steps::decode(columns) {
        Some(Step::Launch(dispatch, mode)) => Action::Launch(
            launch(row, dispatch, mode).map_err(|_| Error::Damaged(format!("dispatch {dispatch} is not whole")))?,
        ),
        Some(step) => Action::Step(step),
        None => return Err(Error::Damaged(format!("event {event} has an unknown effect"))),
    };
    let (thread, device, stream) = (ThreadId(bits(row, 4)?), Device(row.get(6)?), Stream(bits(row, 7)?).handle());
    let (at, step, name, end) = (row.get(0)?, EventId(bits(row, 1)?), row.get(3)?, row.get(5)?);
    Ok(Operation { event, step, name, at, end, thread, device, stream, action })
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
