//! Writes rocpd. `tables.sql` and `views.sql` define it, and `finish.sql` completes it.
//!
//! The file has rocprofv3's tables and views, with the columns of ROCm 7.1.1. All processes share one guid, and a call
//! and its GPU work share a `stack_id`. A copy or a fill is one row of `memory_copies` whatever engine did it, so the
//! runtime's kernel that did it is not written.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use hiptracer_model::counting::CounterSource;
use hiptracer_model::timeline::{
    Allocation, Call, Domain, Event, Kernel, Marker, Problem, Sink, Span, Transfer, Work, WorkKind,
};
use hiptracer_model::{Direction, EventId, MemoryKind, ProblemKind};
use hiptracer_store::cells;
use hiptracer_store::import::{Batch, Ids, OnConflict, draft};
use rusqlite::Result;
use rusqlite::types::ValueRef;

use super::places::{Agent, Home, Places};
use super::{MARKERS, PROBLEM, arguments};
use crate::output::Output;
use crate::rocprofv3::{DIRECTIONS, FREE_RANGE};

const BARRIERS: &str = "barriers are left out, since rocpd has no table for them";
const UNTIMED: &str = "dispatches and copies with no times are left out of rocpd";
const UNENDED: &str = "calls and ranges with no end are written to rocpd as ending when they began";

/// The tables of records, as [`COLUMNS`] has them.
#[derive(Clone, Copy)]
enum Table {
    Event,
    Argument,
    Region,
    Sample,
    Dispatch,
    Copy,
    Memory,
    Counter,
}

const COLUMNS: [(&str, &str); 8] = [
    ("event", "id, category_id, stack_id, parent_stack_id, extdata"),
    ("arg", "event_id, position, name, value"),
    ("region", "nid, pid, tid, start, end, name_id, event_id"),
    ("sample", "track_id, timestamp, event_id"),
    (
        "kernel_dispatch",
        "nid, pid, tid, start, end, queue_id, stream_id, region_name_id, event_id, agent_id, kernel_id, dispatch_id,
        group_segment_size, private_segment_size, grid_size_x, grid_size_y, grid_size_z,
        workgroup_size_x, workgroup_size_y, workgroup_size_z",
    ),
    (
        "memory_copy",
        "nid, pid, tid, start, end, queue_id, stream_id, region_name_id, event_id, name_id, src_agent_id, dst_agent_id, size",
    ),
    ("memory_allocate", "nid, pid, tid, start, end, event_id, agent_id, type, level, address, size"),
    // This one waits for its dispatches in a temporary table.
    ("counters", "dispatch_id, name, value, is_derived"),
];

/// A rocpd database that is being written.
pub struct RocpdWriter {
    places: Places,
    batches: [Batch; COLUMNS.len()],
    calls: Ids,
    dispatches: Ids,
    events: u64,
    omitted: BTreeMap<&'static str, u64>,
    tell: Box<dyn FnMut(&Problem)>,
    output: Output,
}

impl RocpdWriter {
    /// Whether it wrote this file. rocprofv3's own lack our helper views.
    pub fn wrote(input: &crate::Input) -> bool {
        let sql: &str = "SELECT 1 FROM sqlite_master WHERE name = 'hiptracer_events'";
        input.database().is_ok_and(|database| database.query_row(sql, [], |_| Ok(())).is_ok())
    }

    /// Begins the file. What rocpd cannot hold is noted in it, and given to `tell` at the end.
    pub fn create(path: &Path, tell: impl FnMut(&Problem) + 'static) -> io::Result<RocpdWriter> {
        let output = Output::create(path)?;
        let places: Places = draft(output.draft()?).and_then(Places::new).map_err(|error| output.error(error))?;
        let batches = COLUMNS.map(|(table, columns)| Batch::new(places.target(table, columns), OnConflict::Replace));
        let (calls, dispatches, events, omitted) = Default::default();
        Ok(RocpdWriter { places, batches, calls, dispatches, events, omitted, tell: Box::new(tell), output })
    }

    fn push(&mut self, table: Table, row: &[ValueRef]) -> Result<()> {
        self.batches[table as usize].push(&self.places.connection, row)
    }

    fn omit(&mut self, why: &'static str) -> Result<()> {
        *self.omitted.entry(why).or_default() += 1;
        Ok(())
    }

    fn stack(&mut self, home: Home, call: Option<EventId>) -> u64 {
        call.map_or(0, |call| self.calls.refer(home.pid, stack_id(call)))
    }

