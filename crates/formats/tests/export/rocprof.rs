//! rocprof's results as we write them: opened by their real readers, and read back.

use std::fs;
use std::path::PathBuf;

use hiptracer_formats::Source;
use hiptracer_formats::rocprof::{DispatchFilter, Options, Writer};
use hiptracer_model::timeline::*;
use hiptracer_model::{Device, Direction};
use hiptracer_testkit::Perfetto;
use serde_json::Value;

use crate::common::*;

/// Writes `BASE.*`, and gives the base.
pub fn write(folder: &Folder, base: &str, options: Options, events: &[Event]) -> PathBuf {
    folder.write(base, |base| Writer::create(base, options), events)
}

pub fn convert(from: &[PathBuf], base: PathBuf, options: Options) -> PathBuf {
    let mut writer = Writer::create(&base, options).unwrap();
    Source::open(from).unwrap().read(&mut writer).unwrap();
    writer.finish().unwrap();
    base
}

pub fn text(base: &std::path::Path, ending: &str) -> String {
    fs::read_to_string(base.with_extension(ending)).unwrap()
}

pub fn json_events(base: &std::path::Path) -> Vec<Value> {
    serde_json::from_str::<Value>(&text(base, "json")).unwrap()["traceEvents"].as_array().unwrap().clone()
}

/// As `--hsa-trace` has them.
pub fn hsa_level() -> Options {
    Options { calls: vec![(Domain::Hsa, Vec::new())], operations: false, descriptor_names: true, ..Options::default() }
}

