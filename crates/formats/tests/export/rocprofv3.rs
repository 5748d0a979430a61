//! rocprofv3's CSV and JSON. The fixtures are one made-up run in both.

use std::fs;
use std::path::{Path, PathBuf};

use crate::common::*;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/export/fixtures").join(name)
}

fn csv_set() -> Vec<PathBuf> {
    let files = fs::read_dir(fixture("")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|end| end == "csv")).collect()
}

#[test]
fn a_set_of_csv_files_and_the_json_give_the_same_run() {
    let csv_lacks: &str = "NULL\nNULL\nunmeasured|1|copies have no size in rocprofv3's CSV";
    for (files, rest) in [(csv_set(), csv_lacks), (vec![fixture("7_results.json")], "24\nptr=0x10, size=64")] {
        let folder = Folder::new();
        let capture = folder.import(&files);
        let ask = |sql: &str| sqlite3(&capture, &sql.replace("TIMES", &format!("StartNs - {T}, EndNs - {T}")));
        assert_eq!(
            ask("SELECT Id, Name, Domain, Pid, Tid, TIMES FROM Events"),
            "1|hipMalloc|hip|7|8|10|20\n2|hipLaunchKernel|hip|7|8|100|200\n3|hipMemcpy|hip|7|8|600|660"
        );
        assert_eq!(
            ask(
                "SELECT EventId, KernelName, MangledName, Pid, Device, Queue, GridX, GridY, Vgprs, LdsBytes, TIMES FROM Dispatches"
            ),
            "2|add(float*)|_Z3addPf|7|1|3|512|2|8|256|300|400\n2|add(float*)|_Z3addPf|7|1|3|512|2|8|256|397|500"
        );
        assert_eq!(ask("SELECT EventId, Direction, Device, TIMES FROM Copies"), "3|DeviceToHost|1|610|650");
        assert_eq!(ask("SELECT Message, TIMES FROM Markers"), "a \"step\", </script>|90|210");
        assert_eq!(ask("SELECT DispatchId, Name, Value FROM Counters"), "1|SQ_WAVES|16.0\n1|GPUBusy|99.5");
        assert_eq!(
            ask("SELECT EventId, Kind, Address, Bytes, Device, TIMES FROM Allocations"),
            "1|device|16|64|1|18|900"
        );
        assert_eq!(ask("SELECT Device, Name, Target FROM Devices"), "0|MI210|gfx90a\n1|MI300X|gfx942");
        assert_eq!(ask("SELECT Bytes FROM Copies; SELECT Args FROM Events WHERE Id = 1; SELECT * FROM Problems"), rest);
    }
}

#[test]
fn a_file_alone_gives_what_it_knows() {
    let folder = Folder::new();
    let sql: &str = "SELECT Pid, Device, GridX FROM Dispatches";
    assert_eq!(sqlite3(&folder.import(&[fixture("7_kernel_trace.csv")]), sql), "7|2|512\n7|2|512");
    assert_eq!(sqlite3(&folder.import(&[fixture("7_counter_collection.csv")]), sql), "7|2|1024");
    assert!(read(&fixture("7_kernel_stats.csv")).unwrap_err().to_string().contains("name the _trace.csv files"));
}

#[test]
fn a_folder_gives_each_process_once_from_its_fullest_format() {
    let folder = Folder::new();
    for file in csv_set().into_iter().chain([fixture("7_results.json")]) {
        let name = file.file_name().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&file).unwrap();
        fs::write(folder.path(name), &text).unwrap();
        for pid in ["11", "12"].into_iter().filter(|_| name.ends_with("csv")) {
            fs::write(folder.path(&name.replace('7', pid)), text.replace(",7,8,", &format!(",{pid},8,"))).unwrap();
        }
    }
    let sql: &str = "SELECT c.Pid, e.Pid, Bytes FROM Copies c JOIN Events e ON e.Id = EventId ORDER BY 1;
        SELECT count(DISTINCT Pid) FROM Counters JOIN Dispatches ON Id = DispatchId";
    assert_eq!(sqlite3(&folder.import(&[folder.path("")]), sql), "7|7|24\n11|11|NULL\n12|12|NULL\n3");
}