    fn add_event(&mut self, category: &str, stack: u64, parent: u64, extdata: &str) -> Result<u64> {
        self.events += 1;
        let category: u64 = self.places.string(category)?;
        self.push(Table::Event, cells![self.events, category, stack, parent, extdata]).map(|()| self.events)
    }

    fn end(&mut self, start: u64, end: Option<u64>) -> Result<u64> {
        end.map_or_else(|| self.omit(UNENDED).map(|()| start), Ok)
    }

    fn call(&mut self, call: &Call) -> Result<()> {
        let category: &str = match call.domain {
            Domain::Hip if call.name.starts_with("__hip") => "HIP_COMPILER_API_EXT",
            Domain::Hip => "HIP_RUNTIME_API_EXT",
            Domain::Hsa if call.name.starts_with("hsa_amd_") => "HSA_AMD_EXT_API",
            Domain::Hsa => "HSA_CORE_API",
            Domain::Kfd => "KFD_API",
            Domain::Rccl => "RCCL_API",
            Domain::Other if call.name.starts_with("nccl") => "RCCL_API",
            Domain::Other => "OTHER_API",
            Domain::Python => "PYTHON_API",
        };
        let home: Home = self.places.home(call.pid)?;
        let stack = self.calls.define(home.pid, call.id.map(stack_id));
        let parent = self.stack(home, call.parent);
        let event = self.add_event(category, stack, parent, "{}")?;
        let end = self.end(call.start, call.end)?;
        for (position, (name, value)) in arguments::split(call.args.unwrap_or_default()).enumerate() {
            self.push(Table::Argument, cells![event, position, name, value])?;
        }
        let tid = self.places.thread(home, Some(call.tid))?;
        let name = self.places.string(call.name)?;
        self.push(Table::Region, cells![home.nid, home.pid, tid, call.start, end, name, event])
    }

    fn marker(&mut self, marker: &Marker) -> Result<()> {
        let home = self.places.home(marker.pid)?;
        let extdata = serde_json::json!({ "message": marker.message });
        let event = self.add_event(MARKERS, 0, 0, &extdata.to_string())?;
        let tid = self.places.thread(home, Some(marker.tid))?;
        let end: u64 = self.end(marker.start, marker.end)?;
        if end == marker.start {
            let track: u64 = self.places.track(home, tid)?;
            return self.push(Table::Sample, cells![track, end, event]);
        }
        let name: u64 = self.places.string(if marker.is_free { FREE_RANGE } else { "roctxThreadRangeA" })?;
        self.push(Table::Region, cells![home.nid, home.pid, tid, marker.start, end, name, event])
    }

    fn work(&mut self, work: &Work) -> Result<()> {
        let (category, Span { start, end }): (&str, Span) = match (work.kind, work.span) {
            (WorkKind::Kernel(Kernel { is_copy: true, .. }), _) => return Ok(()),
            (WorkKind::Barrier(_), _) => return self.omit(BARRIERS),
            (_, None) => return self.omit(UNTIMED),
            (WorkKind::Kernel(_), Some(span)) => ("KERNEL_DISPATCH", span),
            (WorkKind::Copy(_), Some(span)) => ("MEMORY_COPY", span),
        };
        let home @ Home { nid, pid } = self.places.home(work.pid.unwrap_or_default())?;
        let stack = self.stack(home, work.cause);
        let places = &mut self.places;
        let tid = places.thread(home, work.tid)?;
        let queue = places.queue(home, work.queue)?;
        let stream = places.stream(home, work.stream)?;
        let gpu = Agent::Gpu(work.device);
        let region = places.string("")?;
        let event: u64 = self.add_event(category, stack, stack, "{}")?;
        if let WorkKind::Kernel(kernel @ Kernel { lds, scratch, .. }) = work.kind {
            let agent: u64 = self.places.agent(home, gpu)?;
            let symbol = self.places.symbol(home, agent, &kernel)?;
            let id = self.dispatches.define(0, kernel.id.map(|id| id.0));
            let [[gx, gy, gz], [wx, wy, wz]] =
                [kernel.grid, kernel.workgroup].map(|sides| sides.map_or([None; 3], |sides| sides.map(Some)));
            let row = cells![
                nid, pid, tid, start, end, queue, stream, region, event, agent, symbol, id, lds, scratch, gx, gy, gz,
                wx, wy, wz
            ];
            self.push(Table::Dispatch, row)?;
        } else if let WorkKind::Copy(Transfer { direction, bytes, .. }) = work.kind {
            let (from, to): (Agent, Agent) = match direction {
                Some(Direction::HostToHost) => (Agent::Cpu, Agent::Cpu),
                Some(Direction::HostToDevice) => (Agent::Cpu, gpu),
                Some(Direction::DeviceToHost) => (gpu, Agent::Cpu),
                Some(Direction::DeviceToDevice | Direction::Fill) | None => (gpu, gpu),
            };
            let name: u64 = self.places.string(direction.map_or("MEMORY_COPY_NONE", |way| DIRECTIONS[way as usize]))?;
            let from = self.places.agent(home, from)?;
            let to = self.places.agent(home, to)?;
            self.push(
                Table::Copy,
                cells![nid, pid, tid, start, end, queue, stream, region, event, name, from, to, bytes],
            )?;
        }
        Ok(())
    }

