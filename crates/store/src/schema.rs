//! The tables of each format version, and how an older capture gets those of the newest.

use rusqlite::{Connection, Result, params};

use crate::header::{APPLICATION_ID, FORMAT_VERSION, Header};

/// What each version adds to the one before.
const TABLES: [&str; FORMAT_VERSION as usize] =
    [include_str!("schema.sql"), include_str!("schema_2.sql"), include_str!("schema_3.sql")];
const VIEWS: &str = include_str!("views.sql");

fn missing_tables(connection: &Connection) -> Result<String> {
    let version: usize = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    Ok(TABLES.get(version..).unwrap_or_default().concat())
}

/// Brings a database that is being written to the newest version.
pub fn upgrade(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!("{} PRAGMA user_version = {FORMAT_VERSION}", missing_tables(connection)?))
}

/// Makes an empty database an empty capture.
pub fn lay_out(connection: &Connection, header: &Header) -> Result<()> {
    connection.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}"))?;
    upgrade(connection)?;
    connection.execute_batch(VIEWS)?;
    let Header { run, tool, host_data, origin_ns, origin_wall_ns } = header;
    let release: &str = concat!("hiptracer ", env!("CARGO_PKG_VERSION"));
    let row = params![run, tool, host_data, origin_ns, origin_wall_ns, release];
    connection.execute("INSERT INTO Capture VALUES (?, ?, ?, ?, ?, ?, 0)", row).map(drop)
}

/// Makes a capture of any version look like the newest to this connection, and leaves the file alone.
pub fn overlay(connection: &Connection) -> Result<()> {
    connection.execute_batch(&missing_tables(connection)?.replace("CREATE TABLE", "CREATE TEMP TABLE"))?;
    connection.execute_batch(&VIEWS.replace("CREATE VIEW", "CREATE TEMP VIEW"))
}
