//! Reads a PyTorch trace in one pass, and holds none of its events.
//!
//! GPU work names only its device, so it is given to the one process whose calls the file has.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::rc::Rc;

use hiptracer_model::timeline::{
    Attributes, Call, Domain, Event, Kernel, Marker, Process, Sink, Span, Subject, Transfer, Work, WorkKind,
};
use hiptracer_model::{Device, Direction, DispatchId, EventId, Pid, ProblemKind, QueueId, Stream, Tid};
use hiptracer_store::import::IdSet;

use super::DIRECTIONS;
use super::header::Header;
use crate::chrome::event::{Json, TraceEvent, Unreadable, base_time, compact};
use crate::database::report;
use crate::error::{Error, Result};
use crate::input::Input;
use crate::json::{self, Ending};
use crate::slices::domain_of;
use crate::symbols::{Symbol, Symbols, work_items};

/// Operators and Python frames have no correlation id. Theirs count from here, so that the two kinds never clash.
const FIRST_FRAMEWORK_ID: u64 = 100_000_000_000;
/// The year 2001. Before it had a base time, PyTorch counted from 1970.
const EARLIEST_WALL_TIME: u64 = 1_000_000_000_000_000_000;
/// How many unknown categories are told apart.
const MAX_UNKNOWN: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Category {
    Operator,
    Python,
    Annotation,
    Runtime,
    Kernel,
    Copy,
    Fill,
    /// It repeats what other events say, or is the profiler's note of its own start and end.
    Derived,
    Unknown,
}

impl Category {
    /// The names with capitals are those of PyTorch 1.
    fn of(event: &TraceEvent) -> Category {
        match event.category {
            _ if !matches!(event.phase, "X" | "i" | "I" | "C" | "B") => Category::Derived,
            _ if matches!(event.phase, "C" | "B") => Category::Unknown,
            "cpu_op" | "cpu_instant_event" | "Operator" => Category::Operator,
            "python_function" => Category::Python,
            "user_annotation" => Category::Annotation,
            "cuda_runtime" | "cuda_driver" | "Runtime" => Category::Runtime,
            "kernel" | "Kernel" => Category::Kernel,
            "gpu_memcpy" | "Memcpy" => Category::Copy,
            "gpu_memset" | "Memset" => Category::Fill,
            "" if event.name.bare().starts_with('[') => Category::Operator,
            "" if event.phase != "X" => Category::Derived,
            "gpu_user_annotation" | "Trace" => Category::Derived,
            _ => Category::Unknown,
        }
    }
}

/// The process of an event on the host, unless its thread had ended, for which PyTorch writes 0.
fn host_of(event: &TraceEvent, category: Category) -> Option<Pid> {
    let is_host: bool = matches!(category, Category::Operator | Category::Annotation | Category::Runtime);
    // A tool that merges ranks may put a label before the number.
    let number = || Json(event.pid.bare().rsplit(' ').next()?).number();
    is_host.then(number).flatten().filter(|&pid| pid != 0).map(Pid)
}

fn sides(value: Json) -> Option<[u32; 3]> {
    let mut sides = value.0.strip_prefix('[')?.strip_suffix(']')?.split(',').map(|side| Json(side.trim()).number());
    Some([sides.next()??, sides.next()??, sides.next()??])
}

/// The arguments that have a field in the timeline.
#[derive(Default)]
struct Known<'a> {
    correlation: Json<'a>,
    device: Json<'a>,
    stream: Json<'a>,
    queue: Json<'a>,
    grid: Json<'a>,
    block: Json<'a>,
    shared_memory: Json<'a>,
    bytes: Json<'a>,
    kernel: Json<'a>,
    status: Json<'a>,
    /// Only ROCm's GPU events have a `kind`.
    is_rocm: bool,
}

impl<'a> Known<'a> {
    fn of(event: &TraceEvent<'a>) -> Known<'a> {
        let mut known = Known::default();
        event.each_argument(&mut |key, value| match key {
            "correlation" => known.correlation = value,
            "device" => known.device = value,
            "stream" => known.stream = value,
            "hsa_queue" => known.queue = value,
            "grid" => known.grid = value,
            "block" => known.block = value,
            "shared memory" => known.shared_memory = value,
            "bytes" => known.bytes = value,
            "kernel" => known.kernel = value,
            "status" => known.status = value,
            "kind" => known.is_rocm = true,
            _ => {}
        });
        known
    }

    fn call(&self) -> Option<EventId> {
        self.correlation.number().filter(|&id| id != 0).map(EventId)
    }
}

/// The unit of a launch's `grid`, which ROCm's kernel events copy from the call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum GridUnit {
    Workgroups,
    WorkItems,
}

struct Reader<'a> {
    input: &'a Input,
    sink: &'a mut dyn Sink,
    pid: Pid,
    /// The current event's place in the file, from 1.
    ordinal: u64,
    dispatches: u64,
    /// The correlation ids of the launches so far.
    launches: IdSet<GridUnit>,
    symbols: Symbols,
    devices: BTreeSet<Device>,
    is_rocm: bool,
    command: Option<String>,
    unknown: BTreeMap<String, u64>,
    unreadable: Unreadable,
}

