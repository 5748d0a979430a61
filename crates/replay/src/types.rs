//! What is known of the types of the data in memory, from the signatures of the kernels that were given it.
//!
//! A pointer says where a buffer begins, but not where it ends. So an address has the type of the nearest pointer below
//! it in its allocation. Where that could be wrong, the type is forgotten: an integer must never pass for a float.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use crate::element::Element;
use crate::signature::Pointer;

/// Where a buffer begins.
#[derive(Clone, Copy)]
struct Start {
    element: Option<Element>,
    /// An address that it does not go beyond.
    limit: u64,
}

#[derive(Default)]
pub struct Types {
    starts: BTreeMap<u64, Start>,
    /// The addresses of those that are of each floating-point type.
    floats: HashMap<Element, BTreeSet<u64>>,
}

impl Types {
    /// The type at an address, and an address above it up to which that holds.
    pub fn at(&self, address: u64) -> (Option<Element>, u64) {
        let next: u64 = self.starts.range(address.saturating_add(1)..).next().map_or(u64::MAX, |(&next, _)| next);
        match self.starts.range(..=address).next_back().filter(|(_, start)| address < start.limit) {
            Some((_, start)) => (start.element, next.min(start.limit)),
            None => (None, next),
        }
    }

    fn set(&mut self, address: u64, start: Start) {
        if let Some(old) = self.starts.insert(address, start).and_then(|old| old.element) {
            self.floats.entry(old).or_default().remove(&address);
        }
        if let Some(float) = start.element.filter(|element| element.is_float()) {
            self.floats.entry(float).or_default().insert(address);
        }
    }

    /// Data of this type may have been written over any floats of another in a span.
    fn overwrite(&mut self, span: Range<u64>, element: Option<Element>) {
        for (_, addresses) in self.floats.iter_mut().filter(|(float, _)| Some(**float) != element) {
            for address in addresses.extract_if(span.clone(), |_| true) {
                self.starts.entry(address).and_modify(|start| start.element = None);
            }
        }
    }

    /// Learns from a kernel's pointers, which are in the order of their addresses.
    pub fn launched(&mut self, pointers: &[Pointer]) {
        for pointer in pointers {
            let known: Option<Start> = self.starts.get(&pointer.address).copied();
            let limit: u64 = pointer.within.end;
            // An untyped pointer does not show that integers have stopped being integers.
            let element: Option<Element> =
                pointer.element.or(known.and_then(|it| it.element).filter(|it| !it.is_float()));
            if !pointer.is_read_only {
                let next = pointers.iter().map(|other| other.address).find(|&other| other > pointer.address);
                self.overwrite(pointer.address..next.unwrap_or(limit).min(limit), element);
            }
            if !pointer.is_read_only || known.is_none_or(|known| known.element.is_none()) {
                self.set(pointer.address, Start { element, limit });
            }
        }
    }

    /// Follows a copy from this address to a span.
    pub fn copied(&mut self, src: u64, dst: Range<u64>) {
        let after: Option<Start> =
            self.starts.range(..=dst.end).next_back().map(|(_, start)| *start).filter(|start| dst.end < start.limit);
        let mut parts: Vec<(u64, Option<Element>)> = Vec::new();
        let mut offset: u64 = 0;
        while offset < dst.end - dst.start
            && let Some(from) = src.checked_add(offset).filter(|&from| from < u64::MAX)
        {
            let (element, until) = self.at(from);
            parts.push((dst.start + offset, element));
            offset = until - src;
        }
        // What the host uploads is equal in both runs, whatever its type.
        if parts.iter().all(|(_, element)| element.is_none())
            && self.starts.range(..=src).next_back().is_none_or(|it| src >= it.1.limit)
        {
            return;
        }
        self.forget(dst.clone());
        parts.into_iter().for_each(|(address, element)| self.set(address, Start { element, limit: dst.end }));
        after.into_iter().for_each(|start| self.set(dst.end, start));
    }

    /// Forgets the buffers that begin in a span.
    pub fn forget(&mut self, span: Range<u64>) {
        self.overwrite(span.clone(), None);
        self.starts.extract_if(span, |_, _| true).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const F32: Option<Element> = Some(Element::Float(4));
    const I32: Option<Element> = Some(Element::Signed(4));

    fn launch(types: &mut Types, given: &[(u64, Option<Element>)]) {
        let pointer =
            |&(address, element)| Pointer { address, within: 0..1000, parameter: None, element, is_read_only: false };
        types.launched(&given.iter().map(pointer).collect::<Vec<_>>());
    }

    #[test]
    fn a_pool_has_the_types_of_its_buffers_until_integers_may_have_covered_them() {
        let mut types = Types::default();
        launch(&mut types, &[(100, F32), (200, I32), (300, F32)]);
        assert_eq!([50, 150, 250, 350, 1000].map(|address| types.at(address).0), [None, F32, I32, F32, None]);
        types.copied(150, 2000..2100);
        assert_eq!([2000, 2050, 2100].map(|address| types.at(address).0), [F32, I32, None]);
        launch(&mut types, &[(0, I32), (200, None)]);
        assert_eq!([50, 150, 250, 350].map(|address| types.at(address).0), [I32, None, I32, None]);
    }
}
