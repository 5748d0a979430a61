//! Real traces, against the answers of rocprof's own post-processing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hiptracer_formats::rocprof::Options;
use hiptracer_testkit::Perfetto;
use serde_json::Value;

use crate::common::*;
use crate::rocprof::{convert, hsa_level, json_events, text};

/// A copy of a folder of samples, with its files unpacked.
fn unpacked(name: &str) -> Folder {
    let folder = Folder::new();
    for path in fs::read_dir(crate::samples::sample(name))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
    {
        match path.extension().is_some_and(|end| end == "xz") {
            true => fs::write(
                folder.0.path().join(path.file_stem().unwrap()),
                Command::new("xz").arg("-dc").arg(&path).output().unwrap().stdout,
            ),
            false => fs::write(folder.0.path().join(path.file_name().unwrap()), fs::read(&path).unwrap()),
        }
        .unwrap();
    }
    folder
}

#[track_caller]
fn has_same_statistics(ours: &Path, theirs: &Path, files: &[&str]) {
    for file in files {
        assert_eq!(text(ours, file), text(theirs, file), "{file} of {}", theirs.display());
    }
}

/// The slices, and the arrows without their ids, in an order of their own.
fn drawn(base: &Path, mends_ends: bool) -> Vec<String> {
    let (mut all, mut arrows): (Vec<String>, BTreeMap<String, String>) = Default::default();
    for mut event in json_events(base) {
        for key in ["pid", "tid"].into_iter().filter(|key| event[key].is_string()).collect::<Vec<&str>>() {
            event[key] = event[key].as_str().unwrap().parse::<Value>().unwrap();
        }
        // A range may be drawn a microsecond shorter, to stay inside another. And rocprof adds a nanosecond to one
        // that roctxRangeStop ends.
        if event["pid"] == 0 && event["ph"] == "X" {
            let number = |value: &Value| value.as_str().unwrap().parse::<u64>().unwrap();
            let start: u64 = number(&event["args"]["BeginNs"]);
            let end: u64 = number(&event["args"]["EndNs"]);
            assert!(((end - start) / 1000).max(1) - number(&event["dur"].take()) <= 1);
            event["args"]["EndNs"] = (end - u64::from(mends_ends && event["tid"] == 0)).into();
        }
        match event.as_object_mut().unwrap().remove("id") {
            Some(id) => arrows.entry(id.to_string()).or_default().push_str(&event.to_string()),
            None if event["ph"] == "X" => all.push(event.to_string()),
            None => {}
        }
    }
    all.extend(arrows.into_values());
    all.sort();
    all
}

#[track_caller]
fn has_same_lines(ours: Vec<String>, theirs: Vec<String>) {
    assert_eq!(ours.iter().zip(&theirs).find(|(one, other)| one != other), None);
    assert_eq!(ours.len(), theirs.len());
}

const ALL: &[&str] = &["stats.csv", "hip_stats.csv", "copy_stats.csv", "hsa_stats.csv"];

