//! Finding why a replay diverges, and why a program is wrong.

use std::fs;
use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Place, source};
use crate::replay::{case_replays, change_an_input_byte, replays};

/// Records the pipeline with this factor, and returns the ids of its dispatches.
fn pipeline(place: &Place, words: &str, factor: &str) -> Vec<String> {
    place.case(words, "faulty.hip", "pipeline").env("FACTOR", factor).passes();
    dispatches(&place.db(DEFAULT))
}

fn dispatches(db: &Db) -> Vec<String> {
    db.text("SELECT Id FROM Dispatches WHERE NOT Runtime ORDER BY Id").lines().map(String::from).collect()
}

#[test]
fn changes_name_the_first_dispatch_allocation_and_offset() {
    let place = Place::new();
    let ids: Vec<String> = pipeline(&place, "--changes", "3");
    place.db(DEFAULT).has_no_problems();
    let place: Place = replays(&place, Some(5));
    place.replay(&format!("moved.db --until {}", ids[1])).passes().printed(&["with 2 launches", "VERIFIED: 2 results"]);

    // The third dispatch is made to write one number too many: into a buffer, and where the recording has no change.
    let db: Db = place.db("moved.db");
    let third: String = db.text("SELECT Id FROM EventMalloc ORDER BY Id LIMIT 1 OFFSET 2");
    let mut arguments: Vec<u8> =
        db.0.query_row("SELECT Arguments FROM raw_dispatches WHERE Id = ?", [&ids[2]], |row| row.get(0)).unwrap();
    arguments[0] -= 4;
    db.0.execute("UPDATE raw_dispatches SET Arguments = ? WHERE Id = ?", (arguments, &ids[2])).unwrap();
    let stdout: String = place.replay("moved.db --type f32").finish().with_code(1).stdout;
    let first: &str = stdout.lines().next().unwrap();
    assert!(
        first.starts_with(&format!("What dispatch {} of scale(", ids[2])) && first.contains("was 0.0 and is 2.6666667"),
        "{first}"
    );
    assert!(first.contains(&format!("offset 28 of the device allocation of event {third} ")), "{first}");
}

#[test]
fn changes_cover_variables_graphs_and_pinned_memory_behind_a_small_bar() {
    let words: &str = "--changes --virtual-gpu=gfx90a:small-bar";
    let place: Place = case_replays(words, "replayed.hip", "symbols", 2);
    place.replay("moved.db --virtual-gpu=gfx90a:small-bar").passes().printed(&["REPLAY VERIFIED"]);
    case_replays(words, "graphs.hip", "captured_over_two_streams", 3);
}

#[test]
fn a_tolerance_allows_rounding_and_no_more() {
    let place = Place::new();
    pipeline(&place, "", "3");
    let db: Db = place.db(DEFAULT);
    let last_scale: &str = "WHERE Id = (SELECT max(Id) FROM Dispatches WHERE KernelName LIKE 'scale%')";
    let mut arguments: Vec<u8> =
        db.0.query_row(&format!("SELECT Arguments FROM raw_dispatches {last_scale}"), [], |row| row.get(0)).unwrap();
    arguments[16..20].copy_from_slice(&3.00003f32.to_le_bytes());
    db.0.execute(&format!("UPDATE raw_dispatches SET Arguments = ? {last_scale}"), [arguments]).unwrap();
    place.replay("--rtol 1e-4").passes().printed(&["1 equal only within the tolerance"]);
    place.replay("--rtol 1e-6").finish().with_code(1).printed(&["was 0.375 and is 0.37499"]);
    place.replay("--rtol=-1").fails(2, &["--rtol"]);
}

#[test]
fn kernels_are_timed_over_repeats() {
    let place = Place::new();
    pipeline(&place, "", "3");
    let stdout: String = place.replay("--repeat 2 --kernel-times").passes().printed(&["VERIFIED: 2 results"]).stdout;
    let row: Vec<f64> = stdout
        .lines()
        .find(|line| line.contains("  invert("))
        .unwrap()
        .split_whitespace()
        .map_while(|word| word.parse().ok())
        .collect();
    let [launches, total, least, median, most, recorded] = row[..] else { panic!("{stdout}") };
    assert!(launches == 4.0 && least <= median && median <= most && most < total && recorded > 0.0, "{stdout}");
}

