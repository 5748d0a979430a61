//! Stores any timeline as a capture, from which [`Capture::events`](crate::Capture::events) yields it again.
//!
//! Three things may differ then: ids that were missing or clashed, a cause whose call never came, and the order.

mod ids;
mod ranks;

use std::path::Path;

use hiptracer_model::timeline::{Attributes, Call, Counter, Domain, Event, Kernel, Span, Subject, Work, WorkKind};
use hiptracer_model::{Device, DispatchId, EventId, Pid, QueueId, Stream, Tid, is_runtime_kernel};
use hiptracer_rocm::calls::CallId;
use rusqlite::{Connection, OpenFlags, Result};

pub use self::ids::{IdSet, Ids};
pub use crate::batch::{Batch, OnConflict, insert};
use crate::event_type::EventType;
use crate::header::{Header, IMPORT};
pub use crate::known::Known;
pub use crate::rows::Cell;
use crate::rows::{Notes, Tables, connect};

const NOTES: Notes = Notes { no_times: "its source gives no times", no_size: "its source gives no size" };

type Lane = (Option<u64>, Option<Device>, Option<QueueId>, Option<Tid>);
type ShapeKey = (Domain, Option<i64>, Option<Stream>, Option<bool>, Option<u64>, Option<u64>);

/// A capture that is being made from events.
pub struct Importer {
    tables: Tables,
    origin: Option<u64>,
    epoch: Option<u64>,
    call_ids: Ids,
    dispatch_ids: Ids,
    /// How many collectives it has stored.
    collectives: u64,
    /// These are never forgotten, since a second row would be a second process.
    processes: rustc_hash::FxHashMap<Pid, u64>,
    threads: Known<(Pid, Tid)>,
    lanes: Known<Lane>,
    frames: crate::stacks::FrameRows,
    shapes: Known<ShapeKey>,
    kernels: Known<(bool, [Option<u32>; 3], bool)>,
}

/// An event has 0 for a pid or a tid that its source lacks.
fn known(id: u64) -> Option<u64> {
    (id != 0).then_some(id)
}

/// A duration that gives the same end again, even if the source has it before the start.
fn duration(span: Span) -> u64 {
    span.end.wrapping_sub(span.start)
}

/// Opens an empty file as a database, inside a transaction. It has no journal, so it is of no use until `COMMIT`.
pub fn draft(path: &Path) -> Result<Connection> {
    let setup: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF;
        PRAGMA cache_size = -32768; BEGIN";
    connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE, setup)
}

impl Importer {
    /// Begins a capture in an empty file, whose path is absolute.
    pub fn new(path: &Path) -> Result<Importer> {
        let header =
            Header { run: String::new(), tool: IMPORT.into(), host_data: false, origin_ns: 0, origin_wall_ns: 0 };
        Ok(Importer {
            tables: Tables::create(draft(path)?, &header, NOTES)?,
            origin: None,
            epoch: None,
            call_ids: Ids::default(),
            dispatch_ids: Ids::default(),
            collectives: 0,
            processes: Default::default(),
            threads: Known::default(),
            lanes: Known::default(),
            frames: Default::default(),
            shapes: Known::default(),
            kernels: Known::default(),
        })
    }

    fn time(&mut self, ns: u64) -> u64 {
        ns.wrapping_sub(*self.origin.get_or_insert(ns.min(1 << 62)))
    }

    fn process(&mut self, pid: Pid) -> Result<u64> {
        if let Some(&id) = self.processes.get(&pid) {
            return Ok(id);
        }
        let id: u64 = self.tables.insert_new(row!(raw_processes; Pid: known(pid.0.into())))?;
        self.processes.insert(pid, id);
        Ok(id)
    }

    fn thread(&mut self, pid: Pid, tid: Tid) -> Result<u64> {
        let process: u64 = self.process(pid)?;
        let store = || self.tables.insert_new(row!(raw_threads; Process: process, Tid: known(tid.0)));
        self.threads.id("", (pid, tid), store)
    }

    fn kernel(&mut self, kernel: &Kernel) -> Result<u64> {
        let Kernel { name, mangled, vgprs, agprs, sgprs, is_copy, .. } = *kernel;
        let store = || {
            self.tables.insert_new(row!(raw_kernels;
                Mangled: mangled, Name: name, Runtime: is_runtime_kernel(name), Vgprs: vgprs, Agprs: agprs,
                Sgprs: sgprs, IsCopy: is_copy,
            ))
        };
        // Two kernels may demangle alike, and one may be given two names.
        let both: String = [name, "\0", mangled.unwrap_or_default()].concat();
        self.kernels.id(&both, (mangled.is_some(), [vgprs, agprs, sgprs], is_copy), store)
    }