impl Reader<'_> {
    /// An event's arguments as compact JSON, unless it has none or they are not wanted.
    fn arguments(&self, event: &TraceEvent) -> Option<String> {
        (!self.input.is_brief && !event.args.0.is_empty()).then(|| {
            let mut json = String::with_capacity(event.args.0.len());
            compact(event.args.0, &mut json);
            json
        })
    }

    fn attributes(&mut self, event: &TraceEvent, subject: Subject) -> io::Result<()> {
        let Some(json) = &self.arguments(event) else { return Ok(()) };
        self.sink.event(&Event::Attributes(Attributes { pid: self.pid, subject, json }))
    }

    fn call(&mut self, event: &TraceEvent, Span { start, end }: Span, call: Call) -> io::Result<()> {
        let args: Option<String> = self.arguments(event);
        self.sink.event(&Event::Call(Call {
            id: call.id.or(Some(EventId(FIRST_FRAMEWORK_ID + self.ordinal))),
            name: &event.name.text(),
            args: args.as_deref(),
            pid: self.pid,
            tid: thread(event),
            start,
            end: Some(end),
            ..call
        }))
    }

    fn runtime_call(&mut self, event: &TraceEvent, span: Span) -> io::Result<()> {
        let known = Known::of(event);
        let name: &str = event.name.bare();
        if let Some(id) = known.call().filter(|_| !known.grid.0.is_empty()) {
            let counts_items: bool = name.starts_with("hipExtModuleLaunch") || name.starts_with("hipHccModuleLaunch");
            self.launches.insert(if counts_items { GridUnit::WorkItems } else { GridUnit::Workgroups }, id.0);
        }
        let is_named: bool = !self.input.is_brief && !known.kernel.bare().is_empty();
        let symbol: Option<Rc<Symbol>> = is_named.then(|| self.symbols.get(&known.kernel.text()));
        let call = Call {
            id: known.call(),
            domain: domain_of(name).unwrap_or(Domain::Hip),
            status: known.status.number(),
            kernel: symbol.as_ref().map(|symbol| &*symbol.name),
            ..Call::default()
        };
        self.call(event, span, call)
    }

    fn annotation(&mut self, event: &TraceEvent, span: Span) -> io::Result<()> {
        let tid: Tid = thread(event);
        let message: &str = &event.name.text();
        let marker = Marker { message, pid: self.pid, tid, start: span.start, end: Some(span.end), is_free: false };
        self.sink.event(&Event::Marker(marker))?;
        self.attributes(event, Subject::Range(tid, span))
    }

    fn work(&mut self, event: &TraceEvent, span: Span, known: &Known, kind: WorkKind) -> io::Result<()> {
        let device: Option<Device> = known.device.number().or_else(|| event.pid.number()).map(Device);
        self.devices.extend(device);
        self.is_rocm |= known.is_rocm;
        self.sink.event(&Event::Work(Work {
            cause: known.call(),
            pid: Some(self.pid),
            device,
            queue: known.queue.number().map(QueueId),
            stream: known.stream.number().or_else(|| event.tid.number()).map(Stream),
            span: Some(span),
            kind,
            ..Work::default()
        }))
    }

    fn kernel(&mut self, event: &TraceEvent, span: Span) -> io::Result<()> {
        let known = Known::of(event);
        let workgroup: Option<[u32; 3]> = sides(known.block);
        let counts = |unit: GridUnit| known.call().is_some_and(|id| self.launches.contains(unit, id.0));
        let grid: Option<[u32; 3]> = match sides(known.grid) {
            grid if !known.is_rocm || counts(GridUnit::Workgroups) => work_items(grid, workgroup),
            grid => grid.filter(|_| counts(GridUnit::WorkItems)),
        };
        self.dispatches += 1;
        let id = DispatchId(self.dispatches);
        let symbol: Rc<Symbol> = self.symbols.get(&event.name.text());
        let kernel = Kernel { id: Some(id), grid, workgroup, lds: known.shared_memory.number(), ..symbol.kernel() };
        self.work(event, span, &known, WorkKind::Kernel(kernel))?;
        self.attributes(event, Subject::Dispatch(id))
    }

    fn copy(&mut self, event: &TraceEvent, span: Span, is_fill: bool) -> io::Result<()> {
        let known = Known::of(event);
        let name: &str = event.name.bare();
        let named: Option<Direction> = DIRECTIONS.iter().find(|it| name.contains(it.1)).map(|it| it.0);
        let between_peers: Option<Direction> = name.contains("PtoP").then_some(Direction::DeviceToDevice);
        let copy = Transfer {
            direction: is_fill.then_some(Direction::Fill).or(named).or(between_peers),
            bytes: known.bytes.number(),
            is_pageable: (name.contains("Pageable") || name.contains("Pinned")).then(|| name.contains("Pageable")),
            ..Transfer::default()
        };
        self.work(event, span, &known, WorkKind::Copy(copy))
    }

    fn event(&mut self, event: &TraceEvent) -> Result<()> {
        let category = Category::of(event);
        if let Some(other) = host_of(event, category).filter(|&pid| pid != self.pid) {
            return Err(self.input.error(format!(
                "it merges the processes {} and {other}, and does not say whose each kernel is; \
                 name the files that PyTorch wrote for the ranks",
                self.pid
            )));
        }
        if category == Category::Derived {
            if event.phase == "M" && event.name.bare() == "process_name" && event.pid.number() == Some(self.pid.0) {
                self.command = Some(event.args.member("name").text().into());
            }
            return Ok(());
        }
        let Some(span) = event.span() else {
            self.unreadable.add(self.ordinal, Unreadable::BAD_TIME);
            return Ok(());
        };
        match category {
            Category::Operator => self.call(event, span, Call { domain: Domain::Other, ..Call::default() })?,
            Category::Python => self.call(event, span, Call { domain: Domain::Python, ..Call::default() })?,
            Category::Annotation => self.annotation(event, span)?,
            Category::Runtime => self.runtime_call(event, span)?,
            Category::Kernel => self.kernel(event, span)?,
            Category::Copy | Category::Fill => self.copy(event, span, category == Category::Fill)?,
            Category::Derived | Category::Unknown => {
                let has_room: bool = self.unknown.len() < MAX_UNKNOWN || self.unknown.contains_key(event.category);
                *self.unknown.entry(if has_room { event.category } else { "..." }.into()).or_default() += 1;
            }
        }
        Ok(())
    }

    fn finish(self, header: &Header) -> Result<()> {
        let Reader { input, sink, pid, .. } = self;
        let process =
            Process { pid, host: header.host.as_deref(), rank: header.rank, command: self.command.as_deref() };
        sink.event(&Event::Process(process))?;
        for gpu in self.devices.iter().filter_map(|&device| header.gpu(pid, device, !self.is_rocm)) {
            sink.event(&Event::Gpu(gpu))?;
        }
        if let Some(json) = &header.json().filter(|_| !input.is_brief) {
            sink.event(&Event::Attributes(Attributes { pid, subject: Subject::Process, json }))?;
        }
        header.losses.iter().try_for_each(|(count, message)| report(sink, ProblemKind::Lost, *count, message))?;
        for (category, count) in self.unknown {
            let message: String = format!("PyTorch's events of the category \"{category}\" are not read");
            report(sink, ProblemKind::Skipped, count, &message)?;
        }
        self.unreadable.report(input, sink)
    }
}

