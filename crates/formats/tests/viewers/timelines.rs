//! Perfetto's format and Chrome's, which must show the same in Perfetto's trace processor.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_formats::{chrome, perfetto};
use hiptracer_model::timeline::{
    Allocation, Call, Counter, Engine, Event, Kernel, Marker, Problem, Process, Sink, Work, WorkKind,
};
use hiptracer_model::{Device, DispatchId, MemoryKind, Pid, ProblemKind, Tid};
use hiptracer_testkit::Perfetto;

use crate::made_up::*;

const TRACKS: &str = "slice s JOIN track t ON t.id = s.track_id
    LEFT JOIN thread_track h ON h.id = t.id LEFT JOIN thread USING (utid)";

/// One format's trace, in the trace processor.
pub struct Opened {
    pub trace: Perfetto,
    /// What the keys of arguments begin with.
    prefix: &'static str,
    /// What has been taken from its times.
    base: u64,
}

impl Opened {
    /// Perfetto 52 undoes JSON's escapes only in a text that has a quote; later releases do so in all.
    fn unescaped(&self, text: &str) -> String {
        let is_raw: bool = self.prefix == "args." && !text.contains('"');
        if is_raw { serde_json::from_str(&format!("\"{text}\"")).unwrap() } else { text.into() }
    }

    pub fn intervals(&mut self, categories: &str) -> Vec<Interval> {
        let sql: String = format!("SELECT name, ts, dur FROM slice WHERE category IN ({categories})");
        sorted(self.trace.rows(&sql).into_iter().map(|row| {
            let start: u64 = self.base + row[1].parse::<u64>().unwrap();
            (self.unescaped(&row[0]), start, row[2].parse::<u64>().ok().map(|duration| start + duration))
        }))
    }

    /// Runs SQL in which `@` begins the key of an argument.
    fn text(&mut self, sql: &str) -> String {
        self.trace.text(&sql.replace('@', self.prefix))
    }

    #[track_caller]
    fn shows(&mut self, events: &[Event]) {
        assert!(self.intervals("'hip', 'hsa', 'kfd'") == calls_of(events), "calls in {}", self.prefix);
        assert!(self.intervals("'kernel'") == kernels_of(events), "kernels in {}", self.prefix);
        assert!(self.intervals("'marker'") == markers_of(events), "markers in {}", self.prefix);
    }
}

/// Has `fill` write each format, and opens it.
pub fn open_each(fill: impl Fn(&mut dyn Sink)) -> [Opened; 2] {
    let folder = tempfile::tempdir().unwrap();
    let binary: PathBuf = folder.path().join("pftrace");
    let json: PathBuf = folder.path().join("json");
    for sink in [&mut perfetto::create(&binary).unwrap() as &mut dyn Sink, &mut chrome::create(&json).unwrap()] {
        fill(sink);
        sink.finish().unwrap();
    }
    let text: String = fs::read_to_string(&json).unwrap();
    let strict: serde_json::Value = serde_json::from_str(&text).unwrap();
    assert!(!text.contains("</"));
    let opened = |path: &Path, prefix, base| Opened { trace: Perfetto::open(path), prefix, base };
    [opened(&binary, "debug.", 0), opened(&json, "args.", strict["baseTimeNanoseconds"].as_u64().unwrap())]
}

fn open(events: &[Event]) -> [Opened; 2] {
    open_each(|sink| events.iter().for_each(|event| sink.event(event).unwrap()))
}