fn stretched(mut event: Event<'static>) -> Event<'static> {
    let stretch = |time: &mut u64| *time = T + (*time - T) * 700;
    match &mut event {
        Event::Call(Call { start, end, .. }) | Event::Marker(Marker { start, end, .. }) => {
            end.iter_mut().chain([start]).for_each(stretch)
        }
        Event::Work(Work { span: Some(span), .. }) => [&mut span.start, &mut span.end].into_iter().for_each(stretch),
        _ => {}
    }
    event
}

#[test]
fn perfetto_shows_every_slice_and_arrow_whether_they_overlap_tie_or_nest() {
    // In the first, everything falls within one microsecond.
    for (events, is_spread) in [(whole_run(), false), (whole_run().into_iter().map(stretched).collect(), true)] {
        let folder = Folder::new();
        let base: PathBuf = write(&folder, "r", Options::default(), &events);
        let mut perfetto = Perfetto::open(&base.with_extension("json"));
        let times: &str = "SELECT EXTRACT_ARG(arg_set_id, 'args.BeginNs') FROM slice ORDER BY 1";
        let tables = ["HIP", "HSA", "KFD", "OPS", "COPY", "rocTX"]
            .map(|name| format!("SELECT BeginNs FROM {name} WHERE BeginNs"));
        assert_eq!(
            perfetto.text(times),
            sqlite3(&base.with_extension("db"), &(tables.join(" UNION ALL ") + " ORDER BY 1"))
        );
        assert_eq!(perfetto.text("SELECT count(*) FROM slice"), "18");
        let arrows: &str = "SELECT o.name, count(*) FROM flow JOIN slice o ON o.id = slice_out
            JOIN slice i ON i.id = slice_in GROUP BY 1 ORDER BY 1";
        assert_eq!(perfetto.text("SELECT count(*) FROM flow"), "4");
        assert!(!is_spread || perfetto.text(arrows) == "hipGraphLaunch|3\nhipMemcpy|1");
        assert_eq!(perfetto.text("SELECT DISTINCT name FROM slice WHERE name GLOB '=*'"), ODD);
    }
}

#[test]
fn the_tables_and_statistics_hold_the_run() {
    let folder = Folder::new();
    let base: PathBuf = write(&folder, "r", Options::default(), &plain_run());
    let sql = |sql: &str| sqlite3(&base.with_extension("db"), sql);
    let launched: &str = r#"SELECT o.BeginNs % 1000, o.DurationNs, "dev-id", "roctx-range", h.Name FROM OPS o
        JOIN HIP h USING ("Index") WHERE o.Name = 'add(float*)'"#;
    assert_eq!(sql(launched), "300|100|1|step|hipGraphLaunch");
    assert_eq!(sql("SELECT args FROM HIP WHERE Name = 'hipMalloc'"), "( ptr(0x10) size(64))");
    assert_eq!(
        sql("SELECT Name, EndNs - BeginNs, __lane FROM rocTX WHERE Name IN ('now', 'step')"),
        "step|120|8\nnow|1|8"
    );
    let copies: &str = "\"CopyDeviceToHost\",1,40,40,80.0\n\"FillBuffer\",1,10,10,20.0\n";
    assert!(text(&base, "copy_stats.csv").ends_with(&format!("\"Percentage\"\n{copies}")));
    let statistics: String = text(&base, "stats.csv");
    assert!(
        LONG.iter().all(|name| statistics.contains(&format!("\"{name}\",1,"))) && statistics.contains("\n\"'=1+\"\"q")
    );
    let row: String =
        format!("0,\"add(float*)\",1,3,0,7,8,1024,64,512,4,8,0,16,64,\"0x0\",None,None,16,None,{}", T + 300);
    assert!(text(&base, "csv").contains(&row), "{}", text(&base, "csv"));
}

#[test]
fn each_file_is_read_back_to_the_same_results() {
    let folder = Folder::new();
    let events: Vec<Event> = plain_run().into_iter().map(stretched).collect();
    let base: PathBuf = write(&folder, "r", Options::default(), &events);
    for ending in ["db", "json"] {
        let again: PathBuf = convert(&[base.with_extension(ending)], folder.path("again"), Options::default());
        for file in ["stats.csv", "hip_stats.csv", "hsa_stats.csv", "kfd_stats.csv", "copy_stats.csv"] {
            assert_eq!(text(&again, file), text(&base, file), "{file} from {ending}");
        }
        let linked: &str = r#"SELECT o.Name, h.Name, o.__lane FROM OPS o JOIN HIP h USING ("Index") ORDER BY 1;
            SELECT * FROM rocTX"#;
        assert_eq!(sqlite3(&again.with_extension("db"), linked), sqlite3(&base.with_extension("db"), linked));
    }
    let again: PathBuf = convert(&[base.with_extension("csv")], folder.path("again"), Options::default());
    assert_eq!(text(&again, "csv"), text(&base, "csv").replace(",64,\"0x0\"", ",None,\"0x0\""));
}

#[test]
fn a_folder_s_run_is_read_once_from_its_fullest_file() {
    let folder = Folder::new();
    let base: PathBuf = write(&folder, "results", Options::default(), &plain_run());
    assert_eq!(read(folder.0.path()).unwrap(), read(&base.with_extension("db")).unwrap());
    let error: String = read(&base.with_extension("stats.csv")).unwrap_err().to_string();
    assert!(error.contains("only rocprof's totals") && error.contains("results.db"), "{error}");
}

#[test]
fn empty_kernel_only_and_copy_only_runs_are_valid() {
    let only_kernel = [Event::Work(work(None, span(0, 5), WorkKind::Kernel(kernel(1, "k"))))];
    let only_copy = [Event::Work(work(None, span(0, 5), copy(Direction::HostToDevice, 24)))];
    for events in [&[][..], &only_kernel, &only_copy] {
        for (options, is_opened) in [(Options::default(), true), (hsa_level(), false)] {
            let folder = Folder::new();
            let base: PathBuf = write(&folder, "r", options, events);
            assert_eq!(json_events(&base).iter().filter(|event| event["ph"] == "X").count(), events.len());
            assert_eq!(sqlite3(&base.with_extension("db"), "PRAGMA integrity_check"), "ok");
            for ending in ["db", "json"] {
                assert_eq!(read(&base.with_extension(ending)).unwrap().len(), events.len());
            }
            assert_eq!(read(&base.with_extension("csv")).unwrap().len(), usize::from(events == only_kernel));
            if is_opened {
                let slices: String = Perfetto::open(&base.with_extension("json")).text("SELECT count(*) FROM slice");
                assert_eq!(slices, events.len().to_string());
            }
        }
    }
}

#[test]
fn a_range_counts_the_named_kernel_and_rows_keep_their_numbers() {
    let folder = Folder::new();
    let filter =
        DispatchFilter { range: Some(0..1), devices: vec![Device(1)], kernels: vec!["A>".into()], jobs: Vec::new() };
    let options = Options { filter, statistics: false, timestamps: false, ..hsa_level() };
    let table: String = text(&write(&folder, "r", options, &plain_run()), "csv");
    assert!(table.starts_with("Index,KernelName,gpu-id,") && table.contains(",SQ_WAVES\n2,\"k<k<"), "{table:.400}");
    assert!(table.ends_with("A>.kd\",1,3,2,7,8,1024,64,None,None,None,None,None,64,0x0,None,None,None\n"));
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 1);
}

