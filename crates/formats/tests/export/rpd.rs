//! rpd's databases.

use std::path::PathBuf;

use crate::common::*;

pub fn make(folder: &Folder, changes: &str) -> PathBuf {
    sqlite3(&folder.path("a.rpd"), &format!("BEGIN; {} COMMIT; {changes}", include_str!("fixtures/rpd.sql")));
    folder.path("a.rpd")
}

const SCHEMA_3: &str = "UPDATE rocpd_metadata SET value = 3;
    CREATE TABLE rocpd_ustring(id INTEGER PRIMARY KEY, string);
    INSERT INTO rocpd_ustring SELECT id + 100, string FROM rocpd_string; UPDATE rocpd_api SET args_id = args_id + 100;
    UPDATE rocpd_op SET description_id = 15, opType_id = 14 WHERE id = 2;
    INSERT INTO rocpd_string VALUES (14, 'Memcpy'), (15, 'MEMORY_COPY_HOST_TO_DEVICE'), (16, 'SQ_WAVES');
    CREATE TABLE rocpd_counter(id INTEGER PRIMARY KEY, value, op_id, name_id); INSERT INTO rocpd_counter VALUES (1, 8, 3, 16);";

#[test]
fn both_schemas_give_calls_work_markers_and_memory() {
    for (changes, counters) in [("", ""), (SCHEMA_3, "3|SQ_WAVES|8.0")] {
        let folder = Folder::new();
        let capture = folder.import(&[make(&folder, changes)]);
        let ask = |sql: &str| sqlite3(&capture, sql);
        assert_eq!(
            ask(
                "SELECT EventId, KernelName, MangledName, Pid, Device, Queue, Stream, StartNs, EndNs, GridX, GridY FROM Dispatches"
            ),
            "4294967299|add(float*)|_Z3addPf|7|2|1|16|100|150|256|2\n5|=\"a\",\\xff|NULL|7|2|1|0|149|160|128|1"
        );
        assert_eq!(ask("SELECT EventId, Direction, Bytes FROM Copies"), "2|HostToDevice|64\n2|HostToDevice|NULL");
        assert_eq!(ask("SELECT Message, Tid, StartNs, EndNs FROM Markers"), "=\"a\",\\xff|8|45|65");
        assert_eq!(ask("SELECT Address, Bytes, StartNs, EndNs FROM Allocations"), "256|64|20|200");
        assert_eq!(ask("SELECT count(*), count(Args) FROM Events WHERE Domain = 'hip'; SELECT * FROM Problems"), "5|2");
        assert_eq!(ask("SELECT DispatchId, Name, Value FROM Counters"), counters);
    }
}

#[test]
fn another_schema_or_layout_is_refused_by_name() {
    let changes = [
        ("UPDATE rocpd_metadata SET value = 4", "rpd schema 4"),
        ("ALTER TABLE rocpd_op DROP gpuId", "no such column: gpuId"),
    ];
    for (change, cause) in changes {
        let error: String = read(&make(&Folder::new(), change)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
