//! Recording a window of a run, and cutting the same from a whole capture.

use crate::harness::{DEFAULT, Db, Place, module, source, wait_until};

const PROGRAM: &str = "windows.hip";
const STEP_KERNELS: &str = "gather\ncount_step\nstep\nstep";

fn record(place: &Place, marker: &str, case: &str) -> Db {
    place.on_gpu("record --marker").args([marker, "--"]).arg(place.build(&source(PROGRAM))).arg(case).passes();
    place.db(DEFAULT)
}

fn kernels(db: &Db) -> String {
    db.text("SELECT rtrim(substr(KernelName, 1, instr(KernelName || '(', '(')), '(') FROM Dispatches WHERE NOT Runtime")
}

#[track_caller]
fn verifies(place: &Place, file: &str, results: &str) {
    place.replay(file).passes().printed(&[&format!("REPLAY VERIFIED: {results} checked")]);
    let null = format!("{file} --virtual-gpu={}:null", place.arch());
    place.replay(&null).finish().with_code(1).printed(&["REPLAY DIVERGED"]);
}

fn size(place: &Place) -> u64 {
    place.path(DEFAULT).metadata().unwrap().len()
}

#[test]
fn one_step_replays_alone_and_its_size_depends_on_neither_its_number_nor_unused_memory() {
    let sizes = [("^step 3$", "0"), ("^step 97$", "0"), ("^step 97$", "2048")].map(|(marker, cache)| {
        let place = Place::new();
        let run = place.on_gpu("record --marker").args([marker, "--"]).arg(place.build(&source(PROGRAM)));
        run.arg("steps").env("CACHE_MIB", cache).passes();
        let db = place.db(DEFAULT);
        assert_eq!(kernels(&db), STEP_KERNELS);
        assert_eq!(db.text("SELECT Message FROM Markers WHERE EndNs NOT NULL"), marker.trim_matches(['^', '$']));
        assert_eq!(db.text("SELECT DISTINCT Kind FROM Problems"), "skipped");
        verifies(&place, "", "1 result");
        size(&place)
    });
    assert!(sizes.iter().all(|size| size.abs_diff(sizes[0]) <= 8192), "{sizes:?}");
}

#[test]
fn several_windows_replay_in_one_capture_and_list_each_allocation_once() {
    let place = Place::new();
    let db = record(&place, "^step (10|11|50)$", "steps");
    assert_eq!(kernels(&db), [STEP_KERNELS; 3].join("\n"));
    assert_eq!(db.count("Allocations WHERE EndNs IS NULL"), 7);
    verifies(&place, "", "3 results");
}

#[test]
fn a_program_resumes_and_pauses_a_recording_that_began_paused() {
    let place = Place::new();
    let db = place.capture("record --paused", PROGRAM, "steps");
    assert_eq!((kernels(&db), db.text("SELECT Message FROM Markers")), (STEP_KERNELS.into(), "step 30".into()));
    verifies(&place, "", "1 result");
}

#[test]
fn a_window_of_time_replays() {
    let place = Place::new();
    let job = place.case("record --from 1s --to 1000min", PROGRAM, "serves").start();
    place.wait_for("ready");
    wait_until("a launch in the window", || {
        place.hiptracer("control").args([DEFAULT, "save", "-o", "now.db"]).passes();
        place.db("now.db").count("Copies WHERE Direction = 'DeviceToHost'") > 8
    })
    .unwrap();
    place.tell("stop");
    job.finish().with_code(0);
    assert_eq!(place.db(DEFAULT).count("Events, Capture WHERE StartNs - OriginNs < 0.99e9"), 0);
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
}

#[test]
fn a_window_that_reads_nothing_back_is_checked_by_what_it_changed() {
    let place = Place::new();
    assert_eq!(kernels(&record(&place, "^step 15$", "without_results")), "step\nstep\nstep");
    verifies(&place, "", "1 result");
}

