//! `hiptracer rocprof`, with its results opened by their real readers.

use std::fs;
use std::path::PathBuf;

use hiptracer_testkit::Perfetto;

use crate::harness::{Ended, Place, program};

fn rocprof(place: &Place, flags: &str, file: &str, case: &str) -> Ended {
    let run = place.hiptracer("rocprof --virtual-gpu").args(flags.split_whitespace()).env("HOME", place.path(""));
    run.arg(program(file)).arg(case).passes()
}

fn sqlite3(place: &Place, file: &str, sql: &str) -> String {
    place.run("sqlite3").args(["-init", "/dev/null", file, sql]).passes().stdout.trim_end().into()
}

fn text(place: &Place, file: &str) -> String {
    fs::read_to_string(place.path(file)).unwrap()
}

/// The names and counts of a statistics file, in the order of the names.
fn counts(place: &Place, file: &str) -> String {
    let sql: &str = "SELECT Name, Calls FROM t ORDER BY 1";
    place.run("sqlite3").args([":memory:", &format!(".import --csv {file} t"), sql]).passes().stdout.trim_end().into()
}

fn timeline(place: &Place, file: &str) -> Perfetto {
    serde_json::from_str::<serde_json::Value>(&text(place, file)).unwrap();
    Perfetto::open(&place.path(file))
}

const ARROWS: &str = "SELECT o.name, i.name, count(*) FROM flow JOIN slice o ON o.id = slice_out
    JOIN slice i ON i.id = slice_in WHERE i.name != '<barrier packet>' GROUP BY 1, 2 ORDER BY 1, 2";

#[test]
fn hip_trace_has_every_copy_as_a_copy_however_small() {
    let place = Place::new();
    rocprof(&place, "--hip-trace --tool-version 1", "traced.hip", "copies");
    let endings = ["copy_stats.csv", "db", "hip_stats.csv", "json", "stats.csv", "sysinfo.txt"];
    assert_eq!(place.files(), endings.map(|ending| format!("results.{ending}")));
    let copies: &str = "CopyDeviceToDevice|4\nCopyDeviceToHost|4\nCopyHostToDevice|4\nCopyHostToHost|4\nFillBuffer|4";
    assert_eq!(counts(&place, "results.copy_stats.csv"), copies);
    assert_eq!(counts(&place, "results.stats.csv"), "");
    let small: &str = "SELECT count(*) FROM COPY JOIN HIP h USING ([Index]) WHERE h.args LIKE '% sizeBytes(24)%'";
    assert_eq!(sqlite3(&place, "results.db", small), "5");
    let system: String = text(&place, "results.sysinfo.txt");
    assert!(system.starts_with("CMD: rocminfo\n") && system.contains("gfx90a"), "{system}");
    assert!(text(&place, "results.json").contains("\"Agent2.Name\": \"gfx90a\""));

    let mut perfetto: Perfetto = timeline(&place, "results.json");
    let rows: &str = "SELECT count(*), sum(DurationNs) FROM (SELECT DurationNs FROM HIP
        UNION ALL SELECT DurationNs FROM OPS UNION ALL SELECT DurationNs FROM COPY)";
    let slices: &str = "SELECT count(*), sum(CAST(EXTRACT_ARG(arg_set_id, 'args.DurationNs') AS INT)) FROM slice";
    assert_eq!(perfetto.text(slices), sqlite3(&place, "results.db", rows));
    assert!(perfetto.text(ARROWS).ends_with("hipMemcpyAsync|CopyHostToDevice|4\nhipMemset|FillBuffer|4"));
}

#[test]
fn stats_has_the_kernel_table() {
    let place = Place::new();
    rocprof(&place, "--timestamp off --stats -o run.csv", "traced.hip", "one_of_each");
    assert_eq!(place.files(), ["run.csv", "run.db", "run.json", "run.stats.csv", "run.sysinfo.txt"]);
    let row: &str = "SELECT KernelName, [gpu-id], pid = tid, grd, wgr, lds, scr >= 400, wave_size,
        DispatchNs <= BeginNs AND DurationNs = EndNs - BeginNs FROM KERN WHERE KernelName LIKE '%spilling%'";
    let name: &str = "void shapes::spilling<32>(unsigned int*, int) [clone .kd]";
    assert_eq!(sqlite3(&place, "run.db", row), format!("\"{name}\"|0|1|384|16|512|1|64|1"));
    assert!(counts(&place, "run.stats.csv").ends_with(&format!("{name}|1")));
    assert_eq!(text(&place, "run.csv").lines().count() as i64, 1 + place.device_dispatches());
}

