//! Recording and replay. Whatever replays verified must also diverge on the null device.

use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Place, module, program};

/// Replays the default capture of `recorded` in another folder, and requires this many results.
#[track_caller]
fn replays(recorded: &Place, results: i64) -> Place {
    let place: Place = Place::new();
    fs::rename(recorded.path(DEFAULT), place.path("moved.db")).unwrap();
    place.replay("moved.db").passes().printed(&[&format!("REPLAY VERIFIED: {results} result")]);
    let null = place.replay("moved.db --virtual-gpu=gfx90a:null,devices=2").finish();
    assert!(!null.with_code(1).printed(&["diverged: ", "REPLAY DIVERGED"]).stdout.contains("VERIFIED"));
    place
}

#[track_caller]
fn case_replays(words: &str, case: &str, results: i64) {
    let place: Place = Place::new();
    place.case(words, "replayed.hip", case).env("MODULE", module(&[])).passes();
    place.db(DEFAULT).has_no_problems();
    replays(&place, results);
}

/// Changes one bit of what the capture's first upload reads, as someone with an editor for its blocks might.
fn change_an_input_byte(db: &Db) {
    let first: &str = "SELECT b.Id, Codec, b.Bytes FROM EventMemcpy m JOIN raw_parts ON OwnerKind = 0 AND Owner = m.Id
        JOIN raw_blocks b ON b.Id = Block WHERE Kind = 1 ORDER BY m.Id, Part";
    let (id, codec, stored): (i64, u8, Vec<u8>) = db.0.query_row(first, [], |row| row.try_into()).unwrap();
    let mut bytes: Vec<u8> = if codec == 0 { stored } else { zstd::decode_all(&stored[..]).unwrap() };
    bytes[7] ^= 1;
    db.0.execute("UPDATE raw_blocks SET Codec = 0, Bytes = ? WHERE Id = ?", (bytes, id)).unwrap();
}