    fn cause(&mut self, pid: Pid, call: Option<EventId>) -> Option<u64> {
        call.map(|call| self.call_ids.refer(pid.0, call.0))
    }

    fn call(&mut self, call: &Call) -> Result<()> {
        let Call { domain, name, args, status, stream, pid, .. } = *call;
        let launched = call.kernel.map(|name| self.kernel(&Kernel { name, ..Kernel::default() })).transpose()?;
        let stack: Option<u64> = call.stack.map(|id| id.0);
        let shape: u64 =
            self.shapes.id(name, (domain, status, stream, args.map(str::is_empty), launched, stack), || {
                self.tables.insert_new(row!(raw_shapes;
                    Name: name, Domain: domain.name(),
                    EventType: CallId::of(name.as_bytes()).map_or(EventType::Undefined, |id| EventType::of(id.call())),
                    Rc: status, Stream: stream, Format: args.map(|args| if args.is_empty() { "" } else { "%s" }),
                    Launched: launched.unwrap_or(0), Stack: stack,
                ))
            })?;
        let id: u64 = self.call_ids.define(pid.0, call.id.map(|id| id.0));
        let parent: Option<u64> = self.cause(pid, call.parent);
        let thread: u64 = self.thread(pid, call.tid)?;
        let start: u64 = self.time(call.start);
        self.tables.push(row!(raw_calls;
            Id: id, Shape: shape, Thread: thread, Parent: parent.map(|parent| id.wrapping_sub(parent)), Start: start,
            Duration: call.end.map(|end| end.wrapping_sub(call.start)), A: args,
        ))
    }

    fn lane(&mut self, lane: Lane) -> Result<u64> {
        let (process, device, queue, tid) = lane;
        self.lanes.id("", lane, || {
            self.tables.insert_new(row!(raw_queues; Process: process, Device: device, Number: queue, Submitter: tid))
        })
    }

    fn work(&mut self, work: &Work) -> Result<()> {
        let Work { device, queue, tid, .. } = *work;
        let process: Option<u64> = work.pid.map(|pid| self.process(pid)).transpose()?;
        let cause: Option<u64> = self.cause(work.pid.unwrap_or_default(), work.cause);
        let enqueued: Option<u64> = work.enqueued.map(|time| self.time(time));
        let start: Option<u64> = work.span.map(|span| self.time(span.start));
        // The three tables of work share these columns.
        macro_rules! push {
            ($table:ident; $($own:tt)+) => {
                self.tables.push(row!($table;
                    Event: cause, Stream: work.stream, Enqueued: enqueued, Start: start,
                    Duration: work.span.map(duration), Signal: work.signal, $($own)+
                ))
            };
        }
        match work.kind {
            WorkKind::Kernel(kernel) => {
                let id: u64 = self.dispatch_ids.define(0, kernel.id.map(|id| id.0));
                let lane: u64 = self.lane((process, device, queue, tid))?;
                let symbol: u64 = self.kernel(&kernel)?;
                push!(raw_dispatches;
                    Id: id, Queue: lane, Kernel: symbol, GridX: kernel.grid.map(|sides| sides[0]),
                    GridY: kernel.grid.map(|sides| sides[1]), GridZ: kernel.grid.map(|sides| sides[2]),
                    WorkgroupX: kernel.workgroup.map(|sides| sides[0]),
                    WorkgroupY: kernel.workgroup.map(|sides| sides[1]),
                    WorkgroupZ: kernel.workgroup.map(|sides| sides[2]), Lds: kernel.lds, Scratch: kernel.scratch,
                )
            }
            WorkKind::Barrier(barrier) => {
                let lane: u64 = self.lane((process, device, queue, tid))?;
                let [a, b, c, d, e] = barrier.waits_for;
                push!(raw_barriers; Queue: lane, Kind: barrier.kind, A: a, B: b, C: c, D: d, E: e)
            }
            WorkKind::Copy(copy) => push!(raw_copies;
                Process: process, Device: device, Queue: queue, Submitter: tid, Direction: copy.direction,
                Bytes: copy.bytes, Engine: copy.engine.map(|engine| engine.name()), Pageable: copy.is_pageable,
                Content: copy.content,
            ),
        }
    }

