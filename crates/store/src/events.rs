//! Yields a capture as a timeline.

use std::iter::Peekable;

use hiptracer_model::timeline::{
    Allocation, Barrier, Call, Counter, Domain, Engine, Event, Gpu, Kernel, Marker, Problem, Process, Sink, Span,
    Transfer, Work, WorkKind,
};
use hiptracer_model::{BarrierKind, Device, Direction, DispatchId, EventId, MemoryKind, Pid, QueueId, Stream, Tid};
use rusqlite::Row;

use crate::error::{Error, Result};
use crate::reader::{self, Capture};

const CALLS: &str = "
    SELECT c.Id, c.Id - Parent, Domain, Name, CASE Format WHEN '' THEN '' ELSE printf(Format, A, B, C) END, Rc, Pid, Tid,
        Stream, Start, Duration, EventType = 5, Launched
    FROM raw_calls c JOIN raw_shapes s ON s.Id = Shape LEFT JOIN raw_threads t ON t.Id = Thread
        LEFT JOIN raw_processes p ON p.Id = Process
    ORDER BY c.Id";

const LAUNCHES: &str = "
    SELECT Event, Kernel FROM raw_dispatches
    WHERE Event IS NOT NULL AND Kernel IN (SELECT Id FROM raw_kernels WHERE NOT Runtime)
        AND (SELECT Tool FROM Capture) != 'import'
    ORDER BY Event";

/// The columns of [`Reader::work`], from a table `w` of work that has joined its process as `p`.
const WORK: &str = "c.Id, iif(p.Id > 0, coalesce(Pid, 0), NULL), coalesce(Submitter, Tid), w.Stream, Enqueued, w.Start, w.Duration, Device";
const CAUSE: &str = "LEFT JOIN raw_calls c ON c.Id = Event LEFT JOIN raw_threads t ON t.Id = Thread";
const QUEUE: &str = "LEFT JOIN raw_queues q ON q.Id = Queue LEFT JOIN raw_processes p ON p.Id = q.Process";

fn bits(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|value| value as u64))
}

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(row.get_ref(column)?.as_str_or_null()?)
}

fn pid(row: &Row, column: usize) -> rusqlite::Result<Option<Pid>> {
    Ok(row.get::<_, Option<u32>>(column)?.map(Pid))
}

fn triple(row: &Row, first: usize) -> rusqlite::Result<Option<[u32; 3]>> {
    let sides: [Option<u32>; 3] = [row.get(first)?, row.get(first + 1)?, row.get(first + 2)?];
    Ok(sides[0].map(|_| sides.map(|side| side.unwrap_or(1))))
}

fn numbered<T: Copy>(all: &[T], row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<usize>>(column)?.and_then(|number| all.get(number).copied()))
}

struct Reader<'a> {
    capture: &'a Capture,
    origin: u64,
}

impl Capture {
    /// Yields all of its events, without finishing the sink.
    pub fn events(&self, sink: &mut dyn Sink) -> Result<()> {
        let (header, reader) = (self.header(), Reader { capture: self, origin: self.header().origin_ns });
        if header.origin_wall_ns != 0 {
            sink.event(&Event::Epoch(header.origin_wall_ns.saturating_sub(header.origin_ns))).map_err(Error::Sink)?;
        }
        [Reader::setting, Reader::calls, Reader::kernels, Reader::other_work, Reader::markers, Reader::memory]
            .into_iter()
            .try_for_each(|part| part(&reader, sink))?;
        self.problems()?.iter().try_for_each(|problem| {
            let problem: Problem = Problem { kind: problem.kind, count: problem.count, message: &problem.message };
            sink.event(&Event::Problem(problem)).map_err(Error::Sink)
        })
    }
}

