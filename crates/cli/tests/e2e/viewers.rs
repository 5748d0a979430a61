//! Real runs, as Perfetto's trace processor and babeltrace2 read them.

use hiptracer_testkit::{CtfEvent, Perfetto, babeltrace};

use crate::harness::{DEFAULT, Db, Place};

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
    let place: Place = Place::new();
    let cases: [&str; 3] = ["copies", "graph", "markers"];
    cases.iter().for_each(|case| drop(place.case(&format!("record --hsa -o {case}"), "traced.hip", case).passes()));
    let dbs: [Db; 3] = cases.map(|case| place.db(case));
    for format in ["perfetto", "chrome"] {
        place.hiptracer(&format!("export {} --format {format} -o out", cases.join(" "))).passes();
        let mut trace: Perfetto = Perfetto::open(&place.path("out"));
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
            let (stored, shown) = (sorted(stored.split_whitespace()), sorted(trace.text(&shown).lines()));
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
    let place: Place = Place::new();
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
    place.hiptracer("export --format chrome --layout plugin -o json").arg(DEFAULT).fails(1, &["needs --format ctf"]);
}
