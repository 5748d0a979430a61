//! A map from disjoint ranges of addresses to values.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges are split wherever a change ends inside one, so a value must not depend on where its range starts.
pub struct RangeMap<V>(BTreeMap<u64, (u64, V)>);

impl<V> Default for RangeMap<V> {
    fn default() -> Self {
        RangeMap(BTreeMap::new())
    }
}

impl<V: Clone> RangeMap<V> {
    /// The last range that starts at or below `address`, which may end before it.
    pub fn at_or_below(&self, address: u64) -> Option<(Range<u64>, &V)> {
        self.0.range(..=address).next_back().map(|(&start, (end, value))| (start..*end, value))
    }

    /// The first range that starts at or above `address`.
    pub fn at_or_above(&self, address: u64) -> Option<(Range<u64>, &V)> {
        self.0.range(address..).next().map(|(&start, (end, value))| (start..*end, value))
    }

    /// The range that holds `address`.
    pub fn get(&self, address: u64) -> Option<(Range<u64>, &V)> {
        self.at_or_below(address).filter(|(range, _)| range.contains(&address))
    }

    /// Cuts `range` into consecutive pieces, each with its value or none.
    pub fn pieces(&self, range: Range<u64>) -> Vec<(Range<u64>, Option<V>)> {
        let mut pieces = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let (end, value) = match self.get(start) {
                Some((found, value)) => (found.end, Some(value.clone())),
                None => (self.at_or_above(start).map_or(range.end, |(next, _)| next.start), None),
            };
            pieces.push((start..end.min(range.end), value));
            start = end;
        }
        pieces
    }

    /// Removes `range`, trimming what straddles its ends. Returns whether it held anything.
    pub fn remove(&mut self, range: Range<u64>) -> bool {
        for edge in [range.start, range.end] {
            if let Some((_, (end, value))) = self.0.range_mut(..edge).next_back().filter(|(_, (end, _))| *end > edge) {
                let tail = (std::mem::replace(end, edge), value.clone());
                self.0.insert(edge, tail);
            }
        }
        self.0.extract_if(range, |_, _| true).count() > 0
    }

    /// Gives `range` the value. Returns whether that replaced anything.
    pub fn insert(&mut self, range: Range<u64>, value: V) -> bool {
        let replaced = self.remove(range.clone());
        self.0.insert(range.start, (range.end, value));
        replaced
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_split_what_they_partly_cover() {
        let mut map = RangeMap::default();
        assert!(!map.insert(10..50, 'a'));
        assert!(map.insert(20..30, 'b'));
        assert!(map.remove(25..40));
        assert!(!map.remove(25..40));
        let expected = [(5..10, None), (10..20, Some('a')), (20..25, Some('b')), (25..40, None), (40..45, Some('a'))];
        assert_eq!(map.pieces(5..45), expected);
        assert_eq!((map.get(49), map.get(50)), (Some((40..50, &'a')), None));
    }
}
