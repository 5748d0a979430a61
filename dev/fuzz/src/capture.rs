//! The contents of a capture. The input changes cells of a real one, since SQLite's own format is not ours to test.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use arbitrary::Unstructured;
use hiptracer_model::DataOwner;
use hiptracer_store::Capture;
use rusqlite::Connection;
use rusqlite::types::Value;
use tempfile::TempDir;

/// It has a graph, pinned memory and a memory trace.
static REAL: LazyLock<Vec<u8>> = LazyLock::new(|| {
    zstd::decode_all(&include_bytes!("../../../crates/cli/tests/captures/version-2.db.zst")[..]).expect("it is zstd")
});

const COLUMNS: &str = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'";

/// Changes a few bytes of a blob, or of what it holds if it is compressed.
fn damaged(blob: &[u8], input: &mut Unstructured) -> Option<Vec<u8>> {
    let plain: Option<Vec<u8>> = zstd::decode_all(blob).ok();
    let mut bytes: Vec<u8> = plain.clone().unwrap_or(blob.into());
    let at: usize = input.choose_index(bytes.len()).ok()?;
    let length: usize = input.int_in_range(1..=12).ok()?;
    bytes.splice(at..bytes.len().min(at + length), input.bytes(length).ok()?.iter().copied());
    if plain.is_some() { zstd::encode_all(&bytes[..], 1).ok() } else { Some(bytes) }
}

fn change(connection: &Connection, (table, column): &(String, String), input: &mut Unstructured) -> Option<()> {
    let mut query = connection.prepare(&format!("SELECT DISTINCT \"{column}\" FROM {table}")).ok()?;
    let values: Vec<Value> = query.query_map([], |row| row.get(0)).ok()?.flatten().collect();
    let old: &Value = input.choose(&values).ok()?;
    let new: Value = match (input.int_in_range(0..=7).ok()?, old) {
        (0, _) => Value::Null,
        (1, _) => Value::Text(input.arbitrary().ok()?),
        (2, _) => input.choose(&values).ok()?.clone(),
        (3, _) => Value::Integer(*input.choose(&[0, -1, i64::MAX, i64::MIN, 1 << 31, 1 << 32, 1 << 40]).ok()?),
        (_, Value::Blob(blob)) => Value::Blob(damaged(blob, input)?),
        (4 | 5, Value::Integer(number)) => Value::Integer(number.wrapping_add(input.arbitrary::<i8>().ok()?.into())),
        _ => Value::Integer(input.arbitrary().ok()?),
    };
    connection
        .execute(&format!("UPDATE {table} SET \"{column}\" = ? WHERE \"{column}\" IS ?"), (&new, old))
        .ok()
        .map(drop)
}

/// Reads all that any command reads of a capture, short of running it.
pub fn use_capture(path: &Path) -> Option<()> {
    let capture = Capture::open(path).ok()?;
    black_box((hiptracer_replay::check(&capture).ok(), hiptracer_replay::diff([&capture; 2], Default::default()).ok()));
    black_box((
        hiptracer_analysis::probed::kernels(&capture, |_| true).ok(),
        capture.events(&mut |_: &hiptracer_model::timeline::Event| Ok(())).ok(),
    ));
    for code in capture.processes().ok()?.iter().flat_map(|process| capture.code_objects(process.id)).flatten() {
        black_box(capture.data(DataOwner::Code(code.id)).read(&mut Vec::new(), code.bytes as usize).ok());
    }
    crate::traces::report(|sink| capture.brief_events(sink))
}

pub fn read(bytes: &[u8]) -> Option<()> {
    let folder = TempDir::new().expect("there is no temporary folder");
    let mut input = Unstructured::new(bytes);
    let path: PathBuf = folder.path().join("capture.db");
    std::fs::write(&path, &*REAL).expect("there is no room");
    let connection = Connection::open(&path).ok()?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").ok()?;
    let columns: Vec<(String, String)> =
        connection.prepare(COLUMNS).ok()?.query_map([], |row| row.try_into()).ok()?.flatten().collect();
    while !input.is_empty() {
        change(&connection, input.choose(&columns).ok()?, &mut input);
    }
    use_capture(&path)
}
