//! Chrome's JSON and Perfetto's traces, as they are read.

use std::fs;
use std::path::PathBuf;

use hiptracer_formats::{CaptureWriter, chrome, perfetto};

use crate::common::*;

#[test]
fn our_own_exports_come_back() {
    let folder = Folder::new();
    let sql: &str = "
        SELECT KernelName, MangledName, EventId, Pid, Device, Queue, Stream, StartNs, EndNs, GridX, GridY, WorkgroupX, Vgprs,
            LdsBytes, ScratchBytes FROM Dispatches ORDER BY Id;
        SELECT Direction, Bytes, Engine, EventId, Device, StartNs, EndNs FROM Copies ORDER BY 1;
        SELECT Id, Name, Domain, Pid, Tid, StartNs, EndNs, Args FROM Events ORDER BY 1;
        SELECT Message, Tid, StartNs, EndNs FROM Markers ORDER BY 1; SELECT DispatchId, Name, Value FROM Counters ORDER BY 1;
        SELECT Pid, Device, Name, Target FROM Devices; SELECT * FROM Problems WHERE Kind = 'lost'";
    let expected: String = sqlite3(&folder.write("a.db", CaptureWriter::create, &plain_run()), sql);
    let json: PathBuf = folder.write("a.json", chrome::create, &plain_run());
    let pftrace: PathBuf = folder.write("a.pftrace", perfetto::create, &plain_run());
    assert!(perfetto::is_export(&fs::read(&pftrace).unwrap()) && !perfetto::is_export(&rocprofv3_trace()));
    for file in [json, pftrace] {
        assert_eq!(sqlite3(&folder.import(std::slice::from_ref(&file)), sql), expected, "{file:?}");
    }
}

#[test]
fn an_export_in_a_folder_is_read_only_if_nothing_fuller_is_there() {
    let folder = Folder::new();
    let elsewhere = Folder::new();
    let sql: &str =
        "SELECT count(*), (SELECT count(*) FROM Problems WHERE Message LIKE '%taken to repeat%') FROM Dispatches";
    let counts = || sqlite3(&elsewhere.import(&[folder.path("")]), sql);
    folder.write("a.json", chrome::create, &plain_run());
    assert_eq!(counts(), "4|0");
    folder.write("a.pftrace", perfetto::create, &plain_run());
    assert_eq!(counts(), "4|1");
    folder.write("a.db", CaptureWriter::create, &plain_run());
    assert_eq!(counts(), "4|2");
}

#[test]
fn any_chrome_trace_gives_its_calls_and_ranges() {
    let folder = Folder::new();
    let events: &str = r#"[{},
        {"ph": "B", "name": "outer", "pid": "1", "tid": "main", "ts": "1.5"},
        {"ph": "X", "name": "hipMalloc", "pid": 1, "tid": 2, "ts": 2, "dur": 1e0, "args": {"size": 8}},
        {"ph": "b", "name": "load", "cat": "io", "id": "0x1", "pid": 1, "tid": 2, "ts": 3},
        {"ph": "E", "pid": "1", "tid": "main", "ts": 9, "args": {"shape": [1, 2]}},
        {"ph": "e", "name": "load", "cat": "io", "id": "0x1", "pid": 1, "tid": 3, "ts": 12},
        {"ph": "C", "name": "heap", "pid": 1, "ts": 4, "args": {"bytes": 1}},
        {"ph": "B", "name": "open", "pid": 1, "tid": 2, "ts": 20}]"#;
    for text in [events.to_string(), format!("{{\"traceEvents\": {events}}}")] {
        fs::write(folder.path("t.json"), text).unwrap();
        let found: String = sqlite3(
            &folder.import(&[folder.path("t.json")]),
            "SELECT Name, StartNs, EndNs, Args FROM Events;
            SELECT Message, StartNs, EndNs, Json FROM Markers m LEFT JOIN Attributes ON MarkerId = m.Id;
            SELECT Kind, Count FROM Problems",
        );
        assert_eq!(
            found,
            "hipMalloc|2000|3000|{\"size\":8}\nouter|1500|9000|{\"shape\":[1, 2]}\nload|3000|12000|NULL\nopen|20000|NULL|NULL\n\
             skipped|1\nunmeasured|4"
        );
    }
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes: Vec<u8> = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    [varint(field << 3 | 2), varint(parts.concat().len() as u64), parts.concat()].concat()
}

