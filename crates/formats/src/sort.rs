//! Sorts more records than fit in memory: sorted runs go to one temporary file, and are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

/// A reader and a writer have up to six sorters at once.
const MEMORY_BYTES: usize = 24 << 20;
/// For a sorter that takes all of a run's events.
pub const LARGE_BYTES: usize = 48 << 20;

/// What records are ordered by.
pub type Key = [u64; 3];

/// Takes byte strings with keys, and gives them back in the keys' order. Equal keys keep the order they came in.
pub struct Sorter {
    memory_bytes: usize,
    records: Vec<(Key, Range<u32>)>,
    bytes: Vec<u8>,
    file: Option<BufWriter<File>>,
    runs: Vec<(Range<u64>, usize)>,
}

impl Default for Sorter {
    fn default() -> Sorter {
        Sorter::new(MEMORY_BYTES)
    }
}

pub(crate) fn no_room(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write a temporary file: {error}; set TMPDIR to a folder with room"))
}

/// The same for an error of a temporary database.
pub(crate) fn temporary(error: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    no_room(io::Error::other(error))
}

impl Sorter {
    /// One that holds about this much in memory, and at most 1 GiB.
    pub fn new(memory_bytes: usize) -> Sorter {
        let memory_bytes: usize = memory_bytes.min(1 << 30);
        Sorter { memory_bytes, records: Vec::new(), bytes: Vec::new(), file: None, runs: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, key: Key, record: &[u8]) -> io::Result<()> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(record);
        self.end_record(key, start)
    }

    /// Adds a record that [`Value`] decodes.
    pub fn push_value(&mut self, key: Key, value: &impl Serialize) -> io::Result<()> {
        let start = self.bytes.len() as u32;
        self.bytes = postcard::to_extend(value, std::mem::take(&mut self.bytes)).map_err(io::Error::other)?;
        self.end_record(key, start)
    }

    /// Hands over each key and value in order, and is empty afterwards.
    pub fn drain(&mut self, take: &mut dyn FnMut(Key, Value) -> io::Result<()>) -> io::Result<()> {
        let mut sorted: Sorted = std::mem::take(self).sorted()?;
        while let Some((key, bytes)) = sorted.next_record()? {
            take(key, Value(bytes))?;
        }
        Ok(())
    }

    #[inline]
    fn end_record(&mut self, key: Key, start: u32) -> io::Result<()> {
        self.records.push((key, start..self.bytes.len() as u32));
        let held: usize = self.bytes.len() + size_of_val(&self.records[..]);
        if held > self.memory_bytes { self.spill().map_err(no_room) } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.records.sort_by_key(key_of);
        let file: &mut BufWriter<File> = match &mut self.file {
            Some(file) => file,
            none => none.insert(BufWriter::with_capacity(256 << 10, tempfile::tempfile()?)),
        };
        let start: u64 = file.stream_position()?;
        for (key, place) in &self.records {
            file.write_all(key.map(u64::to_le_bytes).as_flattened())?;
            file.write_all(&(place.end - place.start).to_le_bytes())?;
            file.write_all(&self.bytes[place.start as usize..place.end as usize])?;
        }
        self.runs.push((start..file.stream_position()?, self.records.len()));
        self.records.clear();
        self.bytes.clear();
        Ok(())
    }

    pub fn sorted(mut self) -> io::Result<Sorted> {
        if self.file.is_some() {
            self.spill().map_err(no_room)?;
        }
        let Some(file) = self.file else {
            self.records.sort_by_key(key_of);
            return Ok(Sorted::Held(self.records.into_iter(), self.bytes));
        };
        let file: Rc<File> = Rc::new(file.into_inner().map_err(|error| no_room(error.into_error()))?);
        let share: usize = (self.memory_bytes / 2 / self.runs.len()).clamp(4 << 10, 256 << 10);
        let run = |(place, left)| Run { bytes: BufReader::with_capacity(share, Part(file.clone(), place)), left };
        let mut runs: Vec<Run> = self.runs.into_iter().map(run).collect();
        let mut next: BinaryHeap<_> = [].into();
        for (index, run) in runs.iter_mut().enumerate() {
            next.extend(run.key()?.map(|key| Reverse((key, index))));
        }
        Ok(Sorted::Merged(runs, next, Vec::new()))
    }
}

/// Named, so that the sort is compiled once.
fn key_of(record: &(Key, Range<u32>)) -> Key {
    record.0
}

/// A record of [`Sorter::push_value`], whose type its key tells.
pub struct Value<'a>(pub &'a [u8]);

impl<'a> Value<'a> {
    pub fn get<T: Deserialize<'a>>(&self) -> io::Result<T> {
        postcard::from_bytes(self.0).map_err(io::Error::other)
    }
}

/// A range of a file.
struct Part(Rc<File>, Range<u64>);

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted: usize = buffer.len().min((self.1.end - self.1.start) as usize);
        self.0.read_at(&mut buffer[..wanted], self.1.start).inspect(|&read| self.1.start += read as u64)
    }
}

pub struct Run {
    bytes: BufReader<Part>,
    left: usize,
}

impl Run {
    fn key(&mut self) -> io::Result<Option<Key>> {
        let (Some(left), mut words) = (self.left.checked_sub(1), [[0; 8]; 3]) else { return Ok(None) };
        self.left = left;
        self.bytes.read_exact(words.as_flattened_mut())?;
        Ok(Some(words.map(u64::from_le_bytes)))
    }

    fn record(&mut self, record: &mut Vec<u8>) -> io::Result<()> {
        let mut length: [u8; 4] = [0; 4];
        self.bytes.read_exact(&mut length)?;
        record.resize(u32::from_le_bytes(length) as usize, 0);
        self.bytes.read_exact(record)
    }
}

/// Records in order.
pub enum Sorted {
    Held(std::vec::IntoIter<(Key, Range<u32>)>, Vec<u8>),
    Merged(Vec<Run>, BinaryHeap<Reverse<(Key, usize)>>, Vec<u8>),
}

impl Sorted {
    #[inline]
    pub fn next_record(&mut self) -> io::Result<Option<(Key, &[u8])>> {
        match self {
            Sorted::Held(records, bytes) => {
                Ok(records.next().map(|(key, place)| (key, &bytes[place.start as usize..place.end as usize])))
            }
            Sorted::Merged(runs, next, record) => {
                let Some(Reverse((key, index))) = next.pop() else { return Ok(None) };
                runs[index].record(record)?;
                next.extend(runs[index].key()?.map(|key| Reverse((key, index))));
                Ok(Some((key, record)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_stable_whether_or_not_runs_are_spilt() {
        let records = || (0..5000u64).map(|n| ([n * 7919 % 97, 0, n % 2], "x".repeat(n as usize % 9) + &n.to_string()));
        let mut expected: Vec<(Key, String)> = records().collect();
        expected.sort_by_key(|record| record.0);
        for memory_bytes in [1000, MEMORY_BYTES] {
            let mut sorter = Sorter::new(memory_bytes);
            records().for_each(|(key, text)| sorter.push(key, text.as_bytes()).unwrap());
            let mut sorted = sorter.sorted().unwrap();
            let mut found = Vec::new();
            while let Some((key, record)) = sorted.next_record().unwrap() {
                found.push((key, String::from_utf8(record.into()).unwrap()));
            }
            assert_eq!(found, expected);
        }
    }
}
