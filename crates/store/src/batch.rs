//! Inserts many rows into one table, which is most of what any writer of a database does.
//!
//! It puts many rows in a statement, leaves out ids that SQLite would choose anyway so that it need not search for
//! them, and binds only the values that differ from the statement's last run.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{CachedStatement, Connection, Result};

const ROWS_PER_STATEMENT: usize = 64;
/// Rows wait until there are this many, or until their texts and blobs have [`MOST_BYTES`].
const MOST_ROWS: usize = 64 * ROWS_PER_STATEMENT;
const MOST_BYTES: usize = 1 << 20;

/// What becomes of a row whose key the table has already.
#[derive(Clone, Copy, Debug)]
pub enum OnConflict {
    /// The stored row stays.
    Ignore,
    /// The new row takes its place.
    Replace,
    /// The stored row is updated by this, which follows `SET` and may name the `excluded` row.
    Update(&'static str),
}

fn insert_sql(on_conflict: OnConflict, target: &str, width: usize, rows: usize) -> String {
    let places: String = format!("(?{}),", ",?".repeat(width - 1)).repeat(rows);
    let into: String = format!("INTO {target} VALUES {}", places.trim_end_matches(','));
    match on_conflict {
        OnConflict::Ignore => format!("INSERT OR IGNORE {into}"),
        OnConflict::Replace => format!("REPLACE {into}"),
        OnConflict::Update(changes) => format!("INSERT {into} ON CONFLICT DO UPDATE SET {changes}"),
    }
}

/// Inserts one row now, and returns its rowid unless it was ignored.
fn insert_one(connection: &Connection, sql: &str, row: &[ValueRef]) -> Result<Option<u64>> {
    let mut statement: CachedStatement = connection.prepare_cached(sql)?;
    for (index, &value) in row.iter().enumerate() {
        statement.raw_bind_parameter(index + 1, ToSqlOutput::Borrowed(value))?;
    }
    Ok((statement.raw_execute()? != 0).then(|| connection.last_insert_rowid() as u64))
}

/// Inserts one row now, replacing any of its key, and returns its rowid. `target` is a table with its columns.
pub fn insert(connection: &Connection, target: &str, row: &[ValueRef]) -> Result<u64> {
    insert_one(connection, &insert_sql(OnConflict::Replace, target, row.len(), 1), row).map(Option::unwrap_or_default)
}

/// A value that waits, in a form that is compared without a branch.
#[derive(Clone, Copy, PartialEq)]
struct Held {
    /// A number's bits, or the start and the end of a range of [`Batch::bytes`] in the low and the high half.
    bits: u64,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u64)]
enum Kind {
    Null,
    Integer,
    Real,
    Text,
    Blob,
}

impl Held {
    const NULL: Held = Held { bits: 0, kind: Kind::Null };

    #[inline(always)]
    fn integer(number: i64) -> Held {
        Held { bits: number as u64, kind: Kind::Integer }
    }
}

/// Rows on their way into one table.
pub struct Batch {
    on_conflict: OnConflict,
    target: String,
    width: usize,
    one_row_sql: String,
    values: Vec<Held>,
    bytes: Vec<u8>,
}

/// A prepared statement, and the values that are bound to it.
struct Insert<'a> {
    statement: CachedStatement<'a>,
    bound: Vec<Held>,
    /// How many columns at the start of each row it leaves out.
    skipped: usize,
}

impl Batch {
    /// `target` is a table with its columns, as in `t(Id, A)`. A first column named `Id` must be the rowid.
    pub fn new(target: String, on_conflict: OnConflict) -> Batch {
        let width: usize = target.split(',').count();
        let one_row_sql: String = insert_sql(on_conflict, &target, width, 1);
        Batch { on_conflict, target, width, one_row_sql, values: Vec::new(), bytes: Vec::new() }
    }

    /// Inserts a row now, ahead of those that wait, and returns its rowid unless it was ignored.
    pub fn insert(&self, connection: &Connection, row: &[ValueRef]) -> Result<Option<u64>> {
        insert_one(connection, &self.one_row_sql, row)
    }

    /// Adds a row, which may wait until [`flush`](Self::flush). Rows in the order of their ids are quickest.
    #[inline(always)]
    pub fn push(&mut self, connection: &Connection, row: &[ValueRef]) -> Result<()> {
        debug_assert_eq!(row.len(), self.width);
        for &value in row {
            let held: Held = match value {
                ValueRef::Integer(number) => Held::integer(number),
                ValueRef::Null => Held::NULL,
                ValueRef::Real(number) => Held { bits: number.to_bits(), kind: Kind::Real },
                ValueRef::Text(text) => self.hold(Kind::Text, text),
                ValueRef::Blob(blob) => self.hold(Kind::Blob, blob),
            };
            self.values.push(held);
        }
        let is_full: bool = self.values.len() == MOST_ROWS * self.width || self.bytes.len() > MOST_BYTES;
        if is_full { self.flush(connection) } else { Ok(()) }
    }

