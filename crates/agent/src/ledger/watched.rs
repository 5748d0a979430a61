//! The ranges of device memory whose changes are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use crate::guest::lock;
use crate::session::Session;

pub struct Watched {
    pub bytes: usize,
    /// HIP cannot copy from a variable that the program has not asked it for.
    pub is_variable: bool,
    /// Whether it holds [`InitialContents::Garbage`], and so must be stored whole before its first use.
    pub has_garbage: bool,
    /// What it holds, if that is known.
    pub contents: Option<Vec<u8>>,
}

/// What a range holds when the watch begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InitialContents {
    Zeros,
    /// Whatever was there, which a replay will not have.
    Garbage,
    /// What earlier work left, which a replay will have too.
    Unknown,
    /// The initial value of a code object's variable.
    Variable,
}

type Ranges = BTreeMap<u64, Watched>;

/// HIP may load code, and so add a range, in any call. The lock is therefore never held during a call.
#[derive(Default)]
pub struct WatchedRanges(Mutex<Ranges>);

/// The ranges that overlap a span, from the highest.
fn overlapping<'a>(ranges: &'a mut Ranges, span: &Range<u64>) -> impl Iterator<Item = (&'a u64, &'a mut Watched)> {
    ranges.range_mut(..span.end).rev().take_while(|(address, watched)| **address + watched.bytes as u64 > span.start)
}

impl WatchedRanges {
    pub fn watch(&self, session: &Session, range: Range<u64>, start: InitialContents) {
        if session.settings.changes && !range.is_empty() {
            let bytes = (range.end - range.start) as usize;
            let contents: Option<Vec<u8>> = (start == InitialContents::Zeros).then(|| vec![0; bytes]);
            let is_variable: bool = start == InitialContents::Variable;
            let has_garbage: bool = start == InitialContents::Garbage;
            lock(&self.0).insert(range.start, Watched { bytes, is_variable, has_garbage, contents });
        }
    }

    /// Forgets the allocations that begin in a range.
    pub fn forget(&self, range: Range<u64>) {
        lock(&self.0).extract_if(range, |_, watched| !watched.is_variable).for_each(drop);
    }

    pub fn unloaded(&self, code: &Range<u64>) {
        lock(&self.0).extract_if(code.clone(), |_, _| true).for_each(drop);
    }

    /// Forgets what the ranges in a span hold, since something other than a watched launch has written there.
    pub fn invalidate(&self, span: &Range<u64>) {
        for (_, watched) in overlapping(&mut lock(&self.0), span) {
            watched.contents = None;
            watched.has_garbage = false;
        }
    }

    /// The addresses of the ranges that overlap a span, from the lowest.
    pub fn overlapping(&self, span: &Range<u64>) -> Vec<u64> {
        let mut addresses: Vec<u64> = overlapping(&mut lock(&self.0), span).map(|(&address, _)| address).collect();
        addresses.reverse();
        addresses
    }

    /// Lends out the range at this address, whose contents are unknown here until it is put back.
    pub fn take(&self, address: u64) -> Option<Watched> {
        lock(&self.0).get_mut(&address).map(|kept| Watched { contents: kept.contents.take(), ..*kept })
    }

    /// Does nothing if the range has been forgotten meanwhile.
    pub fn put_back(&self, address: u64, watched: Watched) {
        lock(&self.0).entry(address).and_modify(|kept| *kept = watched);
    }
}
