//! The CTF plugin's layout, as it is written while a program runs.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_formats::ctf::Live;
use hiptracer_model::timeline::{Call, Counter, Engine, Event, Sink, Work};
use hiptracer_model::{DispatchId, EventId};
use hiptracer_testkit::{CtfEvent, babeltrace};

use crate::made_up::*;

/// Pairs each `PREFIX_begin` with its `PREFIX_end` by these fields, innermost first.
pub fn pairs<'a>(events: &'a [CtfEvent], prefix: &str, by: &[&str]) -> Vec<(&'a CtfEvent, Option<u64>)> {
    let (mut open, mut found): (HashMap<Vec<u64>, Vec<&CtfEvent>>, Vec<_>) = Default::default();
    for event in events {
        let key = || by.iter().map(|field| event.number(field)).collect();
        match event.name.strip_prefix(prefix) {
            Some("_begin") => open.entry(key()).or_default().push(event),
            Some("_end") => found.push((open.entry(key()).or_default().pop().unwrap(), Some(event.time))),
            _ => {}
        }
    }
    found.into_iter().chain(open.into_values().flatten().map(|event| (event, None))).collect()
}

pub fn calls(events: &[CtfEvent]) -> Vec<Interval> {
    sorted([("hip", "hip_api"), ("hsa", "hsa"), ("kfd", "kfd")].into_iter().flat_map(|(domain, prefix)| {
        let names = events.iter().filter(|event| event.name == format!("{domain}_function_name"));
        let names: HashMap<u64, &str> = names.map(|name| (name.number("correlation_id"), name.text("name"))).collect();
        let calls = pairs(events, prefix, &["tid"]).into_iter();
        calls.map(move |(begin, end)| (names[&begin.number("cid")].into(), begin.time, end))
    }))
}

pub fn kernels(events: &[CtfEvent]) -> Vec<Interval> {
    let kernels = pairs(events, "kernel_event", &["dispatch", "gpu_id"]).into_iter();
    sorted(kernels.map(|(begin, end)| (begin.text("kernel_name").into(), begin.time, end)))
}

pub fn files(folder: &Path) -> Vec<String> {
    sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()))
}

/// Writes each batch and flushes it, and reads the trace without finishing it.
fn read_live(folder: &Path, batches: &[&[Event]]) -> Vec<CtfEvent> {
    let mut live = Live::create(folder).unwrap();
    for batch in batches {
        batch.iter().for_each(|event| live.event(event).unwrap());
        live.flush().unwrap();
    }
    babeltrace(folder)
}

