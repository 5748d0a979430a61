//! Real runs, as Perfetto's trace processor and babeltrace2 read them.

use std::collections::HashMap;

use hiptracer_testkit::{CtfEvent, Perfetto, babeltrace};
use rustix::process::Signal;

use crate::harness::{DEFAULT, Db, Place, Running, program, wait_until};

/// The kernels that a viewer shows; the runtime's copying ones are shown as their copies.
const KERNELS: &str =
    "Dispatches WHERE KernelName NOT GLOB '__amd_rocclr_copy*' AND KernelName NOT GLOB '__amd_rocclr_fill*'";

fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort();
    lines
}

/// The times of the events that pass a test, sorted as text.
fn times(events: &[CtfEvent], test: impl Fn(&CtfEvent) -> bool) -> Vec<String> {
    sorted(events.iter().filter(|event| test(event)).map(|event| event.time.to_string()))
}

/// The starts and the ends of these rows, sorted as text.
fn edges(db: &Db, rows: &str) -> Vec<String> {
    sorted(db.text(&format!("SELECT StartNs, EndNs FROM {rows}")).split(['|', '\n']).filter(|time| time.len() > 4))
}

fn is_kernel_event(event: &CtfEvent) -> bool {
    event.name.starts_with("kernel_event_")
}

fn is_call_event(event: &CtfEvent, domain: &str) -> bool {
    ["_api_begin", "_api_end", "_begin", "_end"].contains(&event.name.strip_prefix(domain).unwrap_or_default())
}

#[test]
fn perfetto_shows_a_run_with_its_times_in_both_formats() {
    let place = Place::new();
    let cases: [&str; 3] = ["copies", "graph", "markers"];
    cases.iter().for_each(|case| drop(place.case(&format!("record --hsa -o {case}"), "traced.hip", case).passes()));
    let dbs: [Db; 3] = cases.map(|case| place.db(case));
    for format in ["perfetto", "chrome"] {
        place.hiptracer(&format!("export {} --format {format} -o {format}", cases.join(" "))).passes();
        let mut trace = Perfetto::open(&place.path(format));
        // Chrome's format has its times shifted if the machine has been up for long.
        let first = dbs.iter().map(|db| db.text("SELECT min(StartNs) FROM Events").parse::<u64>().unwrap()).min();
        let shift = format!("{} - (SELECT min(ts) FROM slice WHERE category IN ('hip', 'hsa'))", first.unwrap());
        for (categories, name, rows) in [
            ("'hip', 'hsa'", "Name", "Events"),
            ("'kernel'", "KernelName", KERNELS),
            ("'copy'", "Direction", "Copies"),
            ("'marker'", "Message", "Markers"),
        ] {
            let stored = format!("SELECT hex({name}), StartNs, ifnull(EndNs - StartNs, -1) FROM {rows}");
            let stored: String = dbs.iter().map(|db| db.text(&stored) + "\n").collect();
            let shown = format!("SELECT hex(name), ts + {shift}, dur FROM slice WHERE category IN ({categories})");
            let stored = sorted(stored.split_whitespace());
            let shown = sorted(trace.text(&shown).lines());
            assert!(stored == shown && stored.len() > 4, "{format}, {rows}: {} and {}", stored.len(), shown.len());
        }
        let arrows: &str = "SELECT a.name, count(*), count(DISTINCT a.id) FROM flow JOIN slice a ON a.id = slice_out
            JOIN slice b ON b.id = slice_in WHERE b.name = 'nothing' GROUP BY 1 ORDER BY 1";
        assert_eq!(trace.text(arrows), "hipGraphLaunch|512|8\nhipLaunchKernel|1|1");
        let peak: &str =
            "SELECT CAST(max(value) AS INT) FROM counter JOIN counter_track t ON t.id = track_id WHERE name GLOB";
        assert_eq!(trace.text(&format!("{peak} 'GPU 0 memory in use*'")), (16 << 20).to_string());
        assert_eq!(trace.text(&format!("{peak} 'Pinned memory in use*'")), (8 << 20).to_string());
        assert!(trace.text(&format!("{peak} '* depth*'")).parse::<u32>().unwrap() >= 1);
    }
}

