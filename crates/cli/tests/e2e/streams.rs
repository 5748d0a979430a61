//! Streams that share a handle stay apart.

use crate::harness::{DEFAULT, Db, Place};

fn streams_in_rocpd(place: &Place) -> String {
    place.hiptracer("export --format rocpd -o rocpd.db").arg(DEFAULT).passes();
    place.db("rocpd.db").text("SELECT count(DISTINCT stream_id) FROM kernels WHERE name IN ('nothing', 'step')")
}

fn launches_agree_with_their_calls(db: &Db) {
    assert_eq!(db.count("Dispatches d JOIN Events e ON e.Id = EventId WHERE d.Stream != e.Stream"), 0);
}

#[test]
fn each_thread_has_its_own_per_thread_stream() {
    let place = Place::new();
    let db: Db = place.capture("trace", "launches.hip", "stream_per_thread");
    let sql: &str = "SELECT count(*), count(DISTINCT WorkgroupX), Stream & 0xffffffffffff FROM Dispatches
        WHERE NOT Runtime GROUP BY Stream";
    assert_eq!(db.text(sql), "2|1|2\n2|1|2\n2|1|2");
    assert_eq!(db.count("Events WHERE Name = 'hipStreamSynchronize' AND Args = 'stream=0x2'"), 3);
    launches_agree_with_their_calls(&db);
    assert_eq!(streams_in_rocpd(&place), "3");
}

#[test]
fn a_handle_that_comes_back_is_a_new_stream() {
    let place = Place::on_any_gpu();
    let printed: String = place.case("record", "launches.hip", "reused_handles").passes().stdout;
    let streams: &str = printed.lines().next().unwrap();
    let db: Db = place.db(DEFAULT);
    for rows in
        ["Dispatches WHERE NOT Runtime", "Copies WHERE Direction = 'Fill'", "Events WHERE Name = 'hipStreamCreate'"]
    {
        assert_eq!(db.text(&format!("SELECT count(DISTINCT Stream) FROM {rows}")), streams, "{rows}");
    }
    launches_agree_with_their_calls(&db);
    assert_eq!(streams_in_rocpd(&place), streams);
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
}