#[test]
fn hsa_trace_has_arrows_to_kernels_and_copies_and_no_hip_calls() {
    let place = Place::new();
    rocprof(&place, "--hsa-trace --basenames on", "replayed.hip", "simple");
    assert_eq!(sqlite3(&place, "results.db", "SELECT name FROM sqlite_master ORDER BY 1"), "COPY\nHSA\nKERN");
    assert!(counts(&place, "results.hsa_stats.csv").contains(&format!("hsa_dispatch|{}\n", place.device_dispatches())));
    assert!(timeline(&place, "results.json").text(ARROWS).contains("|step.kd|1"));

    rocprof(&place, "--hsa-trace", "traced.hip", "copies");
    let joined: &str = "SELECT count(*) > 0, count(*) = count(h.Name) FROM COPY
        LEFT JOIN HSA h ON h.[Index] = COPY.[Index] AND h.Name LIKE 'hsa_amd_memory_async_copy%'";
    assert_eq!(sqlite3(&place, "results.db", joined), "1|1");
    assert!(counts(&place, "results.copy_stats.csv").starts_with("async-copy|"));
}

#[test]
fn all_domains_and_odd_markers_are_shown_and_ranges_rename_kernels() {
    let place = Place::new();
    rocprof(&place, "--sys-trace --kfd-trace --roctx-trace --roctx-rename", "traced.hip", "markers");
    assert_eq!(counts(&place, "results.stats.csv"), "nothing|1");
    assert!(counts(&place, "results.kfd_stats.csv").contains("CREATE_QUEUE|"));
    let mut perfetto: Perfetto = timeline(&place, "results.json");
    assert_eq!(perfetto.text(ARROWS), "hipLaunchKernel|inner|1");
    assert_eq!(
        perfetto.text("SELECT name FROM slice WHERE name GLOB 'outer*'"),
        "outer \"quoted\", </script>\n%s \\xff"
    );
    let rows: &str = "SELECT (SELECT count(*) FROM HIP) + (SELECT count(*) FROM HSA) + (SELECT count(*) FROM KFD)
        + (SELECT count(*) FROM rocTX) + (SELECT count(BeginNs) FROM OPS)";
    assert_eq!(perfetto.text("SELECT count(*) FROM slice"), sqlite3(&place, "results.db", rows));
}

#[test]
fn input_files_and_defaults_choose_kernels_and_calls() {
    let place = Place::new();
    fs::write(place.path("rpl_rc.xml"), "<defaults\n basenames=on timestamp=on ctx-limit=0\n></defaults>").unwrap();
    fs::write(
        place.path("some.txt"),
        "\u{feff}# a comment\r\npmc:\r\nkernel: noth\r\nrange: 2 : 5\r\ngpu: 0\r\nfoo: 1",
    )
    .unwrap();
    rocprof(&place, "-i some.txt", "endings.hip", "plain")
        .said(&["ctx-limit in ./rpl_rc.xml has no", "\"foo\" in the"]);
    let table: String = text(&place, "some.csv");
    assert!(table.lines().next().unwrap().ends_with(",sig,obj,DispatchNs,BeginNs,EndNs,CompleteNs"), "{table}");
    let rows: Vec<&str> = table.lines().skip(1).map(|line| &line[..14]).collect();
    assert_eq!(rows, ["2,\"nothing.kd\"", "3,\"nothing.kd\"", "4,\"nothing.kd\""]);

    let xml: &str =
        "<metric kernel=absent></metric><trace name=\"HIP\"><parameters api=\"hipLaunchKernel\"></parameters></trace>";
    fs::write(place.path("other.xml"), xml).unwrap();
    rocprof(&place, "--hip-trace -i other.xml", "endings.hip", "plain")
        .said(&["matched the input file's filters (kernel: absent)"]);
    assert_eq!(counts(&place, "other.hip_stats.csv"), "hipLaunchKernel|10");
}

#[test]
fn raw_files_are_kept_merged_and_exported() {
    let place = Place::new();
    for run in ["one", "two"] {
        rocprof(&place, &format!("--hip-trace -d data/{run} -t scratch% -o data/{run}.csv"), "replayed.hip", "simple");
    }
    assert_eq!(fs::read_dir(place.path("scratch%")).unwrap().count(), 0);
    let only = |folder: PathBuf| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    assert!(only(only(place.path("data/one"))).join("hcc_ops_trace.txt").exists());

    place.hiptracer("export data/one --format rocprof -o again").passes();
    for file in ["stats.csv", "hip_stats.csv", "copy_stats.csv"] {
        assert_eq!(text(&place, &format!("again/results.{file}")), text(&place, &format!("data/one.{file}")));
    }
    place.hiptracer("export data/one.db --format rocprof -o data/one.csv").fails(1, &["would replace the input"]);
    place.hiptracer("rocprof --merge-traces -o both data/one data/two").passes();
    assert_eq!(counts(&place, "both/results.copy_stats.csv"), "CopyDeviceToHost|2\nCopyHostToDevice|2");
    assert!(timeline(&place, "both/results.json").text(ARROWS).starts_with("hipLaunchKernel|step|2"));
    place.hiptracer("rocprof --merge-traces -o none scratch%").fails(1, &["no raw files"]);
}

