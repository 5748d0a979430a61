//! Fills a new database quickly.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;
use std::path::Path;

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, OpenFlags, Result};
use rustc_hash::FxBuildHasher;

/// Rows are inserted this many to a statement, which more than doubles their rate.
const ROWS_AT_ONCE: usize = 48;
const KNOWN_BYTES: usize = 16 << 20;

/// Opens an empty file as a database, inside a transaction. It has no journal, so it is of no use until `COMMIT`.
pub fn draft(path: &Path) -> Result<Connection> {
    let flags: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection: Connection = Connection::open_with_flags_and_vfs(path, flags, "unix-none")?;
    connection.set_prepared_statement_cache_capacity(64);
    connection.execute_batch(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -32768; BEGIN",
    )?;
    Ok(connection)
}

/// What can be a column's value. SQLite's integers are signed, so large ones are stored by their bits.
pub trait Cell<'a> {
    /// The value.
    fn value(self) -> ValueRef<'a>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(impl<'a> Cell<'a> for $type {
        fn value(self) -> ValueRef<'a> {
            ValueRef::Integer(self as i64)
        }
    })*};
}

integers!(bool, u8, u32, u64, i64, usize);

impl<'a> Cell<'a> for f64 {
    fn value(self) -> ValueRef<'a> {
        ValueRef::Real(self)
    }
}

impl<'a> Cell<'a> for &'a str {
    fn value(self) -> ValueRef<'a> {
        ValueRef::Text(self.as_bytes())
    }
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    fn value(self) -> ValueRef<'a> {
        self.map_or(ValueRef::Null, T::value)
    }
}

/// The values of a row, from anything that is a [`Cell`].
#[macro_export]
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { &[$($crate::import::Cell::value($cell)),*] };
}

/// Inserts one row at once, replacing any of its id, and gives that id. `target` is a table, perhaps with its columns.
pub fn insert(connection: &Connection, target: &str, row: &[ValueRef]) -> Result<u64> {
    execute(connection, target, row.len(), row.iter().copied()).map(|()| connection.last_insert_rowid() as u64)
}

fn execute<'a>(
    connection: &Connection,
    target: &str,
    width: usize,
    values: impl ExactSizeIterator<Item = ValueRef<'a>>,
) -> Result<()> {
    let row: String = format!("(?{}),", ",?".repeat(width - 1));
    let sql: String = format!("REPLACE INTO {target} VALUES {}", row.repeat(values.len() / width));
    let mut statement = connection.prepare_cached(sql.trim_end_matches(','))?;
    for (index, value) in values.enumerate() {
        statement.raw_bind_parameter(index + 1, ToSqlOutput::Borrowed(value))?;
    }
    statement.raw_execute().map(drop)
}

enum Held {
    Plain(ValueRef<'static>),
    Text(Range<usize>),
}

/// Rows on their way into one table.
pub struct Batch {
    target: String,
    rows: usize,
    values: Vec<Held>,
    texts: Vec<u8>,
}

impl Batch {
    /// `target` is a table, perhaps with its columns.
    pub fn new(target: impl Into<String>) -> Batch {
        Batch { target: target.into(), rows: 0, values: Vec::new(), texts: Vec::new() }
    }

    /// Adds a row.
    pub fn push(&mut self, connection: &Connection, row: &[ValueRef]) -> Result<()> {
        self.values.extend(row.iter().map(|value| match *value {
            ValueRef::Null => Held::Plain(ValueRef::Null),
            ValueRef::Integer(number) => Held::Plain(ValueRef::Integer(number)),
            ValueRef::Real(number) => Held::Plain(ValueRef::Real(number)),
            ValueRef::Text(text) | ValueRef::Blob(text) => {
                self.texts.extend_from_slice(text);
                Held::Text(self.texts.len() - text.len()..self.texts.len())
            }
        }));
        self.rows += 1;
        if self.rows == ROWS_AT_ONCE { self.flush(connection) } else { Ok(()) }
    }

    /// Inserts the rows that wait.
    pub fn flush(&mut self, connection: &Connection) -> Result<()> {
        let Some(width) = self.values.len().checked_div(std::mem::take(&mut self.rows)) else { return Ok(()) };
        let values = self.values.drain(..).map(|value| match value {
            Held::Plain(value) => value,
            Held::Text(place) => ValueRef::Text(&self.texts[place]),
        });
        execute(connection, &self.target, width, values).inspect(|()| self.texts.clear())
    }
}

/// The ids of rows that others refer to, by a text and a key. Past 16 MiB it forgets, and rows are then stored again.
pub struct Known<K> {
    ids: HashMap<Box<str>, HashMap<K, u64, FxBuildHasher>, FxBuildHasher>,
    bytes: usize,
}

impl<K> Default for Known<K> {
    fn default() -> Self {
        Known { ids: HashMap::default(), bytes: 0 }
    }
}

impl<K: Eq + Hash> Known<K> {
    /// The row's id, from `store` if it is new.
    pub fn id(&mut self, text: &str, key: K, store: impl FnOnce() -> Result<u64>) -> Result<u64> {
        if let Some(&id) = self.ids.get(text).and_then(|ids| ids.get(&key)) {
            return Ok(id);
        }
        self.bytes += text.len() + 4 * size_of::<(K, u64)>() + 128;
        if self.bytes > KNOWN_BYTES {
            *self = Known::default();
        }
        let id: u64 = store()?;
        self.ids.entry(text.into()).or_default().insert(key, id);
        Ok(id)
    }
}
