//! Yields a capture as a timeline.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::iter::Peekable;

use hiptracer_model::counting::CounterSource;
use hiptracer_model::timeline::{
    Allocation, Attributes, Barrier, Call, Counter, Domain, Engine, Event, Gpu, Kernel, Marker, Problem, Process, Sink,
    Span, Subject, Transfer, Work, WorkKind,
};
use hiptracer_model::{BarrierKind, Device, Direction, DispatchId, EventId, MemoryKind, Pid, QueueId, Stream, Tid};
use rusqlite::{Connection, Row};

use crate::collectives;
use crate::constants::expand;
use crate::error::{Error, Result};
use crate::left_out;
use crate::lookup::Lookup;
use crate::reachable::Reachable;
use crate::reader::{Capture, bits, integer, numbered, optional_bits};

/// The kernel of each launch call, for the calls whose shapes do not say.
const LAUNCHES: &str = "
    SELECT Event, Kernel FROM raw_dispatches
    WHERE Event IS NOT NULL AND Kernel IN (SELECT Id FROM raw_kernels WHERE NOT Runtime)
        AND EXISTS (SELECT * FROM raw_shapes WHERE EventType = $EventType.Launch AND Launched IS NULL)
    ORDER BY Event";

const SHAPE: &str =
    "SELECT Domain, Name, Rc, Stream, EventType = $EventType.Launch AND Launched IS NULL, nullif(Launched, 0), Stack
    FROM raw_shapes WHERE Id = ?";
const THREAD: &str = "SELECT Pid, Tid FROM raw_threads t LEFT JOIN raw_processes p ON p.Id = Process WHERE t.Id = ?";
const KERNEL: &str = "SELECT Name, Mangled, Vgprs, Agprs, Sgprs, IsCopy FROM raw_kernels WHERE Id = ?";
const PID: &str = "iif(p.Id > 0, coalesce(Pid, 0), NULL)";

/// What many calls share.
struct Shape {
    domain: Domain,
    name: String,
    status: Option<i64>,
    stream: Option<Stream>,
    /// Whether the kernel of each call is that of its dispatch.
    is_launch: bool,
    launched: Option<i64>,
    stack: Option<hiptracer_model::StackId>,
}

/// What the dispatches of a kernel share.
struct Symbol {
    name: String,
    mangled: Option<String>,
    registers: [Option<u32>; 3],
    is_copy: bool,
}

impl Shape {
    fn read(row: &Row) -> rusqlite::Result<Shape> {
        Ok(Shape {
            domain: text(row, 0)?.and_then(Domain::named).unwrap_or(Domain::Other),
            name: text(row, 1)?.unwrap_or_default().into(),
            status: row.get(2)?,
            stream: optional_bits(row, 3)?.map(Stream),
            is_launch: row.get::<_, Option<bool>>(4)?.unwrap_or(false),
            launched: row.get(5)?,
            stack: optional_bits(row, 6)?.map(hiptracer_model::StackId),
        })
    }
}

impl Symbol {
    fn read(row: &Row) -> rusqlite::Result<Symbol> {
        Ok(Symbol {
            name: text(row, 0)?.unwrap_or_default().into(),
            mangled: row.get(1)?,
            registers: [row.get(2)?, row.get(3)?, row.get(4)?],
            is_copy: row.get::<_, Option<bool>>(5)?.unwrap_or(false),
        })
    }
}

/// Work that has only its place, from four columns: its process, the thread that fed it, its device and its queue.
fn place(row: &Row, first: usize) -> rusqlite::Result<Work<'static>> {
    let tid = optional_bits(row, first + 1)?.map(Tid);
    let queue = optional_bits(row, first + 3)?.map(QueueId);
    let device: Option<Device> = row.get::<_, Option<u32>>(first + 2)?.map(Device);
    Ok(Work { pid: pid(row, first)?, tid, device, queue, ..Work::default() })
}

fn text<'a>(row: &'a Row, column: usize) -> rusqlite::Result<Option<&'a str>> {
    Ok(row.get_ref(column)?.as_str_or_null()?)
}

