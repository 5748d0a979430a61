//! CSV, read by the names in its header, as tools, people and spreadsheets save it; and its one text writer.
//!
//! The `csv` crate does not serve here: rocprof leaves quotes inside a cell unescaped, and a stray quote in a program's
//! output above the header would swallow the table.

mod cells;
mod numbers;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::{self, Write};

use hiptracer_model::ProblemKind;
use hiptracer_model::timeline::{Sink, Span, text};
use memchr::memchr2_iter;

use crate::error::{Error, Result};
use crate::input::Input;
use crate::lines::Lines;
use crate::problems::Tally;
use cells::Cells;

/// A longer row is refused.
const MAX_ROW: usize = 16 << 20;
/// A number of this many digits is taken for a time, whose width does not change from row to row.
const TIME_DIGITS: usize = 9;
/// Clocks count from the host's start, so a row that starts at 0 and lasts longer than this minute has lost its start.
const LONGEST_FROM_ZERO_NS: u64 = 60_000_000_000;

/// A column, which a table may lack: its cells are then all empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(Option<usize>);

impl Column {
    pub fn exists(self) -> bool {
        self.0.is_some()
    }
}

/// The row that names the columns.
pub struct Header {
    names: Vec<String>,
    delimiter: u8,
    line: u64,
}

fn same_name(one: &str, other: &str) -> bool {
    fn plain(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !matches!(byte, b' ' | b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
    }
    plain(one).eq(plain(other))
}

/// Whether a line has this word, in any case.
fn has_word(line: &[u8], word: &[u8]) -> bool {
    let is_at = |at: usize| line[at..].get(..word.len()).is_some_and(|part| part.eq_ignore_ascii_case(word));
    word.first()
        .is_none_or(|first| memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), line).any(is_at))
}

impl Header {
    /// The first row near a file's start that has all these names. Case, spaces, `_` and `-` do not matter.
    pub fn find(input: &Input, required: &[&str]) -> Option<Header> {
        let mut lines = Lines::new(input, Box::new(input.head()));
        let mut cells = Cells::default();
        let mut delimiters: Vec<u8> = b",;\t|".into();
        // A line that lacks the first letters of a name is passed over quickly.
        let first_words = required.iter().filter_map(|name| name.split([' ', '_', '-']).next());
        let words: Vec<&str> = first_words.map(|word| word.get(..3).unwrap_or(word)).collect();
        while let Some(line) = lines.next_line().ok().filter(|_| !input.is_database())? {
            if let Some([delimiter, ..]) = line.bytes.strip_prefix(b"sep=").or(line.bytes.strip_prefix(b"\"sep=")) {
                delimiters.insert(0, *delimiter);
                delimiters.truncate(5);
            } else if words.iter().all(|word| has_word(line.bytes, word.as_bytes())) {
                for &delimiter in &delimiters {
                    cells.clear();
                    cells.add(&text(line.bytes), delimiter);
                    if required.iter().all(|name| cells.iter().any(|cell| same_name(cell.trim(), name))) {
                        let names: Vec<String> = cells.iter().take(cells.filled()).map(|n| n.trim().into()).collect();
                        return Some(Header { names, delimiter, line: line.number });
                    }
                }
            }
        }
        None
    }

    /// Whether it is its file's first line.
    pub fn is_first(&self) -> bool {
        self.line == 1
    }

    /// The first column of this name.
    pub fn column(&self, name: &str) -> Column {
        Column(self.names.iter().position(|other| same_name(other, name)))
    }

    /// The column of the first of these names that the table has.
    pub fn any_column(&self, names: &[&str]) -> Column {
        Column(names.iter().find_map(|name| self.column(name).0))
    }

    pub fn columns(&self) -> impl Iterator<Item = (Column, &str)> {
        self.names.iter().enumerate().map(|(index, name)| (Column(Some(index)), unguarded(name)))
    }
}

/// The rows below a header.
pub struct Table<'a> {
    input: &'a Input,
    pub header: Header,
    lines: Lines<'a>,
    cells: Cells,
    /// A line with fewer cells is no row.
    least_cells: usize,
    /// The width of the last cell of the previous row.
    last_width: usize,
    /// The lines that were no rows.
    strays: Tally,
    /// How often the header has come again.
    repeats: u64,
    ending: Option<(ProblemKind, String)>,
}

