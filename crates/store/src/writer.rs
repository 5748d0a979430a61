//! Writes a capture. Every row has its id already, so writing one twice leaves one.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use hiptracer_model::timeline::{self, Span};
use hiptracer_model::{
    Code, DataOwner, Effect, EventId, Gpu, InnerEffect, Kernel, Marker, MarkerId, Problem, Process, ProcessId, Queue,
    Stream, Thread, ThreadId, Work, WorkId, WorkKind, is_copy_kernel, is_runtime_kernel,
};
use rusqlite::{Connection, OpenFlags, Params, ToSql, params_from_iter};

use crate::append::{self, Row};
use crate::blocks::BlockWriter;
use crate::error::Result;
use crate::event_type::EventType;
use crate::header::Header;
use crate::write_behind::WriteBehind;
use crate::{schema, steps};

/// How many values of a call are stored in its row. The rest are part of its shape.
pub const CALL_VALUES: usize = 3;

/// SQLite writes each page with a system call of its own, which at its usual 4 KiB is a third of storing an upload.
const DATA_PAGE_BYTES: u32 = 16 << 10;

const CALL_COLUMNS: [&str; 8] = ["Shape", "Thread", "Parent", "Start", "Duration", "A", "B", "C"];
#[rustfmt::skip]
const DISPATCH_COLUMNS: [&str; 17] = [
    "Event", "Stream", "Enqueued", "Start", "Duration", "Queue", "Kernel", "GridX", "GridY", "GridZ",
    "WorkgroupX", "WorkgroupY", "WorkgroupZ", "Lds", "Scratch", "CopyDirection", "CopyBytes",
];

/// A stored [`Shape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShapeId(i64);

/// What many calls have in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Shape {
    /// The function's name.
    pub name: &'static str,
    /// Its interface.
    pub domain: &'static str,
    /// Its kind.
    pub event_type: EventType,
    /// The status that it returned.
    pub status: Option<i32>,
    /// Its stream.
    pub stream: Stream,
    /// Its arguments as a format for SQLite's `printf`, which takes the values of a [`CallRow`].
    pub format: Option<String>,
}

/// One call.
#[derive(Clone, Copy, Debug)]
pub struct CallRow {
    /// Its id.
    pub id: EventId,
    /// What it shares with others.
    pub shape: ShapeId,
    /// Its thread.
    pub thread: ThreadId,
    /// The call that it was made inside.
    pub parent: Option<EventId>,
    /// When it began.
    pub start: u64,
    /// When it returned, if it did.
    pub end: Option<u64>,
    /// The values for its shape's format.
    pub values: [u64; CALL_VALUES],
}

/// An open capture that is being written. Nothing is in the file until [`commit`](Self::commit).
pub struct Writer {
    pub(crate) connection: Connection,
    blocks: BlockWriter,
    behind: WriteBehind,
    origin: u64,
}

/// SQLite's integers are signed, so ids and addresses are stored by their bits.
fn bits(value: u64) -> i64 {
    value as i64
}

fn duration(start: u64, end: u64) -> i64 {
    bits(end.saturating_sub(start))
}

impl Writer {
    /// Makes an empty capture that only its owner can read.
    pub fn create(path: &Path, header: &Header) -> Result<Writer> {
        File::options().write(true).create_new(true).mode(0o600).open(path)?;
        let connection: Connection = Self::connect(path)?;
        if header.host_data {
            connection.pragma_update(None, "page_size", DATA_PAGE_BYTES)?;
        }
        schema::lay_out(&connection, header)?;
        connection.execute_batch("COMMIT; BEGIN")?;
        Self::on(connection, header.origin_ns)
    }

    /// Goes on with a capture, rolling back what a killed writer left half done.
    pub fn resume(path: &Path) -> Result<Writer> {
        let connection: Connection = Self::connect(path)?;
        connection.execute("UPDATE Capture SET Complete = 0", [])?;
        schema::upgrade(&connection)?;
        let origin: u64 = Header::read(&connection)?.origin_ns;
        Self::on(connection, origin)
    }

