//! Passes the spool of this one process straight to a sink, with no capture behind it.

use std::io;
use std::os::fd::RawFd;

use hiptracer_model::{Problem, Record};
use hiptracer_spool::{Batch, Entry, Reader, Spool};

use crate::collector::{BATCH_CHUNKS, left_out, say_cut};
use crate::error::{Error, Result};
use crate::live::{Live, LiveSink};

/// The one reader of a spool that leaves no capture.
pub struct Relay<'a> {
    spool: &'a Spool,
    reader: Reader<'a>,
    live: Live,
    problems: Vec<Problem>,
}

impl<'a> Relay<'a> {
    /// Becomes the reader of a new spool.
    pub fn new(spool: &'a Spool, sink: LiveSink, demangles: bool) -> Result<Relay<'a>> {
        let failed = |error: io::Error| Error::Spool(spool.path().into(), error);
        let reader = Reader::new(spool).map_err(failed)?.ok_or_else(|| Error::Busy(spool.path().into()))?;
        let mut live = Live::new(sink, reader.timebase()).map_err(failed)?;
        live.demangles = demangles;
        Ok(Relay { spool, reader, live, problems: Vec::new() })
    }

    /// The descriptor that a forked child must close.
    pub fn descriptor(&self) -> RawFd {
        self.reader.descriptor()
    }

    /// Passes on all that the spool holds, and returns the relay unless that failed. A failure closes the spool, so that
    /// the program runs on without waiting.
    pub fn catch_up(mut self) -> Option<Relay<'a>> {
        if let Err(error) = self.drain() {
            say_cut(&error);
            self.spool.close();
            return None;
        }
        Some(self)
    }

    /// Closes the spool, passes on what is left, and finishes the sink.
    pub fn finish(self) {
        self.spool.close();
        self.write_end().err().iter().for_each(say_cut);
    }

    fn write_end(mut self) -> io::Result<()> {
        self.reader.reap(true).iter().try_for_each(|call| self.live.open_call(call))?;
        self.drain()?;
        self.problems.extend(left_out(self.spool));
        self.live.finish(&self.problems)
    }

    fn drain(&mut self) -> io::Result<()> {
        while self.pass()? {}
        Ok(())
    }

    /// Passes on one batch, and says whether more may be waiting.
    fn pass(&mut self) -> io::Result<bool> {
        let batch: Batch = self.reader.batch(BATCH_CHUNKS);
        if batch.is_empty() {
            return Ok(false);
        }
        // Taken after the batch, so that every time in it lies between two readings.
        self.reader.read_clocks().into_iter().for_each(|reading| self.live.timebase.extend(reading));
        for (thread, entry) in self.reader.entries(&batch) {
            self.live.entry(thread, &entry)?;
            if let Entry::Record(Record::Problem(_, problem)) = entry {
                match self.problems.iter_mut().find(|known| known.message == problem.message) {
                    Some(known) => known.count = known.count.max(problem.count),
                    None => self.problems.push(problem),
                }
            }
        }
        let more: bool = batch.full_chunks() > 0;
        self.reader.commit(batch);
        self.live.flush().map(|()| more)
    }
}
