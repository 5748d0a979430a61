//! Recording and replay. Whatever replays verified must also diverge on the null device.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_model::{DataOwner, EventId};
use hiptracer_store::Capture;
use hiptracer_testkit as kit;
use hiptracer_vgpu_config::Config;

use crate::harness::{DEFAULT, Db, Place, program, source};

/// Replays the default capture of `recorded` in another folder, and requires this many results if that is given.
#[track_caller]
pub fn replays(recorded: &Place, results: Option<i64>) -> Place {
    let place: Place = recorded.another();
    fs::rename(recorded.path(DEFAULT), place.path("moved.db")).unwrap();
    let count: String = results.map(|results| format!("{results} result")).unwrap_or_default();
    place.replay("moved.db").passes().printed(&[&format!("REPLAY VERIFIED: {count}")]);
    // A real GPU may be of a kind that has no null device.
    if place.arch().parse::<Config>().is_ok() {
        let null = place.replay(&format!("moved.db --virtual-gpu={}:null,devices=2", place.arch())).finish();
        assert!(!null.with_code(1).printed(&["diverged: ", "REPLAY DIVERGED"]).stdout.contains("VERIFIED"));
    }
    place
}

#[track_caller]
pub fn case_replays(words: &str, file: &str, case: &str, results: i64) -> Place {
    let place: Place = if words.contains("--virtual-gpu") { Place::new() } else { Place::on_any_gpu() };
    place.case(words, file, case).env("MODULE", place.compile(&source("module.hip"), &["--genco"])).passes();
    place.db(DEFAULT).has_no_problems();
    replays(&place, Some(results))
}

/// Changes one bit of what the capture's first upload reads, as someone with an editor for its blocks might.
pub fn change_an_input_byte(db: &Db, offset: usize) {
    let first: &str = "SELECT b.Id, Owner, b.Size FROM EventMemcpy m JOIN raw_parts ON OwnerKind = 0 AND Owner = m.Id
        JOIN raw_blocks b ON b.Id = Block WHERE Kind = 1 ORDER BY m.Id, Part";
    let (id, event, size): (i64, u64, usize) = db.0.query_row(first, [], |row| row.try_into()).unwrap();
    let capture = Capture::open(Path::new(db.0.path().unwrap())).unwrap();
    let mut bytes = Vec::new();
    capture.data(DataOwner::Copy(EventId(event))).read(&mut bytes, size).unwrap();
    bytes[offset] ^= 1;
    db.0.execute("UPDATE raw_blocks SET Codec = 0, Bytes = ? WHERE Id = ?", (bytes, id)).unwrap();
}

