//! Hands out ids of threads or processes that viewers can take: distinct, positive and of 31 bits.

use rustc_hash::FxHashSet;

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