#[test]
fn tracing_can_start_late_or_come_in_periods() {
    let place = Place::new();
    rocprof(&place, "--hip-trace --trace-start off", "traced.hip", "resumed_late");
    assert_eq!(counts(&place, "results.stats.csv"), "nothing|2\nstep|1");
    rocprof(&place, "--hip-trace --trace-period 0s:1us:60m", "endings.hip", "plain");
    assert_eq!(counts(&place, "results.hip_stats.csv"), "");
    rocprof(&place, "--hip-trace --trace-period 0s:59m:60m", "endings.hip", "plain");
    assert_eq!(counts(&place, "results.stats.csv"), "nothing|10");

    let db = place.capture("trace --from 10ms --period 30ms:60ms", "traced.hip", "spread_over_time");
    let phase: &str = "Events, Capture WHERE (StartNs - OriginNs - 9e6) % 60e6";
    assert!(db.count(&format!("{phase} <= 32e6")) > 0 && db.count(&format!("{phase} > 32e6")) == 0);
}

#[test]
fn the_program_keeps_its_words_and_its_status() {
    let place = Place::new();
    let flags: &str = "rocprof --virtual-gpu --flush-rate 10ms --ctx-wait off --ctx-limit 5 --heartbeat 1 \
        --obj-tracking on --parallel-kernels --verbose";
    let ended: Ended =
        place.hiptracer(flags).args(["sh", "-c", "echo \"$1\" $2; exit 7", "-", "a  b", "--stats"]).finish();
    let ended: Ended = ended.with_code(7).printed(&["a  b --stats\n"]).said(&["no GPU runtime was hooked"]);
    assert_eq!(ended.stderr.matches("has no effect").count(), 7);
    assert!(text(&place, "results.csv").starts_with("Index,KernelName,gpu-id,"));
    place
        .hiptracer("rocprof --virtual-gpu --cmd-qts off echo $((1+2))")
        .env("PMI_RANK", "3")
        .passes()
        .printed(&["3\n"]);
    assert_eq!(place.files(), ["results.3.csv", "results.csv"]);
}

#[test]
fn an_input_file_for_one_rank_names_that_ranks_results() {
    let place = Place::new();
    fs::write(place.path("profile-3.txt"), "range : 0 : 9\n").unwrap();
    let as_rank = |rank: &str| place.hiptracer("rocprof --virtual-gpu -i profile-3.txt true").env("SLURM_PROCID", rank);
    as_rank("3").passes();
    assert_eq!(place.files(), ["profile-3.csv", "profile-3.txt"]);
    as_rank("0").env("SLURM_NTASKS", "4").passes();
    assert_eq!(place.files(), ["profile-3.0.csv", "profile-3.csv", "profile-3.txt"]);
}

#[test]
fn mistakes_are_named_before_the_program_runs() {
    let place = Place::new();
    fs::write(place.path("pmc.txt"), "\npmc : SQ_WAVS\n").unwrap();
    for (flags, code, cause) in [
        ("-o results.json", 2, "must end in .csv"),
        ("--stats --timestamp off", 2, "statistics need times"),
        ("--trace-period 1s:2s:1s", 2, "at most RATE"),
        ("--flush-rate 5", 2, "such as 10ms"),
        ("--tool-version 2", 2, "rocprofv2"),
        ("--hip-traces", 2, "--hip-trace"),
        ("--ctf-format", 2, "-d <DIR>"),
        ("-i pmc.txt -m absent.xml", 1, "no such file"),
        ("-i pmc.txt", 1, "no counter SQ_WAVS; did you mean SQ_WAVES?"),
        ("-i absent.txt", 1, "no such file"),
        ("-o absent/results.csv", 1, "its folder does not exist"),
    ] {
        place.hiptracer(&format!("rocprof --virtual-gpu {flags} touch ran")).fails(code, &[cause]);
    }
    assert_eq!(place.files(), ["pmc.txt"]);
    place.hiptracer("rocprof -h").passes().printed(&["--hip-trace"]);
    place.hiptracer("rocprof --version").passes().printed(&["rocprof v1"]);
}