fn pid(row: &Row, column: usize) -> rusqlite::Result<Option<Pid>> {
    Ok(row.get::<_, Option<u32>>(column)?.map(Pid))
}

fn triple(row: &Row, first: usize) -> rusqlite::Result<Option<[u32; 3]>> {
    let sides: [Option<u32>; 3] = [integer(row, first)?, integer(row, first + 1)?, integer(row, first + 2)?];
    Ok(sides[0].map(|_| sides.map(|side| side.unwrap_or(1))))
}

struct Reader<'a> {
    capture: &'a Capture,
    origin: u64,
    is_brief: bool,
}

impl Capture {
    /// Yields all of its events, without finishing the sink.
    pub fn events(&self, sink: &mut dyn Sink) -> Result<()> {
        self.read(false, sink)
    }

    /// Yields the same several times as fast, without finished barriers, attributes, the arguments and kernels of calls, and
    /// the threads, streams and signals of work. A cause may be a call that was left out.
    pub fn brief_events(&self, sink: &mut dyn Sink) -> Result<()> {
        self.read(true, sink)
    }

    fn read(&self, is_brief: bool, sink: &mut dyn Sink) -> Result<()> {
        let header = self.header();
        let reader = Reader { capture: self, origin: self.header().origin_ns, is_brief };
        if header.origin_wall_ns != 0 {
            sink.event(&Event::Epoch(header.origin_wall_ns.saturating_sub(header.origin_ns))).map_err(Error::Sink)?;
        }
        self.frames(sink)?;
        [
            Reader::processes_and_gpus,
            Reader::calls,
            Reader::kernels,
            Reader::copies,
            Reader::barriers,
            Reader::left_out,
            Reader::ranks,
            Reader::markers,
            Reader::memory,
            Reader::attributes,
        ]
        .into_iter()
        .try_for_each(|part| part(&reader, sink))?;
        self.problems()?.iter().try_for_each(|problem| {
            let problem = Problem { kind: problem.kind, count: problem.count, message: &problem.message };
            sink.event(&Event::Problem(problem)).map_err(Error::Sink)
        })
    }
}