#[test]
fn tracks_flows_counters_and_arguments_are_where_they_belong() {
    let memory = |bytes, start, end: Option<u64>| {
        let device = Some(Device(0));
        let kind = MemoryKind::Device;
        let start = T + start;
        let end = end.map(|end| T + end);
        Event::Allocation(Allocation { cause: None, pid: PID, device, kind, address: 0, bytes, start, end })
    };
    let copier = WorkKind::Kernel(Kernel { name: "__amd_rocclr_copyBuffer", is_copy: true, ..Kernel::default() });
    let events: [Event; 19] = [
        Event::Epoch(1_700_000_000_000_000_000),
        Event::Process(Process { pid: PID, host: Some("node"), rank: Some(3), command: Some("/bin/train --fast") }),
        Event::Counter(Counter { dispatch: DispatchId(2), name: "VALUBusy", value: Some(0.5), ..Counter::default() }),
        Event::Work(Work { enqueued: Some(T + 12), ..work(1, kernel(1, "first"), 30, 40) }),
        Event::Work(work(1, kernel(2, "second"), 40, 50)),
        Event::Call(Call { status: Some(-1), ..call(1, "hipGraphLaunch", 71, 10, 20) }),
        Event::Call(call(2, "hipMemcpy", 71, 51, 70)),
        Event::Work(work(2, copier, 55, 60)),
        Event::Work(work(2, upload(Engine::Kernel), 55, 60)),
        Event::Work(Work { queue: None, pid: None, ..work(2, upload(Engine::Dma), 61, 65) }),
        Event::Work(Work { span: None, enqueued: Some(T + 75), ..work(9, kernel(3, "stuck"), 0, 0) }),
        Event::Call(Call { end: None, ..call(3, "hipDeviceSynchronize", 71, 80, 0) }),
        Event::Marker(Marker { end: None, ..range("open", 5, 0) }),
        Event::Marker(range("mark", 15, 15)),
        Event::Marker(Marker { is_free: true, ..range("free", 6, 55) }),
        memory(100, 1, Some(60)),
        memory(20, 2, None),
        Event::Problem(Problem { kind: ProblemKind::Lost, count: 4, message: "calls were dropped" }),
        Event::Problem(Problem { kind: ProblemKind::Unreplayable, count: 1, message: "of no matter here" }),
    ];
    for mut opened in open(&events) {
        let slices = format!(
            "SELECT coalesce(t.name, thread.name, tid), depth, s.name, ts - {T}, dur FROM {TRACKS} ORDER BY ts"
        );
        let expected: &str = "Missing from this trace|0|calls were dropped|1|0
71|0|open|5|-1
Ranges|0|free|6|49
71|1|hipGraphLaunch|10|10
71|2|mark|15|0
GPU 0 (queue 1)|0|first|30|10
GPU 0 (queue 1)|0|second|40|10
71|1|hipMemcpy|51|19
GPU 0 (queue 1)|0|HostToDevice|55|5
GPU 0 copies|0|HostToDevice|61|4
GPU 0 not seen to finish|0|stuck|75|0
71|1|hipDeviceSynchronize|80|-1";
        assert_eq!(opened.text(&slices), expected);
        let flows: &str = "SELECT a.name || ' ' || b.name FROM flow JOIN slice a ON a.id = slice_out
            JOIN slice b ON b.id = slice_in ORDER BY b.ts";
        let expected: &str =
            "hipGraphLaunch first\nhipGraphLaunch second\nhipMemcpy HostToDevice\nhipMemcpy HostToDevice";
        assert_eq!(opened.text(flows), expected);
        for (track, expected) in [
            ("GPU 0 memory in use", "1|100 2|120 60|20"),
            ("GPU 0 (queue 1) depth", "10|1 12|2 40|1 50|0 51|1 60|0 75|1"),
        ] {
            let levels = format!(
                "SELECT ts - {T}, value FROM counter JOIN process_counter_track t ON t.id = track_id
                WHERE name GLOB '{track}*' ORDER BY ts"
            );
            assert_eq!(opened.text(&levels).replace('\n', " "), expected);
        }
        let arguments: &str = "SELECT group_concat(display_value, ' ') FROM (SELECT * FROM slice JOIN args USING (arg_set_id)
            WHERE name IN ('hipGraphLaunch', 'second') AND key IN ('@args', '@status', '@grid', '@VALUBusy') ORDER BY key)";
        assert_eq!(opened.text(arguments), "0.5 a=1 64x2x3 -1");
        assert_eq!(opened.text("SELECT pid, name FROM process WHERE pid > 0"), "70|train rank 3");
    }
}