#[test]
fn a_new_build_of_a_kernel_runs_on_the_recorded_inputs() {
    let place = Place::new();
    pipeline(&place, "", "3");
    let build = |flag: &str| format!("scale={}", kit::compile(&source("faulty.hip"), &["--genco", flag]).display());
    // It gets the constant that the program set.
    place.replay("--replace").arg(build("-O1")).passes().printed(&["REPLAY VERIFIED"]);
    place.replay("--replace").arg(build("-DOFFSET=1")).finish().with_code(1).printed(&["REPLAY DIVERGED"]);
    place.replay("--replace sca=x").fails(1, &["no kernel named sca;"]);
    place
        .replay("--replace")
        .arg(format!("scale={}", crate::harness::module(&[]).display()))
        .fails(1, &["has no kernel scale("]);
}

#[test]
fn a_dispatchs_arguments_and_buffers_are_dumped() {
    let place = Place::new();
    let ids: Vec<String> = pipeline(&place, "", "3");
    let lines =
        ["0: float* = 0x", "at offset 32 of the device allocation", "2: float = 3.0", "3: int = 56", "Wrote 4 files"];
    place.replay(&format!("--dump {} --into out", ids[2])).passes().printed(&lines);
    // The first Python on the path need not be the one that the system's NumPy is for.
    let has_numpy = |python: &&str| place.run(python).args(["-c", "import numpy"]).finish().status.success();
    let python: &str = ["python3", "/usr/bin/python3"].into_iter().find(has_numpy).unwrap();
    let script: &str =
        "import numpy, sys; print(*(f'{a.dtype} {a.shape} {a[1]:.2f}' for a in map(numpy.load, sys.argv[1:])))";
    let files = ["arg0.before", "arg0.after", "arg1.before"].map(|name| format!("out/{name}.npy"));
    let read: String = place.run(python).args(["-c", script]).args(files).passes().stdout;
    assert_eq!(read.trim(), "float32 (56,) 0.00 float32 (56,) 2.40 float32 (56,) 0.40");
    place.replay("--dump 9999").fails(1, &["no dispatch 9999"]);
}

#[test]
fn the_first_infinity_is_found_and_integers_are_not_taken_for_one() {
    let place = Place::new();
    pipeline(&place, "", "3");
    place.replay("--find-nan f32").passes().printed(&["No dispatch wrote NaN"]);
    let ids: Vec<String> = pipeline(&place, "", "0");
    let found: String =
        format!("FOUND: dispatch {} of invert(float*, int*) wrote inf over 0.0 to element 0 of argument 0", ids[3]);
    place.replay("--find-nan f32 --infinities").finish().with_code(1).printed(&[&found, "55 more"]);
    place.replay("--find-nan i32").fails(2, &["expected f16"]);
}

#[test]
fn diff_finds_where_two_runs_part() {
    let place = Place::new();
    let record = |name: &str, words: &str, factor: &str| {
        let ids: Vec<String> = pipeline(&place, words, factor);
        fs::rename(place.path(DEFAULT), place.path(name)).map(|()| ids).unwrap()
    };
    let ids: Vec<String> = record("good.db", "--changes", "3");
    for (name, words, factor) in [("bad.db", "--changes", "4"), ("plain.db", "", "3")] {
        record(name, words, factor);
    }
    let diff = |words: &str| place.hiptracer(&format!("diff --data {words}")).finish();
    let wrote: String = format!("in what dispatch {} of scale(", ids[2]);
    diff("good.db bad.db --type f32").with_code(1).printed(&[
        &wrote,
        "of the allocation of event",
        "has 2.6666667 and the second 3.5555556",
    ]);
    diff("good.db bad.db --rtol 0.5").with_code(0).printed(&["DATA EQUAL in 7 "]);
    diff("good.db plain.db").with_code(0).printed(&["DATA EQUAL", "--changes"]);
    diff("plain.db bad.db").with_code(1).printed(&["in the data of event", "(hipMemcpy)"]);
    diff("good.db none.db").with_code(1).said(&["none.db"]);
}

