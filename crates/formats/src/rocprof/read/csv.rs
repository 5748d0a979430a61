//! The kernel table, `results.csv`.

use super::join::Joiner;
use super::record::{Field, Number, Record, Rows};
use crate::error::Result;
use crate::input::Input;
use crate::table::{Column, Table};

pub const REQUIRED: &[&str] = &["gpu-id", "KernelName"];

pub fn read(input: &Input, joiner: &mut Joiner) -> Result<()> {
    let (mut table, mut record): (Table, Record) = (Table::open(input, REQUIRED)?, Record::default());
    let columns: Vec<(Column, Field, String)> =
        table.header().columns().map(|(column, name)| (column, Field::named(name), name.into())).collect();
    while let Some(row) = table.next_row()? {
        record.clear();
        for &(column, field, _) in &columns {
            match field {
                Field::Number(number) => record[number] = row.integer(column)?,
                // No kernel's name is padded or has a no-break space, but a pasted one may.
                Field::Name => record.name = row.text(column).unwrap_or("").trim().replace('\u{a0}', " "),
                _ => {}
            }
        }
        // A row of sums, or a note, below the table.
        if record.name.is_empty() && record[Number::Device].is_none() {
            continue;
        }
        record.yield_as(Rows::Dispatches, joiner)?;
        for (column, _, name) in columns.iter().filter(|column| column.1 == Field::Counter) {
            match row.real(*column) {
                // A column of remarks is no counter.
                Err(_) if row.text(*column).is_some_and(|text| text.starts_with(char::is_alphabetic)) => {}
                value => joiner.counter(name, value?)?,
            }
        }
    }
    table.finish(joiner.sink)
}
