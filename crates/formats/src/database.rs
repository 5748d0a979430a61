//! Another tool's SQLite file, which may be cut short or damaged. Only its tables are read, since a view may never end.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Sink, Span, text};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row};
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::input::Input;
use crate::problems::report;

const STRING_BYTES: usize = 16 << 20;

/// The names of a file's tables, as far as they can be read.
pub fn tables(input: &Input) -> Vec<String> {
    let names = |connection: Connection| {
        let mut query = connection.prepare("SELECT name FROM sqlite_master WHERE type = 'table'").ok()?;
        Some(query.query_map([], |row| row.get(0)).ok()?.map_while(|name| name.ok()).collect())
    };
    input.is_database().then(|| names(input.database().ok()?)).flatten().unwrap_or_default()
}

pub fn has_tables(input: &Input, wanted: &[&str]) -> bool {
    let tables: Vec<String> = tables(input);
    wanted.iter().all(|name| tables.iter().any(|table| table == name))
}

/// A row, whose values may be of any type. Its first column is its id.
#[derive(Clone, Copy)]
pub struct Cells<'a>(&'a Row<'a>);

/// A decimal number, or a hexadecimal one after `0x`.
pub fn number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

impl<'a> Cells<'a> {
    pub fn id(self) -> u64 {
        self.integer(0).unwrap_or_default()
    }

    pub fn integer(self, column: usize) -> Option<u64> {
        match self.0.get_ref(column).ok()? {
            ValueRef::Integer(value) => Some(value as u64),
            ValueRef::Text(bytes) => number(str::from_utf8(bytes).ok()?),
            _ => None,
        }
    }

    pub fn small(self, column: usize) -> Option<u32> {
        self.integer(column)?.try_into().ok()
    }

    pub fn real(self, column: usize) -> Option<f64> {
        self.0.get(column).ok()
    }

    pub fn text(self, column: usize) -> Option<Cow<'a, str>> {
        self.0.get_ref(column).ok()?.as_bytes().ok().map(text)
    }

    pub fn triple(self, first: usize) -> Option<[u32; 3]> {
        Some([self.small(first)?, self.small(first + 1)?, self.small(first + 2)?])
    }

    pub fn span(self, first: usize) -> Option<Span> {
        Some(Span { start: self.integer(first)?, end: self.integer(first + 1)? })
    }
}

pub type Visit<'v> = &'v mut dyn FnMut(Cells) -> Result<()>;

