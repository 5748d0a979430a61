//! Numbers the distinct names of a trace, and keeps a tally for each.

use std::rc::Rc;

use rustc_hash::FxHashMap;

pub struct Names<T> {
    places: FxHashMap<Rc<str>, usize>,
    pub all: Vec<(Rc<str>, T)>,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        Names { places: FxHashMap::default(), all: Vec::new() }
    }
}

impl<T> Names<T> {
    #[inline]
    pub fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// Makes another name stand for the one at a place.
    pub fn alias(&mut self, name: &str, place: usize) {
        self.places.insert(name.into(), place);
    }

    /// A name's place in `all`.
    #[inline]
    pub fn place(&mut self, name: &str, new: impl FnOnce() -> T) -> usize {
        self.find(name).unwrap_or_else(|| {
            let name: Rc<str> = name.into();
            self.places.insert(name.clone(), self.all.len());
            self.all.push((name, new()));
            self.all.len() - 1
        })
    }
}