#[test]
fn the_start_of_a_window_leaves_the_last_error_alone() {
    let place = Place::new();
    record(&place, "step", "keeps_its_error");
    verifies(&place, "", "1 result");
}

#[test]
fn a_window_is_put_off_while_a_stream_is_captured_or_the_gpu_waits_for_the_host() {
    for (case, launches) in [("begins_under_capture", "step\nstep"), ("begins_while_the_gpu_waits", "step")] {
        let place = Place::new();
        let db = record(&place, "step", case);
        assert_eq!(kernels(&db), launches);
        assert_eq!(db.count("Problems WHERE Message LIKE 'a window began or ended later%'"), 1);
        verifies(&place, "", "1 result");
    }
}

#[test]
fn what_is_made_and_destroyed_before_a_window_leaves_no_code_and_no_steps() {
    let rows = ["1", "20"].map(|rounds| {
        let place = Place::new();
        std::fs::copy(module(&[]), place.path("module.co")).unwrap();
        place.case("record --marker step", PROGRAM, "churns_first").env("ROUNDS", rounds).passes();
        place.replay("").passes().printed(&["REPLAY VERIFIED"]);
        // The main thread and the first round's are stored. One that is not the program's may be, depending on timing.
        let threads = place.db(DEFAULT).count("raw_threads");
        assert!(threads <= 3, "{threads} threads after {rounds} rounds");
        ["Code", "raw_inner_steps", "raw_blocks", "raw_queues"].map(|table| place.db(DEFAULT).count(table))
    });
    assert_eq!(rows[0], rows[1]);
}

#[test]
fn a_trace_takes_the_same_ranges_and_says_if_none_matched() {
    let place = Place::new();
    let db = place.capture(r"trace --marker ^step\s2[27]$", PROGRAM, "steps");
    assert_eq!(kernels(&db), [STEP_KERNELS; 2].join("\n"));
    assert_eq!(db.text("SELECT Message FROM Markers"), "step 22\nstep 27");
    assert_eq!(db.count("Dispatches WHERE EndNs IS NULL"), 0);
    place.case("trace --marker absent", PROGRAM, "steps").passes().said(&["no range matched the marker \"absent\""]);
}

#[test]
fn extract_cuts_ranges_and_runs_of_dispatches_with_their_ids() {
    let place = Place::new();
    let whole = place.capture("record", PROGRAM, "steps");
    place.on_runtime("extract", r"--marker ^step\s(60|80)$ -o steps.db").passes().printed(&["which replays verified"]);
    let cut = place.db("steps.db");
    assert_eq!(
        (kernels(&cut), cut.text("SELECT Message FROM Markers")),
        ([STEP_KERNELS; 2].join("\n"), "step 60\nstep 80".into())
    );
    verifies(&place, "steps.db", "2 results");

    // These end before the step reads its result back.
    let ids = whole.text("SELECT Id FROM Dispatches WHERE NOT Runtime LIMIT 3 OFFSET 200");
    let ids: Vec<&str> = ids.lines().collect();
    let words = format!("--dispatch {}-{} -o three.db", ids[0], ids[2]);
    place.on_runtime("extract", &words).passes().printed(&["which replays verified"]);
    let rows = format!(
        "SELECT Id, StartNs, KernelName FROM Dispatches WHERE NOT Runtime AND Id BETWEEN {} AND {}",
        ids[0], ids[2]
    );
    assert_eq!(
        place.db("three.db").text("SELECT Id, StartNs, KernelName FROM Dispatches WHERE NOT Runtime"),
        whole.text(&rows)
    );
    verifies(&place, "three.db", "2 results");
    place.on_runtime("extract", "--marker absent -o none.db").fails(1, &["it has none", "hiptracer list"]);
}

#[test]
fn memory_that_is_unmapped_when_a_window_begins_is_stored_once_it_is_mapped() {
    if hiptracer_testkit::rocm_version() >= (6, 0) {
        let place = Place::new();
        record(&place, "window", "maps_again");
        verifies(&place, "", "1 result");
    }
}
