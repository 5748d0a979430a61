//! Files as rocprof itself writes them, in its various releases.

use std::fs;
use std::path::PathBuf;

use hiptracer_formats::rocprof::Options;

use crate::common::*;
use crate::rocprof::{convert, json_events, survives_cuts, text};

const RAW: &str = "\
ROCTracer (pid=41):
5000000000 41:42 1:0:\"outer \"x\"\"
5000001000:5000005000 41:42 hipMemcpy(dst=0x10, src=0x20, sizeBytes=24, kind=1) :0
5000002000:5000003000 2:0 CopyHostToDevice:0:41
PASSED!
5000006000:5000009000 41:42 hipLaunchKernel(numBlocks={z=1, x=4}, stream=0x7f00) kernel=_Z7vecCopyPd :2
5000010000:5000020000 2:1 KernelExecution:2:41
5000020000:5000030000 2:1 ns::vecCopy(double*):2:41
5000009100:5000009200 41:42 hsa_amd_memory_async_copy(0x1, {handle=5}) = 0 :3
5000011000:5000012000 async-copy:3:41
5000009300:5000009400 41:42 hsaKmtGetClockCounters(<uint32_t 0x0>, ) = 0
5000009500 41:42 3:1:\"free\"
5000009600 41:42 2:0:\"\"
5000009700 41:43 4:1:\"\"
";

const KERNELS: &str = "\
dispatch[3], gpu-id(2), queue-id(0), pid(41), tid(42), grd(256), vgpr(8), fbar(0), sig(0x0), \
kernel-name(\"f(int) [clone .kd]\"), time(5000000000,5000000100,5000000350,5000000400)
  TCC_HIT[3] (17)
  L2CacheHit (12.5000000000)
";

fn converted(folder: &Folder, bytes: impl AsRef<[u8]>) -> PathBuf {
    fs::write(folder.path("in"), bytes).unwrap();
    convert(&[folder.path("in")], folder.path("out"), Options::default())
}

fn sql(base: &std::path::Path, sql: &str) -> String {
    sqlite3(&base.with_extension("db"), sql)
}

#[test]
fn raw_text_is_joined_however_it_was_saved() {
    let folder = Folder::new();
    let windows: String = format!("\u{feff}{}", RAW.replace('\n', " \r\n\r\n"));
    for variant in [RAW, RAW.trim_end(), &windows] {
        let base: PathBuf = converted(&folder, variant);
        let kernels: &str = r#"SELECT Name, tid, "stream-id", "roctx-range", "Index" FROM OPS"#;
        assert_eq!(sql(&base, kernels), "vecCopy(double*)|42|1|outer \"x\"|2\nns::vecCopy(double*)|42|1|outer \"x\"|2");
        assert_eq!(
            sql(&base, "SELECT Name, tid, DurationNs FROM COPY"),
            "CopyHostToDevice|42|1000\nasync-copy|42|1000"
        );
        let calls: &str = "SELECT args FROM HIP WHERE \"Index\" = 2 UNION ALL SELECT args FROM KFD";
        assert_eq!(
            sql(&base, calls),
            "( kernel(vecCopy(double*)) numBlocks({z(1) x(4}) stream(1))\n(<uint32_t 0x0>, ) = 0"
        );
        assert_eq!(sql(&base, "SELECT Name, EndNs - BeginNs, __lane FROM rocTX"), "free|200|0\nouter \"x\"|9600|42");
        assert_eq!(json_events(&base).iter().filter(|event| event["ph"] == "t").count(), 4);
        let events: String = read(&folder.path("in")).unwrap().concat();
        assert!(events.contains("bytes: Some(24)") && !events.contains("Problem"), "{events}");
    }
}

#[test]
fn raw_kernel_rows_have_their_counters() {
    let folder = Folder::new();
    let table: String = text(&converted(&folder, KERNELS), "csv");
    assert!(table.contains("\"obj\",\"TCC_HIT[3]\",\"L2CacheHit\",\"DispatchNs\""), "{table}");
    assert!(
        table.contains("\"f(int)\",2,0,0,41,42,256,") && table.contains(",17,12.5000000000,5000000000,5000000100,")
    );
}

#[test]
fn damaged_and_unmatched_lines_are_counted() {
    let folder = Folder::new();
    let extra = b"5000000000:5000000001 41:42 hipFree(ptr\n5000009800 41:42 2:0:\"\"\n5000009900 41:42 1:0:\"\xff\"\n";
    assert_eq!(
        sql(&converted(&folder, [RAW.as_bytes(), extra].concat()), "SELECT Name FROM rocTX WHERE EndNs IS NULL"),
        "\\xff"
    );
    let events: String = read(&folder.path("in")).unwrap().concat();
    for part in ["damaged records, from line 15", "ends ranges that it does not begin", "were not closed"] {
        assert!(events.contains(part), "{part}: {events}");
    }
}

