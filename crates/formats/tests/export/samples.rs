//! Files that the other tools made on AMD hardware, from the folder that `HIPTRACER_SAMPLES` names.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::*;

const ROCPD: &str = "rocprofv3/ck-bmm-rocpd/28_results";

pub fn sample(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("HIPTRACER_SAMPLES").expect("HIPTRACER_SAMPLES names the samples")).join(name)
}

fn unpacked(folder: &Folder, name: &str) -> PathBuf {
    if !name.ends_with(".xz") {
        return sample(name);
    }
    fs::write(folder.path("sample"), Command::new("xz").arg("-dc").arg(sample(name)).output().unwrap().stdout).unwrap();
    folder.path("sample")
}

#[track_caller]
fn assert_answer(database: &Path, sql: &str, expected: &str) {
    let mut expected: Vec<String> = csv_rows(&sample(expected))[1..].iter().map(|row| row.join("|")).collect();
    let mut found: Vec<String> = sqlite3(database, sql).lines().map(String::from).collect();
    expected.sort();
    found.sort();
    assert!(!found.is_empty());
    assert_eq!(found, expected);
}

#[test]
#[ignore = "needs the samples"]
fn a_sample_rocpd_gives_its_own_summaries_from_our_capture_and_our_rocpd() {
    let folder = Folder::new();
    let capture: PathBuf = folder.import(&[unpacked(&folder, &format!("{ROCPD}.db.xz"))]);
    let ours: PathBuf = folder.convert(std::slice::from_ref(&capture), "ours.db", rocpd_writer);
    let kernels: &str = "SELECT KernelName AS Name, EndNs - StartNs AS Ns FROM Dispatches";
    for (view, rows) in
        [("top_kernels", kernels), ("top", &format!("{kernels} UNION ALL SELECT Name, EndNs - StartNs FROM Events"))]
    {
        let sql: String = format!(
            "WITH r AS ({rows}) SELECT Name, count(*), sum(Ns) / 1000.0, sum(Ns) / count(*) / 1000.0,
            sum(Ns) * 100.0 / (SELECT sum(Ns) FROM r) FROM r GROUP BY 1"
        );
        assert_answer(&capture, &sql, &format!("{ROCPD}.expected_{view}.csv"));
        assert_answer(&ours, &format!("SELECT * FROM {view}"), &format!("{ROCPD}.expected_{view}.csv"));
    }
    let launches: &str = "SELECT Name, Device, count(*) FROM Dispatches JOIN Events e ON e.Id = EventId GROUP BY 1, 2";
    assert_eq!(
        sqlite3(&capture, &format!("{launches}; SELECT * FROM Problems")),
        "hipLaunchKernel|0|150\nhipMemset|0|1"
    );
    let arguments: &str = "SELECT r.start, a.name, value FROM region_args a JOIN regions r USING (id) ORDER BY 1, 2";
    assert_eq!(sqlite3(&ours, arguments), sqlite3(&folder.path("sample"), arguments));
}

#[test]
#[ignore = "needs the samples"]
fn the_views_of_a_sample_rocpd_read_ours_as_our_own_do() {
    let folder = Folder::new();
    let theirs = unpacked(&folder, &format!("{ROCPD}.db.xz"));
    let ours = folder.write("ours.db", rocpd_writer, &whole_run());
    for view in sqlite3(&theirs, "SELECT name FROM sqlite_master WHERE type = 'view'").lines() {
        let columns: String = format!("SELECT lower(name) FROM pragma_table_info('{view}')");
        assert_eq!(sqlite3(&ours, &columns), sqlite3(&theirs, &columns), "{view}");
        // Theirs takes most of a symbol from a copy of rocprofiler's own record.
        if !view.starts_with("rocpd_") {
            let definition: String = sqlite3(&theirs, &format!("SELECT sql FROM sqlite_master WHERE name = '{view}'"));
            let query: String = format!(
                "SELECT {} FROM {view} ORDER BY 1",
                if view == "kernel_symbols" { "id, pid, display_name" } else { "*" }
            );
            let own: String = sqlite3(&ours, &query);
            assert_eq!(
                sqlite3(&ours, &format!("{}; {query}", definition.replacen("CREATE", "CREATE TEMP", 1))),
                own,
                "{view}"
            );
            assert_eq!(own.is_empty(), ["stream_args", "scratch_memory"].contains(&view), "{view}");
        }
    }
}

