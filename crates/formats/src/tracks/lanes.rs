//! Viewers need the intervals on one row to nest. Those that do not keep their times, and take further rows.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

/// How deep calls may nest on one row. Older releases of Perfetto hold the depth in a byte.
pub const MAX_DEPTH: usize = 200;

#[derive(Default)]
struct Track {
    /// The ends of what is open in lane 0. Each other lane holds one interval at a time.
    stack: Vec<u64>,
    free: BinaryHeap<Reverse<u32>>,
    extra_lanes: u32,
}

/// Takes intervals by their starts, the longer first.
#[derive(Default)]
pub struct Lanes {
    tracks: Vec<Track>,
    /// Times, tracks and lanes.
    ends: BinaryHeap<Reverse<(u64, u32, u32)>>,
}

impl Lanes {
    /// Closes the next interval that ends by this time, and returns its end, its track and its lane.
    pub fn close(&mut self, until: u64) -> Option<(u64, u32, u32)> {
        let Reverse((end, track, lane)) = *self.ends.peek().filter(|next| next.0.0 <= until)?;
        self.ends.pop();
        match (&mut self.tracks[track as usize], lane) {
            (track, 0) => drop(track.stack.pop()),
            (track, _) => track.free.push(Reverse(lane)),
        }
        Some((end, track, lane))
    }

    /// The lane for an interval, once all that ended by its start is closed. Lane 0 nests `depth` deep.
    pub fn open(&mut self, track: u32, depth: usize, end: Option<u64>) -> u32 {
        if self.tracks.len() <= track as usize {
            self.tracks.resize_with(track as usize + 1, Track::default);
        }
        let state: &mut Track = &mut self.tracks[track as usize];
        let last: u64 = end.unwrap_or(u64::MAX);
        let lane: u32 = if state.stack.len() < depth && state.stack.last().is_none_or(|&outer| last <= outer) {
            state.stack.push(last);
            0
        } else if let Some(Reverse(lane)) = state.free.pop() {
            lane
        } else {
            state.extra_lanes += 1;
            state.extra_lanes
        };
        self.ends.extend(end.map(|end| Reverse((end, track, lane))));
        lane
    }
}

/// Hands out ids of threads or processes that viewers can take: distinct, positive and of 31 bits.
pub struct Numbers {
    taken: FxHashSet<u32>,
    next: u32,
}

impl Numbers {
    /// Its spare numbers begin at this one.
    pub fn new(first_spare: u32) -> Numbers {
        Numbers { taken: FxHashSet::default(), next: first_spare }
    }

    /// This very number, if it will do.
    pub fn keep(&mut self, wanted: u64) -> Option<u32> {
        i32::try_from(wanted).ok().map(|number| number as u32).filter(|&number| number > 0 && self.taken.insert(number))
    }

    /// A number that nothing has.
    pub fn spare(&mut self) -> u32 {
        while !self.taken.insert(self.next) {
            self.next += 1;
        }
        self.next
    }
}
