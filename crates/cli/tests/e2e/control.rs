//! Starting, stopping and saving a running job from outside.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::harness::{DEFAULT, Ended, Place, wait_until};

const PROGRAM: &str = "windows.hip";

#[track_caller]
pub fn control(place: &Place, words: &str) -> Ended {
    place.hiptracer(&format!("control {DEFAULT} {words}")).passes()
}

/// Saves until the capture has more than this many results of each of the two processes.
fn save_beyond(place: &Place, results: i64) -> i64 {
    let mut least = 0;
    wait_until("results", || {
        control(place, "save -o now.db");
        let counts = "SELECT count(*) AS N FROM Copies WHERE Direction = 'DeviceToHost' AND EndNs GROUP BY Pid";
        least =
            place.db("now.db").text(&format!("SELECT iif(count(*) = 2, min(N), 0) FROM ({counts})")).parse().unwrap();
        least > results
    })
    .unwrap();
    least
}

fn toggle(place: &Place, tool: &str, times: u32) {
    let job = place.case(&format!("{tool} --paused"), PROGRAM, "serves").start();
    place.wait_for("ready");
    control(place, "save -o now.db");
    assert_eq!(place.db("now.db").count("Dispatches"), 0);
    let mut results = 0;
    for round in 0..times {
        control(place, "start");
        if round % 50 == 0 {
            results = save_beyond(place, results);
        }
        control(place, "stop");
        control(place, "save -o now.db");
    }
    let launches = place.db("now.db").count("Dispatches");
    place.tell("stop");
    job.finish().with_code(0);
    let db = place.db(DEFAULT);
    // A traced launch that was under way at the last stop may be stored after it, one for each thread.
    assert!((launches..=launches + 4).contains(&db.count("Dispatches")));
    assert_eq!(db.count("Dispatches WHERE EndNs IS NULL") + db.count("Problems WHERE Kind != 'skipped'"), 0);
    assert_eq!(place.files(), ["now.db", "ready", "stop", DEFAULT]);
}

#[test]
fn a_traced_tree_is_started_stopped_and_saved_a_hundred_times() {
    toggle(&Place::new(), "trace", 100);
}

#[test]
fn a_recorded_tree_is_started_stopped_and_saved_a_hundred_times_and_every_window_replays() {
    let place = Place::new();
    toggle(&place, "record", 100);
    for file in ["now.db", DEFAULT] {
        place.replay(file).passes().printed(&["REPLAY VERIFIED"]);
    }
    place.replay("--virtual-gpu=gfx90a:null").finish().with_code(1).printed(&["REPLAY DIVERGED"]);
}

#[test]
fn a_recording_that_is_saved_in_full_flow_replays() {
    let place = Place::new();
    let job = place.preloaded(PROGRAM, "serves").start();
    place.wait_for("ready");
    save_beyond(&place, 4);
    place.tell("stop");
    job.finish().with_code(0);
    let replayed = place.replay("now.db").passes().printed(&["REPLAY VERIFIED"]).said(&["saved while its job went on"]);
    assert!(!replayed.stdout.contains("killed"));
}

#[test]
fn a_hung_job_is_saved_with_the_call_that_it_is_in_even_without_its_collector() {
    let place = Place::new();
    let job = place.case("trace", PROGRAM, "hangs").start();
    place.wait_for("ready");
    assert_eq!(place.path(&format!("{DEFAULT}.partial")).metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let check = |name: &str| {
        let db = place.db(name);
        assert_eq!(
            db.text("SELECT Name FROM Events WHERE EndNs IS NULL AND Name != 'hipGetDevice'"),
            "hipDeviceSynchronize"
        );
        assert_eq!(db.count("Dispatches WHERE EndNs IS NULL AND KernelName LIKE 'wait_for_host%'"), 1);
    };
    place.hiptracer(&format!("control {DEFAULT}.partial save -o first.db")).passes();
    check("first.db");
    job.signal(Signal::KILL);
    job.finish().by_signal(Signal::KILL);
    control(&place, "save -o second.db");
    check("second.db");
    place.tell("crash");
    wait_until("the crash", || place.hiptracer("recover").finish().status.success()).unwrap();
    check(DEFAULT);
}

#[test]
fn saving_a_folder_keeps_the_ranks_that_have_ended() {
    let place = Place::new();
    std::fs::create_dir(place.path("job")).unwrap();
    place.case("trace -o job/run.db", "endings.hip", "plain").env("RANK", "1").passes();
    std::fs::copy(place.path("job/run.rank1.db"), place.path("job/other.db")).unwrap();
    let job = place.case("trace -o job/run.db", "endings.hip", "waits").env("RANK", "0").start();
    place.wait_for("ready");
    place.hiptracer("control job save -o saved/").passes().said(&["saved/run.rank1.db: copied whole"]);
    place.tell("go");
    job.finish().with_code(0);
    assert_eq!(std::fs::read_dir(place.path("saved")).unwrap().count(), 2);
    for name in ["saved/run.rank0.db", "saved/run.rank1.db"] {
        assert_eq!(place.db(name).count("Dispatches WHERE KernelName = 'nothing'"), 10);
    }
}

#[test]
fn wrong_uses_are_refused_with_their_remedies() {
    let place = Place::new();
    place.hiptracer("control run.db start").fails(1, &["no running job is writing run.db", "-o"]);
    place.hiptracer("control run.db save").fails(2, &["--output"]);
    place.hiptracer("control run.db stop -o x.db").fails(2, &["-o goes with save"]);
    let job = place.case("trace", PROGRAM, "serves").start();
    place.wait_for("ready");
    std::fs::write(place.path("notes.txt"), "mine").unwrap();
    place.hiptracer(&format!("control {DEFAULT} save -o notes.txt")).fails(1, &["which is not a capture"]);
    place.hiptracer(&format!("control {DEFAULT} save -o {DEFAULT}")).fails(1, &["name another output"]);
    place.tell("stop");
    job.finish().with_code(0);
}