impl Reader<'_> {
    fn rows(&self, sql: &str, mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut query = self.capture.connection.prepare(sql)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    /// Yields an event for each row.
    fn each(
        &self,
        sink: &mut dyn Sink,
        sql: &str,
        event: impl for<'r> Fn(&'r Row) -> rusqlite::Result<Event<'r>>,
    ) -> Result<()> {
        self.rows(sql, |row| sink.event(&event(row)?).map_err(Error::Sink))
    }

    fn time(&self, row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
        Ok(bits(row, column)?.map(|time| time.wrapping_add(self.origin)))
    }

    /// A start and an end, from a start and a duration.
    fn times(&self, row: &Row, column: usize) -> rusqlite::Result<(u64, Option<u64>)> {
        let start: u64 = self.time(row, column)?.unwrap_or(self.origin);
        Ok((start, bits(row, column + 1)?.map(|duration| start.wrapping_add(duration))))
    }

    fn setting(&self, sink: &mut dyn Sink) -> Result<()> {
        self.each(
            sink,
            "SELECT Pid, Host, Rank, Command FROM raw_processes WHERE coalesce(Pid, Host, Rank, Command) IS NOT NULL",
            |row| {
                let (host, rank, command) = (text(row, 1)?, row.get(2)?, text(row, 3)?);
                Ok(Event::Process(Process { pid: pid(row, 0)?.unwrap_or_default(), host, rank, command }))
            },
        )?;
        self.each(sink, "SELECT Pid, Device, Name, Target FROM Devices", |row| {
            let (name, target) = (text(row, 2)?, text(row, 3)?);
            Ok(Event::Gpu(Gpu { pid: pid(row, 0)?, device: Device(row.get(1)?), name, target }))
        })
    }

    fn calls(&self, sink: &mut dyn Sink) -> Result<()> {
        let (connection, is_import) = (&self.capture.connection, self.capture.header().is_import());
        let names = reader::rows(connection, "SELECT Id, Name FROM raw_kernels", [], |row| row.try_into())?;
        let names: std::collections::HashMap<i64, String> = names.into_iter().collect();
        let mut query = connection.prepare(LAUNCHES)?;
        let mut launches: Peekable<_> = query.query_map([], |row| <(i64, i64)>::try_from(row))?.peekable();
        self.rows(CALLS, |row| {
            let (id, mut kernel): (i64, Option<i64>) = (row.get(0)?, row.get(12)?);
            while let Some(launch) = launches.next_if(|launch| launch.as_ref().map_or(true, |launch| launch.0 <= id)) {
                let (event, launched) = launch?;
                if event == id && row.get(11)? {
                    kernel = Some(launched);
                }
            }
            let (domain, (start, end)) = (Domain::named(text(row, 2)?.unwrap_or_default()), self.times(row, 9)?);
            let call: Call = Call {
                id: Some(EventId(id as u64)),
                parent: bits(row, 1)?.map(EventId),
                domain,
                name: text(row, 3)?.unwrap_or_default(),
                args: text(row, 4)?,
                status: row.get(5)?,
                kernel: kernel.and_then(|kernel| names.get(&kernel)).map(String::as_str),
                pid: pid(row, 6)?.unwrap_or_default(),
                tid: Tid(bits(row, 7)?.unwrap_or_default()),
                stream: bits(row, 8)?.map(Stream).filter(|_| domain == Domain::Hip || is_import),
                start,
                end,
            };
            sink.event(&Event::Call(call)).map_err(Error::Sink)
        })
    }

    /// Reads the columns of [`WORK`].
    fn work<'r>(&self, row: &Row, kind: WorkKind<'r>) -> rusqlite::Result<Work<'r>> {
        let (start, end): (u64, Option<u64>) = self.times(row, 5)?;
        Ok(Work {
            cause: bits(row, 0)?.map(EventId),
            pid: pid(row, 1)?,
            tid: bits(row, 2)?.map(Tid),
            stream: bits(row, 3)?.map(Stream),
            enqueued: self.time(row, 4)?,
            span: end.map(|end| Span { start, end }),
            device: row.get::<_, Option<u32>>(7)?.map(Device),
            queue: bits(row, 8)?.map(QueueId),
            signal: bits(row, 9)?,
            kind,
        })
    }

    fn kernels(&self, sink: &mut dyn Sink) -> Result<()> {
        let sql: String = format!(
            "SELECT {WORK}, Number, Signal, w.Id, Name, Mangled, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ,
                Vgprs, Agprs, Sgprs, w.Lds, Scratch, IsCopy
            FROM raw_dispatches w LEFT JOIN raw_kernels k ON k.Id = Kernel {QUEUE} {CAUSE} ORDER BY w.Id"
        );
        self.each(sink, &sql, |row| {
            let kernel: Kernel = Kernel {
                id: bits(row, 10)?.map(DispatchId),
                name: text(row, 11)?.unwrap_or_default(),
                mangled: text(row, 12)?,
                grid: triple(row, 13)?,
                workgroup: triple(row, 16)?,
                vgprs: row.get(19)?,
                agprs: row.get(20)?,
                sgprs: row.get(21)?,
                lds: row.get(22)?,
                scratch: row.get(23)?,
                is_copy: row.get::<_, Option<bool>>(24)?.unwrap_or(false),
            };
            self.work(row, WorkKind::Kernel(kernel)).map(Event::Work)
        })?;
        self.each(sink, "SELECT DispatchId, Name, Value FROM Counters", |row| {
            let (dispatch, name) = (DispatchId(reader::bits(row, 0)?), text(row, 1)?.unwrap_or_default());
            Ok(Event::Counter(Counter { dispatch, name, value: row.get(2)? }))
        })
    }

    fn other_work(&self, sink: &mut dyn Sink) -> Result<()> {
        let copies: String = format!(
            "SELECT {WORK}, Queue, Signal, Direction, Bytes, Engine
            FROM raw_copies w LEFT JOIN raw_processes p ON p.Id = w.Process {CAUSE} ORDER BY w.Id"
        );
        self.each(sink, &copies, |row| {
            let (direction, bytes, named) = (numbered(&Direction::ALL, row, 10)?, bits(row, 11)?, text(row, 12)?);
            let engine: Option<Engine> = Engine::ALL.into_iter().find(|engine| Some(engine.name()) == named);
            self.work(row, WorkKind::Copy(Transfer { direction, bytes, engine })).map(Event::Work)
        })?;
        let barriers: String = format!(
            "SELECT {WORK}, Number, Signal, Kind, w.A, w.B, w.C, D, E FROM raw_barriers w {QUEUE} {CAUSE} ORDER BY w.Id"
        );
        self.each(sink, &barriers, |row| {
            let mut barrier: Barrier = Barrier { kind: numbered(&BarrierKind::ALL, row, 10)?, ..Barrier::default() };
            for (signal, column) in barrier.waits_for.iter_mut().zip(11..) {
                *signal = bits(row, column)?.unwrap_or(0);
            }
            self.work(row, WorkKind::Barrier(barrier)).map(Event::Work)
        })
    }

    fn markers(&self, sink: &mut dyn Sink) -> Result<()> {
        let sql: &str = "SELECT Message, Pid, Tid, Start, Duration, Free FROM raw_markers m
            LEFT JOIN raw_threads t ON t.Id = Thread LEFT JOIN raw_processes p ON p.Id = Process ORDER BY m.Id";
        self.each(sink, sql, |row| {
            let (message, (start, end)) = (text(row, 0)?.unwrap_or_default(), self.times(row, 3)?);
            let (pid, tid) = (pid(row, 1)?.unwrap_or_default(), Tid(bits(row, 2)?.unwrap_or_default()));
            Ok(Event::Marker(Marker { message, pid, tid, start, end, is_free: row.get(5)? }))
        })
    }

    fn memory(&self, sink: &mut dyn Sink) -> Result<()> {
        self.each(sink, "SELECT EventId, Pid, Device, Kind, Address, Bytes, StartNs, EndNs FROM Allocations", |row| {
            let named: Option<&str> = text(row, 3)?;
            Ok(Event::Allocation(Allocation {
                cause: bits(row, 0)?.map(EventId),
                pid: pid(row, 1)?.unwrap_or_default(),
                device: row.get::<_, Option<u32>>(2)?.map(Device),
                kind: MemoryKind::ALL.into_iter().find(|kind| Some(kind.name()) == named).unwrap_or(MemoryKind::Device),
                address: reader::bits(row, 4)?,
                bytes: reader::bits(row, 5)?,
                start: reader::bits(row, 6)?,
                end: bits(row, 7)?,
            }))
        })
    }
}
