//! One vector register: a value for each lane.
//!
//! The loops here have fixed lengths and no branches, so that they become vector code wherever they are inlined.

use std::ops::{Deref, DerefMut};

pub(crate) const LANES: usize = 64;
/// A lane mask is handled as two words, which suits 32-bit vector elements.
pub(crate) const HALF: usize = LANES / 2;
pub(crate) const ALL_LANES: u64 = u64::MAX;

/// Each lane's bit in its half of a mask.
pub(crate) const BIT: [u32; HALF] = {
    let mut bits = [1; HALF];
    let mut lane = 0;
    while lane < HALF {
        bits[lane] <<= lane;
        lane += 1;
    }
    bits
};

#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct Row(pub [u32; LANES]);

impl Default for Row {
    fn default() -> Row {
        Row([0; LANES])
    }
}

impl Deref for Row {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Row {
    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> u32) -> Row {
        let mut row = Row::default();
        for lane in 0..LANES {
            row[lane] = value(lane);
        }
        row
    }

    /// Replaces each lane's value with `change` of it.
    #[inline(always)]
    pub fn apply(&mut self, change: impl Fn(u32) -> u32) {
        for value in &mut self.0 {
            *value = change(*value);
        }
    }

    /// Replaces the values of the lanes in `mask` with `value` of their number.
    #[inline(always)]
    pub fn set_lanes(&mut self, mask: u64, value: impl Fn(usize) -> u32) {
        for half in 0..2 {
            let bits = (mask >> (half * HALF)) as u32;
            for (index, bit) in BIT.iter().enumerate() {
                let lane = half * HALF + index;
                let take = u32::from(bits & bit != 0).wrapping_neg();
                self[lane] = value(lane) & take | self[lane] & !take;
            }
        }
    }

    /// The mask of the lanes whose value passes `test`.
    #[inline(always)]
    pub fn mask_where(&self, test: impl Fn(u32) -> bool) -> u64 {
        let mut mask = 0;
        for half in 0..2 {
            let mut bits = 0;
            for (index, bit) in BIT.iter().enumerate() {
                bits |= bit & u32::from(test(self[half * HALF + index])).wrapping_neg();
            }
            mask |= u64::from(bits) << (half * HALF);
        }
        mask
    }
}

/// The lanes in `mask`, lowest first.
#[inline(always)]
pub(crate) fn lanes(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// The lowest lane in `mask`, or lane 0 if there is none.
#[inline(always)]
pub(crate) fn first_lane(mask: u64) -> usize {
    mask.trailing_zeros() as usize % LANES
}

#[inline(always)]
pub(crate) fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
