//! rpt.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_formats::rtg::rpt::{self, Options, Point};
use hiptracer_formats::rtg::{Export, Style};
use hiptracer_formats::{CaptureWriter, Result};
use hiptracer_testkit::Perfetto;

use crate::common::{self, Folder};
use crate::{LINES, PROFILE, Printed, events, print};

pub fn report(file: &Path, set: impl FnOnce(&mut Options)) -> Result<Printed> {
    let mut options = Options::default();
    set(&mut options);
    print(&[file.into()], |traces, out, tell| rpt::report(traces, &options, out, tell))
}

/// The report, with one space between words.
fn words(text: &str, set: impl FnOnce(&mut Options)) -> String {
    let printed: String =
        report(&Folder::new().file("trace", text), set).map_or_else(|error| error.to_string(), |printed| printed.text);
    printed.lines().map(|line| line.split_whitespace().collect::<Vec<&str>>().join(" ") + "\n").collect()
}

pub fn points(points: [&str; 2]) -> [Option<Point>; 2] {
    points.map(|point| (!point.is_empty()).then(|| point.parse().unwrap()))
}

#[test]
fn overlap_is_counted_once_and_the_last_record_ends_the_region() {
    let expected: &str = "\
ROI_START: GPU0 0.000000: +0.00 kernel #0.0.1 2: add(float*)
ROI_STOP : DATA 0.200000: +0.00 copyslo #1.0.1 10: DeviceToHost_8_bytes
ROI_TIME= 0.001 secs
Resource Start(ms) +Time(us) Type #Dev.Q.Cmd LineNum Name
> starting
GPU0 0.000000: +10.00 kernel #0.0.1 2: add(float*)
GPU0 0.005000: +5.00 kernel #0.1.1 3: a; b
> step
DATA 0.012000: +4.00 copy #0.0.2 5: HostToDevice_sync_fast_4096_bytes
GPU0 0.015000: +10.00 gap ====
GPU0 0.025000: +0.00 barrier #0.0.3 6: depcnt=1,acq=none,rel=sys
> noise
> step
GPU0 0.025000: +55.00 gap ========
GPU0 0.080000: +20.00 kernel #0.0.4 9: add(float*)

Resource=GPU0 Showing 5/5 records 3.50% busy
Total(%) Time(us) Calls Avg(us) Min(us) Max(us) Name
5.50% 55.0 1 55.0 55.0 55.0 gap 50us-100us
3.00% 30.0 2 15.0 10.0 20.0 add(float*)
1.00% 10.0 1 10.0 10.0 10.0 gap 10us-20us
0.50% 5.0 1 5.0 5.0 5.0 a; b
0.00% 0.0 1 0.0 0.0 0.0 depcnt=1,acq=none,rel=sys

Resource=DATA Showing 1/1 records 0.40% busy
Total(%) Time(us) Calls Avg(us) Min(us) Max(us) Name
0.40% 4.0 1 4.0 4.0 4.0 HostToDevice_sync_fast_4096_bytes
";
    assert_eq!(words(PROFILE, |options| options.text_trace = true), expected);
}

#[test]
fn each_flag_changes_the_report() {
    let has = |set: fn(&mut Options), part: &str, lacks: &str| {
        let text: String = words(PROFILE, set);
        assert!(text.contains(part) && !text.contains(lacks), "{text}");
    };
    has(
        |o| (o.no_gaps, o.rows) = (true, 2),
        "2/5 records 3.50% busy\nTotal(%) Time(us) Calls Avg(us) Min(us) Max(us) Name\n85.71% 30.0",
        "gap ",
    );
    has(
        |o| o.gaps = vec![11],
        "55.0 gap >=11us\n3.00% 30.0 2 15.0 10.0 20.0 add(float*)\n1.00% 10.0 1 10.0 10.0 10.0 gap <11us",
        "us-",
    );
    has(|o| (o.ignore_barriers, o.text_trace) = (true, true), "> profile: barrier;", "barrier #");
    has(|o| (o.hide_text, o.text_trace, o.info) = (true, true, true), "LineNum : its line", "> ");
    has(|o| o.echo = true, "raw: profile: kernel; add(float*); 10.0 us; 1000000; 1010000; #0.0.1;\n\n", "starting");
    has(|o| o.rows = 0, "Showing 0/5", "30.0");
}

