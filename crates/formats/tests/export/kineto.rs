//! PyTorch's traces, as they are read and written.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hiptracer_formats::{Source, kineto};
use hiptracer_model::timeline::Sink;
use serde_json::Value;

use crate::common::*;

const TRACE: &str = include_str!("fixtures/pytorch.json");
/// The trace's `ts` count from here.
const START: u64 = 7_000_000_000_000_000;

fn save(folder: &Folder, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
    fs::write(folder.path(name), bytes).unwrap();
    folder.path(name)
}

fn writer(path: &Path) -> io::Result<kineto::Writer> {
    Ok(kineto::Writer::new(path, |_| {}))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_kind_of_event_is_read_to_the_nanosecond() {
    let folder = Folder::new();
    let capture: PathBuf = folder.import(&[save(&folder, "trace.json", TRACE)]);
    let ask = |sql: &str| sqlite3(&capture, &sql.replace("TIMES", &format!("StartNs - {START}, EndNs - StartNs")));
    assert_eq!(ask("SELECT * FROM Processes"), "40|NULL|1|python3");
    assert_eq!(ask("SELECT * FROM Devices"), "40|2|AMD Instinct MI300X|gfx942|304");
    assert_eq!(ask("SELECT OriginWallNs - OriginNs FROM Capture"), "1700000000000000000");
    assert_eq!(
        ask("SELECT KernelName, EventId, Pid, Stream, TIMES, GridX, GridY, WorkgroupX FROM Dispatches"),
        "gemm|5|40|0|20007|10003|512|1|256\nncclDevKernel_Generic|6|40|4|60000|5000|256|2|64\n\
         orphan()|NULL|40|0|1000|1500|NULL|NULL|8"
    );
    assert_eq!(
        ask("SELECT Direction, Bytes, EventId, TIMES FROM Copies"),
        "HostToDevice|24|7|80000|0\nFill|4|NULL|85000|1000"
    );
    assert_eq!(
        ask("SELECT Domain, Name, Pid, TIMES FROM Events WHERE Domain != 'hip'"),
        "python|threading.py(10): run|40|1|90000\nother|aten::mm|40|10123|20001\nother|[memory]|40|11000|0"
    );
    let shapes: &str = r#"SELECT KernelName, json_extract(op.Args, '$."Input Dims"', '$."Input type"[0]')
        FROM Dispatches d JOIN Attributes a ON DispatchId = d.Id JOIN Events launch ON launch.Id = EventId
        JOIN Events op ON op.Domain = 'other'
            AND json_extract(op.Args, '$."External id"') = json_extract(launch.Args, '$."External id"')"#;
    assert_eq!(ask(shapes), r#"gemm|[[[2,3],[3,4]],"long int"]"#);
    let attributes: &str = r#"SELECT DispatchId, MarkerId,
        json_extract(Json, '$."Collective name"', '$.Seq', '$."Input Dims"', '$.distributedInfo.world_size') AS found
        FROM Attributes WHERE found != '[null,null,null,null]'"#;
    assert_eq!(
        ask(attributes),
        "NULL|1|[null,null,[[8]],null]\n2|NULL|[\"allreduce\",9,null,null]\nNULL|NULL|[null,null,null,2]"
    );
    assert_eq!(
        ask("SELECT Message, Tid, TIMES FROM Markers; SELECT * FROM Problems"),
        "nccl:all_reduce|41|50000|10000"
    );
}

#[test]
fn a_capture_and_an_export_lose_nothing() {
    let folder = Folder::new();
    let trace: PathBuf = save(&folder, "trace.json", TRACE);
    let capture: PathBuf = folder.import(std::slice::from_ref(&trace));
    // A capture also knows the thread of each launch, and keeps a missing launch's id only among the attributes.
    let events = |path: &Path| {
        let mut events: Vec<String> = read(path).unwrap();
        for event in &mut events {
            *event = event.replace("tid: Some(Tid(41))", "tid: None").replace("Some(EventId(3))", "None");
        }
        events.sort();
        events
    };
    assert_eq!(events(&capture), events(&trace));

    let parse = |text: &str| {
        serde_json::from_str::<Value>(&text.replace(": inf", ": null").replace("_Z6orphanv", "orphan()")).unwrap()
    };
    let written: PathBuf = folder.convert(&[capture], "out.json", writer);
    let before: Value = parse(TRACE);
    let after: Value = parse(&fs::read_to_string(&written).unwrap());
    for key in ["deviceProperties", "distributedInfo", "baseTimeNanoseconds"] {
        assert_eq!(before[key], after[key]);
    }
    let is_kept = |event: &&Value| !["Trace", "gpu_user_annotation", ""].contains(&event["cat"].as_str().unwrap_or(""));
    for event in before["traceEvents"].as_array().unwrap().iter().filter(is_kept) {
        let is_twin = |other: &&Value| {
            ["ph", "cat", "name", "tid"].iter().all(|&key| other[key] == event[key])
                && ["ts", "dur"].iter().all(|&key| other[key].as_f64() == event[key].as_f64())
        };
        let twin: &Value =
            after["traceEvents"].as_array().unwrap().iter().find(is_twin).unwrap_or_else(|| panic!("{event}"));
        for (key, value) in event["args"].as_object().into_iter().flatten() {
            assert_eq!(&twin["args"][key], value, "{event}");
        }
    }
}

#[test]
fn a_file_gives_the_same_however_it_was_saved() {
    let folder = Folder::new();
    let expected: Vec<String> = read(&save(&folder, "trace.json", TRACE)).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{TRACE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; 5] = [
        gzip(TRACE),
        utf16,
        TRACE.replace('\n', "\r\n").into(),
        TRACE.replace('\n', "").into(),
        format!("\u{feff}{TRACE}").into(),
    ];
    for bytes in variants {
        assert_eq!(read(&save(&folder, "trace.json", bytes)).unwrap(), expected);
    }
}

#[test]
fn whole_numbers_may_have_a_point_or_quotes() {
    let folder = Folder::new();
    let sql: &str = "SELECT * FROM Processes; SELECT * FROM Devices; SELECT * FROM Dispatches; SELECT Tid FROM Events";
    let ask = |text: &str| sqlite3(&folder.import(&[save(&folder, "t.json", text)]), sql);
    for form in ["N.0", "\"N\""] {
        let respell = |text: String, number: &str| {
            text.replace(&format!(" {number},"), &format!(" {},", form.replace('N', number)))
        };
        assert_eq!(ask(&["1", "2", "5", "9", "40", "41", "64"].into_iter().fold(TRACE.into(), respell)), ask(TRACE));
    }
}

#[test]
fn what_cannot_be_read_is_told() {
    let folder = Folder::new();
    let ask = |text: &str| {
        let capture: PathBuf = folder.import(&[save(&folder, "t.json", text)]);
        let found: String = sqlite3(&capture, "SELECT count(*) FROM Dispatches; SELECT * FROM Problems");
        found.replace(&folder.path("").display().to_string(), "")
    };
    assert_eq!(ask(&TRACE[..TRACE.find("orphan").unwrap()]), "2\nlost|1|t.json is cut short");
    assert!(
        ask(&TRACE.replace("10.003", "\"soon\""))
            .starts_with("2\nlost|1|events of t.json cannot be read; the first is event 9: its ts")
    );
    assert!(
        ask(&TRACE.replace("aten::mm", "f({\"a\": 1})"))
            .starts_with("3\nlost|1|events of t.json cannot be read; the first is event 3")
    );
    assert_eq!(
        ask(&TRACE.replace("gpu_memset", "new")),
        "3\nskipped|1|PyTorch's events of the category \"new\" are not read"
    );
    let merged: String = TRACE.replace("\"hipMemcpyAsync\", \"pid\": 40", "\"hipMemcpyAsync\", \"pid\": \"[TP01] 50\"");
    assert!(read(&save(&folder, "t.json", merged)).unwrap_err().to_string().contains("merges the processes 40 and 50"));
}

#[test]
fn a_folder_of_ranks_is_read_and_written_with_a_process_for_each() {
    let folder = Folder::new();
    save(&folder, "job/a.pt.trace.json.gz", gzip(&TRACE.replace("\"rank\": 1", "\"rank\": 0")));
    save(&folder, "job/b.pt.trace.json", TRACE);
    let job: [PathBuf; 1] = [folder.path("job")];
    let sql: &str = "SELECT Rank, count(*), sum(EndNs - StartNs), count(EventId) FROM Dispatches JOIN Processes USING (Pid) GROUP BY 1";
    let expected: &str = "0|3|16503|2\n1|3|16503|2";
    assert_eq!(sqlite3(&folder.import(&job), sql), expected);

    // An export that lies in the folder repeats the ranks, and is not counted again.
    let export: PathBuf = folder.convert(&job, "job/out", writer);
    assert!(export.join("rank-0.pt.trace.json").exists() && export.join("rank-1.pt.trace.json").exists());
    assert_eq!(sqlite3(&folder.import(&[export]), sql), expected);
    assert_eq!(sqlite3(&folder.import(&job), sql), expected);

    let mut one_file: kineto::Writer = writer(&folder.path("one.json")).unwrap();
    Source::open(&job).unwrap().read(&mut one_file).unwrap();
    assert!(one_file.finish().unwrap_err().to_string().contains("there are 2; name a folder"));
}

#[test]
fn a_folder_counts_each_file_once_and_tells_what_it_leaves_out() {
    let folder = Folder::new();
    save(&folder, "job/run/a.json", TRACE);
    save(&folder, "job/run/a.json.gz", gzip(TRACE));
    save(&folder, "job/run/b.pt.trace.json", "");
    save(&folder, "job/run/c.json.xz", b"\xfd7zXZ");
    save(&folder, "job/run/1/2/3/d.json", TRACE);
    for (target, link) in [("run", "job/latest"), (".", "job/self")] {
        std::os::unix::fs::symlink(target, folder.path(link)).unwrap();
    }
    let sql: &str = "SELECT count(*) FROM Dispatches; SELECT Kind, count(*) FROM Problems GROUP BY 1";
    assert_eq!(sqlite3(&folder.import(&[folder.path("job")]), sql), "3\nlost|2\nskipped|2");
    assert!(read(&save(&folder, "two.json", TRACE.repeat(2))).unwrap_err().to_string().contains("a second document"));
}

#[test]
fn losses_and_python_frames_survive_an_export() {
    let folder = Folder::new();
    let cut: [PathBuf; 1] = [save(&folder, "cut.json", &TRACE[..TRACE.find("orphan").unwrap()])];
    let exports: [PathBuf; 2] =
        [folder.convert(&cut, "out.json", writer), folder.convert(&cut, "out.db", rocpd_writer)];
    for export in &exports {
        let events: String = read(export).unwrap().concat();
        assert!(events.contains("cut.json is cut short") && events.contains("domain: Python"), "{events}");
    }
    assert!(hiptracer_formats::RocpdWriter::wrote(&hiptracer_formats::Input::open(&exports[1]).unwrap()));
}

#[test]
fn any_run_keeps_its_times_and_its_texts() {
    let folder = Folder::new();
    let sql: &str = "SELECT KernelName, StartNs, EndNs, GridX, Device, EventId FROM Dispatches ORDER BY 1;
        SELECT Direction, Bytes, StartNs, EndNs, EventId FROM Copies ORDER BY 1;
        SELECT Name, Domain, StartNs, EndNs FROM Events ORDER BY 1; SELECT Message, StartNs, EndNs FROM Markers ORDER BY 1";
    let expected: String = sqlite3(&folder.write("a.db", hiptracer_formats::CaptureWriter::create, &plain_run()), sql);
    assert_eq!(sqlite3(&folder.import(&[folder.write("a.json.gz", writer, &plain_run())]), sql), expected);
    for events in partial_runs().into_iter().chain([whole_run()]) {
        read(&folder.write("all", writer, &events)).unwrap();
    }
}
