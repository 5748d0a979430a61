//! Every kind of memory, and every way of copying it.

use crate::computes;
use crate::harness::{Run, rocm_version};

const PROGRAM: &str = "memory.hip";

#[test]
fn copies_of_all_sizes_and_directions() {
    computes(PROGRAM, "copies", "gfx90a");
}

#[test]
fn copies_with_a_small_bar() {
    Run::case(PROGRAM, "copies", "gfx90a:small-bar").passes();
}

#[test]
fn fills() {
    computes(PROGRAM, "fills", "gfx90a");
}

#[test]
fn kernels_reach_pinned_and_registered_memory() {
    computes(PROGRAM, "pinned_and_registered", "gfx90a");
}

#[test]
fn managed_memory() {
    computes(PROGRAM, "managed", "gfx90a");
}

#[test]
fn stream_ordered_allocation() {
    computes(PROGRAM, "stream_ordered", "gfx90a");
}

#[test]
fn one_piece_of_virtual_memory_at_two_addresses() {
    // Older runtimes have these functions, but they do nothing.
    if rocm_version() >= (6, 0) {
        computes(PROGRAM, "virtual_memory", "gfx90a");
    }
}

#[test]
fn memory_runs_out_and_returns_to_the_system() {
    Run::case(PROGRAM, "running_out_and_freeing", "gfx90a:null").passes();
}

#[test]
fn the_host_reaches_device_memory_only_through_a_large_bar() {
    Run::case(PROGRAM, "host_reads_device_memory", "gfx90a").passes();
    let outcome = Run::case(PROGRAM, "host_reads_device_memory", "gfx90a:small-bar").finish();
    assert_eq!((outcome.status, outcome.stdout.as_str()), (128 + libc::SIGSEGV, "touching\n"), "{outcome:#?}");
}

#[test]
fn several_devices() {
    let outcome = computes(PROGRAM, "several_devices", "gfx90a:devices=3");
    for device in ["device=0", "device=1", "device=2"] {
        assert_eq!(outcome.log.count(&[device, "name=_Z9incrementPhm"]), 1, "{device}");
    }
}

#[test]
fn a_peers_memory_is_reachable_once_that_is_enabled() {
    Run::case(PROGRAM, "peer_access", "gfx90a:devices=2").passes();
    Run::case(PROGRAM, "peer_access_not_enabled", "gfx90a:devices=2").finish().complained_of(&["device 1", "unmapped"]);
}
