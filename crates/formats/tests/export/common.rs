//! A run with every kind of event and of awkwardness, and ways to write and read it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use hiptracer_formats::{CaptureWriter, RocpdWriter, Source};
use hiptracer_model::timeline::*;
use hiptracer_model::{
    BarrierKind, Device, Direction, DispatchId, EventId, MemoryKind, Pid, ProblemKind, QueueId, Stream, Tid,
};
use tempfile::TempDir;

/// It ends as the byte 0xFF is shown.
pub const ODD: &str = "=1+\"q\", 'b' \\ %s\n</script>;\\xff";
pub const T: u64 = 1_000_000_000_000_000;
pub static LONG: LazyLock<[String; 2]> = LazyLock::new(|| ["A>", "B>"].map(|end| "k<".repeat(2048) + end));

pub fn span(start: u64, end: u64) -> Option<Span> {
    Some(Span { start: T + start, end: T + end })
}

pub fn call(id: u64, name: &'static str, start: u64, end: u64) -> Call<'static> {
    Call {
        id: Some(EventId(id)),
        name,
        pid: Pid(7),
        tid: Tid(8),
        start: T + start,
        end: Some(T + end),
        ..Call::default()
    }
}

pub fn marker(message: &'static str, start: u64, end: u64) -> Marker<'static> {
    Marker { message, pid: Pid(7), tid: Tid(8), start: T + start, end: Some(T + end), is_free: false }
}

pub fn kernel(id: u64, name: &'static str) -> Kernel<'static> {
    Kernel { id: Some(DispatchId(id)), name, grid: Some([512, 2, 1]), workgroup: Some([64, 1, 1]), ..Kernel::default() }
}

/// Work on queue 3 of device 1.
pub fn work(cause: Option<u64>, span: Option<Span>, kind: WorkKind<'static>) -> Work<'static> {
    let pid = Some(Pid(7));
    let tid = Some(Tid(8));
    let device = Some(Device(1));
    let queue = Some(QueueId(3));
    Work { cause: cause.map(EventId), pid, tid, device, queue, stream: Some(Stream(0)), span, kind, ..Work::default() }
}

pub fn copy(direction: Direction, bytes: u64) -> WorkKind<'static> {
    WorkKind::Copy(Transfer {
        direction: Some(direction),
        bytes: Some(bytes),
        engine: Some(Engine::Dma),
        ..Transfer::default()
    })
}

/// What every format can hold. Its kernels overlap, tie and nest on one queue.
pub fn plain_run() -> Vec<Event<'static>> {
    let sizes = |kernel: Kernel<'static>| Kernel {
        vgprs: Some(8),
        agprs: Some(0),
        sgprs: Some(16),
        lds: Some(256),
        scratch: Some(4),
        ..kernel
    };
    let add = Kernel { mangled: Some("_Z3addPf"), ..sizes(kernel(1, "add(float*)")) };
    let cause = Some(EventId(1));
    let pid = Pid(7);
    let device = Some(Device(1));
    vec![
        Event::Process(Process { pid, host: Some("node1"), rank: None, command: Some(ODD) }),
        Event::Gpu(Gpu {
            pid: Some(pid),
            device: Device(1),
            name: Some("MI210"),
            target: Some("gfx90a"),
            compute_units: Some(104),
        }),
        Event::Counter(Counter { dispatch: DispatchId(2), name: ODD, value: Some(-1.5), ..Counter::default() }),
        Event::Work(work(Some(2), span(300, 400), WorkKind::Kernel(add))),
        Event::Work(work(Some(2), span(397, 500), WorkKind::Kernel(kernel(2, ODD)))),
        Event::Work(work(Some(2), span(397, 500), WorkKind::Kernel(kernel(3, &LONG[0])))),
        Event::Work(work(None, span(410, 420), WorkKind::Kernel(kernel(4, &LONG[1])))),
        Event::Work(Work { queue: None, ..work(Some(3), span(610, 650), copy(Direction::DeviceToHost, 24)) }),
        Event::Work(work(None, span(700, 710), copy(Direction::Fill, 1 << 33))),
        Event::Call(Call { args: Some("*ptr=0x10, size=64"), ..call(1, "hipMalloc", 10, 20) }),
        Event::Call(Call {
            args: Some("grid={1, 2, 3}, name=\"a, b=\\\"\", 5"),
            ..call(2, "hipGraphLaunch", 100, 200)
        }),
        Event::Call(Call { args: Some(ODD), ..call(3, "hipMemcpy", 600, 660) }),
        Event::Call(Call {
            domain: Domain::Hsa,
            parent: Some(EventId(3)),
            ..call(4, "hsa_amd_memory_async_copy", 605, 605)
        }),
        Event::Call(Call { domain: Domain::Kfd, ..call(5, "hsaKmtWaitOnEvent", 606, 650) }),
        Event::Call(Call { domain: Domain::Other, ..call(6, ODD, 800, 810) }),
        Event::Marker(marker("step", 90, 210)),
        Event::Marker(Marker { is_free: true, ..marker(ODD, 150, 620) }),
        Event::Marker(marker("now", 630, 630)),
        Event::Allocation(Allocation {
            cause,
            pid,
            device,
            kind: MemoryKind::Device,
            address: 16,
            bytes: 64,
            start: T + 20,
            end: Some(T + 900),
        }),
        Event::Counter(Counter { dispatch: DispatchId(1), name: "SQ_WAVES", value: Some(16.0), ..Counter::default() }),
        Event::Problem(Problem { kind: ProblemKind::Lost, count: 3, message: ODD }),
    ]
}

/// That, and all that only a capture can hold.
pub fn whole_run() -> Vec<Event<'static>> {
    let barrier = Barrier { kind: Some(BarrierKind::Or), waits_for: [1, 0, u64::MAX, 0, 5] };
    let blit = Kernel { is_copy: true, ..kernel(6, "__amd_rocclr_fillBuffer") };
    let bare = Kernel { id: Some(DispatchId(5)), name: "bare", ..Kernel::default() };
    let attributes = |subject: Subject, json| Event::Attributes(Attributes { pid: Pid(7), subject, json });
    let pageable = Transfer { is_pageable: Some(true), content: Some(u64::MAX), ..Transfer::default() };
    let mut events: Vec<Event> = vec![
        Event::Epoch(1_700_000_000_000_000_000),
        Event::Work(Work { kind: WorkKind::Kernel(bare), ..Work::default() }),
        Event::Work(Work { kind: WorkKind::Copy(pageable), ..Work::default() }),
        Event::Work(Work { kind: WorkKind::Barrier(Barrier::default()), ..Work::default() }),
        Event::Work(Work {
            signal: Some(9),
            enqueued: Some(T + 1),
            ..work(Some(2), span(6, 5), WorkKind::Barrier(barrier))
        }),
        Event::Work(Work { signal: Some(10), ..work(None, span(700, 710), WorkKind::Kernel(blit)) }),
        Event::Call(Call {
            kernel: Some("add(float*)"),
            status: Some(-2),
            stream: Some(Stream(u64::MAX)),
            args: Some(""),
            ..call(7, "hipLaunchKernel", 0, 5)
        }),
        Event::Call(Call { id: Some(EventId(8)), name: "hipFree", start: T + 950, ..Call::default() }),
        attributes(Subject::Process, r#"{"of":1}"#),
        attributes(Subject::Dispatch(DispatchId(1)), r#"{"of":2}"#),
        attributes(Subject::Range(Tid(8), span(90, 210).unwrap()), r#"{"of":3}"#),
        Event::Marker(Marker { end: None, ..marker("open", 850, 0) }),
        Event::Counter(Counter {
            dispatch: DispatchId(5),
            name: "none",
            note: Some("its source gives no value"),
            ..Counter::default()
        }),
    ];
    events.splice(1..1, plain_run());
    events
}

/// Events in a form that can be kept and compared, whatever their order.
pub fn shown<'a>(events: impl IntoIterator<Item = Event<'a>>) -> Vec<String> {
    let mut lines: Vec<String> = events.into_iter().map(|event| format!("{event:?}")).collect();
    lines.sort();
    lines
}

pub fn events_of(source: &Source) -> hiptracer_formats::Result<Vec<String>> {
    let mut lines: Vec<String> = Vec::new();
    source.read(&mut |event: &Event| {
        lines.push(format!("{event:?}"));
        Ok(())
    })?;
    lines.sort();
    Ok(lines)
}

pub fn read(path: &Path) -> hiptracer_formats::Result<Vec<String>> {
    events_of(&Source::open(&[path.into()])?)
}

/// Runs SQL in the `sqlite3` program.
pub fn sqlite3(path: &Path, sql: &str) -> String {
    let words = ["-bail", "-init", "/dev/null", "-nullvalue", "NULL"];
    hiptracer_testkit::succeed(Command::new("sqlite3").args(words).arg(path).arg(sql)).trim_end().into()
}

pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write<S: Sink>(&self, name: &str, create: impl FnOnce(&Path) -> io::Result<S>, events: &[Event]) -> PathBuf {
        let mut sink: S = create(&self.path(name)).unwrap();
        events.iter().for_each(|event| sink.event(event).unwrap());
        sink.finish().unwrap();
        self.path(name)
    }

    pub fn convert<S: Sink>(&self, paths: &[PathBuf], name: &str, create: fn(&Path) -> io::Result<S>) -> PathBuf {
        let mut sink: S = create(&self.path(name)).unwrap();
        Source::open(paths).unwrap().read(&mut sink).unwrap();
        sink.finish().unwrap();
        self.path(name)
    }

    /// Makes a capture of some files.
    pub fn import(&self, paths: &[PathBuf]) -> PathBuf {
        self.convert(paths, "import.db", CaptureWriter::create)
    }
}

pub fn rocpd_writer(path: &Path) -> io::Result<RocpdWriter> {
    RocpdWriter::create(path, |_| {})
}

/// A run with only its kernels, with only its copies, and with nothing.
pub fn partial_runs() -> [Vec<Event<'static>>; 3] {
    let only = |wanted: fn(&WorkKind) -> bool| {
        plain_run().into_iter().filter(|event| matches!(event, Event::Work(work) if wanted(&work.kind))).collect()
    };
    [only(|kind| matches!(kind, WorkKind::Kernel(_))), only(|kind| matches!(kind, WorkKind::Copy(_))), Vec::new()]
}

/// The rows of a CSV file, its header too, by a parser that insists on UTF-8 and on rows of one length.
pub fn csv_rows(path: &Path) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_path(path).unwrap();
    reader.records().map(|row| row.unwrap().iter().map(String::from).collect()).collect()
}
