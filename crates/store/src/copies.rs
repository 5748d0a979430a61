//! Keeps `raw_copies` up to date while a recording goes on.
//!
//! The assembler's state is only in memory, but all that it was made from is in the capture. So a writer that takes
//! over an unfinished capture gives the stored records to a new assembler.

use hiptracer_model::timeline::{Engine, Span};
use hiptracer_model::{
    CopyAssembler, CopyId, CopyUpdate, CopyWork, Device, Direction, DispatchId, DmaId, Effect, EventId, KernelId,
    ProcessId, Queue, QueueId, Stream, Thread, ThreadId, WorkId,
};
use rusqlite::{Connection, Row};

use crate::constants::expand;
use crate::error::Result;
use crate::reader::{bits, numbered, optional_bits, rows};
use crate::steps;
use crate::writer::{Writer, duration};

/// How many stored records the assembler takes before its updates are written, which bounds its memory.
const RECORDS_AT_ONCE: usize = 4096;

/// The pieces of copies and the steps that describe them, in the order of the copies, each step after its pieces.
/// Unless `?1` says that the run is over, a piece whose call has not returned may yet be described.
const RECORDS: &str = "
    WITH pieces AS (
        SELECT Event, Stream, Enqueued, Start, Duration, Device, Id, Process, NULL AS Queue, Direction, Bytes FROM raw_dmas
        UNION ALL
        SELECT Event, Stream, Enqueued, Start, Duration, Device, d.Id, Process, Queue, CopyDirection, CopyBytes
        FROM raw_dispatches d JOIN raw_queues q ON q.Id = Queue WHERE Kernel IN (SELECT Id FROM raw_kernels WHERE IsCopy))
    SELECT coalesce(s.Start, Enqueued), p.Event, 0, p.Stream, p.Start, p.Duration, p.Device,
        Id, Enqueued, Process, Queue, Direction, Bytes,
        s.Event NOT NULL OR NOT ?1 AND NOT EXISTS (SELECT * FROM raw_calls WHERE Id = p.Event), 0, 0, 0, 0, 0
    FROM pieces p LEFT JOIN raw_steps s ON s.Event = p.Event AND Kind IN ($Step.Copy, $Step.Fill)
    UNION ALL
    SELECT Start, Event, 1, Stream, Start, Duration, Device, Thread, $Step.columns
    FROM raw_steps WHERE Kind IN ($Step.Copy, $Step.Fill)
    ORDER BY 1, 2, 3, 8";

/// An assembler that knows the stored threads, queues and kernels.
fn assembler_of(connection: &Connection) -> Result<CopyAssembler> {
    let mut assembler = CopyAssembler::default();
    assembler.threads.extend(rows(connection, "SELECT Id, Process, Tid FROM raw_threads", [], |row| {
        let thread = Thread { id: ThreadId(bits(row, 0)?), process: ProcessId(bits(row, 1)?), tid: row.get(2)? };
        Ok((thread.id, thread))
    })?);
    assembler.queues.extend(rows(connection, "SELECT Id, Process, Device FROM raw_queues", [], |row| {
        let queue =
            Queue { id: QueueId(bits(row, 0)?), process: ProcessId(bits(row, 1)?), device: Device(row.get(2)?) };
        Ok((queue.id, queue))
    })?);
    let kernel = |row: &Row| Ok((KernelId(bits(row, 0)?), row.get::<_, bool>(1)?));
    assembler.is_copy_kernel.extend(rows(connection, "SELECT Id, IsCopy FROM raw_kernels", [], kernel)?);
    Ok(assembler)
}

/// Gives the assembler one row of [`RECORDS`].
fn feed(assembler: &mut CopyAssembler, row: &Row, origin: u64) -> rusqlite::Result<()> {
    let cause: Option<EventId> = optional_bits(row, 1)?.map(EventId);
    let stream: Option<Stream> = optional_bits(row, 3)?.map(Stream);
    let start: Option<u64> = optional_bits(row, 4)?.map(|start| start.wrapping_add(origin));
    let span = start.zip(optional_bits(row, 5)?).map(|(start, length)| Span { start, end: start.wrapping_add(length) });
    let device: Option<Device> = row.get::<_, Option<u32>>(6)?.map(Device);
    let is_step: bool = row.get(2)?;
    if is_step {
        if let (Some(event), Some(stream), Some(Span { start, end }), Some(device), Some(step)) =
            (cause, stream, span, device, steps::read(row, 8)?)
        {
            assembler.effect(ThreadId(bits(row, 7)?), &Effect { event, start, end, device, stream, step });
        }
        return Ok(());
    }
    let queue: Option<QueueId> = optional_bits(row, 10)?.map(QueueId);
    let (id, engine): (WorkId, Engine) = match queue {
        Some(_) => (WorkId::Dispatch(DispatchId(bits(row, 7)?)), Engine::Kernel),
        None => (WorkId::Dma(DmaId(bits(row, 7)?)), Engine::Dma),
    };
    let piece = CopyWork {
        cause,
        thread: None,
        process: optional_bits(row, 9)?.map(ProcessId),
        device,
        queue,
        stream,
        enqueued: bits(row, 8)?.wrapping_add(origin),
        span,
        direction: numbered(&Direction::ALL, row, 11)?,
        bytes: optional_bits(row, 12)?,
        engine,
    };
    assembler.piece(id, piece, row.get(13)?);
    Ok(())
}

impl Writer {
    fn write_copy(&self, CopyUpdate { id, copy, .. }: CopyUpdate) -> rusqlite::Result<()> {
        self.tables.push(row!(raw_copies;
            Id: id.0, Event: copy.cause, Stream: copy.stream, Enqueued: self.time(copy.enqueued),
            Start: copy.span.map(|span| self.time(span.start)),
            Duration: copy.span.map(|span| duration(span.start, span.end)), Process: copy.process, Device: copy.device,
            Direction: copy.direction, Bytes: copy.bytes, Engine: copy.engine.name(), Queue: copy.queue,
        ))
    }

    /// Writes the copies that have changed.
    pub(crate) fn update_copies(&mut self) -> Result<()> {
        Ok(self.assembler.updates().into_iter().try_for_each(|update| self.write_copy(update))?)
    }

    /// Numbers new copies after those of a finished capture.
    pub(crate) fn continue_copies(&mut self) -> Result<()> {
        let sql: &str = "SELECT ifnull(max(Id), 0) FROM raw_copies";
        self.assembler.last_id = CopyId(self.tables.connection.query_row(sql, [], |row| bits(row, 0))?);
        Ok(())
    }

    /// Assembles every copy again, from the stored records.
    pub(crate) fn rebuild_copies(&mut self, is_run_over: bool) -> Result<()> {
        let connection: &Connection = self.tables.flushed()?;
        connection.execute("DELETE FROM raw_copies", [])?;
        let mut assembler: CopyAssembler = assembler_of(connection)?;
        let mut query = connection.prepare(&expand(RECORDS))?;
        let mut records = query.query([is_run_over])?;
        for count in 1.. {
            let Some(row) = records.next()? else { break };
            feed(&mut assembler, row, self.origin)?;
            if count % RECORDS_AT_ONCE == 0 {
                assembler.updates().into_iter().try_for_each(|update| self.write_copy(update))?;
            }
        }
        drop(records);
        drop(query);
        self.assembler = assembler;
        self.update_copies()
    }
}