fn example_replays(name: &str, arguments: &str, results: i64) {
    let place: Place = Place::new();
    let built: PathBuf =
        kit::build(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../../examples/{name}.hip")), &[]);
    std::os::unix::fs::symlink(built, place.path(name)).unwrap();
    place
        .hiptracer(&format!("run --virtual-gpu=gfx90a:null -- ./{name} {arguments}"))
        .finish()
        .with_code(1)
        .printed(&["FAILED"]);
    place.hiptracer(&format!("--virtual-gpu -- ./{name} {arguments}")).passes().printed(&["PASSED"]);
    fs::remove_file(place.path(name)).unwrap();
    let place: Place = replays(&place, results);
    change_an_input_byte(&place.db("moved.db"));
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
    case_replays("", "linked_list", 1);
}

#[test]
fn variables_keep_their_addresses() {
    case_replays("", "symbols", 1);
}

#[test]
fn pitched_copies_and_fills() {
    case_replays("", "pitched", 2);
}

#[test]
fn pinned_buffers_are_read_in_stream_order() {
    case_replays("", "pinned_pipeline", 60);
}

#[test]
fn fills_and_device_copies() {
    case_replays("--hsa --kfd", "fills_and_device_copies", 1);
}

#[test]
fn modules_and_launch_forms() {
    case_replays("", "modules_and_launch_forms", 1);
}

#[test]
fn threads_that_reuse_each_others_addresses() {
    case_replays("", "threads", 40);
}

#[test]
fn two_devices() {
    case_replays("--virtual-gpu=gfx90a:devices=2", "two_devices", 1);
}

#[test]
fn failed_calls() {
    case_replays("", "failed_calls", 1);
}

#[test]
fn a_launchs_stop_event_orders_streams() {
    case_replays("", "stop_event", 1);
}

#[test]
fn bytes_that_nothing_wrote_are_zero_in_both_runs() {
    case_replays("", "unwritten_bytes", 1);
}

#[test]
fn device_memory_that_the_host_cannot_reach() {
    let place: Place = Place::new();
    place.capture("--virtual-gpu=gfx90a:small-bar", "replayed.hip", "symbols").has_no_problems();
    place.replay("--virtual-gpu=gfx90a:small-bar").passes().printed(&["REPLAY VERIFIED: 1 result"]);
}

#[test]
fn each_process_is_replayed() {
    let place: Place = Place::new();
    place.hiptracer("--virtual-gpu -- sh -c").arg("$0 simple && $0 symbols").arg(program("replayed.hip")).passes();
    replays(&place, 2);
}

#[test]
fn a_bare_preload_records_for_replay() {
    let place: Place = Place::new();
    place.preloaded("replayed.hip", "pinned_pipeline").passes();
    replays(&place, 60);
}

#[test]
fn a_replay_can_be_recorded_and_replayed() {
    let place: Place = Place::new();
    place.capture("", "replayed.hip", "symbols");
    fs::rename(place.path(DEFAULT), place.path("first.db")).unwrap();
    place.replay("first.db -o ./first.db").fails(1, &["the same file"]);
    place.replay("first.db -o tracer-default.db").passes().said(&["CAPTURE COMPLETE"]);
    assert_eq!(
        place.db(DEFAULT).text("SELECT KernelName FROM Dispatches WHERE NOT Runtime"),
        "scale_table(unsigned int**)"
    );
    replays(&place, 1);
}

#[test]
fn a_run_without_results_is_not_called_verified() {
    let place: Place = Place::new();
    place.capture("", "replayed.hip", "no_results");
    let ended = place.replay("").passes().printed(&["0 results checked"]);
    assert!(!ended.stdout.to_lowercase().contains("verified"), "{ended:#?}");
}

#[test]
fn times_are_printed_as_hiptracer_prints_them() {
    let place: Place = Place::new();
    let launch: String = place.capture("", "replayed.hip", "simple").text("SELECT Id FROM EventLaunch");
    let stdout: String = place.replay("--times").passes().stdout;
    let line: &str = stdout.lines().find(|line| line.ends_with("\tName: hipLaunchKernel")).unwrap();
    let elapsed: &str =
        line.strip_prefix(&format!("Event ID: {launch}\tElapsed: ")).unwrap().split('\t').next().unwrap();
    assert!(elapsed.parse::<f64>().unwrap() > 0.0, "{line}");
    assert_eq!(stdout.matches("Event ID: ").count(), 6, "{stdout}");
}

#[test]
fn what_cannot_be_replayed_is_named_when_recording_and_when_replaying() {
    let place: Place = Place::new();
    place.case("", "replayed.hip", "graph").passes().said(&["replay does not support hipGraphCreate"]);
    place.replay("").fails(1, &["cannot replay", "hipGraphCreate"]);
    place.case("", "replayed.hip", "zero_copy").passes().said(&["what the CPU wrote there is not recorded"]);
    place.replay("").passes().said(&["what the CPU wrote there is not recorded"]);
    place.case("", "replayed.hip", "managed_source").passes().said(&["managed memory was copied"]);
    place.case("", "replayed.hip", "registered_in_kernel").passes().said(&["unreplayable", "hipHostRegister"]);
    place.capture("trace", "replayed.hip", "simple");
    place.replay("").fails(1, &["only a timeline", "hiptracer record"]);
}

#[test]
fn a_devices_limits_are_set_again() {
    // HIP 5.2 has no way to set them.
    if kit::rocm_version() > (5, 2) {
        let place: Place = Place::new();
        place.capture("", "replayed.hip", "stack_limit");
        place.replay("-o again.db").passes();
        let sql: &str = "SELECT Args FROM Events WHERE Name = 'hipDeviceSetLimit' AND Rc = 0";
        assert_eq!(place.db("again.db").text(sql), "limit=hipLimitStackSize, value=4096");
    }
}

#[test]
fn a_capture_cannot_make_replay_write_outside_its_allocations() {
    let place: Place = Place::new();
    let db: Db = place.capture("", "replayed.hip", "simple");
    db.0.execute("UPDATE raw_steps SET Address = Address + 4 WHERE Kind = 2 AND Detail = 1", []).unwrap();
    place.replay("").fails(1, &["(hipMemcpy)", "the 4000 bytes at 0x", "no recorded call made"]);
}

#[test]
fn the_wrong_gpu_is_named() {
    let place: Place = Place::new();
    place.capture("--virtual-gpu=gfx90a:devices=2", "replayed.hip", "two_devices");
    place.replay("--virtual-gpu").fails(1, &["device 1", "devices=N"]);
    place.replay("--virtual-gpu=gfx908:devices=2").fails(1, &["code for gfx90a cannot be loaded"]);
}

/// Every released version of the format has a capture here, which must go on working.
#[test]
fn released_captures_still_replay() {
    let place: Place = Place::new();
    let packed = fs::File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/captures/version-1.db.zst")).unwrap();
    fs::write(place.path(DEFAULT), zstd::decode_all(packed).unwrap()).unwrap();
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.text("PRAGMA user_version"), "1");
    assert_eq!(db.text("SELECT Ptr > 0, Size FROM EventMalloc"), "1|8");
    replays(&place, 1);
}