#[test]
fn a_region_is_named_by_lines_times_and_texts() {
    let region = |ends: [&str; 2]| words(PROFILE, |options| options.region = points(ends));
    for (ends, lines) in [
        (["@3", "@8"], [3, 9]),
        (["^0.005", "^26us"], [3, 9]),
        (["%step", "2%^st.p$"], [5, 9]),
        (["%start", "%done"], [2, 10]),
        (["@11", ""], [10, 10]),
    ] {
        let text: String = region(ends);
        let ends = text.lines().filter(|line| line.starts_with("ROI_S"));
        assert_eq!(ends.zip(lines).filter(|(end, line)| end.contains(&format!(" {line}: "))).count(), 2, "{text}");
    }
    let text: String = region(["%step", "2%step"]);
    assert!(
        text.starts_with("info: %roi regular expression matched @4 'step'\ninfo: %roi regular expression matched @8")
    );
    assert!(text.contains("Resource=GPU0 Showing 1/1 records 0.00% busy"), "{text}");
    for (ends, message) in [
        (["@12", ""], "--roi_start names nothing: there is no line 12"),
        (["", "^1s"], "--roi_stop names nothing: no record starts 1000 ms after"),
        (["3%step", ""], "2 blocks of text match \"step\", not 3"),
        (["@9", "@2"], "would stop before it starts"),
    ] {
        assert!(region(ends).contains(message), "{}", region(ends));
    }
    assert!(["5", "@x", "^-1", "%(", "2@3", ""].iter().all(|bad| bad.parse::<Point>().is_err()));
}

#[test]
fn a_share_of_no_time_is_not_a_number() {
    let text: String = words(&"profile: kernel; k; 0.0 us; 5; 5; #0.0.1;\n".repeat(2), |_| ());
    assert!(text.contains("records n/a busy") && text.contains("\nn/a 0.0 1 "), "{text}");
}

#[test]
fn a_capture_gives_the_report_of_its_export_and_its_markers_name_a_region() {
    let folder = Folder::new();
    let capture: PathBuf = folder.write("run.db", CaptureWriter::create, &common::plain_run());
    let mut export = Export::create(&folder.path("hcc"), Style::HCC, |_| ()).unwrap();
    hiptracer_formats::Source::open(std::slice::from_ref(&capture)).unwrap().read(&mut export).unwrap();
    hiptracer_model::timeline::Sink::finish(&mut export).unwrap();
    let text: String = report(&capture, |_| ()).unwrap().text;
    assert_eq!(text.replace(';', "\\x3b"), report(&folder.path("hcc"), |_| ()).unwrap().text);
    assert!(common::LONG.iter().all(|name| text.contains(name)) && text.contains("%s\\x0a</script>"));
    let text: String = report(&capture, |options| options.region = points(["%^now", ""])).unwrap().text;
    assert!(text.lines().nth(1).is_some_and(|line| line.contains("Fill_8589934592_bytes")), "{text}");
}

#[test]
fn ordinary_lines_give_a_report_too() {
    assert!(words(LINES, |_| ()).contains("1.0 1 1.0 1.0 1.0 add(float*)\n"));
}

#[test]
fn the_gui_trace_opens_with_every_record() {
    let folder = Folder::new();
    let crossing: &str = "profile: kernel; \"q\\\"; 9.0 us; 1008000; 1017000; #0.0.9;\n";
    let file: PathBuf = folder.file("trace", [PROFILE, crossing].concat());
    report(&file, |options| options.gui_trace = Some(folder.path("gui.json"))).unwrap();
    assert_eq!(events(&fs::read_to_string(folder.path("gui.json")).unwrap())[0]["args"]["dev.queue.op"], "0.0.1");
    let mut perfetto = Perfetto::open(&folder.path("gui.json"));
    assert_eq!(perfetto.text("SELECT count(*), sum(dur) FROM slice"), "6|53000");
    assert_eq!(perfetto.text("SELECT name FROM slice WHERE ts = 1008000"), "\"q\\\"");
}

#[test]
fn the_first_gpus_of_two_processes_are_two_resources() {
    let line = |pid: u32, start: u64| {
        let stop: u64 = start + 90_000;
        format!(
            "HSA: pid:{pid} tid:1 dispatch queue:1 agent:9000{pid} signal:0 name:'k{pid}' start:{start} stop:{stop} id:1\n"
        )
    };
    let report: String = words(&[line(1, 1000), line(2, 1000), line(1, 500_000)].concat(), |_| {});
    assert!(report.contains("Resource=GPU1") && report.contains("90.0 1 90.0 90.0 90.0 k2"), "{report}");
}