#[test]
fn raw_files_give_the_same_results() {
    let is_plain = |event: &Event| !format!("{event:?}").contains("</script>");
    let events: Vec<Event> = plain_run().into_iter().filter(is_plain).collect();
    for options in [Options::default(), hsa_level()] {
        let folder = Folder::new();
        let raw = Folder::new();
        let base = write(&folder, "r", Options { raw_folder: Some(raw.0.path().into()), ..options.clone() }, &events);
        assert!(raw.path("7_roctx_trace.txt").exists() && raw.path("roctx_trace.txt").exists());
        let again: PathBuf = convert(&[raw.0.path().into()], folder.path("again"), options);
        for file in ["stats.csv", "copy_stats.csv"] {
            assert_eq!(text(&again, file), text(&base, file));
        }
        let markers = |base: &PathBuf| sqlite3(&base.with_extension("db"), "SELECT * FROM rocTX");
        assert_eq!(markers(&again), markers(&base));
    }
}

/// Requires that a file, cut at each of these lengths, gives only whole events, and that any loss is told.
pub fn survives_cuts(bytes: &[u8], lengths: impl Iterator<Item = usize>, may_be_silent: impl Fn(&[u8]) -> bool) {
    let folder = Folder::new();
    let events = |bytes: &[u8]| fs::write(folder.path("cut"), bytes).map(|()| read(&folder.path("cut"))).unwrap();
    // What an operation takes from its call, and a range's end, may be what was cut off.
    let own_part = |event: &String| match event.split_once(" device: ") {
        Some((_, rest)) => {
            rest.split(" stream: ").next().unwrap().to_string()
                + rest.split(" span: ").nth(1).unwrap().split(" signal").next().unwrap()
        }
        None if event.starts_with("Marker") => event.split(" end: ").next().unwrap().into(),
        None => event.clone(),
    };
    let whole: Vec<String> = events(bytes).unwrap().iter().map(own_part).collect();
    let mut kept: usize = 0;
    for length in lengths {
        let Ok(found) = events(&bytes[..length]) else {
            assert_eq!(kept, 0, "refused at {length}");
            continue;
        };
        let (problems, found): (Vec<String>, Vec<String>) =
            found.into_iter().partition(|line| line.starts_with("Problem"));
        let is_told: bool = problems.iter().any(|problem| problem.contains("cut short"));
        assert!(is_told || found.len() == whole.len() || may_be_silent(&bytes[..length]), "silent at {length}");
        let is_doubted: bool = problems.iter().any(|problem| problem.contains("may be cut"));
        assert!(is_doubted || found.iter().all(|event| whole.contains(&own_part(event))), "at {length}: {found:#?}");
        assert!(found.len() >= kept, "fewer at {length}");
        kept = found.len();
    }
    assert!(kept > whole.len() / 2, "{kept} of {}", whole.len());
}

#[test]
fn results_cut_at_any_offset_keep_their_whole_rows() {
    let is_short = |event: &Event| !format!("{event:?}").contains("k<k<");
    let folder = Folder::new();
    let events: Vec<Event> = plain_run().into_iter().filter(is_short).collect();
    let base: PathBuf = write(&folder, "r", Options::default(), &events);
    for ending in ["json", "csv"] {
        let bytes: Vec<u8> = fs::read(base.with_extension(ending)).unwrap();
        let in_header = |cut: &[u8]| ending == "csv" && (cut.ends_with(b"\n") || !cut.contains(&b'\n'));
        survives_cuts(&bytes, 0..bytes.len(), in_header);
    }
    let calls: Vec<Event> = (0..600).map(|id| Event::Call(call(id, "hipFree", id * 10, id * 10 + 5))).collect();
    let bytes: Vec<u8> = fs::read(write(&folder, "r", Options::default(), &calls).with_extension("db")).unwrap();
    survives_cuts(&bytes, (0..bytes.len()).step_by(509), |_| false);
}

#[test]
fn runs_of_one_pid_stay_apart_and_unread_counters_are_named() {
    let folder = Folder::new();
    let elsewhere = Folder::new();
    for name in ["r", "r.1"] {
        write(&folder, name, Options::default(), &plain_run());
    }
    let capture: PathBuf = elsewhere.import(&[folder.path("")]);
    assert_eq!(sqlite3(&capture, "SELECT count(DISTINCT Pid) FROM Dispatches").trim(), "2");
    assert!(sqlite3(&capture, "SELECT Message FROM Problems").contains("counters of a rocprof database are not read"));
}
