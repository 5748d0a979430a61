//! rocpd, written and read.

use std::sync::mpsc;

use hiptracer_formats::RocpdWriter;
use hiptracer_model::Pid;
use hiptracer_model::timeline::{Call, Event, Work, WorkKind};

use crate::common::*;

#[test]
fn what_is_written_is_read_back() {
    let folder = Folder::new();
    assert_eq!(read(&folder.write("a.db", rocpd_writer, &plain_run())).unwrap(), shown(plain_run()));
    for events in partial_runs() {
        let mut found: Vec<String> = read(&folder.write("a.db", rocpd_writer, &events)).unwrap();
        found.retain(|event| event.starts_with("Work"));
        assert_eq!(found, shown(events));
    }
}

#[test]
fn sqlite3_finds_every_record_through_the_views() {
    let folder = Folder::new();
    let file = folder.write("a.db", rocpd_writer, &plain_run());
    let ask = |sql: &str| sqlite3(&file, sql);
    assert_eq!(ask("PRAGMA integrity_check; SELECT count(*) FROM sqlite_master WHERE type = 'table'"), "ok\n20");
    assert_eq!(ask("SELECT value FROM rocpd_metadata WHERE tag = 'schema_version'"), "3");
    ask(&ask("SELECT 'SELECT * FROM ' || name || ';' FROM sqlite_master WHERE type = 'view'"));
    assert_eq!(
        ask(&format!("SELECT substr(name, -2), start - {T}, duration, queue, agent_type_index FROM kernels")),
        "*)|300|100|Queue 3|1\nff|397|103|Queue 3|1\nA>|397|103|Queue 3|1\nB>|410|10|Queue 3|1"
    );
    assert_eq!(
        ask("SELECT r.name, count(*) FROM kernels JOIN regions r USING (stack_id) WHERE stack_id"),
        "hipGraphLaunch|3"
    );
    assert_eq!(
        ask("SELECT name, size, duration, src_agent_type, dst_agent_type FROM memory_copies"),
        "MEMORY_COPY_DEVICE_TO_HOST|24|40|GPU|CPU\nMEMORY_FILL|8589934592|10|GPU|GPU"
    );
    let messages: &str =
        "SELECT extdata ->> 'message', duration FROM regions_and_samples WHERE category LIKE 'MARKER%'";
    assert_eq!(ask(messages), format!("step|120\n{ODD}|470\nnow|0"));
    assert_eq!(ask("SELECT name, value FROM region_args WHERE id = 2"), "grid|{1, 2, 3}\nname|\"a, b=\\\"\"\n|5");
    assert_eq!(
        ask("SELECT kernel_name, value FROM counters_collection WHERE counter_name = 'SQ_WAVES'"),
        "add(float*)|16.0"
    );
    assert_eq!(ask("SELECT count(*), round(sum(percentage)) FROM top_kernels"), "4|100.0");
    assert_eq!(ask("SELECT type, GpuTime, WallTime FROM busy"), "CPU|40|410\nGPU|326|410");
}

#[test]
fn what_it_cannot_hold_is_told_and_noted() {
    let (folder, (sender, told)) = (Folder::new(), mpsc::channel());
    let file = folder.write(
        "a.db",
        |path| RocpdWriter::create(path, move |problem| sender.send(problem.count).unwrap()),
        &whole_run(),
    );
    assert_eq!(told.iter().collect::<Vec<u64>>(), [2, 2, 2]);
    let sql: &str =
        "SELECT Count, substr(Message, 1, 8) FROM Problems WHERE Kind = 'skipped'; SELECT count(*) FROM Dispatches";
    assert_eq!(sqlite3(&folder.import(&[file]), sql), "2|barriers\n2|calls an\n2|dispatch\n4");
}

#[test]
fn processes_with_the_same_ids_stay_apart() {
    let folder = Folder::new();
    let launch = |pid: u32| {
        let work: Work = work(Some(0), span(5, 6), WorkKind::Kernel(kernel(pid.into(), "k")));
        [
            Event::Call(Call { pid: Pid(pid), ..call(0, "hipLaunchKernel", 1, 2) }),
            Event::Work(Work { pid: Some(Pid(pid)), ..work }),
        ]
    };
    let sql: &str =
        "SELECT k.pid, r.pid, k.tid, queue, stream FROM kernels k JOIN regions r USING (stack_id) ORDER BY 1";
    let file = folder.write("a.db", rocpd_writer, [1, 2].map(launch).as_flattened());
    assert_eq!(sqlite3(&file, sql), "1|1|8|Queue 3|Default Stream\n2|2|8|Queue 3|Default Stream");
}

#[test]
fn every_guid_is_read_and_instances_of_a_counter_are_summed() {
    let folder = Folder::new();
    let [first, second] = ["a.db", "b.db"].map(|name| folder.write(name, rocpd_writer, &plain_run()));
    let copy: &str = "SELECT 'CREATE TABLE ' || name || ' AS SELECT * FROM b.' || name || ' WHERE 0; INSERT INTO main.' || name
        || '(rowid, ' || (SELECT group_concat(name) FROM pragma_table_info(m.name)) || ') SELECT id, * FROM b.' || name || ';'
        FROM sqlite_master m WHERE type = 'table'";
    let values: String =
        format!("rocpd_pmc_event{}", sqlite3(&second, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'"));
    sqlite3(
        &second,
        &format!("INSERT INTO {values}(event_id, pmc_id, value) SELECT event_id, pmc_id, 4 FROM {values}"),
    );
    sqlite3(&first, &format!("ATTACH '{}' AS b; {}", second.display(), sqlite3(&second, copy)));
    let sql: &str = "SELECT d.Pid, e.Name, Value FROM Dispatches d JOIN Events e ON e.Id = EventId AND e.Pid = d.Pid
        JOIN Counters c ON DispatchId = d.Id WHERE c.Name = 'SQ_WAVES' ORDER BY 1";
    assert_eq!(sqlite3(&folder.import(&[first]), sql), "7|hipGraphLaunch|16.0\n10000007|hipGraphLaunch|20.0");
}

#[test]
fn another_schema_is_refused_by_name() {
    let folder = Folder::new();
    let file = folder.write("a.db", rocpd_writer, &plain_run());
    let suffix: String = sqlite3(&file, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'");
    let read_as = |version: &str| {
        sqlite3(&file, &format!("UPDATE rocpd_metadata{suffix} SET value = '{version}' WHERE tag = 'schema_version'"));
        read(&file).map_err(|error| error.to_string())
    };
    assert_eq!(read_as("3.0.1").unwrap(), shown(plain_run()));
    assert!(read_as("4.0.0").unwrap_err().contains("it has rocpd schema 4.0.0, and only 3 is read"));
}
