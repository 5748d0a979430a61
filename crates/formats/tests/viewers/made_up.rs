//! Events that the tests write.

use hiptracer_model::timeline::{Call, Domain, Engine, Event, Kernel, Marker, Sink, Span, Transfer, Work, WorkKind};
use hiptracer_model::{Device, Direction, DispatchId, EventId, Pid, QueueId, Stream, Tid};

pub const PID: Pid = Pid(70);
/// A clock's reading after three days.
pub const T: u64 = 259_200_000_000_001;

/// A name, with its start and its end.
pub type Interval = (String, u64, Option<u64>);

pub fn call(id: u64, name: &'static str, tid: u64, start: u64, end: u64) -> Call<'static> {
    let domain: Domain = match name {
        _ if name.starts_with("hsa_") => Domain::Hsa,
        _ if name.starts_with("AMDKFD") => Domain::Kfd,
        _ => Domain::Hip,
    };
    let id = Some(EventId(id));
    let tid = Tid(tid);
    let start = T + start;
    let end = Some(T + end);
    Call { id, domain, name, args: Some("a=1"), status: Some(0), pid: PID, tid, start, end, ..Call::default() }
}

pub fn work(cause: u64, kind: WorkKind<'static>, start: u64, end: u64) -> Work<'static> {
    Work {
        cause: Some(EventId(cause)),
        pid: Some(PID),
        tid: Some(Tid(71)),
        device: Some(Device(0)),
        queue: Some(QueueId(1)),
        stream: Some(Stream(0)),
        span: Some(Span { start: T + start, end: T + end }),
        kind,
        ..Work::default()
    }
}

pub fn kernel(id: u64, name: &'static str) -> WorkKind<'static> {
    let grid = Some([64, 2, 3]);
    let workgroup = Some([32, 1, 1]);
    WorkKind::Kernel(Kernel { id: Some(DispatchId(id)), name, grid, workgroup, vgprs: Some(12), ..Kernel::default() })
}

pub fn upload(engine: Engine) -> WorkKind<'static> {
    WorkKind::Copy(Transfer {
        direction: Some(Direction::HostToDevice),
        bytes: Some(24),
        engine: Some(engine),
        ..Transfer::default()
    })
}

pub fn range(message: &'static str, start: u64, end: u64) -> Marker<'static> {
    Marker { message, pid: PID, tid: Tid(71), start: T + start, end: Some(T + end), is_free: false }
}

/// Texts that have broken other tools' files, each with what a reader should show for it.
pub fn awkward_texts() -> Vec<(&'static str, String)> {
    let long = |length: usize, last: char| &*format!("{}{last}", "T<é>, ".repeat(length / 7)).leak();
    let plain =
        ["\"q\" 'q'", "back\\slash\\", "a, b; } {", "new\nline\r\t", "</script>", "=1+1", "\\xff", "\u{1}\u{7f}"];
    let texts = plain.into_iter().chain([long(4096, '1'), long(4096, '2'), long(65536, '3'), "nul\0inside"]);
    texts.map(|text| (text, text.replace('\0', "\\x00"))).collect()
}

/// A seeded source of numbers.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % limit
    }
}

pub fn write(mut sink: impl Sink, events: &[Event]) {
    events.iter().for_each(|event| sink.event(event).unwrap());
    sink.finish().unwrap();
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

pub fn calls_of(events: &[Event]) -> Vec<Interval> {
    sorted(events.iter().filter_map(|event| match event {
        Event::Call(call) => Some((call.name.into(), call.start, call.end)),
        _ => None,
    }))
}

/// The kernels that have times, apart from those that copy.
pub fn kernels_of(events: &[Event]) -> Vec<Interval> {
    sorted(events.iter().filter_map(|event| match event {
        Event::Work(Work { kind: WorkKind::Kernel(kernel), span: Some(span), .. }) if !kernel.is_copy => {
            Some((kernel.name.replace('\0', "\\x00"), span.start, Some(span.end)))
        }
        _ => None,
    }))
}

/// Calls, ranges and kernels with no regard for each other: they overlap, tie, nest and have no length. Two processes
/// have the same thread ids and call ids, and each kernel is named after the call that launched it.
pub fn tangle(seed: u64, count: u64) -> Vec<Event<'static>> {
    let mut dice = Dice(seed);
    let mut events: Vec<Event> = Vec::new();
    for number in 0..count {
        let mut times = |from: u64| {
            let start: u64 = from + dice.below(count * 2);
            let longest: u64 = [1, 4, 60][dice.below(3) as usize];
            (start, start + dice.below(longest))
        };
        let ((start, end), marked, pid) = (times(0), times(0), Pid(70 + number as u32 % 2));
        let name: &str =
            ["hipLaunchKernel", "hipModuleLaunchKernel", "hipGraphLaunch", "hsa_init"][number as usize / 2 % 4];
        let launch = Call { pid, ..call(number / 2 + 1, name, 71 + number % 3, start, end) };
        events.push(Event::Call(Call { end: launch.end.filter(|_| number % 97 != 5), ..launch }));
        events.push(Event::Marker(Marker { pid, is_free: number % 5 == 0, ..range("range", marked.0, marked.1) }));
        for piece in 0..if name == "hipGraphLaunch" { 3 } else { 1 } {
            let begins = start + 1 + dice.below(9);
            let name = format!("k{pid}_{}", number / 2 + 1).leak();
            let work: Work = work(number / 2 + 1, kernel(number * 3 + piece, name), begins, begins + dice.below(12));
            events.push(Event::Work(Work { pid: Some(pid), ..work }));
        }
    }
    events
}

pub fn markers_of(events: &[Event]) -> Vec<Interval> {
    sorted(events.iter().filter_map(|event| match event {
        Event::Marker(marker) => Some((marker.message.replace('\0', "\\x00"), marker.start, marker.end)),
        _ => None,
    }))
}

/// A call, a kernel and a range with each of the awkward texts.
pub fn awkward_events() -> Vec<Event<'static>> {
    let three = |((text, _), id): ((&'static str, String), u64)| {
        let launch = Call { args: Some(text), ..call(id, "hsa_init", 1, id * 2, id * 2 + 1) };
        [
            Event::Call(launch),
            Event::Work(work(id, kernel(id, text), id, id + 1)),
            Event::Marker(range(text, id, id + 1)),
        ]
    };
    awkward_texts().into_iter().zip(0..).flat_map(three).collect()
}