#[test]
fn an_extracted_dispatch_has_what_it_needs_and_little_more() {
    let place = Place::new();
    let ids: Vec<String> = dispatches(&place.capture("", "faulty.hip", "much_memory"));
    // A list through pointers, a piece of a pool, and then two ends of it.
    for (id, sizes) in ids.iter().zip([0..300_000, 1 << 20..2 << 20, 16 << 20..20 << 20]) {
        let alone = Place::new();
        let words: String = format!("--dispatch {id} -o");
        place.on_runtime("extract", &words).arg(alone.path(DEFAULT)).passes().printed(&["replays verified"]);
        let size: u64 = fs::metadata(alone.path(DEFAULT)).unwrap().len();
        assert!(sizes.contains(&size) && alone.files() == [DEFAULT], "{size}");
        assert_eq!(dispatches(&alone.db(DEFAULT)), [id.as_str()]);
        replays(&alone, Some(1));
    }
}

#[test]
fn a_fault_happens_again_in_the_same_dispatch() {
    let place = Place::new();
    assert!(!place.case("", "faulty.hip", "fault").finish().said(&["CAPTURE COMPLETE"]).status.success());
    let third: String = dispatches(&place.db(DEFAULT)).swap_remove(2);
    let named: String = format!("dispatch {third} of step");
    place.replay("").fails(1, &[&named, "0x7000"]);
    place.on_runtime("extract", &format!("--dispatch {third} -o alone.db")).passes().printed(&["no result"]);
    place.replay("alone.db").fails(1, &[&named]);
}

#[test]
fn a_time_out_names_the_stuck_dispatch() {
    let place = Place::new();
    let db: Db = place.capture("", "faulty.hip", "even");
    place.replay("--timeout 100s").passes();
    change_an_input_byte(&db, 0);
    place
        .replay("--timeout 2s")
        .fails(1, &[&format!("dispatch {} of count_down(", dispatches(&db)[1]), "has not finished after 2s"]);
}

#[test]
fn a_hostile_capture_gets_errors_and_writes_nowhere_else() {
    let place = Place::new();
    place.capture("", "shared.hip", "copies_through_pinned_memory");
    let good: PathBuf = place.path("good.db");
    fs::rename(place.path(DEFAULT), &good).unwrap();
    let edits = [
        ("UPDATE raw_steps SET Address = Address + 4 WHERE Kind = 2 AND Detail = 1", "the 4000 bytes at 0x"),
        ("UPDATE raw_inner_steps SET Address = Address + 4000 WHERE Kind = 21", "no recorded call made"),
        ("UPDATE raw_inner_steps SET Address = -8 WHERE Kind = 21", "makes no sense"),
        ("UPDATE raw_inner_steps SET Height = 1 << 60 WHERE Kind = 21", "is missing"),
        ("UPDATE raw_steps SET Width = 8 WHERE Kind = 0 AND Detail = 1", "no recorded call made"),
        ("UPDATE raw_steps SET Address = 4096 WHERE Kind = 0", "no process has such addresses"),
        ("UPDATE raw_steps SET Height = 1 << 40 WHERE Kind = 2 AND Detail = 1", "rows overlap"),
        ("UPDATE raw_code SET Address = Address + 4096", "does not fit"),
        ("UPDATE raw_code SET Address = -4096", "does not fit"),
        ("UPDATE raw_dispatches SET Arguments = x'00'", "more arguments than are stored"),
    ];
    for (edit, message) in edits {
        fs::copy(&good, place.path(DEFAULT)).unwrap();
        place.db(DEFAULT).0.execute(edit, []).unwrap();
        place.replay("").fails(1, &[message]);
    }
}