#[test]
fn the_files_and_fields_are_the_plugins() {
    let counter = |name, value| Event::Counter(Counter { dispatch: DispatchId(5), name, value, ..Counter::default() });
    let events: [Event; 9] = [
        Event::Call(call(3, "AMDKFD_IOC_WAIT_EVENTS", 71, 12, 13)),
        Event::Call(call(2, "hsa_init", 71, 11, 14)),
        Event::Call(Call { kernel: Some("k(int)"), ..call(1, "hipLaunchKernel", 71, 10, 15) }),
        counter("SQ_WAVES", Some(6.0)),
        Event::Work(Work { enqueued: Some(T + 12), ..work(1, kernel(5, "k(int)"), 20, 30) }),
        counter("GPUBusy", Some(99.6)),
        counter("Absent", None),
        Event::Work(work(4, upload(Engine::Dma), 40, 50)),
        Event::Call(Call { end: None, ..call(6, "hipDeviceSynchronize", 71, 60, 0) }),
    ];
    let folder = tempfile::tempdir().unwrap();
    let line = |event: &CtfEvent| {
        let fields: Vec<String> = event.fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
        format!("{:02} {} {}", event.time.saturating_sub(T), event.name, fields.join(" "))
    };
    let expected: String = format!(
        "00 hip_function_name correlation_id=0 name=hipLaunchKernel
00 hip_function_name correlation_id=1 name=hipDeviceSynchronize
00 hsa_function_name correlation_id=0 name=hsa_init
00 kfd_function_name correlation_id=0 name=AMDKFD_IOC_WAIT_EVENTS
00 metrics_reals dispatch=5 gpu_id=0 _metrics_len=2 metrics=[ [0] = 99.6, [1] = 6 ]
00 metrics_table _metrics_names_len=2 metrics_names=[ [0] = GPUBusy, [1] = SQ_WAVES ]
00 metrics_values dispatch=5 gpu_id=0 _metrics_len=2 metrics=[ [0] = 100, [1] = 6 ]
10 hip_api_begin cid=0 pid=70 tid=71 args=a=1, k(int), 1
11 hsa_begin cid=0 pid=70 tid=71 args=a=1 retval=0
12 kfd_begin cid=0 pid=70 tid=71 args=a=1 retval=0
13 kfd_end tid=71
14 hsa_end tid=71
15 hip_api_end tid=71
20 hip_activity_begin device_id=0 queue_id=1 name=KernelExecution correlation_id=1 pid=70
20 kernel_event_begin dispatch=5 gpu_id=0 queue_id=1 queue_index=0 pid=70 tid=71 grd=384 wgr=32 lds=0 scr=0 vgpr=12 \
sgpr=0 fbar=0 sig=0x0 obj=0x0 kernel_name=k(int) dispatch_time={} complete_time={}
30 hip_activity_end correlation_id=1
30 kernel_event_end dispatch=5 gpu_id=0
40 hip_activity_begin device_id=0 queue_id=1 name=CopyHostToDevice correlation_id=4 pid=70
40 hsa_activity pid=70 index=0
50 hip_activity_end correlation_id=4
50 hsa_activity pid=70 index=0
60 hip_api_begin cid=1 pid=70 tid=71 args=a=1, 6",
        T + 12,
        T + 30
    );
    assert_eq!(sorted(read_live(folder.path(), &[&events]).iter().map(line)).join("\n"), expected);
    let expected: &str = "70_hip_activity_0 70_hip_api_0 70_hsa_activity_0 70_hsa_api_0 70_kernel_events_0 \
        70_kfd_api_71_0 metadata metrics_stream strings_association_stream";
    assert_eq!(files(folder.path()).join(" "), expected);
}

/// Fills the time from `start` to `end` with calls, some far longer than others, and those with more.
fn nest(dice: &mut Dice, tid: u64, parent: Option<EventId>, [mut start, end]: [u64; 2], into: &mut Vec<Call<'static>>) {
    loop {
        let longest: u64 = if dice.below(60) == 0 { 40_000 } else { 200 };
        start += 1 + dice.below(30);
        let stop: u64 = start + dice.below(longest);
        if stop >= end {
            return;
        }
        let name: &str = ["hipFree", "hipMalloc", "hipMemcpy", "hsa_init"][dice.below(4) as usize];
        let made = Call { parent, ..call(into.len() as u64, name, tid, start, stop) };
        into.push(made);
        if dice.below(3) == 0 {
            nest(dice, tid, made.id, [start, stop], into);
        }
        start = stop;
    }
}

#[test]
fn late_and_interleaved_events_pair_up_in_few_files() {
    let mut dice = Dice(1);
    let mut made: Vec<Call> = Vec::new();
    (1..=8).for_each(|tid| nest(&mut dice, tid, None, [0, 300_000], &mut made));
    let mut events: Vec<Event> = made.into_iter().map(Event::Call).collect();
    // These overlap, and one call has caused them all, as a graph's launch does.
    events.extend((0..300).map(|id| Event::Work(work(7, kernel(id, "k"), id * 900, id * 900 + dice.below(9000)))));
    events.sort_by_key(|event| event.span().unwrap().end);
    let folder = tempfile::tempdir().unwrap();
    let found: Vec<CtfEvent> = read_live(folder.path(), &events.chunks(200).collect::<Vec<&[Event]>>());
    assert!(events.len() > 5000 && calls(&found) == calls_of(&events) && kernels(&found) == kernels_of(&events));
    let activity = pairs(&found, "hip_activity", &["correlation_id"]).into_iter();
    assert_eq!(sorted(activity.map(|(begin, end)| ("k".into(), begin.time, end))), kernels_of(&events));
    let count: usize = files(folder.path()).iter().filter(|name| name.contains("hip_api")).count();
    assert!((2..=8).contains(&count), "{count}");
}

