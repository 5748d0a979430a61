//! ROCm 10's ways of making queues, copies and launches, through a stand-in over ROCm 7.2.

use crate::harness::{DEFAULT, Db, Place, repeat};
use crate::queues::has_graphs_of_eight_threads;
use crate::stand_ins::has_rocm10;

/// A place for a test, if the runtime under test can carry the stand-in.
fn place() -> Option<Place> {
    has_rocm10().then(Place::new)
}

#[test]
fn all_work_is_seen_and_replayed_however_it_travels() {
    for (variable, value) in [("UNUSED", ""), ("STAND_IN_QUEUES", "counted"), ("STAND_IN_CLUSTER", "1")] {
        let Some(place) = place() else { return };
        place.on_rocm10("record", "launches.hip", "streams_and_copies").env(variable, value).passes();
        let db: Db = place.db(DEFAULT);
        db.has_no_problems();
        assert_eq!(db.count("Dispatches WHERE EndNs > StartNs"), place.device_dispatches());
        let grids: &str =
            "SELECT KernelName, GridX, GridY, GridZ, count(*) FROM Dispatches WHERE NOT Runtime GROUP BY 1";
        assert_eq!(db.text(grids), "nothing|32|6|5|6\nstep|256|1|1|6");
        assert_eq!(db.count("Copies WHERE Engine = 'dma' AND Bytes = 1 << 20 AND EndNs > StartNs"), 12);
        place.replay("").passes().printed(&["REPLAY VERIFIED"]);
        place.replay("--virtual-gpu=gfx90a:null").finish().with_code(1).printed(&["REPLAY DIVERGED"]);
    }
}

#[test]
fn launches_in_clusters_are_traced_and_neither_replayed_nor_probed() {
    let Some(place) = place() else { return };
    let run = place.on_rocm10("-t memtrace", "launches.hip", "streams_and_copies").env("STAND_IN_CLUSTER", "2");
    run.passes().said(&["(12): extended dispatch packets ran without probes", "launches in clusters"]);
    assert_eq!(place.db(DEFAULT).count("Dispatches WHERE KernelName = 'nothing' AND GridX = 32 AND GridZ = 5"), 6);
}

/// The stand-in ends the program if the runtime hands over a batch that wraps the ring.
#[test]
fn no_batch_wraps_the_ring() {
    if has_rocm10() {
        repeat(1, |place| {
            let run = place.on_rocm10("trace --virtual-gpu=gfx90a:null", "launches.hip", "graphs_in_threads");
            run.env("KERNELS", "1000").env("LAUNCHES", "10").passes();
            has_graphs_of_eight_threads(&place.db(DEFAULT), 1000, 10);
        });
    }
}

#[test]
fn queues_keep_their_priority_and_cu_mask_and_a_bad_descriptor_fails_alone() {
    let Some(place) = place() else { return };
    place.on_rocm10("trace --hsa", "rings.cpp", "descriptors").passes();
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.text("SELECT count(EndNs), count(DISTINCT Queue) FROM Barriers"), "2|2");
    assert_eq!(db.count("Events WHERE Name = 'hsa_amd_queue_create' AND Args LIKE '%num_descs=3'"), 1);
    db.has_no_problems();
}

#[test]
fn counted_queues_are_shared_up_to_the_runtimes_limit() {
    let Some(place) = place() else { return };
    place.on_rocm10("trace", "rings.cpp", "counted").env("GPU_MAX_HW_QUEUES", "2").passes();
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.text("SELECT count(EndNs) FROM Barriers GROUP BY Queue ORDER BY Queue"), "4\n2\n1");
    db.has_no_problems();
}

#[test]
fn a_batch_is_one_copy_for_each_direction() {
    let Some(place) = place() else { return };
    place.on_rocm10("trace", "rings.cpp", "batched_copies").passes();
    let copies: String = place.db(DEFAULT).text("SELECT Direction, Bytes, EndNs >= StartNs FROM Copies ORDER BY Bytes");
    assert_eq!(copies, "DeviceToHost|4|1\nHostToDevice|1230|1");
}

#[test]
fn new_hip_calls_are_traced_and_replayed() {
    let Some(place) = place() else { return };
    place.on_rocm10("record", "launches.hip", "new_calls").passes();
    let db: Db = place.db(DEFAULT);
    let copies: &str = "SELECT Name, Direction, Bytes FROM Copies JOIN Events e ON e.Id = EventId ORDER BY e.Id";
    assert_eq!(
        db.text(copies),
        "hipMemcpyWithAttributesAsync|HostToDevice|256\nhipMemcpyWithAttributesAsync|DeviceToHost|256"
    );
    assert_eq!(db.count("Events WHERE Name IN ('hipExecutionCtxStreamCreate', 'hipMemDiscardBatchAsync')"), 2);
    db.has_no_problems();
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
}

#[test]
fn what_is_newer_still_runs_and_is_named_as_lost() {
    for (case, cause) in [
        ("sdma_queue", "SDMA queues of its own"),
        ("unknown_packet", "packets of AMD's format 200 are unknown"),
        ("unknown_function", "function 110 of HSA's AMD extension table was called"),
    ] {
        let Some(place) = place() else { return };
        place.on_rocm10("trace", "rings.cpp", case).passes().said(&["lost (1)", cause]);
    }
}
