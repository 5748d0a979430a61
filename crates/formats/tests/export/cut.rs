//! `--from`, `--to`, `--marker`, `--kernel` and `--device`.

use std::time::Duration;

use hiptracer_formats::{CaptureWriter, Cut, Source};
use hiptracer_model::settings::{Filter, parse_pattern};
use hiptracer_model::timeline::{Call, Event, Work, WorkKind};
use hiptracer_model::{Device, Pid, ProblemKind};

use crate::common::*;

fn matching(pattern: &str) -> Filter {
    Filter { keep: Some(parse_pattern(pattern).unwrap()), drop: None }
}

fn window(from: u64, to: u64) -> Cut {
    Cut { from: Some(Duration::from_nanos(from)), to: Some(Duration::from_nanos(to)), ..Cut::default() }
}

/// What is kept, in a word for each event, or the error.
fn kept(events: &[Event], cut: Cut) -> String {
    let folder = Folder::new();
    let mut words: Vec<String> = Vec::new();
    let mut note = |event: &Event| {
        words.extend(match event {
            Event::Call(call) => Some(format!("call{}", call.id.unwrap())),
            Event::Work(Work { kind: WorkKind::Kernel(kernel), .. }) => Some(format!("kernel{}", kernel.id.unwrap())),
            Event::Work(_) => Some("work".into()),
            Event::Marker(marker) => Some(format!("marker{}", marker.start - T)),
            Event::Allocation(_) => Some("memory".into()),
            Event::Counter(counter) => Some(format!("counter{}", counter.dispatch)),
            Event::Problem(problem) if problem.kind == ProblemKind::Skipped => {
                Some(format!("({} {})", problem.count, problem.message))
            }
            _ => None,
        });
        Ok(())
    };
    let source = Source::open(&[folder.write("a.db", CaptureWriter::create, events)]).unwrap();
    source
        .cut(cut)
        .and_then(|source| source.read(&mut note))
        .map_or_else(|error| error.to_string(), |()| words.join(" "))
}

#[test]
fn a_window_counts_from_the_first_event_and_keeps_what_overlaps_it() {
    assert_eq!(
        kept(&plain_run(), window(415, 595)),
        "call3 kernel2 kernel3 counter2 marker150 memory (12 events were left out by --from 415ns --to 595ns)"
    );
    let untimed: [Event; 4] = [
        Event::Call(call(1, "a", 0, 1)),
        Event::Call(call(2, "b", 10, 11)),
        Event::Work(work(Some(1), None, WorkKind::Kernel(kernel(1, "k")))),
        Event::Work(work(Some(2), None, WorkKind::Kernel(kernel(2, "k")))),
    ];
    assert!(kept(&untimed, window(5, 20)).starts_with("call2 kernel2 (2 "));
}

#[test]
fn a_marker_keeps_what_began_in_it_and_the_work_launched_there() {
    let mut events: Vec<Event> = plain_run();
    events.extend([
        Event::Call(Call { pid: Pid(9), ..call(20, "of another process", 100, 110) }),
        Event::Work(work(Some(1), span(100, 110), WorkKind::Kernel(kernel(10, "launched before")))),
        Event::Work(Work {
            enqueued: Some(T + 95),
            ..work(None, span(900, 910), WorkKind::Kernel(kernel(11, "handed over within")))
        }),
        Event::Work(work(None, span(205, 910), WorkKind::Kernel(kernel(12, "begun within")))),
    ]);
    assert_eq!(
        kept(&events, Cut { marker: matching("^st"), ..Cut::default() }),
        "call2 kernel1 kernel2 kernel3 kernel11 kernel12 counter2 counter1 marker90 marker150 memory \
         (11 events were left out by --marker '^st')"
    );
    assert!(kept(&whole_run(), Cut { marker: matching("open"), ..Cut::default() }).starts_with("marker850 memory ("));
}

#[test]
fn kernels_match_by_either_name_and_by_the_end_of_a_long_one() {
    let all_calls: &str = "call1 call2 call3 call4 call5 call6";
    for (pattern, expected) in [("^_Z3add", "kernel1 counter1"), (r"^add\(", "kernel1 counter1"), ("B>$", "kernel4")] {
        let found: String = kept(&plain_run(), Cut { kernel: matching(pattern), ..Cut::default() });
        assert!(found.starts_with(&format!("{all_calls} {expected} work work marker90")), "{found}");
    }
}

#[test]
fn a_device_keeps_its_own_work() {
    let mut events: Vec<Event> = plain_run();
    events.push(Event::Work(Work {
        device: Some(Device(0)),
        ..work(None, span(1, 2), WorkKind::Kernel(kernel(9, "k")))
    }));
    let found: String = kept(&events, Cut { devices: vec![Device(0)], ..Cut::default() });
    assert!(
        found.ends_with("call6 kernel9 marker90 marker150 marker630 (9 events were left out by --device 0)"),
        "{found}"
    );
}

#[test]
fn a_filter_that_matches_nothing_names_itself() {
    for (cut, message) in [
        (window(5000, 6000), "--from 5us --to 6us matches nothing: the trace lasts 890ns"),
        (Cut { marker: matching("stop"), ..window(0, 100) }, "--marker 'stop' matches no marker or range"),
        (Cut { kernel: matching("mul"), ..Cut::default() }, "--kernel 'mul' matches no kernel"),
        (
            Cut { devices: vec![Device(1), Device(2)], ..Cut::default() },
            "--device 2 matches no work (devices with work: 1)",
        ),
        (Cut { kernel: matching("add"), ..window(0, 100) }, "--from 0ns --to 100ns --kernel 'add' matches nothing"),
        (window(20, 30), "--from 20ns --to 30ns matches nothing"),
    ] {
        let found: String = kept(&plain_run(), cut);
        assert!(found.starts_with(message), "{found}");
    }
}