#[test]
fn raw_text_cut_at_any_offset_keeps_its_whole_lines() {
    let is_between_records = |cut: &[u8]| {
        let rest: &str = &RAW[cut.len()..];
        cut.ends_with(b"\n") || rest.starts_with('\n') || "PASSED!".ends_with(rest.lines().next().unwrap())
    };
    // A marker that is cut at a quote of its own looks whole.
    let lengths =
        (0..RAW.len()).filter(|&length| !RAW[length..].starts_with("x\"\"") && !RAW[..length].ends_with("x\""));
    survives_cuts(RAW.as_bytes(), lengths, is_between_records);
}

#[test]
fn json_with_unescaped_quotes_is_read() {
    let json: &str = r#"{ "traceEvents":[{}
,{"args":{"name":"COPY"},"ph":"M","pid":1,"name":"process_name","sort_index":0}
,{"ph":"X","name":"say "tid":9, \d","pid":"0","tid":"42","ts":"5000","dur":"2",
  "args":{
    "BeginNs":"5000100",
    "EndNs":"5002200",
    "pid":"41",
    "tid":"42",
    "Name":"say "tid":9, \d"
  }
}
],
"otherData": {
  }
}"#;
    let folder = Folder::new();
    let base: PathBuf = converted(&folder, json);
    assert_eq!(sql(&base, "SELECT Name, EndNs, __lane FROM rocTX"), r#"say "tid":9, \d|5002200|42"#);
    // Another program may lay a valid one out anew.
    let base: PathBuf = converted(&folder, RAW);
    let anew = serde_json::json!({"traceEvents": json_events(&base)});
    let expected = read(&base.with_extension("json"));
    fs::write(folder.path("anew"), anew.to_string()).unwrap();
    assert_eq!(read(&folder.path("anew")).unwrap(), expected.unwrap());
}

#[test]
fn an_old_database_has_sections_in_place_of_pids() {
    let folder = Folder::new();
    let tables: &str = r#"
        CREATE TABLE HIP (BeginNs, EndNs, pid, tid, Name, args, "Index");
        CREATE TABLE OPS (BeginNs, EndNs, "dev-id", "queue-id", Name, pid, tid, "Index", "proc-id");
        CREATE TABLE rocTX (BeginNs, EndNs, pid, tid, Name, "Index");
        INSERT INTO HIP VALUES (1000, 3000, 2, 42, 'hipModuleLaunchKernel', '(kernel(k(int)) f(0x1))', 7);
        INSERT INTO OPS VALUES (4000, 9000, 0, 0, 'hcCommandKernel', 6, 0, 7, 41);
        INSERT INTO rocTX VALUES (500, 3500, 0, 42, '"phase"', 0);"#;
    sqlite3(&folder.path("old.db"), tables);
    let base: PathBuf = convert(&[folder.path("old.db")], folder.path("out"), Options::default());
    assert_eq!(sql(&base, r#"SELECT Name, tid, "roctx-range", DurationNs FROM OPS"#), "k(int)|42|phase|5000");

    let kernels: &str = r#"CREATE TABLE A ("Index", KernelName, "gpu-id", vgpr, fbar, SQ_WAVES, BeginNs, EndNs);
        INSERT INTO A VALUES (0, '"k.kd"', 1, 8, 0, 64, 100, 350)"#;
    sqlite3(&folder.path("older.db"), kernels);
    let base: PathBuf = convert(&[folder.path("older.db")], folder.path("out"), Options::default());
    assert_eq!(sql(&base, "SELECT KernelName, arch_vgpr, SQ_WAVES, DurationNs FROM KERN"), "\"k\"|8|64|250");
}

#[test]
fn a_spreadsheet_s_kernel_table_is_read_or_its_rounding_named() {
    let folder = Folder::new();
    let table = |end: &str| {
        format!("Run 3\r\nIndex;KernelName;gpu-id;Busy;Note;BeginNs;EndNs\r\n0;f(a, b);2;12,5;ok;1000;{end}\r\n")
    };
    assert_eq!(
        sql(&converted(&folder, table("1500")), "SELECT KernelName, Busy, DurationNs FROM KERN"),
        "\"f(a, b)\"|12.5|500"
    );
    fs::write(folder.path("in"), table("1,5E+15")).unwrap();
    assert!(read(&folder.path("in")).unwrap_err().to_string().contains("line 3 has \"1,5E+15\" for EndNs"));
}
