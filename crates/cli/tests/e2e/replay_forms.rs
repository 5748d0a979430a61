//! Replay of graphs, and of the less usual ways to allocate, copy and launch.

use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Place, module};
use crate::replay::{case_replays, replays};

fn since(release: (u32, u32), file: &str, case: &str, results: i64) {
    if kit::rocm_version() >= release {
        case_replays("", file, case, results);
    }
}

#[test]
fn a_graph_is_captured_over_two_streams() {
    case_replays("", "graphs.hip", "captured_over_two_streams", 3);
}

#[test]
fn a_graph_is_built_from_nodes_and_updated() {
    case_replays("", "graphs.hip", "built_and_updated", 3);
}

#[test]
fn a_graph_is_cloned_and_nested() {
    case_replays("", "graphs.hip", "cloned_and_nested", 1);
}

#[test]
fn a_graphs_host_function_changes_pinned_memory() {
    case_replays("", "graphs.hip", "host_node_with_pinned_memory", 4);
}

#[test]
fn a_graphs_host_function_changes_plain_memory() {
    case_replays("", "graphs.hip", "host_node_with_plain_memory", 2);
}

#[test]
fn a_graph_copies_boxes_and_symbols_and_records_an_event() {
    case_replays("", "graphs.hip", "symbols_boxes_and_events", 1);
}

#[test]
fn a_graph_has_any_node_and_a_captured_host_function() {
    since((6, 4), "graphs.hip", "any_node_and_captured_host_function", 4);
}

#[test]
fn a_graph_allocates() {
    since((6, 0), "graphs.hip", "graph_owns_its_memory", 1);
}

#[test]
fn a_graphs_node_is_disabled() {
    since((6, 0), "graphs.hip", "disabled_node", 1);
}

#[test]
fn an_address_in_halves_and_a_number_like_an_address() {
    let place = Place::on_any_gpu();
    place.case("", "forms.hip", "split_address").passes().said(&["a kernel worked out its address"]);
    replays(&place, Some(1));
}

#[test]
fn device_functions_keep_their_addresses() {
    case_replays("", "forms.hip", "device_function_pointer", 2);
}

#[test]
fn the_programs_pool_and_hips() {
    case_replays("", "forms.hip", "pools", 1);
}

#[test]
fn virtual_memory() {
    since((6, 0), "forms.hip", "virtual_memory", 2);
}

#[test]
fn the_drivers_forms_of_copy() {
    case_replays("", "forms.hip", "driver_copies", 1);
}

#[test]
fn batches_and_configurations() {
    since((7, 1), "forms.hip", "batches", 1);
}

#[test]
fn a_batch_of_values() {
    // HIP 7.2 refuses every batch.
    if kit::rocm_version() < (7, 0) {
        since((6, 4), "forms.hip", "batch_of_values", 1);
    }
}

#[test]
fn cooperative_and_configured_launches() {
    case_replays("", "forms.hip", "cooperative_and_configured_launches", 1);
}

#[test]
fn launches_on_two_devices() {
    case_replays("--virtual-gpu=gfx90a:devices=2", "forms.hip", "launches_on_two_devices", 2);
}

#[test]
fn each_code_object_version_from_hiprtc() {
    let is_old: bool = kit::rocm_version() < (5, 3);
    let compiler: Option<PathBuf> = kit::find_runtime_library(if is_old { "libamdhip64" } else { "libhiprtc" });
    // Debian's 5.7 runtime comes without hipRTC.
    let Some(compiler) = compiler else { return };
    let place = Place::new();
    let versions: &str = if is_old { "4" } else { "456" };
    place.case("", "forms.hip", "compiled_as_it_runs").env("COMPILER", compiler).env("VERSIONS", versions).passes();
    place.db(DEFAULT).has_no_problems();
    let listing: String = place.hiptracer("inspect").arg(DEFAULT).passes().stdout;
    assert!(versions.chars().all(|version| listing.contains(&format!("version {version}"))), "{listing}");
    replays(&place, Some(versions.len() as i64));
}

#[test]
fn what_cannot_be_replayed_is_named_when_recording_and_when_replaying() {
    let place = Place::new();
    place
        .case("", "forms.hip", "memory_from_hsa")
        .passes()
        .said(&["a kernel was given the 4096 bytes", "HSA allocated"]);
    place.replay("").fails(1, &["cannot replay", "HSA allocated"]);
    let unexplained: &str = "no recorded HIP call explains dispatches of biased";
    place.case("", "forms.hip", "dispatch_without_hip").env("MODULE", module(&[])).passes().said(&[unexplained]);
    place.case("", "forms.hip", "array").passes().said(&["replay does not support hip"]);
    place.capture("trace", "replayed.hip", "simple");
    place.replay("").fails(1, &["only a timeline", "hiptracer record"]);
}