fn text(field: u64, text: &str) -> Vec<u8> {
    message(field, &[text.into()])
}

fn packet(parts: &[Vec<u8>]) -> Vec<u8> {
    message(1, &[number(10, 2), parts.concat()])
}

/// A slice as rocprofv3 writes one, on track 6. Its arguments are `KEY=VALUE`, with spaces between.
fn slice(category: &str, name: &str, start: u64, end: u64, arguments: &str) -> Vec<u8> {
    let annotation = |argument: &str| {
        let (key, value) = argument.split_once('=').unwrap();
        message(4, &[text(10, key), value.parse().map_or_else(|_| text(6, value), |value| number(3, value))])
    };
    let arguments: Vec<u8> =
        format!("begin_ns={start} end_ns={end} {arguments}").split(' ').flat_map(annotation).collect();
    let begin: Vec<u8> = message(11, &[number(9, 1), number(11, 6), text(22, category), text(23, name), arguments]);
    [packet(&[number(8, start), begin]), packet(&[number(8, end), message(11, &[number(9, 2), number(11, 6)])])]
        .concat()
}

/// A trace with the categories and arguments that rocprofiler-sdk's `generatePerfetto.cpp` gives.
fn rocprofv3_trace() -> Vec<u8> {
    let kernel: &str =
        "agent=Agent-2 corr_id=9 queue=1 tid=31 LDS_Block_Size=512 VGPR_Count=8 workgroup_size=64 grid_size=640";
    let copy: &str = "src_agent=Agent-2 dst_agent=Agent-0 copy_bytes=4096 corr_id=10 tid=31 stream_ID=3";
    [
        packet(&[message(60, &[number(1, 5), message(3, &[number(1, 30), text(2, "./app"), text(2, "-n")])])]),
        packet(&[message(60, &[number(1, 6), number(5, 5), text(2, "STREAM [\" 0 \"] ")])]),
        slice("hip_api", "hipLaunchKernel", 100, 150, "tid=31 corr_id=9 ancestor_id=0"),
        slice("marker_api", "step", 90, 400, "tid=31 corr_id=8"),
        slice("kernel_dispatch", "add(float*) [clone .kd]", 200, 300, kernel),
        slice("memory_copy", "MEMORY_COPY_DEVICE_TO_HOST", 250, 390, copy),
        packet(&[message(35, &[message(1, &[number(18, 7)])])]),
    ]
    .concat()
}

#[test]
fn rocprofv3s_pftrace_gives_calls_kernels_copies_and_its_losses() {
    let folder = Folder::new();
    fs::write(folder.path("30_results.pftrace"), rocprofv3_trace()).unwrap();
    let found: String = sqlite3(
        &folder.import(&[folder.path("30_results.pftrace")]),
        "SELECT Pid, Command FROM Processes; SELECT Id, Name, Pid, Tid, StartNs, EndNs FROM Events;
        SELECT Message, Tid, StartNs, EndNs FROM Markers;
        SELECT substr(KernelName, 1, 11), EventId, Device, Queue, StartNs, EndNs, GridX, WorkgroupX, LdsBytes, Vgprs FROM Dispatches;
        SELECT Direction, Bytes, Device, Stream, StartNs, EndNs FROM Copies; SELECT Kind, Count FROM Problems",
    );
    assert_eq!(
        found,
        "30|./app -n\n9|hipLaunchKernel|30|31|100|150\nstep|31|90|400\nadd(float*)|9|2|1|200|300|640|64|512|8\n\
         DeviceToHost|4096|2|3|250|390\nlost|7"
    );
}

#[test]
fn a_pftrace_that_is_cut_or_damaged_says_so() {
    let folder = Folder::new();
    let whole: Vec<u8> = rocprofv3_trace();
    let read_as = |bytes: &[u8]| fs::write(folder.path("t"), bytes).map(|()| read(&folder.path("t"))).unwrap();
    let events: String = read_as(&whole[..whole.len() - 30]).unwrap().concat();
    assert!(events.contains("add(float*)") && events.contains("is cut short"), "{events}");
    let error: String = read_as(&[&whole[..], b"text"].concat()).unwrap_err().to_string();
    assert!(error.contains("packet 12 is damaged"), "{error}");
}
