//! Stores any timeline as a capture, from which [`Capture::events`](crate::Capture::events) yields it again.
//!
//! Three things may differ then: ids that were missing or clashed, a cause whose call never came, and the order.

mod batch;
mod ids;

use std::path::Path;

use hiptracer_model::timeline::{Attributes, Call, Domain, Event, Kernel, Subject, Work, WorkKind};
use hiptracer_model::{Device, EventId, Pid, QueueId, Stream, Tid, is_runtime_kernel};
use hiptracer_rocm::calls::CallId;
use rusqlite::{Connection, Result};

pub use batch::{Batch, Cell, Known, draft, insert};
pub use ids::{IdSet, Ids};

use crate::cells;
use crate::event_type::EventType;
use crate::header::{Header, IMPORT};
use crate::schema::lay_out;

type Lane = (Option<u64>, Option<Device>, Option<QueueId>, Option<Tid>);
type ShapeKey = (Domain, Option<i64>, Option<Stream>, Option<bool>, Option<u64>);

/// A capture that is being made from events.
pub struct Importer {
    connection: Connection,
    origin: Option<u64>,
    epoch: Option<u64>,
    call_ids: Ids,
    dispatch_ids: Ids,
    /// These are never forgotten, since a second row would be a second process.
    processes: rustc_hash::FxHashMap<Pid, u64>,
    threads: Known<(Pid, Tid)>,
    lanes: Known<Lane>,
    shapes: Known<ShapeKey>,
    kernels: Known<(bool, [Option<u32>; 3], bool)>,
    calls: Batch,
    dispatches: Batch,
    barriers: Batch,
    copies: Batch,
    markers: Batch,
    allocations: Batch,
    counters: Batch,
    attributes: Batch,
    copy_sources: Batch,
    last_copy: u64,
}

/// An event has 0 for a pid or a tid that its source lacks.
fn known(id: u64) -> Option<u64> {
    (id != 0).then_some(id)
}