impl<'a> Table<'a> {
    /// Opens the table whose header has all these names.
    pub fn open(input: &'a Input, required: &[&str]) -> Result<Table<'a>> {
        let missing = || input.error(format!("it has no header with {}; restore that row", required.join(", ")));
        let header = Header::find(input, required).ok_or_else(missing)?;
        let mut lines: Lines = input.lines()?;
        while lines.next_line()?.is_some_and(|line| line.number < header.line) {}
        let least_cells: usize = required.iter().filter_map(|name| header.column(name).0).max().unwrap_or(0) + 1;
        Ok(Table {
            input,
            header,
            lines,
            cells: Cells::default(),
            least_cells,
            last_width: 0,
            strays: Tally::default(),
            repeats: 0,
            ending: None,
        })
    }

    /// The next row. Blank rows, repeats of the header and lines of other text are passed over.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        while let Some((line, is_ended)) = self.next_cells()? {
            let filled: usize = self.cells.filled();
            let columns: usize = self.header.names.len();
            let is_header = || self.cells.iter().zip(&self.header.names).all(|(cell, name)| cell.trim() == name);
            if !self.cells.is_open && (filled == 0 || is_header()) {
                self.repeats += u64::from(filled > 0);
                continue;
            }
            if self.cells.is_open || !is_ended && self.is_cut() {
                self.ending = Some((ProblemKind::Lost, format!("is cut short: the row at line {line} is left out")));
            } else if filled > columns {
                let remedy: &str = "put quotes around a cell that holds the separator";
                let message: String = format!("line {line} has {filled} cells for {columns} columns; {remedy}");
                return Err(self.input.error(message));
            } else if self.cells.len() < self.least_cells || filled == 1 && self.least_cells > 1 {
                let message = || format!("{} has lines that are not rows, from line {line}", self.input);
                self.strays.add(ProblemKind::Skipped, message);
            } else {
                let width: usize = self.cells.get(columns - 1).len();
                if !is_ended && !self.cells.ends_in_quote && self.last_width < TIME_DIGITS {
                    let doubt: String = format!("does not end line {line}, so its last value may be cut short");
                    self.ending = Some((ProblemKind::Unmeasured, doubt));
                }
                self.last_width = width;
                return Ok(Some(Row { table: self, line }));
            }
        }
        Ok(None)
    }

    /// Reads the lines of one row. Gives the first one's number, and whether the last one has an ending.
    fn next_cells(&mut self) -> Result<Option<(u64, bool)>> {
        let mut row: Option<(u64, bool)> = None;
        self.cells.clear();
        while let Some(line) = self.lines.next_line()? {
            let first: u64 = row.map_or(line.number, |row| row.0);
            row = Some((first, line.is_ended));
            self.cells.add(&text(line.bytes), self.header.delimiter);
            if self.cells.bytes() > MAX_ROW {
                return Err(self.input.error(format!("the row at line {first} has over 16 MiB; close its quote")));
            } else if !self.cells.is_open {
                break;
            }
        }
        Ok(row)
    }

    fn is_cut(&self) -> bool {
        let last: &str = self.cells.get(self.header.names.len() - 1);
        let is_short_time: bool = self.last_width >= TIME_DIGITS.max(last.len() + 1) && last.parse::<u64>().is_ok();
        let is_expected: bool = self.last_width > 0 || self.least_cells == self.header.names.len();
        self.cells.len() < self.header.names.len() || last.is_empty() && is_expected || is_short_time
    }

    /// Reports what was passed over, after the last row.
    pub fn finish(mut self, sink: &mut dyn Sink) -> Result<()> {
        self.strays.report(sink)?;
        self.ending.map_or(Ok(()), |(kind, what)| self.input.report(sink, kind, 1, what))
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Table<'a>,
    line: u64,
}

