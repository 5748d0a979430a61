//! Captures of older format versions, read in place and rewritten in the newest.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use hiptracer_store::{Capture, FORMAT_VERSION, Writer};
use rusqlite::Connection;
use rusqlite::types::Value;

type Rows = Vec<Vec<Value>>;

fn rows(connection: &Connection, sql: &str) -> Rows {
    let mut query = connection.prepare(sql).unwrap();
    let columns: usize = query.column_count();
    query.query_map([], |row| (0..columns).map(|index| row.get(index)).collect()).unwrap().map(Result::unwrap).collect()
}

/// The rows of each public relation that `file` has, as `connection` sees them.
fn relations(file: &Connection, connection: &Connection) -> BTreeMap<String, Rows> {
    let mut query = file.prepare("SELECT name FROM sqlite_master WHERE name GLOB '[A-Z]*'").unwrap();
    let names = query.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap);
    names.map(|name| (name.clone(), rows(connection, &format!("SELECT * FROM {name}")))).collect()
}

fn unpack(version: u32, path: &Path) -> Vec<u8> {
    let packed: String = format!("{}/../cli/tests/captures/version-{version}.db.zst", env!("CARGO_MANIFEST_DIR"));
    let bytes: Vec<u8> = zstd::decode_all(File::open(packed).unwrap()).unwrap();
    fs::write(path, &bytes).unwrap();
    bytes
}

#[test]
fn every_version_reads_as_its_own_views_do_and_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    for version in 1..=FORMAT_VERSION {
        let path: PathBuf = folder.path().join(version.to_string());
        let bytes: Vec<u8> = unpack(version, &path);
        let plain = Connection::open(&path).unwrap();
        let capture = Capture::open(&path).unwrap();
        let seen: BTreeMap<String, Rows> = relations(&plain, capture.sql());
        for (name, expected) in relations(&plain, &plain) {
            // A later version may add columns at the end.
            let is_extended = |(new, old): (&Vec<Value>, &Vec<Value>)| new.starts_with(old);
            let is_same: bool =
                seen[&name].len() == expected.len() && seen[&name].iter().zip(&expected).all(is_extended);
            assert!(is_same, "{name} of version {version}: {:?} for {expected:?}", seen[&name]);
        }
        assert_eq!(capture.gpus().unwrap()[0].compute_units.is_some(), version >= 2);
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn a_rewritten_capture_has_every_relation_and_the_newest_tables() {
    let folder = tempfile::tempdir().unwrap();
    let mut copies: usize = 0;
    // An unfinished capture has its copies assembled again, which must give those that its own release made.
    for (version, is_finished) in (1..=FORMAT_VERSION).flat_map(|version| [(version, true), (version, false)]) {
        let [old, new, fresh] =
            ["old", "new", "fresh"].map(|name| folder.path().join(format!("{name}{version}{is_finished}")));
        unpack(version, &old);
        unpack(version, &new);
        Connection::open(&new).unwrap().execute("UPDATE Capture SET Complete = ?", [is_finished]).unwrap();
        Writer::resume(&new).unwrap().finish().unwrap();

        let original = Capture::open(&old).unwrap();
        let rewritten = Connection::open(&new).unwrap();
        assert_eq!(relations(&rewritten, &rewritten), relations(&rewritten, original.sql()), "version {version}");
        copies += rows(&rewritten, "SELECT * FROM Copies").len();

        drop(Writer::create(&fresh, original.header()).unwrap());
        let layout: &str =
            "SELECT t.name, c.name, c.pk FROM sqlite_master t, pragma_table_info(t.name) c ORDER BY 1, cid";
        for sql in [layout, "PRAGMA user_version"] {
            assert_eq!(rows(&rewritten, sql), rows(&Connection::open(&fresh).unwrap(), sql), "version {version}");
        }
    }
    assert!(copies > 0);
}

#[test]
fn a_copy_of_any_version_has_every_relation() {
    let folder = tempfile::tempdir().unwrap();
    for version in 1..=FORMAT_VERSION {
        let [old, new] = ["old", "new"].map(|name| folder.path().join(format!("{name}{version}")));
        unpack(version, &old);
        File::create(&new).unwrap();
        let original = Capture::open(&old).unwrap();
        original.rewrite(&new).unwrap();
        let copy = Connection::open(&new).unwrap();
        assert_eq!(relations(&copy, &copy), relations(&copy, original.sql()), "version {version}");
        assert_eq!(rows(&copy, "PRAGMA user_version"), [[Value::Integer(FORMAT_VERSION.into())]]);
    }
}
