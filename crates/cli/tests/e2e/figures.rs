//! The figures of `report` where they are easily wrong: windows, separate runs, ranges, names, and runs that failed.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{DEFAULT, Place};

const PROGRAM: &str = "reported.hip";
const US: u64 = 1000;

fn report(place: &Place, words: &str) -> Value {
    serde_json::from_str(&place.hiptracer(&format!("report --json {words}")).passes().stdout).unwrap()
}

/// Some fields of each row.
fn fields(rows: &Value, names: &[&str]) -> Value {
    rows.as_array().unwrap().iter().map(|row| names.iter().map(|name| row[name].clone()).collect::<Value>()).collect()
}

/// Writes rocprofv3's table of kernels, from the start and the end of each in microseconds.
fn kernel_trace(place: &Place, file: &str, name: &str, spans: &[(u64, u64)]) {
    let rows = spans.iter().map(|(start, end)| format!("KERNEL_DISPATCH,1,\"{name}\",{},{}\n", start * US, end * US));
    let text = format!("Kind,Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n{}", rows.collect::<String>());
    fs::write(place.path(file), text).unwrap();
}

#[test]
fn a_window_has_its_own_length_and_idle_share() {
    let place = Place::new();
    kernel_trace(&place, "a.csv", "k", &[(0, 10), (1000, 1020), (3000, 3010)]);
    for (from, to, busy) in [(20, 1020, 20), (1010, 2000, 10), (500, 2500, 20), (100, 900, 0), (5, 3005, 30)] {
        let found = report(&place, &format!("a.csv --from {from}us --to {to}us"));
        let length = (to - from) * US;
        let gpu = &found["devices"][0];
        assert_eq!(
            json!([found["wall_ns"], gpu["wall_ns"], gpu["kernels_ns"], gpu["idle_ns"], gpu["idle"]["before_ns"]]),
            json!([length, length, busy * US, length - busy * US, 0]),
            "{from} {to}"
        );
    }
    assert_eq!(report(&place, "a.csv --from 2010us --to 1s")["wall_ns"], 1000 * US);
    place.hiptracer("report a.csv --from 1s").fails(1, &["matches nothing"]);
}

#[test]
fn separate_runs_and_ranks_are_separate_processes() {
    let place = Place::new();
    for names in [["a_kernel_trace.csv", "b_kernel_trace.csv"], ["before.csv", "after.csv"]] {
        names.iter().for_each(|name| kernel_trace(&place, name, "k", &[(0, 10), (30, 40)]));
        let found = fields(&report(&place, &names.join(" "))["devices"], &["label", "kernels_ns"]);
        assert_eq!(found, json!(names.map(|name| json!([format!("{name} GPU 1"), 20 * US]))));
    }
    // Each host's clock began on another day.
    fs::create_dir(place.path("job")).unwrap();
    for rank in 0..64 {
        let zero: u64 = rank / 8 * 86_400_000_000;
        kernel_trace(&place, &format!("job/{}_kernel_trace.csv", 900 + rank), "k", &[(zero, zero + 10)]);
    }
    let job = report(&place, "job");
    let expected: Value = (900..964).map(|pid| json!([pid, 10 * US, 0])).collect();
    assert_eq!(fields(&job["devices"], &["pid", "kernels_ns", "idle_ns"]), expected);
    assert_eq!(job["wall_ns"], 10 * US);
}

#[test]
fn a_range_counts_once_with_its_own_threads_work_and_a_kernel_has_one_name() {
    let place = Place::new();
    let db = place.capture("trace", PROGRAM, "ranges");
    let ns = |sql: &str| db.text(&format!("SELECT max(EndNs - StartNs) FROM {sql}")).parse::<u64>().unwrap();
    let mut ranges = report(&place, "")["ranges"].clone();
    ranges.as_array_mut().unwrap().sort_by_key(|row| row["name"].to_string());
    assert_eq!(
        fields(&ranges, &["name", "count", "total_ns", "gpu_ns", "other_threads_gpu_ns"]),
        json!([
            ["copy", 1, ns("Markers WHERE Message = 'copy'"), ns("Dispatches WHERE KernelName GLOB '*tile*'"), 0],
            ["tokenize", 1, ns("Markers WHERE Message = 'tokenize'"), 0, ns("Dispatches WHERE KernelName = 'nothing'")],
        ])
    );
    place.hiptracer("report --top 5").passes().printed(&["tokenize (other threads launched"]);

    for spelling in ["void tile<4096ul>(float*)", "void tile<(unsigned long)4096>(float*)"] {
        kernel_trace(&place, "theirs.csv", spelling, &[(0, 1_000_000)]);
        let diff = place.hiptracer(&format!("diff theirs.csv {DEFAULT} --kernel tile --only kernels --json")).passes();
        let changes = &serde_json::from_str::<Value>(&diff.stdout).unwrap()["kernels"]["changes"];
        assert_eq!(fields(changes, &["verdict"]), json!([["faster"]]));
        let both = report(&place, &format!("theirs.csv {DEFAULT} --kernel tile"));
        assert_eq!(fields(&both["kernels"], &["count"]), json!([[2]]));
    }
}