/// An open file, and what has been found missing from it.
pub struct Database<'a> {
    pub input: &'a Input,
    pub tables: Vec<String>,
    connection: Connection,
    losses: RefCell<BTreeMap<String, u64>>,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl<'a> Database<'a> {
    pub fn open(input: &'a Input) -> Result<Database<'a>> {
        let connection: Connection = input.database()?;
        connection.execute_batch("PRAGMA cache_size = -16384; BEGIN").map_err(|error| input.error(error))?;
        Ok(Database { input, tables: tables(input), connection, losses: RefCell::default() })
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.iter().any(|name| name == table)
    }

    pub fn has_column(&self, table: &str, column: &str) -> bool {
        self.connection.column_exists(None, table, column).unwrap_or(false)
    }

    pub fn columns(&self, table: &str) -> Vec<String> {
        let query = self.connection.prepare(&format!("SELECT * FROM {}", quoted(table)));
        query.map(|query| query.column_names().into_iter().map(String::from).collect()).unwrap_or_default()
    }

    /// Notes one more place where a table cannot be read, or makes no sense.
    pub fn lose(&self, table: &str) {
        *self.losses.borrow_mut().entry(table.into()).or_default() += 1;
    }

    /// Visits the rows of a table, which `columns` and `joins` know as `t`, in the order of their ids.
    pub fn scan(&self, table: &str, columns: &str, joins: &str, each: Visit) -> Result<()> {
        let sql: String =
            format!("SELECT t.rowid, {columns} FROM {} t {joins} WHERE t.rowid >= ? ORDER BY 1", quoted(table));
        let mut query = match self.connection.prepare(&sql) {
            Ok(query) => query,
            Err(_) if self.input.is_cut_short() => {
                self.lose(table);
                return Ok(());
            }
            Err(error) => {
                let cause: String = match error {
                    rusqlite::Error::SqlInputError { msg, .. } => msg,
                    error => error.to_string(),
                };
                let remedy: &str = "copy it again from where it was made, or use a newer hiptracer";
                return Err(self.input.error(format!("it is damaged or of an unknown layout ({cause}); {remedy}")));
            }
        };
        // After a damaged page, ever longer leaps look for the next sound one. Each try starts at a higher id.
        let mut from: Option<i64> = Some(i64::MIN);
        let mut leap: i64 = 0;
        while let Some(first) = from {
            let mut rows = query.query([first]).map_err(|error| self.input.error(error))?;
            let mut last = first;
            while let Some(row) = rows.next().transpose() {
                let Ok(row) = row else {
                    last = last.max(0);
                    from = None;
                    break;
                };
                let id = Cells(row).id() as i64;
                if id >= last {
                    (last, leap) = (id, 0);
                }
                each(Cells(row))?;
            }
            if from.is_some() {
                break;
            } else if leap == 0 {
                self.lose(table);
            }
            leap = leap.saturating_add(leap / 2 + 1);
            from = last.checked_add(leap);
        }
        Ok(())
    }

    /// What `read` makes of the row that a query finds for an id, in or through this table.
    pub fn find<T>(&self, table: &str, sql: &str, id: u64, read: impl FnOnce(Cells) -> T) -> Option<T> {
        let found = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut query| query.query_row([id as i64], |row| Ok(read(Cells(row)))));
        if found.as_ref().is_err_and(|error| *error != rusqlite::Error::QueryReturnedNoRows) {
            self.lose(table);
        }
        found.ok()
    }

    /// Says how many rows of a table were not read, if it is there.
    pub fn skip(&self, table: &str, what: &str, sink: &mut dyn Sink) -> Result<()> {
        let count = self.connection.query_row(&format!("SELECT count(*) FROM {}", quoted(table)), [], |row| row.get(0));
        report(sink, ProblemKind::Skipped, count.unwrap_or(0), &format!("{what} are not read"))
    }

    /// Reports the losses.
    pub fn finish(&self, sink: &mut dyn Sink) -> Result<()> {
        let name: &Input = self.input;
        for (table, places) in self.losses.take() {
            report(sink, ProblemKind::Lost, places, &format!("parts of the table {table} in {name} cannot be read"))?;
        }
        Ok(())
    }
}

/// A table of strings by id, of which the latest are kept at hand.
pub struct Strings<'a> {
    database: &'a Database<'a>,
    table: String,
    sql: String,
    known: RefCell<(FxHashMap<u64, Rc<str>>, usize)>,
}

impl<'a> Strings<'a> {
    pub fn new(database: &'a Database<'a>, table: &str) -> Strings<'a> {
        let sql: String = format!("SELECT string FROM {} WHERE rowid = ?", quoted(table));
        Strings { database, table: table.into(), sql, known: RefCell::default() }
    }

    /// The string that a column names: empty if it names none, and `?` if that is lost.
    pub fn of(&self, row: Cells, column: usize) -> Rc<str> {
        let Some(id) = row.integer(column) else { return "".into() };
        let (known, bytes) = &mut *self.known.borrow_mut();
        if *bytes > STRING_BYTES {
            (*known, *bytes) = Default::default();
        }
        let read = || {
            let string: Option<Rc<str>> =
                self.database.find(&self.table, &self.sql, id, |row| row.text(0).map(Rc::from)).flatten();
            *bytes += 64 + string.as_deref().map_or(0, str::len);
            string.unwrap_or_else(|| {
                self.database.lose(&self.table);
                "?".into()
            })
        };
        known.entry(id).or_insert_with(read).clone()
    }
}