fn example_replays(name: &str, arguments: &str, results: i64) {
    let place = Place::on_any_gpu();
    let built: PathBuf = place.build(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../examples/{name}.hip")));
    std::os::unix::fs::symlink(built, place.path(name)).unwrap();
    if !place.is_real() {
        let null = place.hiptracer(&format!("run --virtual-gpu=gfx90a:null -- ./{name} {arguments}"));
        null.finish().with_code(1).printed(&["FAILED"]);
    }
    place.on_gpu(&format!("-- ./{name} {arguments}")).passes().printed(&["PASSED"]);
    fs::remove_file(place.path(name)).unwrap();
    let place: Place = replays(&place, Some(results));
    change_an_input_byte(&place.db("moved.db"), 7);
    place.replay("moved.db").finish().with_code(1).printed(&["bytes differ", "has been changed", "REPLAY DIVERGED"]);
}

#[test]
fn vector_add() {
    example_replays("vector_add", "300 200", 1);
}

#[test]
fn stream() {
    example_replays("stream", "100000 2", 3);
}

#[test]
fn strided_access() {
    example_replays("strided_access", "10000 4 2", 1);
}

#[test]
fn reduction() {
    example_replays("reduction", "200000 2", 1);
}

#[test]
fn pointers_inside_structs_and_buffers() {
    case_replays("", "replayed.hip", "linked_list", 1);
}

#[test]
fn variables_keep_their_addresses() {
    case_replays("", "replayed.hip", "symbols", 1);
}

#[test]
fn pitched_copies_and_fills() {
    case_replays("", "replayed.hip", "pitched", 2);
}

#[test]
fn pinned_buffers_are_read_in_stream_order() {
    case_replays("", "replayed.hip", "pinned_pipeline", 60);
}

#[test]
fn fills_and_device_copies() {
    case_replays("--hsa --kfd", "replayed.hip", "fills_and_device_copies", 1);
}

#[test]
fn modules_and_launch_forms() {
    case_replays("", "replayed.hip", "modules_and_launch_forms", 1);
}

#[test]
fn threads_that_reuse_each_others_addresses() {
    case_replays("", "replayed.hip", "threads", 40);
}

#[test]
fn two_devices() {
    case_replays("--virtual-gpu=gfx90a:devices=2", "replayed.hip", "two_devices", 1);
}

#[test]
fn failed_calls() {
    case_replays("", "replayed.hip", "failed_calls", 1);
}

#[test]
fn a_launchs_stop_event_orders_streams() {
    case_replays("", "replayed.hip", "stop_event", 1);
}

#[test]
fn bytes_that_nothing_wrote_are_zero_in_both_runs() {
    case_replays("", "replayed.hip", "unwritten_bytes", 1);
}

#[test]
fn device_memory_that_the_host_cannot_reach() {
    let place = Place::new();
    place.capture("--virtual-gpu=gfx90a:small-bar", "replayed.hip", "symbols").has_no_problems();
    place.replay("--virtual-gpu=gfx90a:small-bar").passes().printed(&["REPLAY VERIFIED: 1 result"]);
}

#[test]
fn each_process_is_replayed() {
    let place = Place::new();
    place.hiptracer("--virtual-gpu -- sh -c").arg("$0 simple && $0 symbols").arg(program("replayed.hip")).passes();
    replays(&place, Some(2));
}

#[test]
fn a_bare_preload_records_for_replay() {
    let place = Place::new();
    place.preloaded("replayed.hip", "pinned_pipeline").passes();
    replays(&place, Some(60));
}

#[test]
fn a_replay_can_be_recorded_and_replayed() {
    let place = Place::new();
    place.capture("", "replayed.hip", "symbols");
    fs::rename(place.path(DEFAULT), place.path("first.db")).unwrap();
    place.replay("first.db -o ./first.db").fails(1, &["would replace the input first.db"]);
    place.replay("first.db -o tracer-default.db").passes().said(&["CAPTURE COMPLETE"]);
    assert_eq!(
        place.db(DEFAULT).text("SELECT KernelName FROM Dispatches WHERE NOT Runtime"),
        "scale_table(unsigned int**)"
    );
    replays(&place, Some(1));
}

#[test]
fn a_run_without_results_is_not_called_verified() {
    let place = Place::new();
    place.capture("", "replayed.hip", "no_results");
    let ended = place.replay("").passes().printed(&["0 results checked"]);
    assert!(!ended.stdout.to_lowercase().contains("verified"), "{ended:#?}");
}

#[test]
fn times_are_printed_as_hiptracer_prints_them() {
    let place = Place::new();
    let launch: String = place.capture("", "replayed.hip", "simple").text("SELECT Id FROM EventLaunch");
    let stdout: String = place.replay("--times").passes().stdout;
    let line: &str = stdout.lines().find(|line| line.ends_with("\tName: hipLaunchKernel")).unwrap();
    let elapsed: &str =
        line.strip_prefix(&format!("Event ID: {launch}\tElapsed: ")).unwrap().split('\t').next().unwrap();
    assert!(elapsed.parse::<f64>().unwrap() > 0.0, "{line}");
    assert_eq!(stdout.matches("Event ID: ").count(), 6, "{stdout}");
}

#[test]
fn a_devices_limits_are_set_again() {
    // HIP 5.2 has no way to set them.
    if kit::rocm_version() > (5, 2) {
        let place = Place::new();
        place.capture("", "replayed.hip", "stack_limit");
        place.replay("-o again.db").passes();
        let sql: &str = "SELECT Args FROM Events WHERE Name = 'hipDeviceSetLimit' AND Rc = 0";
        assert_eq!(place.db("again.db").text(sql), "limit=hipLimitStackSize, value=4096");
    }
}

#[test]
fn the_wrong_gpu_is_named() {
    let place = Place::new();
    place.capture("--virtual-gpu=gfx90a:devices=2", "replayed.hip", "two_devices");
    place.replay("--virtual-gpu").fails(1, &["device 1", "devices=N"]);
    place.replay("--virtual-gpu=gfx908:devices=2").fails(1, &["code for gfx90a cannot be loaded"]);
}

/// Puts the capture of a released version of the format in a new folder. Each was made on ROCm 5.2, and must go on
/// working, on every other release too.
fn released(version: u32) -> Place {
    let place = Place::new();
    let packed: PathBuf =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/captures/version-{version}.db.zst"));
    fs::write(place.path(DEFAULT), zstd::decode_all(fs::File::open(packed).unwrap()).unwrap()).unwrap();
    assert_eq!(place.db(DEFAULT).text("PRAGMA user_version"), version.to_string());
    place
}

#[test]
fn a_capture_of_version_1_still_replays() {
    let place: Place = released(1);
    assert_eq!(place.db(DEFAULT).text("SELECT Ptr > 0, Size FROM EventMalloc"), "1|8");
    replays(&place, Some(1));
}

/// It has a graph, pinned memory and a memory trace.
#[test]
fn a_capture_of_version_2_still_replays() {
    let place: Place = released(2);
    assert_eq!(place.db(DEFAULT).text("SELECT sum(Lanes) FROM AccessSites WHERE Kind = 'store'"), "384");
    place.hiptracer("export --format csv -o out").arg(DEFAULT).passes();
    replays(&place, Some(3));
}

/// It has ranges of pinned memory that are watched one by one.
#[test]
fn a_capture_of_version_3_still_replays() {
    let place: Place = released(3);
    assert_eq!(place.db(DEFAULT).text("SELECT HipVersion FROM Runtimes"), "5.2");
    replays(&place, Some(1));
}
