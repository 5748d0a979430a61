//! Right programs whose threads, host functions and kernels wait for each other: recording must let them end, and
//! replay must not blame them.

use rustix::process::Signal;

use crate::harness::{DEFAULT, Place, repeat};
use crate::replay::{case_replays, replays};

const FILE: &str = "ordinary.hip";
const NULL_DEVICE: &str = "--virtual-gpu=gfx90a:null";
const SHARED_AUTHORS: &str = "cannot be sure who wrote which of its bytes";
const IN_FLIGHT: &str = "changed while kernels were in flight";
/// The steps at which a replay begins to watch a range.
const WATCHES: &str = "raw_inner_steps WHERE Kind = 31";

#[test]
fn a_loader_fills_one_buffer_while_kernels_use_another() {
    repeat(1, |_| drop(case_replays("", FILE, "loader", 6)));
}

#[test]
fn a_thread_writes_beside_a_running_kernels_output() {
    repeat(1, |place| {
        place.capture("", FILE, "bystander");
        replays(place, None);
    });
}

#[test]
fn a_thread_lets_a_kernel_go_on() {
    let place = Place::new();
    place.case("", FILE, "neighbour").passes();
    place.replay("").passes().printed(&["REPLAY VERIFIED", "of unknown origin assumed to be the CPU's"]);
}

#[test]
fn a_download_is_polled_and_changed_at_once() {
    repeat(1, |_| drop(case_replays("", FILE, "polling", 15)));
}

#[test]
fn the_cpu_writes_device_memory_through_the_bar() {
    let place = Place::new();
    place.capture("", FILE, "written_through_the_bar").has_no_problems();
    replays(&place, Some(3));
}

#[test]
fn the_cpu_fills_device_memory_long_before_it_is_used() {
    let place = Place::new();
    place.capture("", FILE, "filled_through_the_bar_for_later").has_no_problems();
    replays(&place, Some(3));
}

#[test]
fn a_write_of_the_cpus_does_not_hide_what_a_kernel_wrote() {
    let place = Place::new();
    place.capture("", FILE, "small_output_changed").has_no_problems();
    replays(&place, Some(1));
    place.case("", FILE, "large_output_changed_in_the_sample").passes().said(&[SHARED_AUTHORS]);
    replays(&place, Some(1));
    place.case("", FILE, "large_output_changed_elsewhere").passes().said(&[SHARED_AUTHORS]);
    place.replay("").finish().with_code(1).printed(&[SHARED_AUTHORS, "REPLAY UNSURE"]);
}

#[test]
fn the_cpu_fills_memory_that_calls_have_prepared() {
    for words in ["", "--changes"] {
        let place = Place::new();
        place.capture(words, FILE, "filled_after_other_calls").has_no_problems();
        replays(&place, None);
    }
}

#[test]
fn a_threads_write_is_not_dated_before_its_allocation() {
    repeat(1, |place| {
        place.capture("", FILE, "filled_by_threads");
        // Whether another thread's kernel could be the author depends on timing.
        let ended = place.replay("").finish();
        assert!(["VERIFIED", "UNSURE"].iter().any(|it| ended.stdout.contains(&format!("REPLAY {it}"))), "{ended:#?}");
    });
}

#[test]
fn a_kernel_that_works_out_an_address_is_not_taken_for_the_cpu() {
    let place = Place::new();
    place.case("", FILE, "device_address_worked_out").passes().said(&["a kernel worked out its address"]);
    replays(&place, Some(2));
}

#[test]
fn data_that_a_kernel_or_the_cpu_wrote_leaves_replay_unsure() {
    let place = Place::new();
    place.case("", FILE, "filled_beside_a_kernel").passes().said(&["either the CPU wrote it directly"]);
    place.replay("").finish().with_code(1).printed(&["either the CPU wrote it directly", "REPLAY UNSURE"]);
    place.capture("--changes", FILE, "filled_beside_a_kernel");
    replays(&place, None);
}

#[test]
fn with_changes_no_write_escapes_the_recording() {
    for case in ["sparse_writes_through_the_bar", "pinned_address_worked_out"] {
        let place = Place::new();
        place.capture("--changes", FILE, case).has_no_problems();
        replays(&place, None);
    }
}

#[test]
fn what_the_cpu_may_read_through_the_bar_is_sampled() {
    let place = Place::new();
    place.capture("", FILE, "read_through_the_bar").has_no_problems();
    place.replay("").passes().printed(&["1 of 1 sample of device memory equal"]);
    place.replay(NULL_DEVICE).finish().with_code(1).printed(&["A sample", "REPLAY DIVERGED"]);
}

#[test]
fn a_kernel_keeps_pointers_to_pinned_memory() {
    case_replays("", FILE, "pointers_that_a_kernel_keeps", 1);
}

