//! The converter.

use std::fs;
use std::path::PathBuf;

use hiptracer_formats::CaptureWriter;
use hiptracer_formats::rtg::timeline::{self, Options};
use hiptracer_testkit::Perfetto;

use crate::common::{self, Folder};
use crate::{LINES, PROFILE, Printed, events, print};

pub const STRACE: &str = "\
1555950992.253210 fclose(0x7f <unfinished ...>
1555950992.253296 write(1, \"a = b\\n\", 6)       = 6 <0.000067>
1555950992.253390 <... fclose resumed> )         = 0 <0.000176>
1555950992.253415 <... lost resumed> )           = 0 <0.000001>
[pid  31] 1555950992.253523 open(\"x\") = -1 ENOENT (No such file) <0.000029>
";

/// The JSON and what was printed, with the flags of these letters.
pub fn convert(files: &[PathBuf], flags: &str) -> (String, Printed) {
    let [flows, gaps, kernel_names, by_process, verbose, workgroups] =
        b"fgkpvw".map(|flag| flags.contains(flag as char));
    let options = Options { flows, gaps, kernel_names, by_process, verbose, workgroups };
    let folder = Folder::new();
    let printed = print(files, |traces, log, tell| timeline::convert(traces, options, &folder.path("out"), log, tell));
    (fs::read_to_string(folder.path("out")).unwrap(), printed.unwrap())
}

fn of_text(text: impl AsRef<[u8]>, flags: &str) -> (String, Printed) {
    convert(&[Folder::new().file("trace", text)], flags)
}

fn open(json: &str) -> Perfetto {
    Perfetto::open(&Folder::new().file("out.json", json))
}

#[track_caller]
fn has_lines(text: &str, lines: &str) {
    lines.lines().for_each(|line| assert!(text.lines().any(|own| own == line), "{line}\nis not in\n{text}"));
}

#[test]
fn each_kind_of_line_has_its_event_and_its_count() {
    let (json, printed) = of_text(LINES, "");
    has_lines(
        &json,
        r#"{"name":"hsa_agent_get_info", "ph":"X", "ts":1.0, "dur":0.152, "pid":1, "tid":100001, "args":{"params":"(agent_94, 17, \"a (b)\")"}},
{"name":"_Z3addPf.kd", "ph":"X", "ts":2.1, "dur":1, "pid":1, "tid":100001},
{"name":"hipLaunchKernel", "ph":"X", "ts":2.0, "dur":1.5, "pid":2, "tid":10000001, "args":{"name":"_Z3addPf","params":"f=0x1, list= [2]"}},
{"name":"_Z3addPf.kd", "ph":"X", "ts":5.0, "dur":1.01, "pid":0, "tid":1},
{"name":"barrier", "ph":"X", "ts":6.01, "dur":0.1, "pid":0, "tid":1, "args":{"dep1":"11","dep2":"0","dep3":"0","dep4":"0","dep5":"9"}},
{"name":"barrier", "ph":"X", "ts":6.2, "dur":0.1, "pid":0, "tid":2, "args":{"dep":"12"}},
{"name":"me @ home", "ph":"i", "ts":34.0, "pid":2, "tid":10000001},
{"name":"thread_name", "ph":"M", "pid":0, "tid":0, "args":{"name":"0.copy"}},
{"name":"thread_name", "ph":"M", "pid":1, "tid":100001, "args":{"name":"140000000000001"}},"#,
    );
    has_lines(&printed.text, "    total skipped lines: 0\n  host vendor hsa lines: 1\n            roctx lines: 2");
    assert_eq!((open(&json).text("SELECT count(*) FROM slice"), &*printed.problems), ("12".into(), ""));
}

#[test]
fn launches_take_their_kernels_names_and_workgroups_are_listed() {
    let larger: String = LINES.replace("{64,2,1}", "{1024,1,1}");
    let (json, printed) = of_text([&larger, LINES, LINES, "so long\n"].concat(), "kvw");
    assert!(
        json.contains(r#"{"name":"_Z3addPf", "ph":"X", "ts":2.0, "dur":1.5, "pid":2, "tid":10000001, "args":{"params"#)
    );
    assert!(printed.text.starts_with("unparsed line: so long\n    total skipped lines: 1\n"));
    assert!(printed.text.ends_with(": 0\n128 ('64', '2', '1') _Z3addPf.kd\n1024 ('1024', '1', '1') _Z3addPf.kd\n"));
    assert!(of_text(PROFILE, "w").1.problems.contains("RTG_HSA_HOST_DISPATCH=1"));
}

#[test]
fn arrows_stay_within_their_process_and_end_at_their_packet() {
    let folder = Folder::new();
    let files: [PathBuf; 2] = [folder.file("a", LINES), folder.file("b", LINES.replace("pid:7", "pid:10"))];
    let (json, _) = convert(&files, "fp");
    let arrows: &str = "WITH s AS (SELECT slice.id, ts, pid FROM slice JOIN thread_track t ON t.id = track_id
        JOIN thread USING (utid) JOIN process USING (upid))
        SELECT a.pid, a.ts, b.pid, b.ts FROM flow JOIN s a ON a.id = slice_out JOIN s b ON b.id = slice_in ORDER BY 1, 2";
    let expected = |pid: u32| format!("{pid}|2100|{pid}|5000\n{pid}|3600|{pid}|6010\n{pid}|4700|{pid}|6200");
    assert_eq!(open(&json).text(arrows), [7, 10].map(expected).join("\n"));
    has_lines(
        &json,
        r#"{"name":"process_name", "ph":"M", "pid":10, "args":{"name":"Process 10"}},
{"name":"thread_name", "ph":"M", "pid":10, "tid":1002, "args":{"name":"GPU 1.1"}},
{"name":"thread_name", "ph":"M", "pid":10, "tid":10000002, "args":{"name":"HIP 10.140000000000001"}},"#,
    );
}

#[test]
fn the_copies_of_a_containers_first_process_have_their_own_row() {
    let (json, _) = of_text(LINES.replace("pid:7", "pid:1").replace("start:31010", "start:5500"), "p");
    let row: &str = "SELECT t.name FROM slice s JOIN thread_track k ON k.id = track_id JOIN thread t USING (utid)";
    assert_eq!(open(&json).text(&format!("{row} WHERE s.name = 'copy'")), "GPU 0.copy");
}

#[test]
fn gaps_lie_between_kernels_and_copies() {
    let more: &str =
        "profile: kernel; in; 1 us; 1081000; 1082000; #0.2.1;\nprofile: kernel; tie; 1 us; 1080000; 1081000; #0.3.1;\n";
    let (json, printed) = of_text([PROFILE, more].concat(), "g");
    has_lines(
        &json,
        r#"{"name":"a; b", "ph":"X", "ts":1005.0, "dur":10.0, "pid":-1, "tid":1, "args":{"seqNum":1}},
{"name":"DeviceToHost", "ph":"X", "ts":1200.0, "dur":800.0, "pid":-2, "tid":0, "args":{"seqNum":1, "extra":"8 bytes; 0.0 MB; 0.0 GB/s;"}},
{"name":"process_name", "ph":"M", "pid":-1001, "args":{"name":"GAP GPU 0"}},
{"name":"gap100", "ph":"X", "ts":1016.0, "dur":64.0, "pid":-1001, "tid":0}"#,
    );
    has_lines(&printed.text, "       duplicate gap ts: 1\n      wrapped gap event: 1\n         okay gap event: 3");
    assert_eq!(open(&json).text("SELECT count(*), sum(name GLOB 'gap*') FROM slice"), "9|1");
    has_lines(&of_text(LINES, "g").0, r#"{"name":"gap50", "ph":"X", "ts":6.01, "dur":25.0, "pid":-1001, "tid":0}"#);
}

#[test]
fn strace_calls_are_joined_across_their_interruptions() {
    let (json, printed) = of_text(STRACE, "");
    has_lines(
        &json,
        r#"{"name":"write", "ph":"X", "ts":1555950992253296.0, "dur":67.0, "pid":-2000, "args":{"name":"write(1, \"a = b\\n\", 6)"}},
{"name":"fclose", "ph":"X", "ts":1555950992253210.0, "dur":176.0, "pid":-2000, "args":{"name":"fclose(0x7f)"}},
{"name":"open", "ph":"X", "ts":1555950992253523.0, "dur":29.0, "pid":-2000, "tid":31, "args":{"name":"open(\"x\")"}},"#,
    );
    has_lines(&printed.text, "    total skipped lines: 1\n   resumed strace lines: 1\n  complete strace lines: 2");
    assert_eq!(open(&json).text("SELECT count(*) FROM slice"), "3");
    assert_eq!(common::read(&Folder::new().file("trace", STRACE)).unwrap().len(), 3);
}

#[test]
fn a_capture_shows_every_slice_with_its_raw_times_and_its_text() {
    let folder = Folder::new();
    let (json, printed) = convert(&[folder.write("run.db", CaptureWriter::create, &common::plain_run())], "");
    let mut perfetto: Perfetto = open(&json);
    let kernels: &str = "SELECT ts % 1000, dur FROM slice WHERE name GLOB 'k<*' OR name GLOB 'add*' ORDER BY 1";
    assert_eq!(perfetto.text(kernels), "300|100\n397|103\n410|10");
    assert_eq!(perfetto.text("SELECT count(*) FROM slice"), "15");
    assert_eq!(perfetto.text("SELECT DISTINCT name FROM slice WHERE name GLOB '=*'"), common::ODD);
    assert!(printed.problems.contains("kind: Lost, count: 3"));
}

#[test]
fn odd_bytes_in_a_file_stay_text() {
    let (json, _) = of_text(b"RTX: pid:1 tid:2 =\"q\" \\ \x01 </script> \xff \xc3\xa9 @5 +1\n", "");
    assert_eq!(events(&json)[0]["name"], "=\"q\" \\ \x01 </script> \\xff \u{e9}");
}

#[test]
fn a_text_with_no_line_of_a_trace_is_refused() {
    let folder = Folder::new();
    let convert = |traces: &_, log: &mut Vec<u8>, tell: &dyn Fn(&hiptracer_model::timeline::Problem)| {
        timeline::convert(traces, Options::default(), &folder.path("out"), log, tell)
    };
    let error: String = print(&[folder.file("notes", "hello\n")], convert).err().unwrap().to_string();
    assert!(error.contains("notes: no line is one of a trace") && !folder.path("out").exists(), "{error}");
}
