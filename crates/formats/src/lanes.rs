//! Viewers need the slices of one lane to nest, and Perfetto drops a slice that crosses the end of another. So each
//! slice of a track goes to the first lane on which it follows, holds or lies within every other.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use hiptracer_model::timeline::Span;

/// How deep slices may nest on one lane. Older releases of Perfetto hold the depth in a byte.
pub const MAX_DEPTH: usize = 200;
/// Slices come by their starts or about as they end, so only a lane's latest are compared.
const REMEMBERED: usize = 1024;

/// What an output allows. If it limits the depth, its slices must come in the order of their starts.
#[derive(Clone, Copy)]
pub struct Rules {
    /// How deep slices may nest on the first lane.
    pub first_depth: usize,
    pub further_depth: usize,
    /// Beyond these, slices share the last lane whether they fit or not.
    pub max_lanes: usize,
    /// By how much a slice may be shortened so that it fits.
    pub slack: u64,
    /// Of two slices that start together, whether the one that comes first must be the longer.
    pub longer_first: bool,
}

impl Rules {
    /// For slices that are written as they are read.
    pub const ANY_ORDER: Rules =
        Rules { first_depth: usize::MAX, further_depth: usize::MAX, max_lanes: 256, slack: 0, longer_first: true };

    /// For viewers that are told of each slice's beginning and end. A further lane holds one slice at a time.
    pub fn stacked(first_depth: usize) -> Rules {
        Rules { first_depth, further_depth: 1, max_lanes: usize::MAX, ..Rules::ANY_ORDER }
    }
}

/// The latest slices of a lane, in the order of their ends.
#[derive(Default)]
struct Lane(VecDeque<Span>);

impl Lane {
    /// Adds a slice if it fits, and returns the end that it is drawn with.
    #[inline]
    fn add(&mut self, span: Span, depth: usize, rules: Rules) -> Option<u64> {
        if self.0.len() == REMEMBERED && span.end < self.0[0].end {
            return Some(span.end);
        }
        let mut end: u64 = span.end;
        for (other, count) in self.0.iter().rev().take_while(|other| other.end > span.start).zip(1..) {
            if other.start < span.start || other.start == span.start && rules.longer_first {
                end = end.min(other.end);
            }
            let ends_inside: bool = span.start < other.start && other.start < span.end && span.end < other.end;
            if ends_inside || span.end - end > rules.slack || count >= depth {
                return None;
            }
        }
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        match self.0.iter().rev().take_while(|other| other.end > end).count() {
            0 => self.0.push_back(Span { end, ..span }),
            later => self.0.insert(self.0.len() - later, Span { end, ..span }),
        }
        Some(end)
    }
}

/// The lanes of one track.
#[derive(Default)]
pub struct Lanes {
    first: Lane,
    /// Lane 1 and those after it.
    further: Vec<Lane>,
    /// The further lanes that are worth trying.
    free: BTreeSet<usize>,
    /// The others, by the end of the one slice that each may hold. There may be too many to try for every slice.
    busy: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Lanes {
    /// The number of a slice's lane, and the end that the slice is drawn with.
    #[inline]
    pub fn place(&mut self, span: Span, rules: Rules) -> (usize, u64) {
        let span = Span { end: span.end.max(span.start), ..span };
        let first: Option<u64> =
            (rules.first_depth > 0).then(|| self.first.add(span, rules.first_depth, rules)).flatten();
        first.map_or_else(|| self.place_further(span, rules), |end| (0, end))
    }

    fn place_further(&mut self, span: Span, rules: Rules) -> (usize, u64) {
        while self.busy.peek().is_some_and(|Reverse((end, _))| *end <= span.start) {
            self.free.extend(self.busy.pop().map(|Reverse((_, lane))| lane));
        }
        let add = |&lane: &usize| Some((lane, self.further[lane - 1].add(span, rules.further_depth, rules)?));
        let (lane, end): (usize, u64) = self.free.iter().find_map(add).unwrap_or_else(|| {
            if self.further.len() + 1 < rules.max_lanes {
                self.further.push(Lane([span].into()));
                self.free.insert(self.further.len());
            }
            (self.further.len(), span.end)
        });
        if rules.further_depth == 1 {
            self.free.remove(&lane);
            self.busy.push(Reverse((end, lane)));
        }
        (lane, end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slice_that_crosses_another_leaves_the_first_row() {
        for before in [0, 3 * REMEMBERED as u64] {
            let mut lanes = Lanes::default();
            let mut choose = |(start, end): (u64, u64)| lanes.place(Span { start, end }, Rules::ANY_ORDER).0;
            assert!((0..before).all(|n| choose((n, n + 1)) == 0));
            let spans =
                [(10, 20), (20, 30), (20, 30), (22, 25), (0, 40), (39, 50), (5, 15), (38, 45), (50, 60), (50, 61)];
            assert_eq!(
                spans.map(|(start, end)| choose((before + start, before + end))),
                [0, 0, 0, 0, 0, 1, 1, 2, 0, 1]
            );
        }
    }
}