#[test]
fn babeltrace_reads_a_run_with_its_times_in_both_layouts() {
    let place = Place::new();
    let db: Db = place.capture("trace --hip --hsa --kfd", "traced.hip", "one_of_each");
    place.hiptracer("export --format ctf -o out").arg(DEFAULT).passes();
    let events: Vec<CtfEvent> = babeltrace(&place.path("out"));
    let is_call = |event: &CtfEvent| event.fields.iter().any(|field| field.0 == "args" || field.0 == "retval");
    assert!(times(&events, is_call) == edges(&db, "Events"));
    let kernels =
        events.iter().filter(|event| event.name == "hip_op_begin" && event.text("kernel_name").contains("spill"));
    let kernels: Vec<String> =
        kernels.map(|event| format!("{}|{}", event.time, event.text("correlation_id"))).collect();
    assert_eq!(kernels, [db.text("SELECT StartNs, EventId FROM Dispatches WHERE KernelName GLOB '*spill*'")]);

    place.hiptracer("export --format ctf --layout plugin -o out").arg(DEFAULT).passes();
    let events: Vec<CtfEvent> = babeltrace(&place.path("out"));
    for domain in ["hip", "hsa", "kfd"] {
        let stored: Vec<String> = edges(&db, &format!("Events WHERE Domain = '{domain}'"));
        assert!(times(&events, |event| is_call_event(event, domain)) == stored && !stored.is_empty(), "{domain}");
    }
    assert_eq!(times(&events, is_kernel_event), edges(&db, KERNELS));
    place.case("trace -o marked", "traced.hip", "markers").passes();
    place.hiptracer("export marked --format ctf --layout a -o out").passes().said(&["skipped (5)", "has no markers"]);
    place.hiptracer("export --format chrome --layout plugin -o json").arg(DEFAULT).fails(1, &["needs --format ctf"]);
}

const LIVE: &str = "out/CTF_trace";

fn start_live(place: &Place, file: &str, case: &str) -> Running {
    let run = place.hiptracer("rocprof --virtual-gpu --ctf-format --sys-trace -d out");
    run.env("HOME", place.path("")).env("TMPDIR", place.spools()).arg(program(file)).arg(case).start()
}

fn count(events: &[CtfEvent], name: &str) -> usize {
    events.iter().filter(|event| event.name == name).count()
}

/// The function and the thread of each HIP call that ended, paired as a reader of the merged streams pairs them.
fn hip_calls(events: &[CtfEvent]) -> Vec<(&str, u64)> {
    let (mut names, mut open, mut calls): (HashMap<u64, &str>, HashMap<u64, Vec<u64>>, Vec<_>) = Default::default();
    for event in events {
        match &*event.name {
            "hip_function_name" => drop(names.insert(event.number("correlation_id"), event.text("name"))),
            "hip_api_begin" => open.entry(event.number("tid")).or_default().push(event.number("cid")),
            "hip_api_end" => {
                let tid: u64 = event.number("tid");
                calls.push((names[&open.get_mut(&tid).and_then(Vec::pop).unwrap()], tid));
            }
            _ => {}
        }
    }
    calls
}

#[test]
fn ctf_streams_grow_while_the_program_runs_and_outlive_a_killed_tracer() {
    let place = Place::new();
    let running: Running = start_live(&place, "endings.hip", "waits_twice");
    place.wait_for(&format!("{LIVE}/metrics_stream"));
    let has_rounds = |rounds: usize| {
        let events: Vec<CtfEvent> = babeltrace(&place.path(LIVE));
        // A round has ten launches, and a call that waits for them.
        let counts: [usize; 3] = ["kernel_event_end", "hip_api_end", "hip_api_begin"].map(|name| count(&events, name));
        counts[0] == rounds * 10 && counts[1] >= rounds * 11 && counts[1] == counts[2]
    };
    wait_until("the first kernels", || has_rounds(1)).unwrap();
    place.tell("go");
    wait_until("the second kernels", || has_rounds(2)).unwrap();
    running.signal(Signal::KILL);
    running.finish().by_signal(Signal::KILL);
    place.tell("stop");
    place.wait_for("survived");
    let events: Vec<CtfEvent> = babeltrace(&place.path(LIVE));
    assert_eq!(hip_calls(&events).iter().filter(|call| call.0 == "hipLaunchKernel").count(), 20);
    let kernels =
        events.iter().filter(|event| event.name == "hip_activity_begin" && event.text("name") == "KernelExecution");
    assert!(kernels.count() == 20 && count(&events, "hsa_end") > 20);
}

#[test]
fn a_live_ctf_trace_of_many_threads_has_the_times_of_the_results_in_few_files() {
    let place = Place::new();
    start_live(&place, "traced.hip", "shared_queues").finish().with_code(0);
    let events: Vec<CtfEvent> = babeltrace(&place.path(LIVE));
    let db: Db = place.db("results.db");
    let mut launches: HashMap<u64, u32> = HashMap::new();
    hip_calls(&events)
        .iter()
        .filter(|call| call.0 == "hipLaunchKernel")
        .for_each(|call| *launches.entry(call.1).or_default() += 1);
    assert_eq!(launches.into_values().collect::<Vec<u32>>(), [300; 8]);
    let stored: Vec<String> = edges(&db, "(SELECT BeginNs AS StartNs, EndNs FROM HIP)");
    assert!(times(&events, |event| is_call_event(event, "hip")) == stored);
    assert_eq!(times(&events, is_kernel_event).len(), 2 * 2400);
    let files = std::fs::read_dir(place.path(LIVE)).unwrap().flatten();
    let files: usize = files.filter(|file| file.file_name().to_string_lossy().contains("_hip_api_")).count();
    assert!(files <= 20, "{files}");
}
