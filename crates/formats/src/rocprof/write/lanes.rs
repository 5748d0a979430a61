//! Places slices so that a viewer shows them all.
//!
//! Perfetto drops a slice that starts inside another of its lane and ends after it. Such a slice moves to a further
//! lane; or, if it is over by only the microsecond that truncation can cause, it is shortened by that. Slices must come
//! in the order of their starts.

use serde::{Deserialize, Serialize};

use crate::rocprof::LANE_STRIDE;

/// Beyond these, slices share the last lane whether they fit or not.
const MAX_LANES: usize = 200;
const MAX_DEPTH: usize = 200;

/// Where a slice is drawn. Times are in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub section: u64,
    pub lane: u64,
    pub start: u64,
    pub duration: u64,
}

/// One lane of a section at a time, with the further ones that it has needed.
#[derive(Default)]
pub struct Lanes {
    own: (u64, u64),
    /// For each lane, the starts and ends of its open slices.
    open: Vec<Vec<(u64, u64)>>,
}

impl Lanes {
    pub fn place(&mut self, section: u64, lane: u64, start_ns: u64, duration_ns: u64) -> Place {
        if std::mem::replace(&mut self.own, (section, lane)) != self.own {
            self.open.clear();
        }
        let start: u64 = start_ns / 1000;
        let mut index: usize = 0;
        let mut end: u64 = start + (duration_ns / 1000).max(1);
        while index < MAX_LANES {
            self.open.resize_with(self.open.len().max(index + 1), Vec::new);
            let open: &mut Vec<(u64, u64)> = &mut self.open[index];
            open.retain(|other| other.1 > start);
            // Of slices that start together, a viewer puts the longer one outside.
            let limit: u64 = open.iter().filter(|other| other.0 < start).map(|other| other.1).min().unwrap_or(end);
            if end <= limit + 1 && open.len() < MAX_DEPTH {
                end = end.min(limit);
                open.push((start, end));
                break;
            }
            index += 1;
        }
        Place { section, lane: lane.wrapping_add(index as u64 * LANE_STRIDE), start, duration: end - start }
    }
}
