//! Source lines, from the DWARF that `-g` or `-gline-tables-only` leaves in a code object.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use gimli::{Dwarf, DwarfSections, EndianSlice, LineProgramHeader, LittleEndian, SectionId, Unit};

use crate::CodeObject;
use crate::error::{Result, at_most, malformed};
use crate::limits::MAX_NAME_SHARING;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// Where an instruction came from. For inlined code, that is the inlined function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// The path that the compiler was given.
    pub file: &'a str,
    /// From 1.
    pub line: u64,
}

impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The source line of each address. It is empty for code that was compiled without any.
#[derive(Debug, Default)]
pub struct LineTable {
    files: Vec<String>,
    /// Addresses, a position in `files` and a line, ordered by address.
    spans: Vec<(Range<u64>, usize, u64)>,
}

impl LineTable {
    /// Reads all of an object's line programs.
    pub fn read(object: &CodeObject<'_>) -> Result<LineTable> {
        let mut size: u64 = object.bytes().len() as u64;
        let load = |id: SectionId| object.section(id.name()).inspect(|bytes| size += bytes.len() as u64);
        let sections: DwarfSections<Cow<'_, [u8]>> = DwarfSections::load(load)?;
        let dwarf: Dwarf<Reader<'_>> = sections.borrow(|bytes| Reader::new(bytes, LittleEndian));
        let mut table = LineTable::default();
        // Units may share one program, and files one name, so the work is bounded here and not by the file's size.
        let mut work: u64 = 0;
        let limit: u64 = size * MAX_NAME_SHARING;
        let mut spend = |bytes: usize| {
            work += bytes as u64;
            at_most("total size of the line tables", work, limit).map(drop)
        };
        let mut units = dwarf.units();
        while let Some(header) = units.next().map_err(malformed("the debugging information"))? {
            let unit: Unit<Reader<'_>> = dwarf.unit(header).map_err(malformed("the debugging information"))?;
            table.add(&dwarf, &unit, &mut spend)?;
        }
        table.spans.sort_by_key(|(addresses, ..)| addresses.start);
        Ok(table)
    }

    fn add(
        &mut self,
        dwarf: &Dwarf<Reader<'_>>,
        unit: &Unit<Reader<'_>>,
        spend: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let Some(program) = unit.line_program.clone() else { return Ok(()) };
        spend(program.header().unit_length())?;
        let mut rows = program.rows();
        let mut files: HashMap<u64, usize> = HashMap::new();
        let mut open: Option<(u64, usize, u64)> = None;
        while let Some((header, row)) = rows.next_row().map_err(malformed("the line table"))? {
            if let Some((start, file, line)) = open.take().filter(|&(start, ..)| start < row.address()) {
                self.spans.push((start..row.address(), file, line));
            }
            let Some(line) = row.line().filter(|_| !row.end_sequence()) else { continue };
            let file: usize = *files.entry(row.file_index()).or_insert(self.files.len());
            if file == self.files.len() {
                self.files.push(path(dwarf, unit, header, row.file_index()).unwrap_or_else(|| "?".into()));
                spend(self.files[file].len())?;
            }
            open = Some((row.address(), file, line.get()));
        }
        Ok(())
    }

    /// The line of the instruction at `address`.
    pub fn find(&self, address: u64) -> Option<SourceLine<'_>> {
        let before: usize = self.spans.partition_point(|(addresses, ..)| addresses.start <= address);
        let (addresses, file, line) = self.spans[..before].last()?;
        addresses.contains(&address).then(|| SourceLine { file: &self.files[*file], line: *line })
    }
}

fn path<'a>(
    dwarf: &Dwarf<Reader<'a>>,
    unit: &Unit<Reader<'a>>,
    header: &LineProgramHeader<Reader<'a>>,
    index: u64,
) -> Option<String> {
    let text = |value| Some(dwarf.attr_string(unit, value).ok()?.to_string_lossy());
    let file = header.file(index)?;
    let name = text(file.path_name())?;
    let folder = file.directory(header).and_then(text).filter(|folder| !folder.is_empty() && !name.starts_with('/'));
    Some(folder.map_or_else(|| name.to_string(), |folder| format!("{folder}/{name}")))
}