#[test]
fn a_conversation_with_a_kernel_is_warned_of_and_named() {
    let place = Place::new();
    place.case("", FILE, "conversation").passes().said(&[IN_FLIGHT]);
    place.replay("").fails(1, &["has waited", "for dispatch", "of converse", "seems to wait for the CPU"]);
}

#[test]
fn copies_stand_behind_a_kernel_that_waits_for_a_later_one() {
    let place = Place::new();
    place.case("", FILE, "kernel_waits_for_a_later_one").passes();
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
}

#[test]
fn kernels_that_wait_for_each_other_are_timed_and_searched() {
    let place = Place::new();
    let db = place.capture("--virtual-gpu=gfx90a:devices=2", FILE, "two_gpus_wait_for_each_other");
    place.replay("--kernel-times --find-nan").passes().printed(&["  meet", "No dispatch wrote NaN", "VERIFIED: 2"]);
    let first = db.text("SELECT min(Id) FROM Dispatches WHERE NOT Runtime");
    place.replay(&format!("--until {first}")).fails(1, &[&format!("dispatch {first} of meet"), "comes after"]);
}

#[test]
fn a_kernel_with_a_heartbeat_is_stopped_by_the_host() {
    let place = Place::new();
    place.case("", FILE, "heartbeat").passes().said(&[IN_FLIGHT]);
    // The number of beats depends on timing.
    let ended = place.replay("").finish();
    assert!(
        ended.status.success()
            || ended.stdout.contains(&format!("warned: pinned, registered, managed or exported memory {IN_FLIGHT}")),
        "{ended:#?}"
    );
}

#[test]
fn a_host_function_waits_for_another_stream() {
    repeat(1, |place| {
        place.capture("", FILE, "host_function_waits_for_another_stream");
        replays(place, Some(1));
    });
}

#[test]
fn a_host_function_holds_its_stream_until_all_is_queued() {
    let place = Place::new();
    place.capture("", FILE, "host_function_is_a_gate");
    replays(&place, Some(1));
}

#[test]
fn registered_memory_is_protected() {
    repeat(1, |_| drop(case_replays("--virtual-gpu", FILE, "protected_memory", 1)));
}

#[test]
fn a_killed_run_is_verified_up_to_its_last_whole_event() {
    let delay = std::cell::Cell::new(0);
    repeat(4, |place| {
        delay.set((delay.get() + 1700) % 20_000);
        let killed = place.case("", FILE, "killed").env("MICROSECONDS", delay.get().to_string()).finish();
        killed.by_signal(Signal::KILL).said(&["killed by SIGKILL"]);
        place.replay("").passes().printed(&["REPLAY VERIFIED", "the run was killed"]);

        // A capture whose spool was lost may lack the end of an upload.
        let last = "SELECT max(Event) FROM raw_steps WHERE Kind = 2 AND Detail = 1";
        place.db(DEFAULT).0.execute(&format!("DELETE FROM raw_parts WHERE Owner = ({last}) AND Part > 2"), []).unwrap();
        place.replay("").passes().printed(&["REPLAY VERIFIED", "the run was killed"]);
    });
}

#[test]
fn a_run_that_was_killed_because_it_hung_gets_a_verdict() {
    let place = Place::new();
    place.case("", FILE, "killed_because_it_hangs").finish().by_signal(Signal::KILL);
    place.replay("").passes().printed(&["has not ended here either", "REPLAY VERIFIED: 1 result"]);
    place.replay("--timeout 6s").fails(1, &["dispatch", "has not finished after 6s"]);
    let fixed = place.path("fixed.hip");
    let source = "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void await_value(int *, int *) {}";
    std::fs::write(&fixed, source).unwrap();
    let replacement = format!("--replace=await_value={}", hiptracer_testkit::compile(&fixed, &["--genco"]).display());
    place.replay("--timeout 60s").arg(replacement).passes().said(&["only its new build runs"]);
}

#[test]
fn only_the_pinned_memory_that_a_launch_can_reach_is_looked_at() {
    let few = case_replays("", FILE, "pinned_memory_that_few_use", 1).db("moved.db").count(WATCHES);
    let many = case_replays("", FILE, "many_pinned_buffers", 300).db("moved.db").count(WATCHES);
    assert_eq!([few, many], [1, 300]);
}

#[test]
fn new_device_memory_is_not_filled() {
    let place = Place::new();
    let mebibytes = |words: &str| {
        let stdout = place.case(words, FILE, "much_device_memory").passes().stdout;
        stdout.lines().next().unwrap().parse::<i64>().unwrap()
    };
    let added = mebibytes("record") - mebibytes("run");
    assert!(added < 90 && place.runtime_dispatches() < 100, "{added} {}", place.runtime_dispatches());
    replays(&place, Some(1));
}