#[test]
fn what_overlaps_ties_or_nests_keeps_its_times_and_its_arrow() {
    let events: Vec<Event> = tangle(4, 3000);
    for mut opened in open(&events) {
        opened.shows(&events);
        assert_eq!(opened.text("SELECT count(*) FROM flow"), kernels_of(&events).len().to_string());
        // In Chrome's format an arrow has only a time, which does not tell apart the slices that begin together.
        let is_alone: &str = if opened.prefix == "args." { "AND a.id NOT IN tied AND b.id NOT IN tied" } else { "" };
        let astray: String = format!(
            "WITH tied AS (SELECT id FROM slice WHERE (track_id, ts) IN
                (SELECT track_id, ts FROM slice GROUP BY 1, 2 HAVING count(*) > 1))
            SELECT count(*) FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in
            WHERE b.name NOT GLOB 'k7?_' || ifnull(extract_arg(a.arg_set_id, '@call'), 'none') {is_alone}"
        );
        assert_eq!(opened.text(&astray), "0");
        assert_eq!(opened.text("SELECT count(*) FROM slice WHERE category = 'kernel' AND depth > 0 AND dur > 0"), "0");
    }
}

#[test]
fn awkward_texts_and_ids_and_deep_nesting_show() {
    let mut events: Vec<Event> = awkward_events();
    events.extend((0..600).map(|depth| Event::Marker(range("deep", 1000 + depth, 3000 - depth))));
    let odd = [(0, 0), (u32::MAX, u64::MAX), (5, 1 << 32 | 71), (5, 71)];
    events.extend(odd.map(|(pid, tid)| Event::Marker(Marker { pid: Pid(pid), tid: Tid(tid), ..range("id", 0, 9) })));
    for mut opened in open(&events) {
        opened.shows(&events);
        let sql = format!(
            "SELECT extract_arg(arg_set_id, '{}args') FROM slice WHERE category = 'hsa' ORDER BY ts",
            opened.prefix
        );
        assert!(
            opened
                .trace
                .rows(&sql)
                .concat()
                .iter()
                .map(|text| opened.unescaped(text))
                .eq(awkward_texts().into_iter().map(|text| text.1))
        );
        assert_eq!(
            opened
                .text(&format!("SELECT count(DISTINCT utid), count(DISTINCT upid) FROM {TRACKS} WHERE s.name = 'id'")),
            "4|3"
        );
    }
}

#[test]
fn empty_kernel_only_and_copy_only_traces_open() {
    let bare = |kind, start: u64| Work { kind, span: work(0, kind, start, start + 3).span, ..Work::default() };
    open(&[]).iter_mut().for_each(|opened| assert_eq!(opened.text("SELECT count(*) FROM slice"), "0"));
    // These times count from 1970, and so have more digits than a double.
    let late: u64 = 1_700_000_000_000_000_000;
    let kernels: Vec<Event> = (0..500).map(|id| Event::Work(bare(kernel(id, "k"), late + id * 1_000_003))).collect();
    open(&kernels).iter_mut().for_each(|opened| opened.shows(&kernels));
    for mut opened in open(&[Event::Work(bare(upload(Engine::Dma), 0))]) {
        assert_eq!(opened.intervals("'copy'"), [("HostToDevice".into(), T, Some(T + 3))]);
    }
}

#[test]
fn more_names_than_are_held_in_memory_stay_distinct() {
    let name = |id: u64| &*format!("{}{id}", "n".repeat(65_000)).leak();
    let events: Vec<Event> = (0..420).map(|id| Event::Work(work(0, kernel(id, name(id % 400)), id, id + 1))).collect();
    let folder = tempfile::tempdir().unwrap();
    write(perfetto::create(&folder.path().join("out")).unwrap(), &events);
    let matching: String = format!("SELECT count(*) FROM slice WHERE substr(name, 65001) = '' || ((ts - {T}) % 400)");
    assert_eq!(Perfetto::open(&folder.path().join("out")).text(&matching), "420");
}

#[test]
fn a_time_that_no_viewer_can_hold_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let event = Event::Marker(Marker { end: Some(u64::MAX), ..range("", 0, 0) });
    let refusal: String = chrome::create(&folder.path().join("out")).unwrap().event(&event).unwrap_err().to_string();
    assert!(refusal.contains("18446744073709551615 ns is past"), "{refusal}");
}
