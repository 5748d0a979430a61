//! Makes ids that are unique within each process unique across them, in a few bits of memory for each.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// An id that is taken is raised by a multiple of this, which leaves its digits readable.
const STRIDE: u64 = 1_000_000_000_000;
/// Ids stay below this, so that SQL can subtract them.
const LIMIT: u64 = 1 << 62;

/// A set of ids, each within a scope, that is small when they lie close together.
pub struct IdSet<S>(FxHashMap<(S, u64), [u64; 4]>);

impl<S> Default for IdSet<S> {
    fn default() -> Self {
        IdSet(FxHashMap::default())
    }
}

impl<S: Eq + Hash> IdSet<S> {
    /// Adds an id, and says whether it is new.
    pub fn insert(&mut self, scope: S, id: u64) -> bool {
        let word: &mut u64 = &mut self.0.entry((scope, id / 256)).or_default()[id as usize / 64 % 4];
        std::mem::replace(word, *word | 1 << (id % 64)) != *word
    }

    /// Whether it holds an id.
    pub fn contains(&self, scope: S, id: u64) -> bool {
        self.0.get(&(scope, id / 256)).is_some_and(|words| words[id as usize / 64 % 4] >> (id % 64) & 1 != 0)
    }
}

/// Gives each id of each owner a number of its own, which is the id itself until two owners clash.
#[derive(Default)]
pub struct Ids {
    taken: IdSet<()>,
    /// The ids of each owner, by how many strides they were raised.
    given: IdSet<(u32, u64)>,
    /// The raises that each owner has used. New ids take the last, which keeps them in order.
    raises: FxHashMap<u32, Vec<u64>>,
    highest_raise: u64,
    defined: IdSet<()>,
    last_unnamed: u64,
}

impl Ids {
    /// The number of a thing that is referred to, which may be defined earlier, later or never.
    pub fn refer(&mut self, owner: u32, id: u64) -> u64 {
        let raised = |raise: u64| id.wrapping_add(raise.wrapping_mul(STRIDE)) % LIMIT;
        let raises: &mut Vec<u64> = self.raises.entry(owner).or_insert_with(|| vec![0]);
        if let Some(&raise) = raises.iter().rev().find(|&&raise| self.given.contains((owner, raise), id)) {
            return raised(raise);
        }
        let mut raise: u64 = raises[raises.len() - 1];
        while !self.taken.insert((), raised(raise)) {
            self.highest_raise += 1;
            raise = self.highest_raise;
            raises.push(raise);
        }
        self.given.insert((owner, raise), id);
        raised(raise)
    }

    /// The number of a new thing. One with no id, or with that of an earlier one, gets a number that nothing refers to.
    pub fn define(&mut self, owner: u32, id: Option<u64>) -> u64 {
        id.map(|id| self.refer(owner, id)).filter(|&number| self.defined.insert((), number)).unwrap_or_else(|| {
            loop {
                self.last_unnamed += 1;
                if self.taken.insert((), self.last_unnamed) {
                    break self.last_unnamed;
                }
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_change_only_where_they_clash() {
        let mut ids = Ids::default();
        assert_eq!([ids.refer(1, 7), ids.define(2, Some(8)), ids.define(1, Some(7))], [7, 8, 7]);
        assert_eq!([ids.define(2, Some(7)), ids.refer(2, 7), ids.refer(2, 8)], [STRIDE + 7, STRIDE + 7, 8]);
        assert_eq!([ids.define(1, Some(7)), ids.define(1, None)], [1, 2]);
        assert_eq!(ids.define(1, Some(STRIDE + 7)), 3 * STRIDE + 7);
    }
}
