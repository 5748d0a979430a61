//! A map from ids to values in a temporary file, for joins that are too large for memory.

use std::io;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, ToSql};

use crate::sort::temporary;

#[derive(Default)]
pub struct Index(Option<Connection>);

impl Index {
    /// Gives an id a value. A second text is added to the first, after a comma; a second number is ignored.
    pub fn add(&mut self, id: u64, value: impl ToSql) -> io::Result<()> {
        const BEGIN: &str = "PRAGMA journal_mode = OFF; PRAGMA cache_size = -16384; BEGIN;
            CREATE TABLE map(id INTEGER PRIMARY KEY, value)";
        const ADD: &str = "INSERT INTO map VALUES (?, ?)
            ON CONFLICT DO UPDATE SET value = value || ', ' || excluded.value WHERE typeof(value) = 'text'";
        let connection: &Connection = match &mut self.0 {
            Some(connection) => connection,
            none => {
                let new = Connection::open("").map_err(temporary)?;
                new.execute_batch(BEGIN).map_err(temporary)?;
                none.insert(new)
            }
        };
        connection.prepare_cached(ADD).and_then(|mut add| add.execute((id as i64, value))).map(drop).map_err(temporary)
    }

    pub fn get<T: FromSql>(&self, id: u64) -> io::Result<Option<T>> {
        let Some(connection) = &self.0 else { return Ok(None) };
        let mut query = connection.prepare_cached("SELECT value FROM map WHERE id = ?").map_err(temporary)?;
        query.query_row([id as i64], |row| row.get(0)).optional().map_err(temporary)
    }
}