#[test]
#[ignore = "needs the samples"]
fn each_sample_rpd_gives_its_own_summaries() {
    let work: &str = "WITH r AS (
        SELECT coalesce(MangledName, KernelName) AS Name, Device, StartNs, EndNs, EndNs - StartNs AS Ns FROM Dispatches UNION ALL
        SELECT iif(Direction = 'Fill', 'FillBuffer', 'Copy' || Direction), Device, StartNs, EndNs, EndNs - StartNs FROM Copies)";
    for name in ["matmul/matmul_result.rpd", "matmul/matmul_result_large.rpd", "pytorch-raptor/mytrace.rpd.xz"] {
        let folder = Folder::new();
        let stem = name.split('.').next().unwrap();
        let capture: PathBuf = folder.import(&[unpacked(&folder, &format!("rpd/{name}"))]);
        let top: &str = "SELECT Name, count(*), sum(Ns) / 1000, sum(Ns) / count(*) / 1000, sum(Ns) * 100.0 / (SELECT sum(Ns) FROM r) FROM r GROUP BY 1";
        assert_answer(&capture, &format!("{work} {top}"), &format!("rpd/{stem}.expected_top.csv"));
        let busy: &str = "SELECT Device, sum(Ns), Wall, sum(Ns) * 1.0 / Wall FROM r, (SELECT max(EndNs) - min(StartNs) AS Wall FROM r) GROUP BY 1";
        assert_answer(&capture, &format!("{work} {busy}"), &format!("rpd/{stem}.expected_busy.csv"));
        assert_eq!(
            sqlite3(&capture, "SELECT count(*) FROM Dispatches WHERE EventId IS NULL OR GridX % WorkgroupX"),
            "0"
        );
    }
}

#[test]
#[ignore = "needs the samples"]
fn each_sample_csv_of_rocprofv3_gives_its_rows_and_times() {
    for (name, relation) in [
        ("hip_trace", "Events WHERE Domain = 'hip'"),
        ("rocpd-to-csv", "Events WHERE Domain = 'hip'"),
        ("hsa_api_trace", "Events WHERE Domain = 'hsa'"),
        ("marker_api_trace", "Markers"),
        ("kernel_trace", "Dispatches"),
        ("counter_collection", "Dispatches JOIN Counters ON DispatchId = Id AND Value = 16384"),
        ("memory_copy_trace", "Copies WHERE Device = 4"),
    ] {
        let folder = Folder::new();
        let file = sample(&format!("rocprofv3/doc-csv/{name}.csv"));
        let rows: Vec<Vec<String>> = csv_rows(&file);
        let start: usize = rows[0].iter().position(|name| name == "Start_Timestamp").unwrap();
        let mut times: Vec<String> = rows[1..].iter().map(|row| row[start..start + 2].join("|")).collect();
        times.sort();
        assert_eq!(
            sqlite3(&folder.import(&[file]), &format!("SELECT StartNs, EndNs FROM {relation} ORDER BY 1, 2")),
            times.join("\n"),
            "{name}"
        );
    }
    let ask = |name: &str, sql: &str| {
        sqlite3(&Folder::new().import(&[sample(&format!("rocprofv3/doc-csv/{name}.csv"))]), sql)
    };
    assert_eq!(
        ask(
            "kernel_names",
            "SELECT count(*), count(StartNs), sum(Value) FROM Dispatches JOIN Counters ON DispatchId = Id"
        ),
        "4|0|65536.0"
    );
    assert_eq!(
        ask("memory_allocation_trace", "SELECT Kind, sum(Bytes), count(EndNs) FROM Allocations"),
        "pinned|2048|2"
    );
    assert_eq!(ask("scratch_memory_trace", "SELECT Kind, Count FROM Problems"), "skipped|2");
}

#[test]
#[ignore = "needs the samples"]
fn the_sample_hiptracer_capture_answers_its_own_queries() {
    let folder = Folder::new();
    let theirs = sample("hiptracer/kripke/kripke.db");
    let ours: PathBuf = folder.import(std::slice::from_ref(&theirs));
    let sql: &str = "SELECT Id, EventType, Name, Rc, Stream FROM Events; SELECT * FROM EventMalloc ORDER BY 1;
        SELECT Id, Stream, Size, Kind FROM EventMemcpy;
        SELECT Id, Stream, NumX, NumY, NumZ, DimX, DimY, DimZ FROM EventLaunch";
    assert_eq!(sqlite3(&ours, sql), sqlite3(&theirs, sql));
    assert_eq!(
        sqlite3(&ours, "SELECT count(*), sum(Bytes) FROM Copies WHERE Direction = 'HostToDevice'"),
        "145|274029640"
    );
}
