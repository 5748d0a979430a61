//! The kernel table, `results.csv`, which has a row for each dispatch and a column for each counter.

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Sink, Span};

use super::join::Joiner;
use super::record::{Field, Number, Record, Rows};
use crate::database::report;
use crate::error::Result;
use crate::input::Input;
use crate::table::{BadTimes, Column, Header, Row, Table};

pub const REQUIRED: &[&str] = &["gpu-id", "KernelName"];

struct CounterColumn {
    column: Column,
    name: String,
    /// How many of its cells hold words, and the message for the first.
    words: Option<(u64, String)>,
}

/// What the columns of a kernel table hold.
pub struct KernelColumns {
    fields: Vec<(Column, Field)>,
    counters: Vec<CounterColumn>,
    bad_times: BadTimes,
}

impl KernelColumns {
    pub fn of(header: &Header) -> KernelColumns {
        let mut columns = KernelColumns { fields: Vec::new(), counters: Vec::new(), bad_times: BadTimes::default() };
        for (column, name) in header.columns() {
            match Field::named(name) {
                Field::Counter => columns.counters.push(CounterColumn { column, name: name.into(), words: None }),
                field => columns.fields.push((column, field)),
            }
        }
        columns
    }

    pub fn has(&self, number: Number) -> bool {
        self.fields.iter().any(|&(_, field)| field == Field::Number(number))
    }

    /// Leaves the times unread, so that they cannot be at fault.
    pub fn ignore_times(&mut self) {
        self.fields
            .retain(|(_, field)| !matches!(field, Field::Number(Number::Begin | Number::End | Number::Enqueued)));
    }

    /// Whether it says more of a dispatch than its kernel and its GPU.
    pub fn measures(&self) -> bool {
        self.has(Number::Begin) || self.has(Number::Grid) || !self.counters.is_empty()
    }

    /// Reads a row's dispatch into `record`. Says whether it has one: a row of sums, or a note, has none.
    pub fn dispatch(&mut self, row: Row, record: &mut Record) -> Result<bool> {
        record.clear();
        for &(column, field) in &self.fields {
            match field {
                Field::Number(number @ (Number::Begin | Number::End)) => record[number] = row.mean_time(column)?,
                Field::Number(number) => record[number] = row.integer(column)?,
                // No kernel's name is padded or has a no-break space, but a pasted one may.
                Field::Name => record.name = row.text(column).unwrap_or("").trim().replace('\u{a0}', " "),
                _ => {}
            }
        }
        // rocprof writes an end of 0 for a dispatch that it did not time.
        if let (Some(start), Some(end @ 1..)) = (record[Number::Begin], record[Number::End])
            && self.bad_times.check(row, Span { start, end }).is_none()
        {
            [Number::Begin, Number::End, Number::Enqueued].into_iter().for_each(|time| record[time] = None);
        }
        Ok(!record.name.is_empty() || record[Number::Device].is_some())
    }

    /// Hands over a row's counters. A cell of words may be a remark, so it is reported and not refused.
    pub fn counters(&mut self, row: Row, mut take: impl FnMut(&str, Option<f64>) -> Result<()>) -> Result<()> {
        for CounterColumn { column, name, words } in &mut self.counters {
            match row.real(*column) {
                Err(_) if row.text(*column).is_some_and(|text| text.starts_with(char::is_alphabetic)) => {
                    words.get_or_insert_with(|| (0, row.describe(*column))).0 += 1;
                }
                value => take(name, value?)?,
            }
        }
        Ok(())
    }

    /// Reports the cells that were left out.
    pub fn finish(self, input: &Input, sink: &mut dyn Sink) -> Result<()> {
        for (count, cell) in self.counters.into_iter().filter_map(|counter| counter.words) {
            let message: String = format!("{}: {cell}, which is not a number and is left out", input.name().display());
            report(sink, ProblemKind::Unmeasured, count, &message)?;
        }
        self.bad_times.finish(input, sink)
    }
}

pub fn read(input: &Input, joiner: &mut Joiner) -> Result<()> {
    let mut table = Table::open(input, REQUIRED)?;
    let mut columns = KernelColumns::of(table.header());
    let mut record = Record::default();
    while let Some(row) = table.next_row()? {
        if columns.dispatch(row, &mut record)? {
            record.yield_as(Rows::Dispatches, joiner)?;
            columns.counters(row, |name, value| Ok(joiner.counter(name, value)?))?;
        }
    }
    columns.finish(input, joiner.sink)?;
    table.finish(joiner.sink)
}