/// A thread's id. Old releases write `pthread_t` as a number that may be negative.
fn thread(event: &TraceEvent) -> Tid {
    Tid(Json(event.tid.bare().trim_start_matches('-')).number().unwrap_or(0))
}

/// Where the events are: under `traceEvents`, or at the top if a script has saved only them.
const EVENTS: [&str; 2] = ["/traceEvents/*", "/*"];

/// The file's process and the time of one of its events, from the first event that names the process.
fn first_host_event(input: &Input) -> Result<(Pid, u64)> {
    let mut found: (Pid, u64) = (Pid(0), 0);
    let mut repaired = String::new();
    let searched: Result<Ending> = json::each_value(input, &EVENTS, |_, bytes| {
        let Ok(event) = TraceEvent::parse(bytes, &mut repaired) else { return Ok(()) };
        found.1 = event.ts.nanoseconds().unwrap_or(found.1);
        let Some(pid) = host_of(&event, Category::of(&event)) else { return Ok(()) };
        found.0 = pid;
        Err(Error::Output(ErrorKind::Interrupted.into()))
    });
    match searched {
        Ok(_) | Err(Error::Output(_)) => Ok(found),
        Err(error) => Err(error),
    }
}

fn read_file(input: &Input, sink: &mut dyn Sink) -> Result<()> {
    let (pid, time) = first_host_event(input)?;
    if let Some(epoch) = if time >= EARLIEST_WALL_TIME { Some(0) } else { base_time(input)? } {
        sink.event(&Event::Epoch(epoch))?;
    }
    let mut reader = Reader {
        input,
        sink,
        pid,
        ordinal: 0,
        dispatches: 0,
        launches: IdSet::default(),
        symbols: Symbols::default(),
        devices: BTreeSet::new(),
        is_rocm: false,
        command: None,
        unknown: BTreeMap::new(),
        unreadable: Unreadable::default(),
    };
    let mut header = Header::default();
    let mut repaired = String::new();
    let take_event = |_: usize, bytes: &[u8]| {
        reader.ordinal += 1;
        match TraceEvent::parse(bytes, &mut repaired) {
            Ok(event) => reader.event(&event)?,
            Err(error) => reader.unreadable.add(reader.ordinal, error),
        }
        Ok(())
    };
    let ending: Ending =
        json::each_value_and_rest(input, &EVENTS, take_event, &mut |key, value| header.add(key, value))?;
    reader.finish(&header)?;
    ending.report(input, sink)
}

pub fn read(inputs: &[Input], sink: &mut dyn Sink) -> Result<()> {
    inputs.iter().try_for_each(|input| read_file(input, sink))
}
