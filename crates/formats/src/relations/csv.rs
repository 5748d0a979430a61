//! A relation as CSV.

use std::io::{self, Write};
use std::path::Path;

use hiptracer_model::timeline::text;
use rusqlite::types::ValueRef;

use super::files::Table;
use crate::output::Output;
use crate::table::write_text;

struct Csv(Output);

pub(super) fn begin(path: &Path, columns: &[&str]) -> io::Result<Box<dyn Table>> {
    let mut table = Csv(Output::create(&path.with_extension("csv"))?);
    table.row(&columns.iter().copied().map(ValueRef::from).collect::<Vec<ValueRef>>())?;
    Ok(Box::new(table))
}

impl Table for Csv {
    fn row(&mut self, values: &[ValueRef<'_>]) -> io::Result<()> {
        let out: &mut Output = &mut self.0;
        for (index, &value) in values.iter().enumerate() {
            out.write_all(if index == 0 { b"" } else { b"," })?;
            match value {
                ValueRef::Null => {}
                ValueRef::Integer(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes())?,
                ValueRef::Real(number) => write!(out, "{number:?}")?,
                ValueRef::Text(bytes) | ValueRef::Blob(bytes) => write_text(out, &text(bytes))?,
            }
        }
        out.write_all(b"\r\n")
    }

    fn finish(mut self: Box<Self>) -> io::Result<Output> {
        self.0.flush().map(|()| self.0)
    }
}
