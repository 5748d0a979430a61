//! Databases that are cut short, damaged, left by a killed writer, compressed, or hostile to their reader.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::common::*;
use crate::rpd;

const MANY_CALLS: &str = "WITH RECURSIVE n(x) AS (SELECT 100 UNION ALL SELECT x + 1 FROM n WHERE x < 699)
    INSERT INTO rocpd_api SELECT x, 7, 8, x * 1000003, x * 1000003 + 5, 5, 1 FROM n;";

fn with_small_pages(path: &Path) -> Vec<u8> {
    sqlite3(path, "PRAGMA page_size = 512; VACUUM");
    fs::read(path).unwrap()
}

fn calls(events: &[String]) -> Vec<&String> {
    events.iter().filter(|event| event.starts_with("Call")).collect()
}

#[test]
fn an_rpd_cut_anywhere_gives_whole_calls_and_says_so() {
    let folder = Folder::new();
    let file = rpd::make(&folder, MANY_CALLS);
    let bytes = with_small_pages(&file);
    let whole = read(&file).unwrap();
    let mut most = 0;
    for length in (16..bytes.len()).step_by(101) {
        fs::write(&file, &bytes[..length]).unwrap();
        let events: Vec<String> = read(&file).unwrap_or_else(|error| vec![error.to_string()]);
        assert!(events.iter().any(|event| event.contains("is cut short")), "{length}: {events:?}");
        assert!(calls(&events).into_iter().all(|call| whole.binary_search(call).is_ok()), "{length}");
        most = most.max(calls(&events).len());
    }
    assert!(most > 550, "{most}");
}

#[test]
fn a_rocpd_cut_anywhere_says_so() {
    let folder = Folder::new();
    let file = folder.write("a.db", rocpd_writer, &plain_run());
    let bytes = fs::read(&file).unwrap();
    let mut with_calls = 0;
    for length in (16..bytes.len()).step_by(2039) {
        fs::write(&file, &bytes[..length]).unwrap();
        let events: Vec<String> = read(&file).unwrap_or_else(|error| vec![error.to_string()]);
        assert!(events.iter().any(|event| event.contains("is cut short")), "{length}: {events:?}");
        with_calls += usize::from(calls(&events).len() == 6);
    }
    assert!(with_calls > 0);
}

#[test]
fn rows_on_both_sides_of_a_damaged_page_are_kept() {
    let folder = Folder::new();
    let file = rpd::make(&folder, MANY_CALLS);
    let mut bytes: Vec<u8> = with_small_pages(&file);
    let middle: usize = bytes.windows(4).position(|bytes| bytes == (400 * 1_000_003u32).to_be_bytes()).unwrap();
    bytes[middle / 512 * 512..][..512].fill(0xee);
    fs::write(&file, bytes).unwrap();
    let events: Vec<String> = read(&file).unwrap();
    assert!((560..600).contains(&calls(&events).len()), "{}", calls(&events).len());
    assert!(events.iter().any(|event| event.contains("Lost, count: 1, message: \"parts of the table rocpd_api in")));
}

#[test]
fn no_changed_byte_makes_a_reader_panic_or_hang() {
    let folder = Folder::new();
    let file = rpd::make(&folder, "");
    let bytes = with_small_pages(&file);
    let mut refused = 0;
    for place in (0..bytes.len()).step_by(7).filter(|&place| bytes[place] != 0) {
        let mut changed: Vec<u8> = bytes.clone();
        changed[place] ^= 0x83;
        fs::write(&file, changed).unwrap();
        refused += usize::from(read(&file).is_err());
    }
    assert!(refused > 0);
}

#[test]
fn an_endless_view_is_never_run() {
    let endless: &str = "AS WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) AS api_ptr_id, 0 AS stream, 0 AS size FROM n";
    assert_eq!(calls(&read(&rpd::make(&Folder::new(), &format!("CREATE VIEW api {endless}"))).unwrap()).len(), 5);
    let error =
        read(&rpd::make(&Folder::new(), &format!("DROP TABLE rocpd_copyapi; CREATE VIEW rocpd_copyapi {endless}")));
    let error: String = error.unwrap_err().to_string();
    assert!(error.contains("of an unknown layout"), "{error}");
}

#[test]
fn what_a_killed_writer_committed_is_read_and_its_files_are_left_alone() {
    for (mode, log) in [("WAL", "-wal"), ("DELETE", "-journal")] {
        let folder = Folder::new();
        let writer = rusqlite::Connection::open(rpd::make(&folder, "PRAGMA page_size = 512; VACUUM")).unwrap();
        let unfinished: &str = "PRAGMA cache_size = 1; BEGIN; UPDATE rocpd_api SET apiName_id = 7";
        writer.execute_batch(&format!("PRAGMA journal_mode = {mode}; {MANY_CALLS} {unfinished}")).unwrap();
        let keep = |end: &str| fs::copy(folder.path(&format!("a.rpd{end}")), folder.path(&format!("b{end}"))).unwrap();
        let sizes: [u64; 2] = ["", log].map(keep);
        assert_eq!(calls(&read(&folder.path("b")).unwrap()).len(), 605, "{mode}");
        assert_eq!(["", log].map(|end| fs::metadata(folder.path(&format!("b{end}"))).unwrap().len()), sizes);
    }
}

#[test]
fn gzip_and_an_odd_name_make_no_difference() {
    let folder = Folder::new();
    let file = folder.write("a.db", rocpd_writer, &plain_run());
    let odd = folder.path("file:a b?mode=ro#%41");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&fs::read(&file).unwrap()).unwrap();
    for bytes in [gzip.finish().unwrap(), fs::read(&file).unwrap()] {
        fs::write(&odd, bytes).unwrap();
        assert_eq!(read(&odd).unwrap(), shown(plain_run()));
    }
}
