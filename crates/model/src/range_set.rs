//! A set of addresses.

use std::collections::BTreeMap;
use std::ops::Range;

/// Addresses, kept as ranges that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub struct RangeSet(BTreeMap<u64, u64>);

impl RangeSet {
    /// Adds a range.
    pub fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if start >= end {
            return;
        }
        while let Some((&first, &last)) = self.0.range(..=end).next_back().filter(|&(_, &last)| last >= start) {
            self.0.remove(&first);
            start = start.min(first);
            end = end.max(last);
        }
        self.0.insert(start, end);
    }

    /// Whether it has any address of a range.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start)
    }

    /// Its ranges, from the lowest.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_meet_become_one() {
        let mut set = RangeSet::default();
        [10..20, 40..50, 60..70, 20..25, 45..65, 5..5].into_iter().for_each(|range| set.insert(range));
        assert_eq!(set.ranges().collect::<Vec<_>>(), [10..25, 40..70]);
        assert_eq!([0..10, 25..40, 24..26, 0..99].map(|range| set.overlaps(&range)), [false, false, true, true]);
    }
}
