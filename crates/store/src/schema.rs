//! Creates the tables and views, and brings those of an older format version up to date.
//!
//! A reader sees an older file through temporary views, and never changes it. A writer that continues one rewrites the
//! tables that differ. Both take their rows from [`older_rows`].

use std::ops::Range;

use rusqlite::{Connection, Result};

use crate::constants::expand;
use crate::header::{APPLICATION_ID, FORMAT_VERSION};
use crate::tables::{TABLES, Table};

const VIEWS: &str = include_str!("views.sql");

/// A change of a table that is more than a new, empty table or column.
struct Migration {
    table: &'static str,
    /// The versions that need it. The range ends at the version that made the change.
    versions: Range<u32>,
    /// Selects, from such a file, the columns that the table has after the change.
    select: &'static str,
}

const MIGRATIONS: &[Migration] = &[
    Migration {
        table: "raw_gpus",
        versions: 2..3,
        select: "SELECT * FROM main.raw_gpus LEFT JOIN main.raw_gpu_sizes USING (Process, Device)",
    },
    Migration {
        table: "raw_notes",
        versions: 1..3,
        select: "SELECT iif(Tool = 'import', 'its source gives no times', 'not seen to finish') AS NoTimes,
            iif(Tool = 'import', 'its source gives no size', 'no call describes it') AS NoSize FROM main.Capture",
    },
];

/// A query that gives a table's rows with today's columns, from a file of this version. `None` if it has them already.
fn older_rows(table: &Table, version: u32) -> Option<String> {
    let migration = MIGRATIONS.iter().find(|it| it.table == table.name && it.versions.contains(&version));
    let (source, source_version): (String, u32) = match migration {
        Some(migration) => (format!("FROM ({})", migration.select), migration.versions.end),
        None if table.since > version => ("WHERE 0".into(), 0),
        None if table.columns.iter().any(|it| it.since > version) => (format!("FROM main.{}", table.name), version),
        None => return None,
    };
    let columns: String =
        table.list(|column| format!("{}{}", if column.since > source_version { "NULL AS " } else { "" }, column.name));
    Some(format!("SELECT {columns} {source}"))
}

fn version(connection: &Connection) -> Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// Each table that the file lacks or has in an older form, with the query for its rows.
fn outdated(connection: &Connection) -> Result<Vec<(&'static Table, String)>> {
    let version: u32 = version(connection)?;
    Ok(TABLES.iter().filter_map(|table| Some((table, older_rows(table, version)?))).collect())
}

fn create_views(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!("{} PRAGMA user_version = {FORMAT_VERSION}", expand(VIEWS)))
}

/// Gives an empty database the tables and views of a capture.
pub fn create(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
    TABLES.iter().try_for_each(|table| connection.execute_batch(&format!("CREATE TABLE {}", table.definition())))?;
    create_views(connection)
}

/// Rewrites a capture in the newest version, unless it has that version.
pub fn upgrade(connection: &Connection) -> Result<()> {
    if version(connection)? >= FORMAT_VERSION {
        return Ok(());
    }
    let outdated: Vec<(&Table, String)> = outdated(connection)?;
    // A migration may read any table of the old version, so all rows are set aside before any table changes.
    for (table, rows) in &outdated {
        connection.execute_batch(&format!("CREATE TEMP TABLE new_{} AS {rows}", table.name))?;
    }
    let mut query =
        connection.prepare("SELECT type, name FROM sqlite_master WHERE type = 'view' OR name GLOB 'raw_*'")?;
    let objects: Vec<(String, String)> = query.query_map([], |row| row.try_into())?.collect::<Result<_>>()?;
    for (kind, name) in objects {
        if kind == "view" || kind == "table" && TABLES.iter().all(|table| table.name != name) {
            connection.execute_batch(&format!("DROP {kind} \"{}\"", name.replace('"', "\"\"")))?;
        }
    }
    for (table @ Table { name, .. }, _) in outdated {
        connection.execute_batch(&format!(
            "DROP TABLE IF EXISTS {name}; CREATE TABLE {}; INSERT INTO {name} SELECT * FROM new_{name}; DROP TABLE new_{name}",
            table.definition()
        ))?;
    }
    create_views(connection)
}

/// Makes a capture of any version look like the newest to this connection, and leaves the file alone.
pub fn overlay(connection: &Connection) -> Result<()> {
    for (table, rows) in outdated(connection)? {
        connection.execute_batch(&format!("CREATE TEMP VIEW {} AS {rows}", table.name))?;
    }
    connection.execute_batch(&expand(VIEWS).replace("CREATE VIEW", "CREATE TEMP VIEW"))
}
