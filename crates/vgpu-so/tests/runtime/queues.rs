//! The command processor and the copy engine, through HSA.

use crate::harness::Run;

const PROGRAM: &str = "queues.cpp";

#[test]
fn barriers_wait_for_their_signals() {
    Run::case(PROGRAM, "barriers", "gfx90a").passes();
}

#[test]
fn packets_wait_for_the_doorbell() {
    Run::case(PROGRAM, "doorbell", "gfx90a").passes();
}

#[test]
fn destroying_a_queue_never_misses_its_wake_up() {
    Run::case(PROGRAM, "queues_come_and_go", "gfx90a").passes();
}

#[test]
fn the_runtime_can_shut_down_and_start_again() {
    Run::case(PROGRAM, "restart", "gfx90a").passes();
}

#[test]
fn timestamps_come_from_the_shifted_clock() {
    Run::case(PROGRAM, "shifted_clock", "gfx90a:clock-offset=86400000000000,clock-drift=50000").passes();
    assert_eq!(Run::case(PROGRAM, "shifted_clock", "gfx90a").finish().status, 1);
}

#[test]
fn rocrs_own_copies_work_with_and_without_the_copy_engine() {
    for gpu in ["gfx90a", "gfx90a:null"] {
        let blits =
            |sdma| Run::case(PROGRAM, "rocr_copies", gpu).env("HSA_ENABLE_SDMA", sdma).passes().log.count(&["name=-"]);
        assert_eq!([blits("1"), blits("0")], [2, 6], "{gpu}");
    }
}