    fn on(connection: Connection, origin: u64) -> Result<Writer> {
        Ok(Writer { connection, blocks: BlockWriter::new()?, behind: WriteBehind::default(), origin })
    }

    fn connect(path: &Path) -> Result<Connection> {
        // The spool's locks already keep to one writer, and cluster file systems often have none to offer.
        let flags: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection: Connection =
            Connection::open_with_flags_and_vfs(std::path::absolute(path)?, flags, "unix-none")?;
        connection.set_prepared_statement_cache_capacity(32);
        // The journal is enough against a killed process, without waiting for the disk.
        connection.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -16384; BEGIN")?;
        Ok(connection)
    }

    /// The next ids as of the last commit.
    pub fn sequences(&self) -> Result<Vec<u64>> {
        let mut query = self.connection.prepare("SELECT Next FROM raw_sequences ORDER BY Id")?;
        Ok(query.query_map([], |row| row.get(0))?.collect::<rusqlite::Result<_>>()?)
    }

    /// Notes the next ids, for a later process that continues the capture.
    pub fn set_sequences(&self, next: &[u64]) -> Result<()> {
        let mut rows = next.iter().enumerate();
        rows.try_for_each(|(id, &next)| {
            self.put("INSERT OR REPLACE INTO raw_sequences VALUES (?, ?)", (id, bits(next)))
        })
    }

    /// Puts all that was added into the file.
    pub fn commit(&self) -> Result<()> {
        Ok(self.connection.execute_batch("COMMIT; BEGIN")?)
    }

