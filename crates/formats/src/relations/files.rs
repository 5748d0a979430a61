//! The files of one export: a file for each relation, or in a dataset one for each relation and rank.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rusqlite::types::ValueRef;

use super::dataset::Share;
use crate::output::{Output, Whole};

/// What every row of a dataset ends with.
const TAGS: [&str; 2] = ["Run", "EpochNs"];

/// One file that is being written.
pub trait Table {
    fn row(&mut self, values: &[ValueRef<'_>]) -> io::Result<()>;

    fn finish(self: Box<Self>) -> io::Result<Output>;
}

/// Begins the file of a relation with these columns. Its path lacks the extension.
pub type Begin = fn(&Path, &[&str]) -> io::Result<Box<dyn Table>>;

struct Tagged {
    table: Box<dyn Table>,
    run: String,
    epoch: ValueRef<'static>,
}

impl Table for Tagged {
    fn row(&mut self, values: &[ValueRef<'_>]) -> io::Result<()> {
        self.table.row(&[values, &[self.run.as_str().into(), self.epoch]].concat())
    }

    fn finish(self: Box<Self>) -> io::Result<Output> {
        self.table.finish()
    }
}

/// Older files give way only once all the new ones are whole.
pub struct Files {
    folder: PathBuf,
    begin: Begin,
    pub share: Option<Share>,
    /// The wall time at which the rows' clock read zero.
    pub epoch: Option<u64>,
    whole: Vec<Whole>,
    stale: Vec<PathBuf>,
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}

impl Files {
    pub fn new(folder: &Path, begin: Begin) -> Files {
        Files { folder: folder.into(), begin, share: None, epoch: None, whole: Vec::new(), stale: Vec::new() }
    }

    pub fn partitions(&self) -> usize {
        self.share.as_ref().map_or(1, |share| share.ranks.len())
    }

    /// SQL for the number of a row's partition, given SQL for its pid, if there are several.
    pub fn partition_of(&self, pid: &str) -> Option<String> {
        self.share.as_ref().filter(|_| self.partitions() > 1).map(|share| share.partition_of(pid))
    }

    fn begin_at(&self, path: &Path, columns: &[&str]) -> io::Result<Box<dyn Table>> {
        let folder: &Path = path.parent().unwrap_or(&self.folder);
        fs::create_dir_all(folder).map_err(|error| failure("make", folder, &error))?;
        (self.begin)(path, columns)
    }

    pub fn begin(&self, relation: &str, partition: usize, columns: &[&str]) -> io::Result<Box<dyn Table>> {
        let Some(share) = &self.share else { return self.begin_at(&self.folder.join(relation), columns) };
        let table = self.begin_at(&share.path(&self.folder, relation, partition), &[columns, &TAGS].concat())?;
        let epoch: ValueRef = self.epoch.map_or(ValueRef::Null, |epoch| ValueRef::Integer(epoch as i64));
        Ok(Box::new(Tagged { table, run: share.run.clone(), epoch }))
    }

    /// Begins a relation that is the same in every run.
    pub fn begin_common(&self, relation: &str, columns: &[&str]) -> io::Result<Box<dyn Table>> {
        let path: PathBuf = self.folder.join(relation);
        self.begin_at(&if self.share.is_some() { path.join("all") } else { path }, columns)
    }

    pub fn end(&mut self, table: Box<dyn Table>) -> io::Result<()> {
        self.whole.push(table.finish()?.close()?);
        Ok(())
    }

    /// Says that a partition has no such relation, though an earlier export of the run may have written one.
    pub fn omit(&mut self, relation: &str, partition: usize) {
        let path: Option<PathBuf> = self.share.as_ref().map(|share| share.path(&self.folder, relation, partition));
        self.stale.extend(path.map(|path| path.with_extension("parquet")));
    }

    pub fn commit(&mut self) -> io::Result<()> {
        self.whole.drain(..).try_for_each(Whole::commit)?;
        self.stale.drain(..).try_for_each(|path| match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("remove", &path, &error)),
            _ => Ok(()),
        })
    }
}
