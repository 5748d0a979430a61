//! Puts each row in the database, the JSON and the statistics.

use std::io::{self, Write};
use std::path::Path;

use rusqlite::types::Null;
use rusqlite::{Connection, Statement};

use super::options::{Options, named};
use super::statistics::Statistics;
use super::tables::{Cell, Layout, TEXT_COLUMNS, Table, layouts};
use super::timeline::{self, Place, Timeline};
use crate::output::Output;

/// SQLite allows a table no more columns.
const MAX_COLUMNS: usize = 2000;
/// The kernel table's times, which follow its counters, and are kept when some of those must go.
const TIME_COLUMNS: usize = 5;

pub fn create(base: &Path, ending: &str) -> io::Result<Output> {
    Output::create(&named(base, ending))
}

/// A database that is being written, and its file.
pub struct Database {
    connection: Connection,
    pub output: Output,
}

impl Database {
    pub fn create(base: &Path) -> io::Result<Database> {
        const BEGIN: &str = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN";
        let output: Output = create(base, "db")?;
        let opened = Connection::open(output.draft()?).and_then(|new| new.execute_batch(BEGIN).map(|()| new));
        Ok(Database { connection: opened.map_err(|error| output.error(error))?, output })
    }
}

/// The columns, or the cells, that the database has room for.
fn fitting<T>(all: &[T]) -> impl Iterator<Item = &T> {
    let (first, last): (&[T], &[T]) = all.split_at(all.len().saturating_sub(TIME_COLUMNS));
    first.iter().take(MAX_COLUMNS - TIME_COLUMNS).chain(last)
}

struct Open<'a> {
    insert: Statement<'a>,
    keys: Vec<Option<Vec<u8>>>,
    statistics: Statistics,
    statistics_file: Option<&'static str>,
}

pub struct Results<'a> {
    database: &'a Database,
    tables: Vec<Option<Open<'a>>>,
    pub timeline: Timeline,
}

fn create_table<'a>(database: &'a Connection, name: &str, columns: &[String]) -> rusqlite::Result<Statement<'a>> {
    let declared = |name: &String| {
        let kind: &str = if TEXT_COLUMNS.contains(&name.as_str()) { "TEXT" } else { "INTEGER" };
        format!("\"{}\" {kind}", name.replace('"', "\"\"").replace('\0', "\\0"))
    };
    let declared: Vec<String> = fitting(columns).map(declared).collect();
    database.execute(&format!("CREATE TABLE {name} ({})", declared.join(", ")), [])?;
    database.prepare(&format!("INSERT INTO {name} VALUES ({})", vec!["?"; declared.len()].join(",")))
}

impl<'a> Results<'a> {
    pub fn create(base: &Path, options: &Options, database: &'a Database, kernels: &[String]) -> io::Result<Self> {
        let timeline = Timeline::new(create(base, "json")?)?;
        let open = |layout: Layout| {
            let fixed: Option<Vec<String>> = layout.columns.map(|names| names.split(' ').map(String::from).collect());
            let columns: &[String] = fixed.as_deref().unwrap_or(kernels);
            let insert =
                create_table(&database.connection, layout.name, columns).map_err(|it| database.output.error(it))?;
            let keys: Vec<Option<Vec<u8>>> = timeline::keys(columns);
            Ok(Open { insert, keys, statistics: Statistics::default(), statistics_file: layout.statistics })
        };
        let tables = layouts(options).into_iter().map(|layout| layout.map(open).transpose());
        Ok(Results { database, tables: tables.collect::<io::Result<_>>()?, timeline })
    }

    /// Adds a row to the database, and counts it under a name if it has a duration.
    pub fn row(&mut self, table: Table, cells: &[Cell], name: &str, duration: Option<u64>) -> io::Result<()> {
        let Some(Open { insert, statistics, .. }) = &mut self.tables[table as usize] else { return Ok(()) };
        duration.into_iter().for_each(|duration| statistics.add(name, duration));
        let bound = fitting(cells).zip(1..).try_for_each(|(cell, index): (&Cell, usize)| match *cell {
            Cell::Missing => insert.raw_bind_parameter(index, Null),
            Cell::Number(number) => insert.raw_bind_parameter(index, number as i64),
            Cell::Real(number) => insert.raw_bind_parameter(index, number),
            Cell::Hex(_) => insert.raw_bind_parameter(index, cell.to_string()),
            Cell::Text(text) => insert.raw_bind_parameter(index, text),
            Cell::Quoted(text) => insert.raw_bind_parameter(index, ["\"", text, "\""].concat()),
        });
        bound.and_then(|()| insert.raw_execute()).map(drop).map_err(|error| self.database.output.error(error))
    }

    /// Adds a row to the JSON.
    pub fn slice(&mut self, table: Table, cells: &[Cell], name: &str, place: Place) -> io::Result<()> {
        self.tables[table as usize].as_ref().map_or(Ok(()), |open| self.timeline.slice(place, name, &open.keys, cells))
    }

    /// Completes the database, and gives the other files, ready to be committed.
    pub fn finish(self, base: &Path, options: &Options) -> io::Result<Vec<Output>> {
        self.database.connection.execute_batch("COMMIT").map_err(|error| self.database.output.error(error))?;
        let system: Option<String> = options.system.as_ref().map(|text| format!("CMD: rocminfo\n{text}"));
        let mut files = vec![self.timeline.finish(system.as_deref().unwrap_or(""))?];
        for open in self.tables.iter().flatten() {
            if let Some(ending) = open.statistics_file {
                open.statistics.write(files.push_mut(create(base, ending)?))?;
            }
        }
        if let Some(system) = system {
            files.push_mut(create(base, "sysinfo.txt")?).write_all(system.as_bytes())?;
        }
        Ok(files)
    }
}
