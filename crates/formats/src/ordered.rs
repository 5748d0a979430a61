//! Maps that remember the order in which their keys first came.

use std::borrow::Borrow;
use std::hash::Hash;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

pub type OrderedMap<K, V> = IndexMap<K, V, FxBuildHasher>;

/// Numbers things from 0, as they first appear.
pub struct Numbering<K>(pub IndexSet<K, FxBuildHasher>);

impl<K> Default for Numbering<K> {
    fn default() -> Self {
        Numbering(IndexSet::default())
    }
}

impl<K: Hash + Eq> Numbering<K> {
    pub fn of<Q: Hash + Eq + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> u64
    where
        K: Borrow<Q>,
    {
        self.0.get_index_of(key).unwrap_or_else(|| self.0.insert_full(key.to_owned()).0) as u64
    }
}
