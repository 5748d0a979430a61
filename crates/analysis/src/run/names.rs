//! Numbers the distinct names of a trace, and keeps a tally for each.

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub struct Names<T> {
    indices: FxHashMap<Rc<str>, usize>,
    pub all: Vec<(Rc<str>, T)>,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        Names { indices: FxHashMap::default(), all: Vec::new() }
    }
}

impl<T> Names<T> {
    #[inline]
    pub fn find(&self, name: &str) -> Option<usize> {
        self.indices.get(name).copied()
    }

    /// Makes another name stand for the one at an index.
    pub fn alias(&mut self, name: &str, index: usize) {
        self.indices.insert(name.into(), index);
    }

    /// A name's index in `all`.
    #[inline]
    pub fn intern(&mut self, name: &str, new: impl FnOnce() -> T) -> usize {
        self.find(name).unwrap_or_else(|| {
            let name: Rc<str> = name.into();
            self.indices.insert(name.clone(), self.all.len());
            self.all.push((name, new()));
            self.all.len() - 1
        })
    }
}