impl Importer {
    /// Begins a capture in an empty file, whose path is absolute.
    pub fn new(path: &Path) -> Result<Importer> {
        let (connection, tool): (Connection, String) = (draft(path)?, IMPORT.into());
        lay_out(&connection, &Header { run: String::new(), tool, host_data: false, origin_ns: 0, origin_wall_ns: 0 })?;
        Ok(Importer {
            connection,
            origin: None,
            epoch: None,
            call_ids: Ids::default(),
            dispatch_ids: Ids::default(),
            processes: Default::default(),
            threads: Known::default(),
            lanes: Known::default(),
            shapes: Known::default(),
            kernels: Known::default(),
            calls: Batch::new("raw_calls(Id, Shape, Thread, Parent, Start, Duration, A)"),
            dispatches: Batch::new(
                "raw_dispatches(Id, Event, Stream, Enqueued, Start, Duration, Signal, Queue, Kernel,
                    GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, Lds, Scratch)",
            ),
            barriers: Batch::new(
                "raw_barriers(Event, Stream, Enqueued, Start, Duration, Signal, Queue, Kind, A, B, C, D, E)",
            ),
            copies: Batch::new(
                "raw_copies(Id, Event, Stream, Enqueued, Start, Duration, Signal, Process, Device, Queue, Submitter,
                    Direction, Bytes, Engine)",
            ),
            markers: Batch::new("raw_markers(Thread, Start, Duration, Message, Free)"),
            allocations: Batch::new("raw_allocations"),
            counters: Batch::new("Counters(DispatchId, Name, Value, Source, Note)"),
            attributes: Batch::new("raw_attributes"),
            copy_sources: Batch::new("raw_copy_sources"),
            last_copy: 0,
        })
    }

    fn time(&mut self, ns: u64) -> u64 {
        ns.wrapping_sub(*self.origin.get_or_insert(ns.min(1 << 62)))
    }

    fn process(&mut self, pid: Pid) -> Result<u64> {
        if let Some(&id) = self.processes.get(&pid) {
            return Ok(id);
        }
        let id: u64 = insert(&self.connection, "raw_processes(Pid)", cells![known(pid.0.into())])?;
        self.processes.insert(pid, id);
        Ok(id)
    }

    fn thread(&mut self, pid: Pid, tid: Tid) -> Result<u64> {
        let process: u64 = self.process(pid)?;
        let store = || insert(&self.connection, "raw_threads(Process, Tid)", cells![process, known(tid.0)]);
        self.threads.id("", (pid, tid), store)
    }

    fn kernel(&mut self, kernel: &Kernel) -> Result<u64> {
        let Kernel { name, mangled, vgprs, agprs, sgprs, is_copy, .. } = *kernel;
        let target: &str = "raw_kernels(Mangled, Name, Runtime, Vgprs, Agprs, Sgprs, IsCopy)";
        let store = || {
            insert(
                &self.connection,
                target,
                cells![mangled, name, is_runtime_kernel(name), vgprs, agprs, sgprs, is_copy],
            )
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
        let shape: u64 = self.shapes.id(name, (domain, status, stream, args.map(str::is_empty), launched), || {
            let kind = CallId::of(name.as_bytes()).map_or(EventType::Undefined, |id| EventType::of(id.call()));
            let format: Option<&str> = args.map(|args| if args.is_empty() { "" } else { "%s" });
            let row = cells![name, domain.name(), kind as u8, status, stream.map(|stream| stream.0), format, launched];
            insert(&self.connection, "raw_shapes(Name, Domain, EventType, Rc, Stream, Format, Launched)", row)
        })?;
        let id: u64 = self.call_ids.define(pid.0, call.id.map(|id| id.0));
        let parent: Option<u64> = self.cause(pid, call.parent).map(|parent| id.wrapping_sub(parent));
        let (thread, start) = (self.thread(pid, call.tid)?, self.time(call.start));
        let duration: Option<u64> = call.end.map(|end| end.wrapping_sub(call.start));
        self.calls.push(&self.connection, cells![id, shape, thread, parent, start, duration, args])
    }

    fn lane(&mut self, lane: Lane) -> Result<u64> {
        let (process, device, queue, tid) = lane;
        let row = cells![process, device.map(|device| device.0), queue.map(|queue| queue.0), tid.map(|tid| tid.0)];
        self.lanes.id("", lane, || insert(&self.connection, "raw_queues(Process, Device, Number, Submitter)", row))
    }

    fn work(&mut self, work: &Work) -> Result<()> {
        let Work { device, queue, tid, span, signal, .. } = *work;
        let process: Option<u64> = work.pid.map(|pid| self.process(pid)).transpose()?;
        let (cause, stream) =
            (self.cause(work.pid.unwrap_or_default(), work.cause), work.stream.map(|stream| stream.0));
        let (enqueued, start) = (work.enqueued.map(|time| self.time(time)), span.map(|span| self.time(span.start)));
        let duration: Option<u64> = span.map(|span| span.end.wrapping_sub(span.start));
        match work.kind {
            WorkKind::Kernel(kernel) => {
                let id: u64 = self.dispatch_ids.define(0, kernel.id.map(|id| id.0));
                let (lane, named) = (self.lane((process, device, queue, tid))?, self.kernel(&kernel)?);
                let sides = |sides: Option<[u32; 3]>| sides.map_or([None; 3], |sides| sides.map(Some));
                let ([gx, gy, gz], [wx, wy, wz], Kernel { lds, scratch, .. }) =
                    (sides(kernel.grid), sides(kernel.workgroup), kernel);
                let row = cells![
                    id, cause, stream, enqueued, start, duration, signal, lane, named, gx, gy, gz, wx, wy, wz, lds,
                    scratch
                ];
                self.dispatches.push(&self.connection, row)
            }
            WorkKind::Barrier(barrier) => {
                let (lane, kind) = (self.lane((process, device, queue, tid))?, barrier.kind.map(|kind| kind as u8));
                let [a, b, c, d, e] = barrier.waits_for;
                let row = cells![cause, stream, enqueued, start, duration, signal, lane, kind, a, b, c, d, e];
                self.barriers.push(&self.connection, row)
            }
            WorkKind::Copy(copy) => {
                let (device, queue, tid) = (device.map(|id| id.0), queue.map(|id| id.0), tid.map(|id| id.0));
                let (way, engine) = (copy.direction.map(|way| way as u8), copy.engine.map(|engine| engine.name()));
                self.last_copy += 1;
                let id: u64 = self.last_copy;
                if copy.is_pageable.is_some() || copy.content.is_some() {
                    self.copy_sources.push(&self.connection, cells![id, copy.is_pageable, copy.content])?;
                }
                let row = cells![
                    id, cause, stream, enqueued, start, duration, signal, process, device, queue, tid, way, copy.bytes,
                    engine
                ];
                self.copies.push(&self.connection, row)
            }
        }
    }

    fn attributes(&mut self, &Attributes { pid, subject, json }: &Attributes) -> Result<()> {
        let process: u64 = self.process(pid)?;
        let [dispatch, thread, start, duration]: [Option<u64>; 4] = match subject {
            Subject::Process => [None; 4],
            Subject::Dispatch(id) => [Some(self.dispatch_ids.refer(0, id.0)), None, None, None],
            Subject::Range(tid, span) => {
                let duration: u64 = span.end.wrapping_sub(span.start);
                [None, Some(self.thread(pid, tid)?), Some(self.time(span.start)), Some(duration)]
            }
        };
        self.attributes.push(&self.connection, cells![process, dispatch, thread, start, duration, json])
    }

    /// Stores an event.
    pub fn event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Epoch(epoch) => self.epoch = self.epoch.or(Some(*epoch)),
            Event::Process(process) => {
                let row = (process.host, process.rank, process.command, self.process(process.pid)?);
                let sql: &str = "UPDATE raw_processes
                    SET Host = coalesce(?, Host), Rank = coalesce(?, Rank), Command = coalesce(?, Command) WHERE Id = ?";
                self.connection.execute(sql, row)?;
            }
            Event::Gpu(gpu) => {
                let process: u64 = gpu.pid.map_or(Ok(0), |pid| self.process(pid))?;
                insert(&self.connection, "raw_gpus", cells![process, gpu.device.0, gpu.name, gpu.target])?;
                insert(&self.connection, "raw_gpu_sizes", cells![process, gpu.device.0, gpu.compute_units])?;
            }
            Event::Call(call) => self.call(call)?,
            Event::Work(work) => self.work(work)?,
            Event::Attributes(attributes) => self.attributes(attributes)?,
            Event::Marker(marker) => {
                let (thread, start) = (self.thread(marker.pid, marker.tid)?, self.time(marker.start));
                let duration: Option<u64> = marker.end.map(|end| end.wrapping_sub(marker.start));
                self.markers.push(&self.connection, cells![thread, start, duration, marker.message, marker.is_free])?;
            }
            Event::Allocation(memory) => {
                let (cause, process) = (self.cause(memory.pid, memory.cause), self.process(memory.pid)?);
                let (start, freed) = (self.time(memory.start), memory.end.map(|end| self.time(end)));
                let device: Option<u32> = memory.device.map(|device| device.0);
                let row = cells![cause, memory.kind as u8, memory.address, memory.bytes, process, device, start, freed];
                self.allocations.push(&self.connection, row)?;
            }
            Event::Counter(counter) => {
                let note: Option<&str> =
                    counter.note.or(counter.value.is_none().then_some("its source gives no value"));
                let dispatch: u64 = self.dispatch_ids.refer(0, counter.dispatch.0);
                self.counters.push(
                    &self.connection,
                    cells![dispatch, counter.name, counter.value, counter.source.name(), note],
                )?;
            }
            Event::Problem(problem) => {
                let sql: &str = "INSERT INTO raw_problems VALUES (0, ?, ?, ?)
                    ON CONFLICT DO UPDATE SET Count = min(Count + excluded.Count, 1 << 62)";
                self.connection.execute(sql, (problem.kind.name(), problem.message, problem.count.min(1 << 62)))?;
            }
        }
        Ok(())
    }

    /// Completes the file.
    pub fn finish(&mut self) -> Result<()> {
        let Importer {
            calls,
            dispatches,
            barriers,
            copies,
            markers,
            allocations,
            counters,
            attributes,
            copy_sources,
            ..
        } = self;
        for batch in [calls, dispatches, barriers, copies, markers, allocations, counters, attributes, copy_sources] {
            batch.flush(&self.connection)?;
        }
        let origin: u64 = self.origin.unwrap_or(0);
        let wall: i64 = self.epoch.and_then(|epoch| epoch.checked_add(origin)?.try_into().ok()).unwrap_or(0);
        self.connection.execute("UPDATE Capture SET OriginNs = ?, OriginWallNs = ?, Complete = 1", (origin, wall))?;
        self.connection.execute_batch("COMMIT")
    }
}
