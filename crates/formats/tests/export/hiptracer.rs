//! The original HIPTracer's captures.

use crate::common::*;

const CAPTURE: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE Events(Id INTEGER PRIMARY KEY, EventType INT, Name TEXT, Rc INT, Stream INT);
    CREATE TABLE EventMalloc(Id INTEGER PRIMARY KEY, Stream INT, Ptr INT64, Size INT);
    CREATE TABLE EventMemcpy(Id INTEGER PRIMARY KEY, Stream INT, Dst INT64, Src INT64, Size INT, Kind INT, HostData BLOB);
    CREATE TABLE EventLaunch(Id INTEGER PRIMARY KEY, Stream INT, KernelName, NumX, NumY, NumZ, DimX, DimY, DimZ, SharedMem, ArgData);
    CREATE TABLE EventFree(Id INTEGER PRIMARY KEY, Stream INT, Ptr INT);
    INSERT INTO Events VALUES (0, 2, 'hipMalloc', 0, 0), (2, 3, 'hipMemcpy', 0, 0), (3, 5, 'hipLaunchKernel', 0, -16),
        (4, 2, 'hipMalloc', 2, 0), (5, 4, 'hipFree', 0, 0);
    INSERT INTO EventMalloc VALUES (0, 0, 4096, -2147483648), (4, 0, 0, 8);
    INSERT INTO EventMemcpy VALUES (2, 0, 4096, 32, 24, 4, NULL);
    INSERT INTO EventLaunch VALUES (3, -16, '_Z3addPf', 4, 2, 1, 64, 1, 1, 0, NULL);
    INSERT INTO EventFree VALUES (5, 0, 4096);";

#[test]
fn each_variant_keeps_its_order_and_says_that_it_has_no_times() {
    let by_pointer: &str =
        "ALTER TABLE EventLaunch RENAME KernelName TO KernelPointer; UPDATE EventLaunch SET KernelPointer = 255";
    for (change, kernel, problems) in [
        (
            "CREATE TABLE Code(Id INTEGER PRIMARY KEY, Path); CREATE TABLE ArgInfo(Id INTEGER PRIMARY KEY)",
            "add(float*)",
            "5",
        ),
        ("CREATE TABLE Code(Id INTEGER PRIMARY KEY, Idx, Triple, Path)", "add(float*)", "5"),
        (by_pointer, "kernel at 0xff", "5\n1"),
    ] {
        let folder = Folder::new();
        sqlite3(&folder.path("a.db"), &format!("{CAPTURE} {change}"));
        let capture = folder.import(&[folder.path("a.db")]);
        assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 2);
        let ask = |sql: &str| sqlite3(&capture, sql);
        assert_eq!(
            ask("SELECT group_concat(StartNs), count(EndNs), count(Pid), sum(Rc) FROM Events"),
            "0,2,3,4,5|0|0|2"
        );
        assert_eq!(ask("SELECT Args FROM Events WHERE Id = 2"), "dst=0x1000, src=0x20, sizeBytes=24, kind=4");
        assert_eq!(
            ask("SELECT EventId, KernelName, GridX, GridY, Stream, StartNs FROM Dispatches"),
            format!("3|{kernel}|256|2|4294967280|NULL")
        );
        assert_eq!(ask("SELECT Direction, Bytes, StartNs FROM Copies"), "NULL|24|NULL");
        assert_eq!(ask("SELECT Address, Bytes, EndNs FROM Allocations"), "4096|2147483648|5");
        assert_eq!(ask("SELECT Count FROM Problems WHERE Message LIKE '%HIPTracer stored no%'"), problems);
    }
}
