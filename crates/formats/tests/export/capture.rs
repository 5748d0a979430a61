//! `export --format sqlite`.

use hiptracer_formats::{CaptureWriter, Source};
use hiptracer_model::timeline::Event;

use crate::common::*;

#[test]
fn an_import_yields_the_events_that_went_in() {
    let folder = Folder::new();
    for events in [whole_run(), Vec::new()] {
        let capture = folder.write("a.db", CaptureWriter::create, &events);
        assert_eq!(read(&capture).unwrap(), shown(events));
    }
}

#[test]
fn sqlite3_reads_every_relation_with_null_for_the_unknown() {
    let folder = Folder::new();
    let capture = folder.write("a.db", CaptureWriter::create, &whole_run());
    let ask = |sql: &str| sqlite3(&capture, sql);
    assert_eq!(ask("PRAGMA integrity_check; PRAGMA user_version"), "ok\n3");
    ask(&ask("SELECT 'SELECT * FROM ' || name || ';' FROM sqlite_master WHERE type = 'view'"));
    assert_eq!(
        ask("SELECT * FROM Events WHERE Id IN (1, 8)"),
        format!(
            "1|2|hipMalloc|NULL|NULL|hip|7|8|{}|{}|*ptr=0x10, size=64|NULL\n8|4|hipFree|NULL|NULL|hip|NULL|NULL|{}|NULL|NULL|NULL",
            T + 10,
            T + 20,
            T + 950
        )
    );
    assert_eq!(
        ask(&format!(
            "SELECT Id, EventId, MangledName, Pid, Device, Queue, StartNs - {T}, EndNs - {T}, GridX, Note FROM Dispatches WHERE Id IN (1, 5)"
        )),
        "1|2|_Z3addPf|7|1|3|300|400|512|NULL\n5|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|its source gives no times"
    );
    assert_eq!(
        ask("SELECT EventId, Direction, Bytes FROM Copies"),
        "3|DeviceToHost|24\nNULL|Fill|8589934592\nNULL|NULL|NULL"
    );
    assert_eq!(ask("SELECT Kind, Queue FROM Barriers"), "NULL|NULL\nor|3");
    assert_eq!(ask("SELECT * FROM EventMalloc; SELECT Id, Size, Kind FROM EventMemcpy"), "1|NULL|16|64\n3|24|2");
    assert_eq!(
        ask("SELECT Pid, DispatchId, (SELECT Message FROM Markers WHERE Id = MarkerId), Json FROM Attributes"),
        "7|NULL|NULL|{\"of\":1}\n7|1|NULL|{\"of\":2}\n7|NULL|step|{\"of\":3}"
    );
    assert_eq!(ask("SELECT * FROM Problems"), format!("lost|3|{ODD}"));
}

#[test]
fn merged_runs_keep_their_own_calls_and_counters() {
    let folder = Folder::new();
    let merged = folder.import(&["a.db", "b.db"].map(|name| folder.write(name, CaptureWriter::create, &plain_run())));
    let ask = |sql: &str| sqlite3(&merged, sql);
    assert_eq!(ask("SELECT Pid, count(*) FROM Events GROUP BY 1"), "7|6\n10000007|6");
    let tied: &str = "SELECT d.Pid, e.Pid, e.Name, Value FROM Dispatches d JOIN Events e ON e.Id = EventId
        JOIN Counters c ON DispatchId = d.Id WHERE c.Name = 'SQ_WAVES' ORDER BY 1";
    assert_eq!(ask(tied), "7|7|hipGraphLaunch|16.0\n10000007|10000007|hipGraphLaunch|16.0");
    assert_eq!(ask("SELECT count(*) FROM Events c JOIN Events p ON p.Id = c.ParentId AND p.Pid = c.Pid"), "2");
    assert_eq!(ask("SELECT Count FROM Problems"), "6");
}

#[test]
fn an_endless_view_in_a_capture_is_never_run() {
    let folder = Folder::new();
    let capture = folder.write("a.db", CaptureWriter::create, &plain_run());
    sqlite3(
        &capture,
        "DROP VIEW Problems; CREATE VIEW Problems(Kind, Count, Message) AS
        WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT 'lost', max(x), '' FROM n",
    );
    assert_eq!(read(&capture).unwrap(), shown(plain_run()));
}

#[test]
fn kernels_or_copies_alone_make_a_capture() {
    let folder = Folder::new();
    for (events, counts) in partial_runs().iter().zip(["4|0|0", "0|2|0", "0|0|0"]) {
        let sql: &str = "SELECT (SELECT count(EndNs) FROM Dispatches), count(EndNs), count(EventId) FROM Copies";
        assert_eq!(sqlite3(&folder.write("a.db", CaptureWriter::create, events), sql), counts);
    }
}

#[test]
fn runs_of_two_hosts_are_put_on_one_clock() {
    let folder = Folder::new();
    let run = |(name, epoch): (&str, u64)| {
        folder.write(name, CaptureWriter::create, &[Event::Epoch(epoch), Event::Marker(marker("m", 5, 6))])
    };
    let paths = [("late.db", 2 * T), ("early.db", T), ("same.db", T + 40)].map(run);
    let mut starts: Vec<u64> = Vec::new();
    let mut note = |event: &Event| {
        starts.extend(event.span().map(|span| span.start));
        Ok(())
    };
    Source::open(&paths).unwrap().on_one_clock().read(&mut note).unwrap();
    assert_eq!(starts, [2 * T + 5, T + 5, T + 5]);
}
