//! Packs events into the fewest passes.
//!
//! Each instance of a block has a few registers, whatever the others do. So the passes needed are those of the fullest
//! instance, and any placement within that many is as short as can be. An accumulator and its level need two adjacent
//! registers, and go in first: SQ has an even number, so pairs never strand one. The freedom that is left keeps each
//! metric's events in one pass where they fit, since a ratio of counts from two runs is the less exact.

use std::collections::HashMap;

use hiptracer_model::counting::Selector;

use crate::{Block, Event, EventIndex, Request};

/// One register in one pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// What it is set to.
    pub selector: Selector,
    /// The event whose value it gives, unless it is only there to be added up by the next.
    pub event: Option<EventIndex>,
}

/// An instance of a block.
type Unit = (Block, u32);

#[derive(Clone, Default)]
struct Pass {
    slots: Vec<Slot>,
    used: HashMap<Unit, usize>,
}

impl Pass {
    fn has_room(&self, events: &[Event]) -> bool {
        let mut wanted: HashMap<Unit, usize> = HashMap::new();
        events.iter().for_each(|event| *wanted.entry((event.block, event.instance)).or_default() += 1);
        wanted.iter().all(|(unit, count)| self.used.get(unit).unwrap_or(&0) + count <= unit.0.registers())
    }

    fn put(&mut self, Event { block, instance, id, is_greatest, .. }: Event, event: Option<EventIndex>) {
        *self.used.entry((block, instance)).or_default() += 1;
        self.slots.push(Slot { selector: Selector { block: block as u32, instance, event: id, is_greatest }, event });
    }
}

struct Planner<'a> {
    events: &'a [Event],
    passes: Vec<Pass>,
    /// The pass of each event that has one.
    places: Vec<Option<usize>>,
}

impl Planner<'_> {
    fn put(&mut self, pass: usize, index: EventIndex) {
        self.passes[pass].put(self.events[index.0], Some(index));
        self.places[index.0] = Some(pass);
    }

    fn place_pairs(&mut self) {
        for (index, event) in self.events.iter().enumerate() {
            let Some(id) = event.after else { continue };
            let level = Event { id, after: None, ..*event };
            if self.passes.last().is_none_or(|pass| !pass.has_room(&[level, *event])) {
                self.passes.push(Pass::default());
            }
            let pass: usize = self.passes.len() - 1;
            match self.events.iter().position(|other| *other == level).filter(|&at| self.places[at].is_none()) {
                Some(at) => self.put(pass, EventIndex(at)),
                None => self.passes[pass].put(level, None),
            }
            self.put(pass, EventIndex(index));
        }
    }

    /// Makes as many passes as the fullest instance needs.
    fn make_passes(&mut self) {
        let mut load: HashMap<Unit, usize> = HashMap::new();
        let placed = self.passes.iter().flat_map(|pass| pass.used.iter().map(|(unit, count)| (*unit, *count)));
        let others = self.events.iter().zip(&self.places).filter(|(_, place)| place.is_none());
        for (unit, count) in placed.chain(others.map(|(event, _)| ((event.block, event.instance), 1))) {
            *load.entry(unit).or_default() += count;
        }
        let needed: Option<usize> = load.iter().map(|(unit, count)| count.div_ceil(unit.0.registers())).max();
        self.passes.resize(needed.unwrap_or(0), Pass::default());
    }

    /// Puts all of a group that has no place yet into one pass, if any has room: at best, one with others of it.
    fn place(&mut self, group: &[EventIndex]) {
        let left: Vec<EventIndex> = group.iter().copied().filter(|index| self.places[index.0].is_none()).collect();
        let events: Vec<Event> = left.iter().map(|index| self.events[index.0]).collect();
        let mut passes = group.iter().filter_map(|index| self.places[index.0]).chain(0..self.passes.len());
        if let Some(pass) = passes.find(|&pass| self.passes[pass].has_room(&events)) {
            left.into_iter().for_each(|index| self.put(pass, index));
        }
    }
}

impl Request {
    /// The registers of each pass. Those of one instance are given out in this order.
    pub fn passes(&self) -> Vec<Vec<Slot>> {
        let events: &[Event] = &self.events;
        let mut planner = Planner { events, passes: Vec::new(), places: vec![None; events.len()] };
        planner.place_pairs();
        planner.make_passes();
        for column in self.columns.iter().filter(|column| column.is_derived) {
            planner.place(&self.events_behind(column.step));
        }
        let all = || (0..events.len()).map(EventIndex);
        let counter = |index: EventIndex| (events[index.0].block, events[index.0].id);
        for index in all() {
            if planner.places[index.0].is_none() {
                planner.place(&all().filter(|&other| counter(other) == counter(index)).collect::<Vec<EventIndex>>());
                planner.place(&[index]);
            }
        }
        planner.passes.into_iter().map(|pass| pass.slots).collect()
    }
}
