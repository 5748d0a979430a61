//! Rings that wrap, fill up or are shared, which the runtime's intercept queue mishandles.

use crate::harness::{DEFAULT, Db, Place, repeat};

const NULL: &str = "trace --virtual-gpu=gfx90a:null";

fn has_timed_barriers(db: &Db, count: i64) {
    assert_eq!(db.text("SELECT count(*), count(EndNs) FROM Barriers"), format!("{count}|{count}"));
    db.has_no_problems();
}

/// Each thread's kernels have a width of their own, so each must go with one thread's calls and one stream.
pub fn has_graphs_of_eight_threads(db: &Db, kernels: i64, launches: i64) {
    let sql: &str = "SELECT count(*), count(d.EndNs), count(DISTINCT EventId), count(DISTINCT Tid), count(DISTINCT d.Stream)
        FROM Dispatches d JOIN Events e ON e.Id = EventId AND Name = 'hipGraphLaunch' WHERE NOT Runtime GROUP BY WorkgroupX";
    let each: String = format!("{0}|{0}|{launches}|1|1", kernels * launches);
    assert_eq!(db.text(sql), vec![each; 8].join("\n"));
    db.has_no_problems();
}

#[test]
fn eight_threads_launch_large_graphs() {
    repeat(1, |place| has_graphs_of_eight_threads(&place.capture(NULL, "launches.hip", "graphs_in_threads"), 2000, 10));
}

#[test]
fn a_graph_may_be_larger_than_the_ring() {
    let place = Place::new();
    let run = place.case(NULL, "launches.hip", "graphs_in_threads").env("ROC_AQL_QUEUE_SIZE", "512");
    run.env("KERNELS", "1500").env("LAUNCHES", "2").passes();
    has_graphs_of_eight_threads(&place.db(DEFAULT), 1500, 2);
}

#[test]
fn a_batch_wraps_the_ring_however_its_slots_were_reserved() {
    repeat(1, |place| has_timed_barriers(&place.capture(NULL, "rings.cpp", "wrapping_batches"), 15003));
}

#[test]
fn threads_share_a_ring() {
    repeat(3, |place| has_timed_barriers(&place.capture(NULL, "rings.cpp", "threads_share_a_ring"), 12001));
}

/// Each of these packets takes two slots when it is traced.
#[test]
fn a_program_can_fill_its_ring_before_it_lets_the_gpu_start() {
    repeat(1, |place| has_timed_barriers(&place.capture(NULL, "rings.cpp", "full_ring_behind_a_gate"), 256));
}

#[test]
fn packets_that_never_found_room_are_named() {
    Place::new().case(NULL, "rings.cpp", "full_ring_left_behind").passes().said(&["lost (1)", "waiting for room"]);
}

#[test]
fn work_that_ends_just_before_the_runtime_shuts_down_has_its_times() {
    repeat(5, |place| has_timed_barriers(&place.capture(NULL, "rings.cpp", "shuts_down_at_once"), 5));
}