    fn attributes(&mut self, &Attributes { pid, subject, json }: &Attributes) -> Result<()> {
        let process: u64 = self.process(pid)?;
        match subject {
            Subject::Process => self.tables.push(row!(raw_attributes; Process: process, Json: json)),
            Subject::Dispatch(id) => {
                let dispatch: u64 = self.dispatch_ids.refer(0, id.0);
                self.tables.push(row!(raw_attributes; Process: process, Dispatch: dispatch, Json: json))
            }
            Subject::Range(tid, span) => {
                let thread: u64 = self.thread(pid, tid)?;
                let start: u64 = self.time(span.start);
                self.tables.push(row!(raw_attributes;
                    Process: process, Thread: thread, Start: start, Duration: duration(span), Json: json,
                ))
            }
        }
    }

    /// Stores an event.
    pub fn event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Epoch(epoch) => self.epoch = self.epoch.or(Some(*epoch)),
            Event::Process(process) => {
                let row = (process.host, process.rank, process.command, self.process(process.pid)?);
                let sql: &str = "UPDATE raw_processes
                    SET Host = coalesce(?, Host), Rank = coalesce(?, Rank), Command = coalesce(?, Command) WHERE Id = ?";
                self.tables.connection.execute(sql, row)?;
            }
            Event::Gpu(gpu) => {
                let process: u64 = gpu.pid.map_or(Ok(0), |pid| self.process(pid))?;
                self.tables.push(row!(raw_gpus;
                    Process: process, Device: gpu.device, Name: gpu.name, Target: gpu.target,
                    ComputeUnits: gpu.compute_units,
                ))?;
            }
            Event::Call(call) => self.call(call)?,
            Event::Work(work) => self.work(work)?,
            Event::Frame(frame) => self.frames.push(&self.tables, frame)?,
            Event::Collective(collective) => self.collective(collective)?,
            Event::Member(member) => self.member(member)?,
            Event::Progress(progress) => self.progress(progress)?,
            Event::GraphRange(range) => self.graph_range(range)?,
            Event::Watched(watched) => self.watched(watched)?,
            Event::LeftOut(left_out) => {
                let process: u64 = self.process(left_out.pid)?;
                let start: u64 = self.time(left_out.span.start);
                self.tables
                    .push(row!(raw_left_out; Process: process, Start: start, Duration: left_out.span.duration()))?;
            }
            Event::Attributes(attributes) => self.attributes(attributes)?,
            Event::Marker(marker) => {
                let thread: u64 = self.thread(marker.pid, marker.tid)?;
                let start: u64 = self.time(marker.start);
                self.tables.push(row!(raw_markers;
                    Thread: thread, Start: start, Duration: marker.end.map(|end| end.wrapping_sub(marker.start)),
                    Message: marker.message, Free: marker.is_free,
                ))?;
            }
            Event::Allocation(memory) => {
                let cause: Option<u64> = self.cause(memory.pid, memory.cause);
                let process: u64 = self.process(memory.pid)?;
                let start: u64 = self.time(memory.start);
                let freed: Option<u64> = memory.end.map(|end| self.time(end));
                self.tables.push(row!(raw_allocations;
                    Event: cause, Kind: memory.kind, Address: memory.address, Bytes: memory.bytes, Process: process,
                    Device: memory.device, Start: start, Freed: freed,
                ))?;
            }
            Event::Counter(counter) => self.tables.push_counter(&Counter {
                dispatch: DispatchId(self.dispatch_ids.refer(0, counter.dispatch.0)),
                note: counter.note.or(counter.value.is_none().then_some("its source gives no value")),
                ..*counter
            })?,
            Event::Problem(problem) => {
                let sql: &str = "INSERT INTO raw_problems(Process, Kind, Message, Count) VALUES (0, ?, ?, ?)
                    ON CONFLICT DO UPDATE SET Count = min(Count + excluded.Count, 1 << 62)";
                self.tables
                    .connection
                    .execute(sql, (problem.kind.name(), problem.message, problem.count.min(1 << 62)))?;
            }
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(&mut self) -> Result<()> {
        self.join_graph_ranges()?;
        let origin: u64 = self.origin.unwrap_or(0);
        let wall: i64 = self.epoch.and_then(|epoch| epoch.checked_add(origin)?.try_into().ok()).unwrap_or(0);
        self.tables.update("UPDATE Capture SET OriginNs = ?, OriginWallNs = ?, Complete = 1", (origin, wall))?;
        self.tables.connection.execute_batch("COMMIT")
    }
}