/// The lines between a report's title and its first table.
fn head(place: &Place, words: &str) -> String {
    place.hiptracer(&format!("report {words}")).passes().stdout.split("\n\n").nth(1).unwrap().into()
}

#[test]
fn failed_calls_and_unfinished_work_head_the_report() {
    let place = Place::new();
    place.capture("trace", PROGRAM, "failing");
    assert_eq!(
        fields(&report(&place, "")["failed_calls"], &["name", "count"]),
        json!([["hipLaunchKernel", 1], ["hipSetDevice", 2]])
    );
    assert!(head(&place, "").contains("! hipSetDevice failed with hipErrorInvalidDevice (101) 2 times, first at"));

    place.capture("trace", PROGRAM, "hanging");
    let hung = report(&place, "");
    assert_eq!(fields(&hung["unfinished"], &["name", "count"]), json!([["spin", 1]]));
    assert_eq!(json!([hung["failed_calls"], hung["devices"][0]["idle"]["after_ns"]]), json!([[], 0]));
    assert!(head(&place, "").starts_with("  ! spin had not finished on GPU 0"));
    place.hiptracer("report").passes().printed(&["  over ", "  under "]);
    place.hiptracer("report --html page.html").passes();
    assert!(fs::read_to_string(place.path("page.html")).unwrap().contains("spin had not finished"));
}

#[test]
fn lost_events_head_the_report_and_the_host_is_not_blamed() {
    let place = Place::new();
    let kernels = "Kind,Agent_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        KERNEL_DISPATCH,1,k,1,2000,3000\nKERNEL_DISPATCH,1,k,2,9002000,9003000\n";
    let calls = "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp\n\
        HIP_RUNTIME_API,hipLaunchKernel,1,1,1,1000,1500\nHIP_RUNTIME_API,hipLaunchKernel,1,1,2,9001000,9001500\n";
    fs::write(place.path("1_kernel_trace.csv"), kernels).unwrap();
    fs::write(place.path("1_hip_api_trace.csv"), calls).unwrap();
    for name in ["whole.db", "lost.db"] {
        place.hiptracer(&format!("export 1_kernel_trace.csv 1_hip_api_trace.csv -f sqlite -o {name}")).passes();
    }
    place.db("lost.db").text("INSERT INTO raw_problems VALUES (0, 'lost', 'a queue was not seen', 2)");
    place.hiptracer("report whole.db").passes().printed(&["host busy", "[host-busy]"]);
    let text = place.hiptracer("report lost.db").passes().stdout;
    assert!(head(&place, "lost.db").contains("a queue was not seen") && !text.contains("host"), "{text}");
    place.hiptracer("report lost.db --html page.html").passes().said(&["a queue was not seen"]);
    let diff = place.hiptracer("diff whole.db lost.db").fails(1, &["a queue was not seen"]);
    diff.printed(&["INCONCLUSIVE"]);
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_folders_give_the_sums_over_their_rows() {
    let place = Place::new();
    let samples = PathBuf::from(std::env::var_os("HIPTRACER_SAMPLES").unwrap());
    for (folder, count, total_ns, target) in [
        ("rocprofv3/csv-with-agents", 70, 100_263_874, true),
        ("rocprof-compute/MI300A", 3, 21_192, true),
        ("rocprof/counters-vcopy-MI200", 3, 52_320, false),
    ] {
        let found = report(&place, samples.join(folder).to_str().unwrap());
        let sum = |rows: &str, field: &str| -> u64 {
            found[rows].as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum()
        };
        let sums = ["count", "total_ns"].map(|field| sum("kernels", field) + sum("copies", field));
        assert_eq!(sums, [count, total_ns], "{folder}");
        assert_eq!(found["processes"].as_array().unwrap().len(), 1);
        assert_eq!((found["devices"][0]["target"].is_string(), &found["problems"]), (target, &json!([])));
        let counters = found["counters"].as_array().unwrap().iter().flat_map(|it| it["counters"].as_array().unwrap());
        assert_eq!(counters.map(|it| it["name"].as_str().unwrap()).find(|name| name.contains("_ID_")), None);
    }
}

#[test]
fn the_first_copy_does_not_include_the_set_up_of_the_device() {
    let db = Place::new().capture("trace --hsa", "windows.hip", "keeps_its_error");
    let loads = "Events WHERE Name = 'hsa_executable_load_agent_code_object'";
    let inside = format!("Copies c WHERE EXISTS (SELECT * FROM {loads} AND StartNs BETWEEN c.StartNs AND c.EndNs)");
    assert_eq!([db.count("Copies"), db.count(loads).min(1), db.count(&inside)], [2, 1, 0]);
}