#[test]
fn calls_that_tie_pair_up_whether_or_not_a_flush_parts_them() {
    let inside = |call: Call<'static>| Event::Call(Call { parent: Some(EventId(3)), ..call });
    let events: [Event; 7] = [
        Event::Call(call(1, "hipBefore", 1, 0, 10)),
        Event::Call(call(9, "hipElsewhere", 2, 0, 15)),
        Event::Call(call(2, "hipAfter", 1, 10, 20)),
        inside(call(4, "hipFirst", 1, 30, 35)),
        inside(call(5, "hipEmpty", 1, 35, 35)),
        inside(call(6, "hipLast", 1, 37, 40)),
        Event::Call(call(3, "hipOuter", 1, 30, 40)),
    ];
    let [whole, parted] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    assert_eq!(calls(&read_live(whole.path(), &[&events])), calls_of(&events));
    let mut moved: [Event; 7] = events;
    (moved[2], moved[6]) = (Event::Call(call(2, "hipAfter", 1, 11, 20)), Event::Call(call(3, "hipOuter", 1, 29, 40)));
    assert_eq!(calls(&read_live(parted.path(), &[&events[..2], &events[2..6], &events[6..]])), calls_of(&moved));
}

#[test]
fn awkward_texts_stay_text() {
    let events: Vec<Event> = awkward_events();
    let folder = tempfile::tempdir().unwrap();
    let found: Vec<CtfEvent> = read_live(folder.path(), &events.chunks(3).collect::<Vec<&[Event]>>());
    assert!(kernels(&found) == kernels_of(&events));
    let args = found.iter().filter(|event| event.name == "hsa_begin").map(|event| event.text("args").to_string());
    assert!(args.eq(awkward_texts().into_iter().map(|text| text.1)));
}

#[test]
fn a_write_that_is_cut_at_any_page_leaves_a_readable_trace() {
    let events: Vec<Event> = (0..300).map(|id| Event::Call(call(id, "hipFree", 1, id * 2, id * 2 + 1))).collect();
    let folder = tempfile::tempdir().unwrap();
    let mut count: usize = read_live(folder.path(), &[&events[..7], &events[7..]]).len();
    let file = fs::File::options().write(true).open(folder.path().join("70_hip_api_0")).unwrap();
    for pages in (0..=4).rev() {
        file.set_len(pages * 4096).unwrap();
        let fewer: usize = babeltrace(folder.path()).len();
        assert!(fewer < std::mem::replace(&mut count, fewer));
    }
}

#[test]
fn no_trace_is_replaced() {
    let parent = tempfile::tempdir().unwrap();
    let folder: PathBuf = parent.path().join("made/CTF_trace");
    let one = |name| [Event::Call(call(1, name, 1, 0, 1))];
    write(Live::create(&folder).unwrap(), &one("hipFinished"));
    let running = Live::create(&folder).unwrap();
    let beside = Live::create(&folder).unwrap();
    assert_eq!((running.folder(), beside.folder()), (&*folder, &*folder.with_extension("2")));
    assert_eq!(babeltrace(&folder), []);
    write(running, &one("hipRunning"));
    write(beside, &one("hipBeside"));
    for (end, name) in [("", "hipRunning"), ("1", "hipFinished"), ("2", "hipBeside")] {
        assert_eq!(calls(&babeltrace(&folder.with_extension(end))), calls_of(&one(name)));
    }
    let refusal: String = Live::create(parent.path()).err().unwrap().to_string();
    assert!(refusal.contains("holds files that are no CTF trace"), "{refusal}");
}
