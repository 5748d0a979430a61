//! Which HIP runtime each process ran on.

use hiptracer_model::{ProcessId, Runtime};

use crate::error::Result;
use crate::reader::{Capture, rows};
use crate::writer::Writer;

impl Writer {
    /// Notes a process's runtime.
    pub fn runtime(&self, runtime: &Runtime) -> Result<()> {
        let (major, minor) = runtime.release.unzip();
        let library: &str = &runtime.library;
        Ok(self.tables.push(row!(raw_runtimes;
            Process: runtime.process, Major: major, Minor: minor, Library: library,
        ))?)
    }
}

impl Capture {
    /// A process's runtime, unless it used no HIP or the capture is too old to say.
    pub fn runtime(&self, process: ProcessId) -> Result<Option<Runtime>> {
        let sql: &str = "SELECT Major, Minor, Library FROM raw_runtimes WHERE Process = ?";
        let mut found: Vec<Runtime> = rows(&self.connection, sql, [process.0 as i64], |row| {
            let release: Option<(u32, u32)> = Option::zip(row.get(0)?, row.get(1)?);
            Ok(Runtime { process, release, library: row.get(2)? })
        })?;
        Ok(found.pop())
    }
}