#[test]
fn files_that_were_renamed_are_not_taken_for_one_run() {
    let folder = Folder::new();
    folder.write("kernel_test.db", rocpd_writer, &plain_run());
    fs::copy(fixture("7_results.json"), folder.path("before.json")).unwrap();
    fs::copy(fixture("7_kernel_trace.csv"), folder.path("after.csv")).unwrap();
    assert_eq!(sqlite3(&folder.import(&[folder.path("")]), "SELECT count(*) FROM Dispatches"), "8");
}

#[test]
fn guids_tell_the_processes_of_one_file_apart() {
    let folder = Folder::new();
    let with_guids = |name: &str| {
        let text: String = fs::read_to_string(fixture(name)).unwrap();
        let (header, rows) = text.split_once('\n').unwrap();
        let both = rows.lines().map(|row| format!("\"a\",{row}\n\"b\",{}\n", row.replace(",7,8,", ",9,8,")));
        fs::write(folder.path(name), format!("\"Guid\",{header}\n{}", both.collect::<String>())).unwrap();
        folder.path(name)
    };
    let capture = folder.import(&["7_kernel_trace.csv", "7_hip_api_trace.csv"].map(with_guids));
    let sql: &str = "SELECT d.Pid, e.Pid, count(*) FROM Dispatches d JOIN Events e ON e.Id = EventId GROUP BY 1, 2";
    assert_eq!(sqlite3(&capture, sql), "7|7|2\n9|9|2");
}

#[test]
fn a_spreadsheets_changes_make_no_difference_or_are_named() {
    let folder = Folder::new();
    let file = fixture("7_hip_api_trace.csv");
    let text: String = fs::read_to_string(&file).unwrap();
    let read_as = |text: String| {
        fs::write(folder.path("saved.csv"), text).unwrap();
        read(&folder.path("saved.csv")).map_err(|error| error.to_string())
    };
    let saved: String = text.replace('"', "").replace(',', " ; ").replace('\n', "\r\n\r\n");
    assert_eq!(read_as(format!("\u{feff}My run\r\n{saved}")).unwrap(), read(&file).unwrap());
    assert!(
        read_as(format!("{text}Total,,21,24,6,710,880\n")).unwrap_err().contains("line 5 has \"Total\" for Domain")
    );
    assert!(read_as(text.replace("Function", "Call")).unwrap_err().contains("lacks the column Function"));
}

#[test]
fn a_byte_that_is_not_utf8_is_shown() {
    let folder = Folder::new();
    for name in ["7_marker_api_trace.csv", "7_results.json"] {
        let mut bytes: Vec<u8> = fs::read(fixture(name)).unwrap();
        bytes.iter_mut().filter(|byte| **byte == b'>').for_each(|byte| *byte = 0xff);
        fs::write(folder.path(name), bytes).unwrap();
        assert_eq!(
            sqlite3(&folder.import(&[folder.path(name)]), "SELECT Message FROM Markers"),
            "a \"step\", </script\\xff"
        );
    }
}

#[test]
fn a_file_cut_anywhere_keeps_whole_records_and_reports_the_loss() {
    let folder = Folder::new();
    for (name, step) in [("7_hip_api_trace.csv", 1), ("7_kernel_trace.csv", 1), ("7_results.json", 7)] {
        let text = fs::read_to_string(fixture(name)).unwrap();
        let whole = read(&fixture(name)).unwrap();
        for length in (text.find('\n').unwrap() + 1..text.len() - 1).step_by(step) {
            fs::write(folder.path(name), &text[..length]).unwrap();
            let events: Vec<String> = read(&folder.path(name)).unwrap();
            let (problems, kept): (Vec<String>, Vec<String>) =
                events.into_iter().partition(|event| event.starts_with("Problem"));
            // An allocation whose release is lost is whole, but has no end.
            let is_whole = |event: &String| whole.contains(event) || event.starts_with("Allocation");
            let is_in_doubt: bool = problems.iter().any(|problem| problem.contains("may be cut short"));
            assert!(is_in_doubt || kept.iter().all(is_whole), "{name} {length}: {kept:?}");
            let is_between_rows: bool = name.ends_with("csv") && text[length - 1..=length].contains('\n');
            assert!(is_between_rows || problems.iter().any(|problem| problem.contains("cut short")), "{name} {length}");
        }
    }
}