#[test]
#[ignore = "needs the samples"]
fn sample_raw_text_gives_rocprof_s_statistics_tables_and_timeline() {
    let expected: Folder = unpacked("rocprof/matrix-transpose-roctx");
    let out = Folder::new();
    let split = unpacked("rocprof/matrix-transpose-roctx/raw");
    let mixed = unpacked("rocprof/roctracer-raw");
    let theirs: PathBuf = expected.path("expected_results");
    let raw: [PathBuf; 2] = [split.0.path().into(), mixed.path("MatrixTranspose_sys_trace.txt")];
    for input in raw.into_iter().chain(["db", "json"].map(|ending| theirs.with_extension(ending))) {
        let ours: PathBuf = convert(std::slice::from_ref(&input), out.path("r"), Options::default());
        has_same_statistics(&ours, &theirs, ALL);
        // With HSA's calls, rocprof loses the arrows to copies.
        let mut lines: Vec<String> = drawn(&ours, false);
        lines.retain(|line| !line.contains(r#""ph":"t","pid":1,"#));
        has_same_lines(lines, drawn(&theirs, !input.starts_with(&expected.0)));
        // The JSON has no correlation ids, marks are numbered in another order, and only the JSON escapes quotes.
        let tables: &str = r#"SELECT * FROM OPS ORDER BY 1; SELECT * FROM COPY ORDER BY 1; SELECT * FROM HSA ORDER BY 1;
            SELECT BeginNs, EndNs, pid, tid, Name, replace(args, '\"', '"'), "Index", __lane FROM HIP ORDER BY 1;
            SELECT BeginNs, iif(__lane, EndNs, 0), pid, tid, Name, __section, __lane FROM rocTX ORDER BY 1"#;
        let rows = |base: &Path| sqlite3(&base.with_extension("db"), tables).lines().map(String::from).collect();
        if input != theirs.with_extension("json") {
            has_same_lines(rows(&ours), rows(&theirs));
        }
    }
    let ours: PathBuf = convert(&[split.0.path().into()], out.path("r"), Options::default());
    let counts: &str = "SELECT count(*) FROM slice UNION ALL SELECT count(*) FROM flow";
    assert_eq!(Perfetto::open(&ours.with_extension("json")).text(counts), "7466\n300");
}

#[test]
#[ignore = "needs the samples"]
fn sample_results_give_their_own_statistics_and_timeline() {
    let out = Folder::new();
    for name in ["batched-gemm-hip-trace", "blog-hip-trace"] {
        let folder: Folder = unpacked(&format!("rocprof/{name}"));
        for input in ["results.db", "results.json", ""] {
            let ours: PathBuf = convert(&[folder.path(input)], out.path("r"), Options::default());
            has_same_statistics(&ours, &folder.path("results"), &ALL[..3]);
            has_same_lines(drawn(&ours, false), drawn(&folder.path("results"), false));
        }
    }
    let gunrock = unpacked("rocprof/gunrock-stats");
    let blog = unpacked("rocprof/blog-hsa-trace");
    let bare = Options { descriptor_names: false, ..hsa_level() };
    for (input, options) in [
        (gunrock.path("results.db"), hsa_level()),
        (gunrock.path("results.csv"), hsa_level()),
        (blog.path("results.csv"), bare),
    ] {
        has_same_statistics(&convert(std::slice::from_ref(&input), out.path("r"), options), &input, &ALL[..1]);
    }
    let empty: Folder = unpacked("rocprof/empty-run");
    assert_eq!(read(&empty.path("results.db")).unwrap(), [""; 0]);
    // That run left only one line of its JSON.
    assert!(matches!(&read(&empty.path("results.json")).unwrap()[..], [only] if only.contains("cut short")));
    assert!(
        read(unpacked("rocprof/blog-sys-trace").0.path()).unwrap_err().to_string().contains("only rocprof's totals")
    );
}

#[test]
#[ignore = "needs the samples"]
fn sample_counters_are_kept_by_name() {
    for chip in ["MI100", "MI200"] {
        let folder: Folder = unpacked(&format!("rocprof/counters-vcopy-{chip}"));
        let out = Folder::new();
        let table: String = fs::read_to_string(folder.path("pmc_perf.csv")).unwrap();
        let ours: PathBuf = convert(&[folder.path("pmc_perf.csv")], out.path("r"), Options::default());
        let import: String = format!(".import --csv {} Theirs", folder.path("pmc_perf.csv").display());
        sqlite3(&ours.with_extension("db"), &import);
        let counters: Vec<&str> = table
            .lines()
            .next()
            .unwrap()
            .split(',')
            .filter(|name| name.starts_with(['T', 'S']) && name.to_uppercase() == *name && *name != "SGPR")
            .collect();
        let columns: String =
            counters.iter().map(|name| format!("\"{name}\" + 0.0")).collect::<Vec<String>>().join(",");
        let rows = |table: &str| sqlite3(&ours.with_extension("db"), &format!("SELECT {columns} FROM {table}"));
        assert!(counters.len() > 500);
        assert_eq!(rows("KERN"), rows("Theirs"));
    }
}

/// Every line that starts with two times is a row, and nothing is reported.
#[test]
#[ignore = "needs the samples"]
fn sample_mixed_outputs_are_read_whole() {
    let mixed = unpacked("rocprof/roctracer-raw");
    let kfd = unpacked("ctf/kfd-raw-text");
    let out = Folder::new();
    let counts: &str = "SELECT (SELECT count(*) FROM HIP), (SELECT count(*) FROM HSA), (SELECT count(*) FROM COPY), (SELECT count(*) FROM rocTX)";
    for (input, sql, expected) in [
        (mixed.path("MatrixTranspose_sys_hsa_trace.txt"), counts, "505|4933|200|500"),
        (mixed.path("copy_hsa_trace.txt"), counts, "0|61|0|0"),
        (mixed.path("roctx_test_trace.txt"), counts, "0|0|0|6"),
        (kfd.path("MatrixTranspose_kfd_trace.txt"), "SELECT count(*) FROM KFD", "2634"),
    ] {
        assert_eq!(read(&input).unwrap().iter().find(|event| event.starts_with("Problem(")), None);
        assert_eq!(sqlite3(&convert(&[input], out.path("r"), Options::default()).with_extension("db"), sql), expected);
        Perfetto::open(&out.path("r.json"));
    }
}
