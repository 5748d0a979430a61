//! Sends stored data to the disk while the recording goes on.
//!
//! A capture is synced before it takes its name. Left to the kernel, gigabytes of uploads would wait for that moment,
//! and would meanwhile push the program's own files out of the page cache.

use std::fs::File;
use std::num::NonZeroU64;
use std::thread::{Builder, JoinHandle};

use rusqlite::Connection;
use rustix::fs::{Advice, fadvise};

/// How much data is stored between two steps.
const STEP_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct WriteBehind {
    since_step: usize,
    /// The file's length at the step before last, and at the last.
    lengths: [u64; 2],
    /// The advice can wait for the disk, so a thread gives it.
    adviser: Option<JoinHandle<rustix::io::Result<()>>>,
}

impl WriteBehind {
    /// Notes that this much data was stored. A failure only loses the speed.
    pub fn note(&mut self, connection: &Connection, bytes: usize) {
        self.since_step += bytes;
        if self.since_step >= STEP_BYTES && self.adviser.as_ref().is_none_or(JoinHandle::is_finished) {
            self.since_step = 0;
            self.adviser = connection.path().and_then(|path| self.step(path));
        }
    }

    /// The advice starts the writing of dirty pages and drops clean ones, so each range gets it twice. It gets it no
    /// more than that, or the pages of indexes would be read from the disk again and again.
    fn step(&mut self, path: &str) -> Option<JoinHandle<rustix::io::Result<()>>> {
        let file = File::open(path).ok()?;
        let start: u64 = self.lengths[0];
        let end: u64 = file.metadata().ok()?.len();
        self.lengths = [self.lengths[1], end];
        let len = NonZeroU64::new(end.saturating_sub(start))?;
        Builder::new().spawn(move || fadvise(&file, start, Some(len), Advice::DontNeed)).ok()
    }
}