    #[inline(never)]
    fn hold(&mut self, kind: Kind, bytes: &[u8]) -> Held {
        let start: usize = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        Held { bits: start as u64 | (self.bytes.len() as u64) << 32, kind }
    }

    /// Inserts the rows that wait.
    pub fn flush(&mut self, connection: &Connection) -> Result<()> {
        let group_values: usize = ROWS_PER_STATEMENT * self.width;
        let (groups, rest) = self.values.split_at(self.values.len() - self.values.len() % group_values);
        if !groups.is_empty() {
            self.insert_groups(connection, groups.chunks(group_values))?;
        }
        if !rest.is_empty() {
            let mut single: Insert = self.prepare(connection, &self.target, 0, 1)?;
            rest.chunks(self.width).try_for_each(|row| self.run(&mut single, row))?;
        }
        self.values.clear();
        self.bytes.clear();
        Ok(())
    }

    fn insert_groups(&self, connection: &Connection, mut groups: std::slice::Chunks<Held>) -> Result<()> {
        let mut with_ids: Insert = self.prepare(connection, &self.target, 0, ROWS_PER_STATEMENT)?;
        let Some((table, other_columns)) = self.target.split_once("(Id, ") else {
            return groups.try_for_each(|group| self.run(&mut with_ids, group));
        };
        let mut appending: Insert =
            self.prepare(connection, &format!("{table}({other_columns}"), 1, ROWS_PER_STATEMENT)?;
        let mut highest: CachedStatement =
            connection.prepare_cached(&format!("SELECT ifnull(max(Id), 0) FROM {table}"))?;
        let mut last_id: i64 = highest.query_row([], |row| row.get(0))?;
        for group in groups {
            let is_next = |(&id, step): (&Held, i64)| {
                last_id.checked_add(step).is_some_and(|next| id == Held::integer(next) || id == Held::NULL)
            };
            if group.iter().step_by(self.width).zip(1..).all(is_next) {
                self.run(&mut appending, group)?;
                last_id += ROWS_PER_STATEMENT as i64;
            } else {
                self.run(&mut with_ids, group)?;
                last_id = highest.query_row([], |row| row.get(0))?;
            }
        }
        Ok(())
    }

    fn prepare<'a>(&self, connection: &'a Connection, target: &str, skipped: usize, rows: usize) -> Result<Insert<'a>> {
        let width: usize = self.width - skipped;
        let statement: CachedStatement =
            connection.prepare_cached(&insert_sql(self.on_conflict, target, width, rows))?;
        // The cache clears a statement's values when it takes the statement back.
        Ok(Insert { statement, bound: vec![Held::NULL; rows * width], skipped })
    }

    fn run(&self, Insert { statement, bound, skipped }: &mut Insert, rows: &[Held]) -> Result<()> {
        let width: usize = self.width - *skipped;
        for (number, (row, bound)) in rows.chunks_exact(self.width).zip(bound.chunks_exact_mut(width)).enumerate() {
            for (column, (&value, bound)) in row[*skipped..].iter().zip(bound).enumerate() {
                if (value.bits != bound.bits) | (value.kind != bound.kind) {
                    *bound = value;
                    let parameter: usize = number * width + column + 1;
                    match value.kind {
                        Kind::Integer => statement.raw_bind_parameter(parameter, value.bits as i64)?,
                        _ => statement.raw_bind_parameter(parameter, ToSqlOutput::Borrowed(self.value(value)))?,
                    }
                }
            }
        }
        statement.raw_execute().map(drop)
    }

    #[inline(never)]
    fn value(&self, Held { bits, kind }: Held) -> ValueRef<'_> {
        let bytes = || &self.bytes[bits as u32 as usize..(bits >> 32) as usize];
        match kind {
            Kind::Null => ValueRef::Null,
            Kind::Integer => ValueRef::Integer(bits as i64),
            Kind::Real => ValueRef::Real(f64::from_bits(bits)),
            Kind::Text => ValueRef::Text(bytes()),
            Kind::Blob => ValueRef::Blob(bytes()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_keeps_its_id_through_gaps_and_repeats() {
        let connection = Connection::open_in_memory().unwrap();
        connection.execute_batch("CREATE TABLE t(Id INTEGER PRIMARY KEY, A, B, C)").unwrap();
        let row = |id: i64| (id, id * 3, (id % 5 == 0).then_some(7i64), (id / 100).to_string());
        let mut batch = Batch::new("t(Id, A, B, C)".into(), OnConflict::Ignore);
        let batches: [Vec<i64>; 3] =
            [(1..200).collect(), (150..500).filter(|&id| id != 300).collect(), (600..3000).collect()];
        for ids in batches {
            for (id, a, b, c) in ids.into_iter().map(row) {
                batch.push(&connection, cells![id, a, b, &c]).unwrap();
            }
            batch.flush(&connection).unwrap();
        }
        let mut query = connection.prepare("SELECT * FROM t").unwrap();
        let found = query.query_map([], |row| <(i64, i64, Option<i64>, String)>::try_from(row)).unwrap();
        assert!(found.map(Result::unwrap).eq((1..300).chain(301..500).chain(600..3000).map(row)));
    }
}
