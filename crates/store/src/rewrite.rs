//! Copies a capture row by row, so that nothing is lost and none of the file's own views or triggers run.

use std::io;
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;

use crate::batch::Batch;
use crate::error::{Error, Result};
use crate::import::draft;
use crate::reader::Capture;
use crate::schema;
use crate::tables::TABLES;

impl Capture {
    /// Writes all of it in the newest format to an empty file, whose path is absolute. Failing to is an
    /// [`Error::Sink`].
    pub fn rewrite(&self, path: &Path) -> Result<()> {
        let unwritten = |error: rusqlite::Error| Error::Sink(io::Error::other(error));
        let copy: Connection = draft(path).map_err(unwritten)?;
        schema::create(&copy).map_err(unwritten)?;
        for table in TABLES {
            let mut batch: Batch = table.batch();
            let columns: String = table.list(|column| column.name.into());
            let mut query = self.connection.prepare(&format!("SELECT {columns} FROM {}", table.name))?;
            let mut rows = query.query([])?;
            while let Some(row) = rows.next()? {
                let values: Vec<ValueRef> = (0..table.columns.len()).map(|index| row.get_ref_unwrap(index)).collect();
                batch.push(&copy, &values).map_err(unwritten)?;
            }
            batch.flush(&copy).map_err(unwritten)?;
        }
        copy.execute_batch("COMMIT").map_err(unwritten)
    }
}
