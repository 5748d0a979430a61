//! Reads a capture, trusting nothing in it.

use std::path::Path;

use hiptracer_model::{
    Code, CodeId, DataOwner, Device, DispatchId, Gpu, Problem, ProblemKind, Process, ProcessId, Runtime,
};
use rusqlite::config::DbConfig;
use rusqlite::types::{FromSql, ValueRef};
use rusqlite::{Connection, OpenFlags, Params, Row};

use crate::blocks::Data;
use crate::constants::expand;
use crate::error::Result;
use crate::header::{self, Header};
use crate::rows::connect;
use crate::schema;

/// An open capture.
pub struct Capture {
    pub(crate) connection: Connection,
    header: Header,
}

/// A column that holds the bits of an id or an address.
pub(crate) fn bits(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|value| value as u64)
}

/// Reads an integer or NULL more cheaply than `Row::get` does.
#[inline(always)]
pub(crate) fn integer<T: TryFrom<i64> + FromSql>(row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    match row.get_ref_unwrap(column) {
        ValueRef::Null => Ok(None),
        ValueRef::Integer(value) if let Ok(value) = value.try_into() => Ok(Some(value)),
        _ => row.get(column),
    }
}

#[inline(always)]
pub(crate) fn optional_bits(row: &Row, column: usize) -> rusqlite::Result<Option<u64>> {
    Ok(integer::<i64>(row, column)?.map(|value| value as u64))
}

/// A column that holds the position of a value in `all`.
pub(crate) fn numbered<T: Copy>(all: &[T], row: &Row, column: usize) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<usize>>(column)?.and_then(|number| all.get(number).copied()))
}

/// All rows of a query, which may name [constants](crate::constants).
pub(crate) fn rows<T>(
    connection: &Connection,
    sql: &str,
    parameters: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    Ok(connection.prepare(&expand(sql))?.query_map(parameters, read)?.collect::<rusqlite::Result<_>>()?)
}

pub(crate) fn problems(connection: &Connection) -> Result<Vec<Problem>> {
    rows(connection, "SELECT Kind, Count, Message FROM Problems", [], |row| {
        let name: String = row.get(0)?;
        let kind = ProblemKind::named(&name).unwrap_or(ProblemKind::Lost);
        Ok(Problem { kind, count: bits(row, 1)?, message: row.get(2)? })
    })
}

impl Capture {
    /// Opens a capture for reading only.
    pub fn open(path: &Path) -> Result<Capture> {
        header::check_file(path)?;
        let path: &Path = &std::path::absolute(path)?;
        let connection: Connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY, "PRAGMA trusted_schema = OFF")?;
        // A view in the file may never end, so this release's own stand in for them.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        schema::overlay(&connection)?;
        Ok(Capture { header: Header::read(&connection)?, connection })
    }

    /// What it says of itself.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The connection, for queries of the public relations.
    pub fn sql(&self) -> &Connection {
        &self.connection
    }

    /// What is missing from it.
    pub fn problems(&self) -> Result<Vec<Problem>> {
        problems(&self.connection)
    }

    /// Its processes, in the order that they began to use the GPU.
    pub fn processes(&self) -> Result<Vec<Process>> {
        // An import may lack any of them.
        let sql: &str = "SELECT Id, coalesce(Pid, 0), coalesce(Host, ''), Rank, coalesce(Command, '')
            FROM raw_processes ORDER BY Id";
        rows(&self.connection, sql, [], |row| {
            let id = ProcessId(bits(row, 0)?);
            Ok(Process { id, pid: row.get(1)?, host: row.get(2)?, rank: row.get(3)?, command: row.get(4)? })
        })
    }

    /// The GPUs that its processes saw.
    pub fn gpus(&self) -> Result<Vec<Gpu>> {
        let sql: &str = "SELECT Process, Device, Name, Target, ComputeUnits FROM raw_gpus ORDER BY Process, Device";
        rows(&self.connection, sql, [], |row| {
            let process = ProcessId(bits(row, 0)?);
            let device = Device(row.get(1)?);
            Ok(Gpu { process, device, name: row.get(2)?, target: row.get(3)?, compute_units: row.get(4)? })
        })
    }

    /// A process's HIP runtime, unless it used no HIP or the capture is too old to say.
    pub fn runtime(&self, process: ProcessId) -> Result<Option<Runtime>> {
        let sql: &str = "SELECT Major, Minor, Library FROM raw_runtimes WHERE Process = ?";
        let read =
            |row: &Row| Ok(Runtime { process, release: Option::zip(row.get(0)?, row.get(1)?), library: row.get(2)? });
        Ok(rows(&self.connection, sql, [process.0 as i64], read)?.pop())
    }

    /// The code objects that a process loaded.
    pub fn code_objects(&self, process: ProcessId) -> Result<Vec<Code>> {
        let sql: &str = "SELECT Id, Device, Target, Address, Span, Bytes FROM raw_code WHERE Process = ? ORDER BY Id";
        rows(&self.connection, sql, [process.0 as i64], |row| {
            Ok(Code {
                id: CodeId(bits(row, 0)?),
                process,
                device: Device(row.get(1)?),
                target: row.get(2)?,
                address: bits(row, 3)?,
                span: bits(row, 4)?,
                bytes: bits(row, 5)?,
            })
        })
    }

    /// The process that launched a kernel of the program's as this dispatch.
    pub fn process_of(&self, dispatch: DispatchId) -> Result<Option<ProcessId>> {
        let sql: &str = "SELECT Process FROM raw_dispatches d JOIN raw_queues q ON q.Id = Queue
            JOIN raw_kernels k ON k.Id = Kernel WHERE d.Id = ? AND NOT Runtime";
        Ok(rows(&self.connection, sql, [dispatch.0 as i64], |row| bits(row, 0).map(ProcessId))?.pop())
    }

    /// The mangled names of the program's kernels that were dispatched.
    pub fn kernel_names(&self) -> Result<Vec<String>> {
        let sql: &str = "SELECT DISTINCT Mangled FROM raw_kernels WHERE NOT Runtime ORDER BY 1";
        rows(&self.connection, sql, [], |row| row.get(0))
    }

    /// A reader of some stored bytes.
    pub fn data(&self, owner: DataOwner) -> Data<'_> {
        Data::new(&self.connection, owner)
    }
}
