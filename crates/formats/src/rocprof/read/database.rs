//! `results.db`, of any age: tables and columns are found by name.

use hiptracer_model::ProblemKind;

use super::join::Joiner;
use super::record::{Field, Record, Rows};
use crate::database::{Database, quoted};
use crate::error::Result;
use crate::input::Input;
use crate::problems::report;
use crate::rocprof::names;

/// `A` is the older name of `KERN`.
const TABLES: [(&str, Rows); 8] = [
    ("rocTX", Rows::Markers),
    ("HIP", Rows::Calls),
    ("HSA", Rows::Calls),
    ("KFD", Rows::Calls),
    ("COPY", Rows::Operations),
    ("OPS", Rows::Operations),
    ("KERN", Rows::Dispatches),
    ("A", Rows::Dispatches),
];

fn has(database: &Database, table: &str) -> bool {
    database.has(table) && ["BeginNs", "KernelName"].iter().any(|column| database.has_column(table, column))
}

pub fn recognises(input: &Input) -> bool {
    Database::open(input).is_ok_and(|database| TABLES.iter().any(|(table, _)| has(&database, table)))
}

pub fn read(input: &Input, joiner: &mut Joiner) -> Result<()> {
    let database = Database::open(input)?;
    let mut record = Record::default();
    let mut has_kernels: bool = false;
    for (table, rows) in TABLES.into_iter().filter(|(table, _)| has(&database, table)) {
        // With both, the kernel table repeats the operations, and lacks their calls.
        if rows == Rows::Dispatches && has_kernels {
            let count: usize =
                database.columns(table).iter().filter(|name| Field::named(name) == Field::Counter).count();
            let message: &str = "counters of a rocprof database are not read; name its kernel table, the .csv, alone";
            report(joiner.sink, ProblemKind::Skipped, count as u64, message)?;
            continue;
        }
        let mut columns: Vec<(Field, String)> =
            database.columns(table).into_iter().map(|name| (Field::named(&name), name)).collect();
        columns.retain(|(field, _)| *field != Field::Unused && (*field != Field::Counter || rows == Rows::Dispatches));
        let listed: Vec<String> = columns.iter().map(|(_, name)| quoted(name)).collect();
        record.is_old = !database.has_column(table, "__section");
        database.scan(table, &listed.join(", "), "", &mut |cells| {
            record.clear();
            for (&(field, _), index) in columns.iter().zip(1..) {
                match field {
                    // rocprof has -1 for a thread that it does not know.
                    Field::Number(number) => record[number] = cells.integer(index).filter(|&value| value != u64::MAX),
                    _ => record.set(field, &cells.text(index).unwrap_or_default()),
                }
            }
            has_kernels |= table == "OPS" && names::unquoted(&record.name) != names::BARRIER;
            if !record.yield_as(rows, joiner)? {
                database.lose(table);
            }
            let mut counters = columns.iter().zip(1..).filter(|((field, _), _)| *field == Field::Counter);
            Ok(counters.try_for_each(|((_, name), index)| joiner.counter(name, cells.real(index)))?)
        })?;
    }
    database.finish(joiner.sink)
}
