//! Lists of numbers that take two to four bytes each, since neighbours in a trace are close together.

const BLOCK: usize = 256;

/// A block's numbers, as offsets from its least number.
enum Offsets {
    Same,
    Short(Box<[u16; BLOCK]>),
    Medium(Box<[u32; BLOCK]>),
    Long(Box<[u64; BLOCK]>),
}

/// A list that can be added to, and read at any index.
#[derive(Default)]
pub struct Column {
    blocks: Vec<(u64, Offsets)>,
    open: Vec<u64>,
}

impl Column {
    pub fn len(&self) -> usize {
        self.blocks.len() * BLOCK + self.open.len()
    }

    #[inline]
    pub fn push(&mut self, value: u64) {
        self.open.push(value);
        if self.open.len() == BLOCK {
            self.close_block();
        }
    }

    fn close_block(&mut self) {
        let values: &[u64] = &self.open[..BLOCK];
        let (least, most) = values.iter().fold((u64::MAX, 0), |(least, most), &it| (it.min(least), it.max(most)));
        let offsets: Offsets = match most - least {
            0 => Offsets::Same,
            1..=0xffff => Offsets::Short(Box::new(std::array::from_fn(|at| (values[at] - least) as u16))),
            0x1_0000..=0xffff_ffff => Offsets::Medium(Box::new(std::array::from_fn(|at| (values[at] - least) as u32))),
            _ => Offsets::Long(Box::new(std::array::from_fn(|at| values[at] - least))),
        };
        self.blocks.push((least, offsets));
        self.open.clear();
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        let at: usize = index % BLOCK;
        match self.blocks.get(index / BLOCK) {
            Some((least, Offsets::Same)) => *least,
            Some((least, Offsets::Short(offsets))) => least + u64::from(offsets[at]),
            Some((least, Offsets::Medium(offsets))) => least + u64::from(offsets[at]),
            Some((least, Offsets::Long(offsets))) => least + offsets[at],
            None => self.open[at],
        }
    }

    /// Its numbers, as indices into another list.
    pub fn into_indices(self) -> impl Iterator<Item = usize> {
        (0..self.len()).map(move |position| self.get(position) as usize)
    }

    /// The indices of its numbers in rising order of value. The sort is stable.
    pub fn order(&self) -> Column {
        Column::order_by(self.len(), |index| self.get(index))
    }

    /// The indices below `length`, in the order of their keys. The sort is stable.
    pub fn order_by<K: Ord>(length: usize, key: impl Fn(usize) -> K) -> Column {
        if (0..length).map(&key).is_sorted() {
            return (0..length as u64).collect();
        }
        let mut indices: Vec<u32> = (0..length as u32).collect();
        indices.sort_by_key(|&index| key(index as usize));
        indices.into_iter().map(u64::from).collect()
    }
}

impl FromIterator<u64> for Column {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Column {
        let mut column = Column::default();
        values.into_iter().for_each(|value| column.push(value));
        column
    }
}

/// The first index below `length` that `is_before` refuses, or `length`. It is quick if that is close to `hint`.
#[inline]
pub fn seek(length: usize, hint: usize, is_before: impl Fn(usize) -> bool) -> usize {
    let mut low: usize = hint.min(length);
    let mut high: usize = hint.min(length);
    let mut step: usize = 1;
    while high < length && is_before(high) {
        (low, high, step) = (high + 1, length.min(high + step), step * 2);
    }
    while step == 1 && low > 0 && !is_before(low - 1) {
        (high, low) = (low - 1, (low - 1).saturating_sub(2 * (hint.min(length) - low)));
    }
    while low < high {
        let middle: usize = low + (high - low) / 2;
        (low, high) = if is_before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_spread_come_back_and_sort() {
        for bits in [0, 9, 16, 17, 32, 33, 64] {
            let spread = |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15).checked_shr(64 - bits).unwrap_or(0);
            let mut values: Vec<u64> = (0..700).map(|index| spread(index).saturating_add(1 << 50)).collect();
            let column: Column = values.iter().copied().collect();
            assert_eq!((0..column.len()).map(|index| column.get(index)).collect::<Vec<u64>>(), values);
            let order: Column = column.order();
            values.sort_unstable();
            assert_eq!((0..700).map(|index| column.get(order.get(index) as usize)).collect::<Vec<u64>>(), values);
        }
    }

    #[test]
    fn a_search_finds_the_place_from_every_hint() {
        for (length, hint) in (0..40).flat_map(|length| (0..45).map(move |hint| (length, hint))) {
            (0..=length).for_each(|end| assert_eq!(seek(length, hint, |index| index < end), end));
        }
    }
}
