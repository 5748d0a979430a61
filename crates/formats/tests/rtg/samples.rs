//! What the original tools made of traces with real names and times. `HIPTRACER_SAMPLES` names their folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hiptracer_formats::Source;
use hiptracer_formats::rtg::rpt::Options;
use hiptracer_formats::rtg::{Export, Style};
use hiptracer_model::timeline::Sink;
use hiptracer_testkit::Perfetto;
use serde_json::Value;

use crate::common::Folder;
use crate::rpt::{points, report};
use crate::timeline::convert;

/// Each folder, its trace, and how many of its kernels start before the one before them has ended.
const SAMPLES: [(&str, &str, usize); 2] =
    [("derived-matrix-transpose", "rtg_trace.txt.35231", 0), ("derived-pytorch", "rtg_trace.txt.1560", 2)];

fn sample(folder: &str, name: &str) -> String {
    let samples: PathBuf = std::env::var_os("HIPTRACER_SAMPLES").expect("set HIPTRACER_SAMPLES").into();
    let path: PathBuf = samples.join("rtg").join(folder).join(name);
    let unpack = || hiptracer_testkit::succeed(Command::new("xz").arg("-dc").arg(format!("{}.xz", path.display())));
    fs::read_to_string(&path).unwrap_or_else(|_| unpack())
}

#[track_caller]
fn same<T: PartialEq + std::fmt::Debug>(found: &[T], expected: &[T]) {
    found.iter().zip(expected).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.len(), expected.len());
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_rpt_tables_are_the_originals() {
    type Case = (&'static str, fn(&mut Options));
    let cases: [Case; 4] = [
        ("", |_| ()),
        ("_no_gaps_topn5", |o| (o.no_gaps, o.rows) = (true, 5)),
        ("_text_r5_R25", |o| (o.text_trace, o.region) = (true, points(["@5", "@25"]))),
        ("_gaps_5_500_all", |o| (o.gaps, o.rows) = (vec![5, 500], usize::MAX)),
    ];
    for (name, trace, _) in SAMPLES {
        let folder = Folder::new();
        let file: PathBuf = folder.file("trace", sample(name, &format!("{trace}.hcc")));
        for (case, set) in cases {
            let found = report(&file, set).unwrap().text;
            let expected = sample(name, &format!("expected_rpt{case}.txt"));
            same(&found.split('\n').collect::<Vec<&str>>(), &expected.split('\n').collect::<Vec<&str>>());
        }
        // That of 2025 has the same tables in another order.
        let tables = |text: String| {
            text.split("\n\n").map(|table| table.trim().into()).collect::<std::collections::BTreeSet<String>>()
        };
        assert_eq!(tables(report(&file, |_| ()).unwrap().text), tables(sample(name, "expected_rpt_2025.txt")));
    }
}

/// Moves the kernels that cross others back to their queue's row, and drops the names of their own.
fn on_one_row(json: &str, crossing: usize) -> String {
    assert_eq!(
        json.lines().filter(|line| line.contains("\"X\"") && line.contains("\"tid\":1000001}")).count(),
        crossing
    );
    let lines =
        json.split_inclusive('\n').filter(|line| !(line.contains("\"M\"") && line.contains("\"tid\":1000001,")));
    lines.collect::<String>().replace("\"tid\":1000001}", "\"tid\":1}").replace("\"tid\":1000001,", "\"tid\":1,")
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_timelines_are_those_of_2021_byte_for_byte() {
    for (name, trace, crossing) in SAMPLES {
        // The converter of 2021 skips ROCTx's lines, so they are turned into others that it skips.
        let folder = Folder::new();
        let files: [PathBuf; 1] = [folder.file("trace", sample(name, trace).replace("RTX: ", ""))];
        for (flags, expected) in [("", "expected_timeline.json"), ("p", "expected_timeline_p.json")] {
            let (json, printed) = convert(&files, flags);
            let json: String = on_one_row(&json, crossing);
            let expected: String = sample(name, expected).replace(",\n{}\n", "\n");
            same(&json.split('\n').collect::<Vec<&str>>(), &expected.split('\n').collect::<Vec<&str>>());
            assert_eq!(printed.text, sample(name, "expected_timeline_stdout.txt").split_once('\n').unwrap().1);
        }
    }
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_timelines_have_the_events_and_counts_of_2025() {
    for (name, trace, crossing) in SAMPLES {
        let folder = Folder::new();
        let files: [PathBuf; 1] = [folder.file("trace", sample(name, trace))];
        let (json, printed) = convert(&files, "f");
        // It also gives signals as arguments, sorts its rows, and ends with an empty event.
        let plain = |mut event: Value| {
            event["args"].as_object_mut().map(|args| args.remove("signal"));
            event["args"] = event["args"].as_object().cloned().unwrap_or_default().into();
            (event["name"] != "thread_sort_index" && event["ph"].is_string()).then_some(event)
        };
        let events = |json: &str| crate::events(json).into_iter().filter_map(plain).collect::<Vec<Value>>();
        same(&events(&on_one_row(&json, crossing)), &events(&sample(name, "expected_timeline_2025.json")));
        let counted = |text: &str| {
            let lines = text.lines().filter(|line| line.contains(" lines: ") && !line.ends_with(": 0"));
            lines.map(String::from).collect::<Vec<String>>()
        };
        assert_eq!(counted(&printed.text), counted(&sample(name, "expected_timeline_2025_stdout.txt")));
        let mut perfetto = Perfetto::open(&folder.file("out.json", convert(&files, "").0));
        assert_eq!(perfetto.text("SELECT count(*) FROM slice"), sample(name, trace).lines().count().to_string());
    }
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_traces_keep_their_timelines_through_events() {
    let through = |file: &Path, style: Style| {
        let mut export = Export::create(&file.with_extension("again"), style, |_| ()).unwrap();
        Source::open(&[file.into()]).unwrap().read(&mut export).unwrap();
        export.finish().unwrap();
        file.with_extension("again")
    };
    // Reading demangles the names that are not.
    let slices = |file: PathBuf| {
        let slice = |event: &Value| ["ph", "pid", "ts", "dur"].map(|key| event[key].to_string());
        let mut slices: Vec<[String; 4]> = crate::events(&convert(&[file], "").0).iter().map(slice).collect();
        slices.sort();
        slices
    };
    for (name, trace, _) in SAMPLES {
        let folder = Folder::new();
        for (end, style) in [("", Style::FULL), (".hcc", Style::HCC)] {
            let file: PathBuf = folder.file("trace", sample(name, &format!("{trace}{end}")));
            same(&slices(through(&file, style)), &slices(file));
        }
    }
}