    fn allocation(&mut self, memory: &Allocation) -> Result<()> {
        let home @ Home { nid, pid } = self.places.home(memory.pid)?;
        let is_host: bool = matches!(memory.kind, MemoryKind::Pinned | MemoryKind::Registered);
        let agent: u64 = self.places.agent(home, if is_host { Agent::Cpu } else { Agent::Gpu(memory.device) })?;
        let tid = self.places.thread(home, None)?;
        let level = if memory.kind == MemoryKind::Mapped { "VIRTUAL" } else { "REAL" };
        let freed = memory.end.map(|end| ("FREE", end, 0, 0));
        for (kind, time, bytes, stack) in
            [("ALLOC", memory.start, memory.bytes, self.stack(home, memory.cause))].into_iter().chain(freed)
        {
            let event: u64 = self.add_event("MEMORY_ALLOCATION", stack, 0, "{}")?;
            self.push(
                Table::Memory,
                cells![nid, pid, tid, time, time, event, agent, kind, level, memory.address, bytes],
            )?;
        }
        Ok(())
    }

    fn problem(&self, Problem { kind, count, message }: &Problem) -> Result<()> {
        let value: &str = &format!("{} {count} {message}", kind.name());
        self.places.insert("metadata", "tag, value", cells![PROBLEM, value]).map(drop)
    }

    fn take(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Epoch(_) | Event::Attributes(_) | Event::Frame(_) => Ok(()),
            Event::Collective(_)
            | Event::Member(_)
            | Event::Progress(_)
            | Event::GraphRange(_)
            | Event::Watched(_)
            | Event::LeftOut(_) => Ok(()),
            Event::Process(process) => self.places.process(process).map(drop),
            Event::Gpu(gpu) => {
                let home: Home = self.places.home(gpu.pid.unwrap_or_default())?;
                self.places.describe(home, Agent::Gpu(Some(gpu.device)), *gpu).map(drop)
            }
            Event::Call(call) => self.call(call),
            Event::Work(work) => self.work(work),
            Event::Marker(marker) => self.marker(marker),
            Event::Allocation(memory) => self.allocation(memory),
            Event::Counter(counter) => {
                let dispatch: u64 = self.dispatches.refer(0, counter.dispatch.0);
                self.push(
                    Table::Counter,
                    cells![dispatch, counter.name, counter.value, u8::from(counter.source == CounterSource::Derived)],
                )
            }
            Event::Problem(problem) => self.problem(problem),
        }
    }

    fn complete(&mut self) -> Result<()> {
        for (message, count) in std::mem::take(&mut self.omitted) {
            let problem = Problem { kind: ProblemKind::Skipped, count, message };
            (self.tell)(&problem);
            self.problem(&problem)?;
        }
        self.batches.iter_mut().try_for_each(|batch| batch.flush(&self.places.connection))?;
        self.places.connection.execute_batch(&include_str!("finish.sql").replace("_GUID", &self.places.suffix))
    }
}

/// A `stack_id` of 0 is none, so a call with that id takes one that no source gives.
fn stack_id(call: EventId) -> u64 {
    if call.0 == 0 { (1 << 53) - 1 } else { call.0 }
}

impl Sink for RocpdWriter {
    fn event(&mut self, event: &Event) -> io::Result<()> {
        self.take(event).map_err(|error| self.output.error(error))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.complete().map_err(|error| self.output.error(error))?;
        self.output.commit()
    }
}
