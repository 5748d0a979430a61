//! Inserts many rows of integers, which is most of what a collector does.
//!
//! It puts many rows in a statement, leaves out ids that SQLite would choose anyway so that it need not search for
//! them, and binds only the values that differ from the statement's last run.

use rusqlite::{CachedStatement, Connection, Result};

const ROWS_AT_ONCE: usize = 64;

/// A row's id, and its other columns.
pub type Row<const N: usize> = (i64, [Option<i64>; N]);

struct Insert<'a> {
    statement: CachedStatement<'a>,
    bound: Vec<Option<i64>>,
    with_ids: bool,
}

impl<'a> Insert<'a> {
    fn new(connection: &'a Connection, table: &str, columns: &[&str], with_ids: bool, rows: usize) -> Result<Self> {
        let columns: Vec<&str> = with_ids.then_some("Id").into_iter().chain(columns.iter().copied()).collect();
        let places: String = vec![format!("({})", vec!["?"; columns.len()].join(",")); rows].join(",");
        let sql: String = format!("INSERT OR IGNORE INTO {table}({}) VALUES {places}", columns.join(","));
        // The cache clears a statement's values when it takes it back.
        Ok(Insert { statement: connection.prepare_cached(&sql)?, bound: vec![None; rows * columns.len()], with_ids })
    }

    fn run<const N: usize>(&mut self, rows: &[Row<N>]) -> Result<()> {
        let mut index: usize = 0;
        for (id, columns) in rows {
            for &value in self.with_ids.then_some(&Some(*id)).into_iter().chain(columns) {
                if std::mem::replace(&mut self.bound[index], value) != value {
                    self.statement.raw_bind_parameter(index + 1, value)?;
                }
                index += 1;
            }
        }
        self.statement.raw_execute().map(drop)
    }
}

/// Inserts the rows whose ids the table lacks. They should come in the order of their ids.
pub fn insert<const N: usize>(
    connection: &Connection,
    table: &str,
    columns: [&str; N],
    mut rows: impl ExactSizeIterator<Item = Row<N>>,
) -> Result<()> {
    let prepare = |with_ids: bool, rows: usize| Insert::new(connection, table, &columns, with_ids, rows);
    if rows.len() >= ROWS_AT_ONCE {
        let (mut following, mut anywhere) = (prepare(false, ROWS_AT_ONCE)?, prepare(true, ROWS_AT_ONCE)?);
        let mut last: i64 =
            connection.query_row(&format!("SELECT ifnull(max(Id), 0) FROM {table}"), [], |row| row.get(0))?;
        let mut group: Vec<Row<N>> = Vec::new();
        while rows.len() >= ROWS_AT_ONCE {
            group.clear();
            group.extend(rows.by_ref().take(ROWS_AT_ONCE));
            let follows: bool = group.iter().zip(1..).all(|(row, step)| last.checked_add(step) == Some(row.0));
            if follows { &mut following } else { &mut anywhere }.run(&group)?;
            last = group.iter().fold(last, |last, row| last.max(row.0));
        }
    }
    let mut single: Insert = prepare(true, 1)?;
    rows.try_for_each(|row| single.run(&[row]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_keeps_its_id_through_gaps_and_repeats() {
        let connection: Connection = Connection::open_in_memory().unwrap();
        connection.execute_batch("CREATE TABLE t(Id INTEGER PRIMARY KEY, A, B)").unwrap();
        let row = |id: i64| (id, [Some(id * 3), (id % 5 == 0).then_some(7)]);
        let batches: [Vec<i64>; 3] =
            [(1..200).collect(), (150..500).filter(|&id| id != 300).collect(), (600..800).collect()];
        for ids in &batches {
            insert(&connection, "t", ["A", "B"], ids.iter().copied().map(row)).unwrap();
        }
        let mut query = connection.prepare("SELECT * FROM t").unwrap();
        let found = query.query_map([], |row| Ok((row.get(0)?, [row.get(1)?, row.get(2)?]))).unwrap();
        let expected: Vec<Row<2>> = (1..300).chain(301..500).chain(600..800).map(row).collect();
        assert_eq!(found.map(Result::unwrap).collect::<Vec<Row<2>>>(), expected);
    }
}