impl Reader<'_> {
    fn rows(&self, sql: &str, mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut query = self.capture.connection.prepare(&expand(sql))?;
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

    #[inline(always)]
    fn time(&self, row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
        Ok(optional_bits(row, column)?.map(|time| time.wrapping_add(self.origin)))
    }

    /// A start and an end, from a start and a duration.
    #[inline(always)]
    fn times(&self, row: &Row, column: usize) -> rusqlite::Result<(u64, Option<u64>)> {
        let start: u64 = self.time(row, column)?.unwrap_or(self.origin);
        Ok((start, optional_bits(row, column + 1)?.map(|duration| start.wrapping_add(duration))))
    }

    fn processes_and_gpus(&self, sink: &mut dyn Sink) -> Result<()> {
        let sql: &str =
            "SELECT Pid, Host, Rank, Command FROM raw_processes WHERE coalesce(Pid, Host, Rank, Command) NOT NULL";
        self.each(sink, sql, |row| {
            let pid: Pid = pid(row, 0)?.unwrap_or_default();
            Ok(Event::Process(Process { pid, host: text(row, 1)?, rank: row.get(2)?, command: text(row, 3)? }))
        })?;
        self.each(sink, "SELECT Pid, Device, Name, Target, ComputeUnits FROM Devices", |row| {
            let pid: Option<Pid> = pid(row, 0)?;
            let device = Device(row.get(1)?);
            Ok(Event::Gpu(Gpu { pid, device, name: text(row, 2)?, target: text(row, 3)?, compute_units: row.get(4)? }))
        })
    }

    fn threads(&self) -> rusqlite::Result<Lookup<'_, (Pid, Tid)>> {
        let read = |row: &Row| Ok((pid(row, 0)?.unwrap_or_default(), Tid(optional_bits(row, 1)?.unwrap_or_default())));
        Lookup::new(&self.capture.connection, THREAD, read)
    }

    fn queues(&self) -> rusqlite::Result<Lookup<'_, Work<'static>>> {
        let sql: String = format!(
            "SELECT {PID}, Submitter, Device, Number FROM raw_queues q LEFT JOIN raw_processes p ON p.Id = Process
            WHERE q.Id = ?"
        );
        Lookup::new(&self.capture.connection, &sql, |row| place(row, 0))
    }

    fn calls(&self, sink: &mut dyn Sink) -> Result<()> {
        let connection: &Connection = &self.capture.connection;
        let mut shapes = Lookup::new(connection, SHAPE, Shape::read)?;
        let mut threads = self.threads()?;
        let mut kernels: Lookup<Symbol> = Lookup::new(connection, KERNEL, Symbol::read)?;
        let mut query = connection.prepare(&expand(if self.is_brief { "SELECT 0, 0 WHERE 0" } else { LAUNCHES }))?;
        let mut launches: Peekable<_> = query.query_map([], |row| <(i64, i64)>::try_from(row))?.peekable();
        let rest: &str = match self.is_brief {
            true => "FROM raw_calls c",
            false => {
                ", CASE Format WHEN '' THEN '' ELSE printf(Format, A, B, C) END
                FROM raw_calls c CROSS JOIN raw_shapes s ON s.Id = Shape"
            }
        };
        self.rows(&format!("SELECT c.Id, Shape, Thread, Parent, Start, Duration {rest} ORDER BY c.Id"), |row| {
            let Some(shape) = shapes.get(integer(row, 1)?)? else { return Ok(()) };
            let id: i64 = integer(row, 0)?.unwrap_or(0);
            let mut kernel: Option<i64> = shape.launched.filter(|_| !self.is_brief);
            while let Some(launch) = launches.next_if(|launch| launch.as_ref().map_or(true, |launch| launch.0 <= id)) {
                let (event, launched) = launch?;
                if event == id && shape.is_launch {
                    kernel = Some(launched);
                }
            }
            let (pid, tid) = threads.get(integer(row, 2)?)?.copied().unwrap_or_default();
            let (start, end) = self.times(row, 4)?;
            let call = Call {
                id: Some(EventId(id as u64)),
                parent: optional_bits(row, 3)?.map(|distance| EventId((id as u64).wrapping_sub(distance))),
                domain: shape.domain,
                name: &shape.name,
                args: if self.is_brief { None } else { text(row, 6)? },
                status: shape.status,
                kernel: if kernel.is_some() { kernels.get(kernel)?.map(|it| it.name.as_str()) } else { None },
                pid,
                tid,
                // Only HIP has a null stream. For any other call, 0 means that it has no stream.
                stream: shape.stream.filter(|stream| shape.domain == Domain::Hip || stream.0 != 0),
                start,
                end,
                stack: shape.stack,
            };
            sink.event(&Event::Call(call)).map_err(Error::Sink)
        })
    }

    /// A query of a table `w` of work, whose first seven columns are those of [`Self::work`].
    fn work_query(&self, columns: &str, from: &str) -> String {
        let (cause, details, joins): (&str, &str, &str) = match self.is_brief {
            true => ("w.Event", "NULL, NULL, NULL", ""),
            false => (
                "c.Id",
                "Tid, w.Stream, Signal",
                "LEFT JOIN raw_calls c ON c.Id = w.Event LEFT JOIN raw_threads t ON t.Id = c.Thread",
            ),
        };
        format!("SELECT {cause}, Enqueued, w.Start, w.Duration, {details}, {columns} FROM {from} {joins} ORDER BY w.Id")
    }

    #[inline]
    fn work<'r>(&self, row: &Row, place: Option<&Work<'r>>, kind: WorkKind<'r>) -> rusqlite::Result<Event<'r>> {
        let (start, end) = self.times(row, 2)?;
        let place: Work = place.copied().unwrap_or_default();
        let detail = |column: usize| if self.is_brief { Ok(None) } else { optional_bits(row, column) };
        Ok(Event::Work(Work {
            cause: optional_bits(row, 0)?.map(EventId),
            enqueued: self.time(row, 1)?,
            span: end.map(|end| Span { start, end }),
            tid: place.tid.or(detail(4)?.map(Tid)),
            stream: detail(5)?.map(Stream),
            signal: detail(6)?,
            kind,
            ..place
        }))
    }

    fn kernels(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut queues = self.queues()?;
        let mut symbols = Lookup::new(&self.capture.connection, KERNEL, Symbol::read)?;
        let columns: &str =
            "Queue, Kernel, w.Id, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, Lds, Scratch";
        self.rows(&self.work_query(columns, "raw_dispatches w"), |row| {
            let symbol: Option<&Symbol> = symbols.get(integer(row, 8)?)?;
            let [vgprs, agprs, sgprs] = symbol.map_or([None; 3], |symbol| symbol.registers);
            let kernel = Kernel {
                id: optional_bits(row, 9)?.map(DispatchId),
                name: symbol.map_or("", |symbol| &symbol.name),
                mangled: symbol.and_then(|symbol| symbol.mangled.as_deref()),
                grid: triple(row, 10)?,
                workgroup: triple(row, 13)?,
                vgprs,
                agprs,
                sgprs,
                lds: integer(row, 16)?,
                scratch: integer(row, 17)?,
                is_copy: symbol.is_some_and(|symbol| symbol.is_copy),
            };
            sink.event(&self.work(row, queues.get(integer(row, 7)?)?, WorkKind::Kernel(kernel))?).map_err(Error::Sink)
        })?;
        self.each(sink, "SELECT DispatchId, Name, Value, Source, Note FROM Counters", |row| {
            let dispatch = DispatchId(bits(row, 0)?);
            let name = text(row, 1)?.unwrap_or_default();
            let source: CounterSource = text(row, 3)?.and_then(CounterSource::named).unwrap_or_default();
            Ok(Event::Counter(Counter { dispatch, name, value: row.get(2)?, source, note: text(row, 4)? }))
        })
    }

    fn copies(&self, sink: &mut dyn Sink) -> Result<()> {
        // Equal bytes are stored as the same blocks.
        let columns: String = format!(
            "{PID}, Submitter, w.Device, Queue, Direction, Bytes, Engine, w.Process, $Step.Copy.dst, $Step.Copy.src,
            CASE Direction WHEN $Direction.HostToDevice
                THEN (SELECT group_concat(Block) FROM raw_parts WHERE OwnerKind = 0 AND Owner = s.Event) END,
            Pageable, Content"
        );
        let from: &str = "raw_copies w LEFT JOIN raw_processes p ON p.Id = w.Process
            LEFT JOIN raw_steps s ON s.Event = w.Event AND Kind = $Step.Copy";
        let mut reachable: Option<Reachable> = None;
        self.rows(&self.work_query(&columns, from), |row| {
            let direction = numbered(&Direction::ALL, row, 11)?;
            let bytes = optional_bits(row, 12)?;
            let named = text(row, 13)?;
            let engine: Option<Engine> = named.and_then(Engine::named);
            let sides: Option<[u64; 2]> = match (direction, optional_bits(row, 15)?.zip(optional_bits(row, 16)?)) {
                (Some(Direction::HostToDevice), Some((to, from))) => Some([from, to]),
                (Some(Direction::DeviceToHost), Some((to, from))) => Some([to, from]),
                _ => None,
            };
            if sides.is_some() && reachable.is_none() {
                reachable = Some(Reachable::of(&self.capture.connection)?);
            }
            let process = optional_bits(row, 14)?.unwrap_or(0) as i64;
            let time = optional_bits(row, 1)?.unwrap_or(0) as i64;
            let is_pageable =
                sides.zip(reachable.as_mut()).and_then(|(sides, it)| it.is_pageable(process, time, sides));
            let content: Option<u64> =
                text(row, 17)?.map(|blocks| BuildHasherDefault::<DefaultHasher>::new().hash_one(blocks));
            let is_pageable: Option<bool> = is_pageable.or(row.get(18)?);
            let content: Option<u64> = content.or(optional_bits(row, 19)?);
            let copy = WorkKind::Copy(Transfer { direction, bytes, engine, is_pageable, content });
            sink.event(&self.work(row, Some(&place(row, 7)?), copy)?).map_err(Error::Sink)
        })
    }

    fn barriers(&self, sink: &mut dyn Sink) -> Result<()> {
        // An unfinished barrier tells that the work behind it has not begun.
        let from: &str =
            if self.is_brief { "(SELECT * FROM raw_barriers WHERE Start IS NULL) w" } else { "raw_barriers w" };
        let mut queues: Lookup<Work> = self.queues()?;
        self.rows(&self.work_query("Queue, Kind, w.A, w.B, w.C, D, E", from), |row| {
            let mut barrier = Barrier { kind: numbered(&BarrierKind::ALL, row, 8)?, ..Barrier::default() };
            for (signal, column) in barrier.waits_for.iter_mut().zip(9..) {
                *signal = optional_bits(row, column)?.unwrap_or(0);
            }
            sink.event(&self.work(row, queues.get(integer(row, 7)?)?, WorkKind::Barrier(barrier))?).map_err(Error::Sink)
        })
    }

    fn left_out(&self, sink: &mut dyn Sink) -> Result<()> {
        self.each(sink, left_out::QUERY, left_out::read)
    }

    fn ranks(&self, sink: &mut dyn Sink) -> Result<()> {
        self.each(sink, collectives::MEMBERS, collectives::member)?;
        self.each(sink, collectives::PROGRESS, collectives::progress)?;
        self.each(sink, collectives::COLLECTIVES, collectives::collective)?;
        self.each(sink, collectives::GRAPH_RANGES, collectives::graph_range)?;
        self.each(sink, collectives::WATCHED, collectives::watched)
    }

    fn markers(&self, sink: &mut dyn Sink) -> Result<()> {
        let mut threads: Lookup<(Pid, Tid)> = self.threads()?;
        self.rows("SELECT Message, Thread, Start, Duration, Free FROM raw_markers ORDER BY Id", |row| {
            let (message, (start, end)) = (text(row, 0)?.unwrap_or_default(), self.times(row, 2)?);
            let (pid, tid) = threads.get(integer(row, 1)?)?.copied().unwrap_or_default();
            sink.event(&Event::Marker(Marker { message, pid, tid, start, end, is_free: row.get(4)? }))
                .map_err(Error::Sink)
        })
    }

    fn attributes(&self, sink: &mut dyn Sink) -> Result<()> {
        if self.is_brief {
            return Ok(());
        }
        let sql: &str = "SELECT Pid, Dispatch, Tid, Start, Duration, Json FROM raw_attributes a
            LEFT JOIN raw_threads t ON t.Id = Thread LEFT JOIN raw_processes p ON p.Id = a.Process";
        self.each(sink, sql, |row| {
            let subject: Subject = match (optional_bits(row, 1)?, self.times(row, 3)?) {
                (Some(dispatch), _) => Subject::Dispatch(DispatchId(dispatch)),
                (None, (start, Some(end))) => {
                    Subject::Range(Tid(optional_bits(row, 2)?.unwrap_or(0)), Span { start, end })
                }
                (None, (_, None)) => Subject::Process,
            };
            let pid: Pid = pid(row, 0)?.unwrap_or_default();
            Ok(Event::Attributes(Attributes { pid, subject, json: text(row, 5)?.unwrap_or("{}") }))
        })
    }

    fn memory(&self, sink: &mut dyn Sink) -> Result<()> {
        self.each(sink, "SELECT EventId, Pid, Device, Kind, Address, Bytes, StartNs, EndNs FROM Allocations", |row| {
            let named: Option<&str> = text(row, 3)?;
            Ok(Event::Allocation(Allocation {
                cause: optional_bits(row, 0)?.map(EventId),
                pid: pid(row, 1)?.unwrap_or_default(),
                device: row.get::<_, Option<u32>>(2)?.map(Device),
                kind: named.and_then(MemoryKind::named).unwrap_or(MemoryKind::Device),
                address: bits(row, 4)?,
                bytes: bits(row, 5)?,
                start: bits(row, 6)?,
                end: optional_bits(row, 7)?,
            }))
        })
    }
}
