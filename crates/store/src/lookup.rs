//! The rows of a small table by their ids. Asking this for each row of a large one is far quicker than a join.

use rusqlite::{Connection, OptionalExtension, Result, Row, Statement};
use rustc_hash::FxHashMap;

use crate::constants::expand;

/// How many rows are remembered at once.
const MOST_ROWS: usize = 1 << 15;

pub struct Lookup<'a, T> {
    query: Statement<'a>,
    read: fn(&Row) -> Result<T>,
    places: FxHashMap<Option<i64>, usize>,
    rows: Vec<Option<T>>,
}

impl<'a, T> Lookup<'a, T> {
    /// The query takes an id.
    pub fn new(connection: &'a Connection, sql: &str, read: fn(&Row) -> Result<T>) -> Result<Self> {
        Ok(Lookup { query: connection.prepare(&expand(sql))?, read, places: FxHashMap::default(), rows: Vec::new() })
    }

    #[inline]
    pub fn get(&mut self, id: Option<i64>) -> Result<Option<&T>> {
        let place: usize = match self.places.get(&id) {
            Some(&place) => place,
            None => self.fetch(id)?,
        };
        Ok(self.rows[place].as_ref())
    }

    #[cold]
    fn fetch(&mut self, id: Option<i64>) -> Result<usize> {
        if self.rows.len() >= MOST_ROWS {
            self.places.clear();
            self.rows.clear();
        }
        self.rows.push(self.query.query_row([id], self.read).optional()?);
        self.places.insert(id, self.rows.len() - 1);
        Ok(self.rows.len() - 1)
    }
}
