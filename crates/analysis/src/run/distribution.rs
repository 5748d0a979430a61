//! Percentiles of any number of durations, in bounded memory.

use super::summary::Times;

/// Up to this many values are kept as they are.
const EXACT: usize = 256;
/// Beyond that, each doubling has two to this power of buckets.
const BITS: u32 = 6;

#[derive(Clone, Default)]
pub struct Distribution {
    count: u64,
    total: u64,
    least: u64,
    most: u64,
    /// The values, or once there are too many, the counts of the buckets from `first` on.
    numbers: Vec<u64>,
    first: usize,
}

fn bucket(value: u64) -> usize {
    let shift: u32 = (value | 1 << BITS).ilog2() - BITS;
    ((shift as usize) << BITS) + (value >> shift) as usize
}

fn middle(bucket: usize) -> u64 {
    let shift: usize = (bucket >> BITS).saturating_sub(1);
    (((bucket - (shift << BITS)) as u64) << shift) + (1 << shift) / 2
}

impl Distribution {
    pub fn least(&self) -> Option<u64> {
        (self.count > 0).then_some(self.least)
    }

    fn is_exact(&self) -> bool {
        self.count <= EXACT as u64
    }

    #[inline]
    pub fn add(&mut self, value: u64) {
        self.total = self.total.saturating_add(value);
        self.least = if self.count == 0 { value } else { self.least.min(value) };
        self.most = self.most.max(value);
        let was_exact: bool = self.is_exact();
        self.count += 1;
        if self.is_exact() {
            return self.numbers.push(value);
        }
        if was_exact {
            self.first = bucket(self.least);
            std::mem::take(&mut self.numbers).into_iter().for_each(|value| *self.slot(value) += 1);
        }
        *self.slot(value) += 1;
    }

    #[inline]
    fn slot(&mut self, value: u64) -> &mut u64 {
        let bucket: usize = bucket(value);
        if bucket < self.first {
            self.numbers.splice(..0, std::iter::repeat_n(0, self.first - bucket));
            self.first = bucket;
        } else if bucket - self.first >= self.numbers.len() {
            self.numbers.resize(bucket - self.first + 1, 0);
        }
        &mut self.numbers[bucket - self.first]
    }

    /// Each value with its count, from the least up.
    fn values(&self) -> Vec<(u64, u64)> {
        if self.is_exact() {
            let mut values: Vec<(u64, u64)> = self.numbers.iter().map(|&value| (value, 1)).collect();
            values.sort_unstable();
            return values;
        }
        let buckets = self.numbers.iter().zip(self.first..).filter(|(count, _)| **count > 0);
        buckets.map(|(&count, bucket)| (middle(bucket).clamp(self.least, self.most), count)).collect()
    }

    /// A percentile is the least value that is no less than that share of them.
    pub fn times(&self) -> Option<Times> {
        let values: Vec<(u64, u64)> = self.values();
        let [p50_ns, p90_ns, p99_ns] = [50, 90, 99].map(|percent: u64| {
            let wanted: u64 = (self.count * percent).div_ceil(100);
            let mut seen: u64 = 0;
            let mut reached = values.iter().skip_while(|(_, count)| {
                seen += count;
                seen < wanted
            });
            reached.next().map_or(0, |found| found.0)
        });
        let Distribution { count, total: total_ns, least: min_ns, most: max_ns, .. } = *self;
        (count > 0).then_some(Times { count, total_ns, min_ns, p50_ns, p90_ns, p99_ns, max_ns })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_exact_for_few_values_and_close_for_many() {
        for (count, shift) in [(1, 30), (100, 30), (256, 30), (257, 30), (9000, 20), (9000, 58), (9000, 0)] {
            let mut values: Vec<u64> =
                (1..=count).map(|it: u64| it.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift).collect();
            let mut all = Distribution::default();
            values.iter().for_each(|&value| all.add(value));
            values.sort_unstable();
            let times: Times = all.times().unwrap();
            let total: u64 = values.iter().fold(0, |sum: u64, value| sum.saturating_add(*value));
            assert_eq!((times.count, times.total_ns), (count, total));
            assert_eq!((times.min_ns, times.max_ns), (values[0], values[count as usize - 1]));
            for (found, percent) in [(times.p50_ns, 50), (times.p90_ns, 90), (times.p99_ns, 99)] {
                let expected: u64 = values[(count * percent).div_ceil(100) as usize - 1];
                assert!(found.abs_diff(expected) <= if count > 256 { expected / 100 } else { 0 }, "{count} {percent}");
            }
        }
    }
}