    fn run(&self, sql: &str, row: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(row)?)
    }

    pub(crate) fn put(&self, sql: &str, row: impl Params) -> Result<()> {
        self.run(sql, row).map(drop)
    }

    fn time(&self, ns: u64) -> i64 {
        bits(ns.wrapping_sub(self.origin))
    }

    /// Adds a process.
    pub fn process(&self, process: &Process) -> Result<()> {
        let Process { id, pid, host, rank, command } = process;
        self.put("INSERT OR REPLACE INTO raw_processes VALUES (?, ?, ?, ?, ?)", (bits(id.0), pid, host, rank, command))
    }

    /// Adds a thread.
    pub fn thread(&self, thread: &Thread) -> Result<()> {
        let row = (bits(thread.id.0), bits(thread.process.0), thread.tid);
        self.put("INSERT OR REPLACE INTO raw_threads VALUES (?, ?, ?)", row)
    }

    /// Adds a GPU.
    pub fn gpu(&self, gpu: &Gpu) -> Result<()> {
        let row = (bits(gpu.process.0), gpu.device.0, &gpu.name, &gpu.target);
        self.put("INSERT OR REPLACE INTO raw_gpus VALUES (?, ?, ?, ?)", row)?;
        self.put("INSERT OR REPLACE INTO raw_gpu_sizes VALUES (?, ?, ?)", (row.0, row.1, gpu.compute_units))
    }

    /// Adds a queue.
    pub fn queue(&self, queue: &Queue) -> Result<()> {
        let row = (bits(queue.id.0), bits(queue.process.0), queue.device.0);
        self.put("INSERT OR REPLACE INTO raw_queues VALUES (?1, ?2, ?3, ?1, NULL)", row)
    }

    /// Adds a code object.
    pub fn code(&self, code: &Code) -> Result<()> {
        let Code { id, process, device, target, address, span, bytes } = code;
        let row = (bits(id.0), bits(process.0), device.0, target, bits(*address), bits(*span), bits(*bytes));
        self.put("INSERT OR REPLACE INTO raw_code VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    }

    /// Adds a kernel and its arguments.
    pub fn kernel(&self, kernel: &Kernel, demangled: &str) -> Result<()> {
        let (id, code) = (bits(kernel.id.0), kernel.code.map(|code| bits(code.0)));
        let [vgprs, agprs, sgprs, lds] =
            kernel.resources.map_or([None; 4], |r| [r.vgprs, r.agprs, r.sgprs, r.lds].map(Some));
        let (is_runtime, is_copy) = (is_runtime_kernel(&kernel.name), is_copy_kernel(&kernel.name));
        let row = (id, code, &kernel.name, demangled, is_runtime, vgprs, agprs, sgprs, lds, is_copy);
        self.put("INSERT OR REPLACE INTO raw_kernels VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)?;
        kernel.arguments.iter().enumerate().try_for_each(|(index, a)| {
            let row = (id, index, a.offset, a.size, &a.value_kind, &a.address_space, &a.access);
            self.put("INSERT OR REPLACE INTO raw_arguments VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        })
    }

    /// Adds a shape.
    pub fn shape(&self, shape: &Shape) -> Result<ShapeId> {
        let Shape { name, domain, event_type, status, stream, format } = shape;
        let row = (name, domain, *event_type as u8, status, bits(stream.0), format);
        self.put("INSERT INTO raw_shapes VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", row)?;
        Ok(ShapeId(self.connection.last_insert_rowid()))
    }

    /// Adds calls. The file is smallest when they come in the order of their ids.
    pub fn calls(&self, calls: &[CallRow]) -> Result<()> {
        let row = |call: &CallRow| {
            let (parent, [a, b, c]) = (call.parent.map(|parent| bits(call.id.0.wrapping_sub(parent.0))), call.values);
            let (start, length) = (self.time(call.start), call.end.map(|end| duration(call.start, end)));
            let [thread, a, b, c] = [call.thread.0, a, b, c].map(|value| Some(bits(value)));
            (bits(call.id.0), [Some(call.shape.0), thread, parent, Some(start), length, a, b, c])
        };
        Ok(append::insert(&self.connection, "raw_calls", CALL_COLUMNS, calls.iter().map(row))?)
    }

    /// The columns of `raw_steps`.
    fn step_row(&self, thread: ThreadId, effect: &Effect<u64>) -> impl Iterator<Item = i64> {
        let Effect { event, start, end, device, stream, step } = *effect;
        let head =
            [bits(event.0), bits(thread.0), self.time(start), duration(start, end), device.0.into(), bits(stream.0)];
        head.into_iter().chain(steps::encode(&step).map(bits))
    }

    /// Adds the effect of a call.
    pub fn effect(&self, thread: ThreadId, effect: &Effect<u64>) -> Result<()> {
        let row = params_from_iter(self.step_row(thread, effect));
        self.put("INSERT OR IGNORE INTO raw_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
    }

    /// Adds an effect that is not a call's one and only.
    pub fn inner_effect(&self, InnerEffect { call, thread, effect }: &InnerEffect<u64>) -> Result<()> {
        let row = [call.map(|call| bits(call.0))].into_iter().chain(self.step_row(*thread, effect).map(Some));
        self.put(
            "INSERT OR IGNORE INTO raw_inner_steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params_from_iter(row),
        )
    }

    /// Adds work, each piece with its start and end if they are known yet.
    pub fn work(&self, all: impl Iterator<Item = (Work<u64>, Option<Span>)>) -> Result<()> {
        let mut dispatches: Vec<Row<17>> = Vec::new();
        let with_arguments: String = format!(
            "INSERT OR IGNORE INTO raw_dispatches(Arguments, Id, {}) VALUES (?, ?{})",
            DISPATCH_COLUMNS.join(", "),
            ", ?".repeat(DISPATCH_COLUMNS.len())
        );
        for (work, times) in all {
            let (event, stream) = (work.event.map(|event| bits(event.0)), work.stream.map(|stream| bits(stream.0)));
            let (start, length) = times.map(|Span { start, end }| (self.time(start), duration(start, end))).unzip();
            let head: [Option<i64>; 5] = [event, stream, Some(self.time(work.enqueued)), start, length];
            let insert = |sql: &str, id: u64, rest: &[Option<u64>]| {
                let rest = rest.iter().map(|value| value.map(bits));
                self.put(sql, params_from_iter([Some(bits(id))].into_iter().chain(head).chain(rest)))
            };
            match work.kind {
                WorkKind::Dispatch(d) => {
                    let ([gx, gy, gz], [wx, wy, wz]) = (d.grid.map(u64::from), d.workgroup.map(u64::from));
                    let known = [d.queue.0, d.kernel.0, gx, gy, gz, wx, wy, wz, d.lds.into(), d.scratch.into()];
                    let (direction, bytes) = d.copies.map(|(direction, bytes)| (direction as i64, bits(bytes))).unzip();
                    let mut values = head.into_iter().chain(known.map(bits).map(Some)).chain([direction, bytes]);
                    let row: Row<17> = (bits(d.id.0), std::array::from_fn(|_| values.next().flatten()));
                    match &d.arguments {
                        Some(arguments) => {
                            let first: [&dyn ToSql; 2] = [arguments, &row.0];
                            let rest = row.1.iter().map(|value| value as &dyn ToSql);
                            self.put(&with_arguments, params_from_iter(first.into_iter().chain(rest)))?;
                        }
                        None => dispatches.push(row),
                    }
                }
                WorkKind::Barrier(barrier) => {
                    let [a, b, c, d, e] = barrier.waits_for;
                    insert(
                        "INSERT OR IGNORE INTO raw_barriers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        barrier.id.0,
                        &[barrier.queue.0, barrier.kind as u64, barrier.signal, a, b, c, d, e].map(Some),
                    )?;
                }
                WorkKind::Dma(dma) => insert(
                    "INSERT OR IGNORE INTO raw_dmas VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    dma.id.0,
                    &[
                        Some(dma.process.0),
                        dma.device.map(|device| device.0.into()),
                        Some(dma.direction as u64),
                        Some(dma.bytes),
                    ],
                )?,
            }
        }
        dispatches.sort_by_key(|row| row.0);
        Ok(append::insert(&self.connection, "raw_dispatches", DISPATCH_COLUMNS, dispatches.into_iter())?)
    }

    /// Gives stored work its start and end, and says whether it was there.
    pub fn work_done(&self, work: WorkId, Span { start, end }: Span) -> Result<bool> {
        let (sql, id) = match work {
            WorkId::Dispatch(id) => ("UPDATE raw_dispatches SET Start = ?, Duration = ? WHERE Id = ?", id.0),
            WorkId::Barrier(id) => ("UPDATE raw_barriers SET Start = ?, Duration = ? WHERE Id = ?", id.0),
            WorkId::Dma(id) => ("UPDATE raw_dmas SET Start = ?, Duration = ? WHERE Id = ?", id.0),
        };
        Ok(self.run(sql, (self.time(start), duration(start, end), bits(id)))? != 0)
    }

    /// Adds a marker or the opening of a range.
    pub fn marker(&self, marker: &Marker<u64>) -> Result<()> {
        let Marker { id, thread, message, start, end, is_free } = marker;
        let (text, bytes) = (timeline::text(message), str::from_utf8(message).err().map(|_| message));
        let length: Option<i64> = end.map(|end| duration(*start, end));
        let row = (bits(id.0), bits(thread.0), self.time(*start), length, text, bytes, is_free);
        self.put("INSERT OR IGNORE INTO raw_markers VALUES (?, ?, ?, ?, ?, ?, ?)", row)
    }

    /// Closes a stored range, and says whether it was there.
    pub fn marker_end(&self, id: MarkerId, end: u64) -> Result<bool> {
        Ok(self
            .run("UPDATE raw_markers SET Duration = max(? - Start, 0) WHERE Id = ?", (self.time(end), bits(id.0)))?
            != 0)
    }

    /// Adds a problem, or raises its count to this one's. Process 0 stands for the collector.
    pub fn problem(&self, process: ProcessId, problem: &Problem) -> Result<()> {
        self.put(
            "INSERT INTO raw_problems VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET Count = max(Count, excluded.Count)",
            (bits(process.0), problem.kind.name(), &problem.message, bits(problem.count)),
        )
    }

    /// Adds a part of some stored bytes.
    pub fn data(&mut self, owner: DataOwner, part: u64, bytes: &[u8]) -> Result<()> {
        self.behind.note(&self.connection, bytes.len());
        self.blocks.store(&self.connection, owner, part, bytes)
    }
}