impl<'a> Row<'a> {
    /// How often the header has come again above it, as it does where files were joined with `cat`.
    pub fn repeats_of_header(&self) -> u64 {
        self.table.repeats
    }

    /// A cell's text, unless it is empty. The guard of [`write_text`] is taken off.
    pub fn text(&self, column: Column) -> Option<&'a str> {
        let cell: &str = self.table.cells.get(column.0?);
        Some(unguarded(cell)).filter(|cell| !cell.is_empty())
    }

    /// A whole number, such as a time: decimal, with or without grouped digits, or hexadecimal after `0x`.
    pub fn integer(&self, column: Column) -> Result<Option<u64>> {
        self.number(column, numbers::integer)
    }

    /// A whole number of up to 32 bits.
    pub fn small(&self, column: Column) -> Result<Option<u32>> {
        let too_large = |_| self.error(column, "it is too large; correct it, or delete the row");
        self.integer(column)?.map(|number| number.try_into().map_err(too_large)).transpose()
    }

    /// A time that may be the mean of several, without its fraction of a nanosecond.
    pub fn mean_time(&self, column: Column) -> Result<Option<u64>> {
        self.number(column, numbers::mean_time)
    }

    /// A number that may have a fraction.
    pub fn real(&self, column: Column) -> Result<Option<f64>> {
        self.number(column, numbers::real)
    }

    /// A whole number that must be there.
    pub fn required(&self, column: Column) -> Result<u64> {
        self.integer(column)?.ok_or_else(|| self.error(column, "fill in a number, or delete the row"))
    }

    /// A name that must be there, without its padding.
    pub fn required_name(&self, column: Column) -> Result<&'a str> {
        self.text(column).map(str::trim).ok_or_else(|| self.error(column, "fill in a name, or delete the row"))
    }

    fn number<T>(&self, column: Column, parse: fn(&str, u8) -> numbers::Parsed<T>) -> Result<Option<T>> {
        let cell = self.text(column).map(str::trim).filter(|cell| !numbers::is_absent(cell));
        cell.map(|cell| parse(cell, self.table.header.delimiter).map_err(|why| self.error(column, why))).transpose()
    }

    /// Its times, unless they cannot be right, as when a tool failed to read a timestamp. `bad` counts those.
    pub fn possible_times(&self, Span { start, end }: Span, bad: &mut Tally) -> Option<Span> {
        let has_lost_start: bool = start == 0 && end > LONGEST_FROM_ZERO_NS;
        if start <= end && !has_lost_start && i64::try_from(end).is_ok() {
            return Some(Span { start, end });
        }
        let what: &str = "has impossible times, which are left out; the first are on line";
        bad.add(ProblemKind::Unmeasured, || {
            format!("{} {what} {}, from {start} to {end}", self.table.input, self.line)
        });
        None
    }

    /// Such as `a.csv: line 3 has "x" for EndNs`, with a remark after it.
    pub fn remark(&self, column: Column, remark: &str) -> String {
        format!("{}: {}, {remark}", self.table.input, self.describe(column))
    }

    /// An error that names the line, the column and the value, before the given cause and remedy.
    pub fn error(&self, column: Column, remedy: impl Display) -> Error {
        self.table.input.error(format!("{}: {remedy}", self.describe(column)))
    }

    fn describe(&self, column: Column) -> String {
        let name: &str = column.0.map_or("a missing column", |index| &self.table.header.names[index]);
        let value: &str = self.text(column).unwrap_or("");
        format!("line {} has \"{value:.60}\" for {name}", self.line)
    }
}

/// Whether a spreadsheet would take this for a formula, or a reader for a guarded one.
fn needs_guard(text: &str) -> bool {
    text.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}

/// Writes a cell of text in quotes. What a spreadsheet would take for a formula is guarded by a leading `'`.
pub fn write_text(out: &mut impl Write, text: &str) -> io::Result<()> {
    out.write_all(if needs_guard(text) { b"\"'" } else { b"\"" })?;
    for (index, part) in text.split('"').enumerate() {
        out.write_all(if index == 0 { b"" } else { b"\"\"" })?;
        out.write_all(part.as_bytes())?;
    }
    out.write_all(b"\"")
}
