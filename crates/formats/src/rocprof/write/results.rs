//! Puts each row in the database, the JSON and the statistics.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hiptracer_model::timeline::Domain;
use rusqlite::types::Null;
use rusqlite::{Connection, Statement};

use super::lanes::Place;
use super::options::{Options, named};
use super::statistics::Statistics;
use super::tables::{Cell, TEXT_COLUMNS, Table};
use super::timeline::{self, Timeline};
use crate::output::Output;

/// SQLite allows a table no more columns.
const MAX_COLUMNS: usize = 2000;
/// The kernel table's times, which follow its counters, and are kept when some of those must go.
const TIME_COLUMNS: usize = 5;

pub fn create(base: &Path, ending: &str) -> io::Result<(PathBuf, Output)> {
    let name: PathBuf = named(base, ending);
    Output::create(&name).map(|output| (name, output))
}

fn failure(name: &Path) -> impl Fn(rusqlite::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot write {}: {error}", name.display()))
}

pub fn open_database(name: &Path, output: &Output) -> io::Result<Connection> {
    let database = Connection::open(output.draft()?).map_err(failure(name))?;
    database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN").map_err(failure(name))?;
    Ok(database)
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
}

pub struct Results<'a> {
    database: &'a Connection,
    database_name: PathBuf,
    tables: [Option<Open<'a>>; Table::ALL.len()],
    pub timeline: Timeline,
}

fn is_written(table: Table, options: &Options) -> bool {
    match table {
        Table::Markers => options.markers,
        Table::Hip => options.has(Domain::Hip),
        Table::Hsa => options.has(Domain::Hsa),
        Table::Kfd => options.has(Domain::Kfd),
        Table::Operations | Table::Copies => options.operations,
        Table::HsaCopies => options.has_hsa_copies(),
        Table::Kernels => true,
    }
}

fn statistics_file(table: Table, options: &Options) -> Option<&'static str> {
    match table {
        Table::Markers => None,
        Table::Hip => Some("hip_stats.csv"),
        Table::Hsa => Some("hsa_stats.csv"),
        Table::Kfd => Some("kfd_stats.csv"),
        Table::Operations => Some("stats.csv"),
        Table::Copies | Table::HsaCopies => Some("copy_stats.csv"),
        Table::Kernels => (options.kernel_table && !options.operations).then_some("stats.csv"),
    }
}

fn create_table<'a>(database: &'a Connection, table: Table, columns: &[String]) -> rusqlite::Result<Statement<'a>> {
    let declared = |name: &String| {
        let kind: &str = if TEXT_COLUMNS.contains(&name.as_str()) { "TEXT" } else { "INTEGER" };
        format!("\"{}\" {kind}", name.replace('"', "\"\"").replace('\0', "\\0"))
    };
    let name: &str = table.name();
    let declared: Vec<String> = fitting(columns).map(declared).collect();
    database.execute(&format!("CREATE TABLE {name} ({})", declared.join(", ")), [])?;
    database.prepare(&format!("INSERT INTO {name} VALUES ({})", vec!["?"; declared.len()].join(",")))
}

impl<'a> Results<'a> {
    pub fn create(
        base: &Path,
        options: &Options,
        database: &'a Connection,
        kernel_columns: &[String],
    ) -> io::Result<Self> {
        let timeline = Timeline::new(create(base, "json")?.1)?;
        let database_name = named(base, "db");
        let mut tables: [Option<Open>; Table::ALL.len()] = Default::default();
        for table in Table::ALL.into_iter().filter(|&table| is_written(table, options)) {
            let fixed: Option<Vec<String>> = table.columns().map(|names| names.split(' ').map(String::from).collect());
            let columns: &[String] = fixed.as_deref().unwrap_or(kernel_columns);
            let insert: Statement = create_table(database, table, columns).map_err(failure(&database_name))?;
            tables[table as usize] =
                Some(Open { insert, keys: timeline::keys(columns)?, statistics: Statistics::default() });
        }
        Ok(Results { database, database_name, tables, timeline })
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
        bound.and_then(|()| insert.raw_execute()).map(drop).map_err(failure(&self.database_name))
    }

    /// Adds a row to the JSON.
    pub fn slice(&mut self, table: Table, cells: &[Cell], name: &str, place: Place) -> io::Result<()> {
        self.tables[table as usize].as_ref().map_or(Ok(()), |open| self.timeline.slice(place, name, &open.keys, cells))
    }

    /// Completes the database, and gives the other files, ready to be committed.
    pub fn finish(self, base: &Path, options: &Options) -> io::Result<Vec<(PathBuf, Output)>> {
        self.database.execute_batch("COMMIT").map_err(failure(&self.database_name))?;
        let system: Option<String> = options.system.as_ref().map(|text| format!("CMD: rocminfo\n{text}"));
        let mut files = vec![(named(base, "json"), self.timeline.finish(system.as_deref().unwrap_or(""))?)];
        for (table, open) in Table::ALL.into_iter().zip(&self.tables) {
            if let Some((open, ending)) = open.as_ref().zip(statistics_file(table, options)) {
                let (name, mut output) = create(base, ending)?;
                open.statistics.write(&mut output)?;
                files.push((name, output));
            }
        }
        if let Some(system) = system {
            let (name, mut output) = create(base, "sysinfo.txt")?;
            output.write_all(system.as_bytes())?;
            files.push((name, output));
        }
        Ok(files)
    }
}
