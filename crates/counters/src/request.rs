//! Compiles names into the events that they need, and the steps that give their values.
//!
//! A step only uses earlier ones, and each name is compiled once. So evaluation is one loop, and takes time in
//! proportion to the text of the formulas, however often they use each other.

use std::collections::HashMap;

use hiptracer_model::counting::Chip;
use strum::VariantArray;

use crate::definitions::Scope;
use crate::error::fail;
use crate::expression::{self, Operator, Reduction, Term};
use crate::{Block, Definition, Definitions, Error, Meaning, Result, built_in};

/// How deep metrics may be defined in terms of others.
const MAX_DEPTH: usize = 32;
/// The widest field for an event's number has ten bits.
const MAX_EVENT: u32 = 1023;

/// Something that one counter register counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    /// The block that counts the event.
    pub block: Block,
    /// The instance of that block.
    pub instance: u32,
    /// The event's number in that block.
    pub id: u32,
    /// If it adds up the register before its own, the event that must be in that one.
    pub after: Option<u32>,
    /// Whether each XCC has the same to tell, so that the greatest value is taken and not the sum.
    pub is_greatest: bool,
}

/// A position in [`Request::events`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EventIndex(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StepIndex(pub usize);

/// Gives one of a chip's sizes.
type Constant = fn(&Chip) -> u32;

const CONSTANTS: [(&str, Constant); 5] = [
    ("SE_NUM", |chip| chip.engines),
    ("CU_NUM", |chip| chip.compute_units),
    ("SIMD_NUM", |chip| chip.simds),
    ("XCC_NUM", |chip| chip.xccs),
    ("MAX_WAVE_SIZE", |chip| chip.wave_size),
];

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Number(f64),
    Constant(Constant),
    Event(EventIndex),
    Apply(Operator, [StepIndex; 2]),
    Reduce(Reduction, Vec<StepIndex>),
    Undefined(Error),
}

/// One value that each dispatch gets.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name, as its definition spells it.
    pub name: String,
    /// Whether a formula gives it.
    pub is_derived: bool,
    pub(crate) step: StepIndex,
}

/// The counters and metrics that are wanted of one target.
#[derive(Default)]
pub struct Request {
    pub(crate) steps: Vec<Step>,
    pub(crate) events: Vec<Event>,
    /// For each event, the name that it first went by, and its step.
    pub(crate) sources: Vec<(String, StepIndex)>,
    pub(crate) columns: Vec<Column>,
    event_indexes: HashMap<Event, EventIndex>,
    metrics: HashMap<(Scope, String), StepIndex>,
    /// The last SQ event that was asked for by name.
    last: Option<Level>,
}

/// An SQ event that the next may add up, and its name.
type Level = (u32, String);

/// A basic counter with a block that exists.
struct Counter<'a> {
    name: &'a str,
    block: Block,
    id: u32,
    scope: Scope,
}

impl<'a> Counter<'a> {
    fn new(name: &'a str, block: &str, id: u32, scope: Scope) -> Result<Counter<'a>> {
        let Some(block) = Block::named(block) else {
            let known: String = Block::VARIANTS.iter().map(|block| block.name()).collect::<Vec<&str>>().join(", ");
            fail!("{name:.80} is in the block {block:.20}, which cannot be counted; the blocks are {known}");
        };
        if id > MAX_EVENT {
            fail!("{name:.80} is event {id}, and no block has any above {MAX_EVENT}; check the number");
        }
        Ok(Counter { name, block, id, scope })
    }

    /// Whether it adds up the counter before it.
    fn accumulates(&self, target: &str) -> bool {
        let is_it = |(name, block, id, _): (&str, Block, u32, &str)| {
            (block, id) == (self.block, self.id) && name.starts_with("SQ_ACCUM_PREV")
        };
        self.block == Block::Sq && (self.name.starts_with("SQ_ACCUM_PREV") || built_in::counters(target).any(is_it))
    }
}

/// Splits `NAME[3]`.
fn split_instance(word: &str) -> Result<(&str, Option<u32>)> {
    let Some((name, rest)) = word.split_once('[') else { return Ok((word, None)) };
    match rest.strip_suffix(']').and_then(|number| number.parse().ok()) {
        Some(instance) => Ok((name, Some(instance))),
        None => fail!("{word:.80} names no instance; write {name:.80}[0], or {name:.80} for all of them"),
    }
}

impl Request {
    /// The events that its columns need, each once.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The name of an event, with its instance.
    pub fn name_of(&self, event: EventIndex) -> &str {
        &self.sources[event.0].0
    }

    /// The values that each dispatch gets, in the order that they were asked for.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Asks for `NAME`, `NAME[INSTANCE]`, `BLOCK:EVENT` or `BLOCK[INSTANCE]:EVENT`. A counter with several instances
    /// gets a column for each, unless one is named.
    pub fn add(&mut self, definitions: &Definitions, word: &str) -> Result<()> {
        let (head, number): (&str, Option<&str>) = word.split_once(':').map_or((word, None), |(a, b)| (a, Some(b)));
        let (name, instance): (&str, Option<u32>) = split_instance(head)?;
        let counter: Counter = match number.map(str::parse) {
            Some(Ok(id)) => Counter::new(word, name, id, Scope::BuiltIn)?,
            Some(Err(_)) => fail!("{word:.80} is no counter; write a name, or BLOCK:NUMBER such as SQ:4"),
            None => match definitions.find(Scope::User, name)? {
                (scope, Definition { name, meaning: Meaning::Basic { block, event }, .. }) => {
                    Counter::new(name, block, *event, scope)?
                }
                (_, Definition { name, .. }) => {
                    let mut compiler = Compiler { request: self, definitions, chain: Vec::new() };
                    let step: StepIndex = compiler.name(Scope::User, name, instance, &mut None)?;
                    self.add_column(name.clone(), true, step);
                    return Ok(());
                }
            },
        };
        let count: u32 = counter.block.instances(definitions.target());
        for instance in instance.map_or(0..=count - 1, |instance| instance..=instance) {
            let mut last: Option<Level> = self.last.clone();
            let step: StepIndex = self.event(definitions.target(), &counter, instance, &mut last)?;
            let index: String = if count > 1 { format!("[{instance}]") } else { String::new() };
            let mut name: String = match number {
                Some(_) => format!("{}{index}:{}", counter.block, counter.id),
                None => format!("{}{index}", counter.name),
            };
            // Lines of one file may each add up another counter.
            if let Some((_, level)) = &self.last
                && self.columns.iter().any(|column| column.name == name && column.step != step)
            {
                name = format!("{name}:{level}");
            }
            self.add_column(name, false, step);
            self.last = last;
        }
        Ok(())
    }

    /// Adds a column that never has a value, for a name that only other targets have.
    pub fn add_undefined(&mut self, name: &str, error: Error) {
        let step: StepIndex = self.push(Step::Undefined(error));
        self.add_column(name.into(), false, step);
    }

    /// Adds a column for each event behind the metrics.
    pub fn add_events_as_columns(&mut self) {
        self.sources.clone().into_iter().for_each(|(name, step)| self.add_column(name, false, step));
    }

    fn add_column(&mut self, name: String, is_derived: bool, step: StepIndex) {
        if self.columns.iter().all(|column| column.name != name) {
            self.columns.push(Column { name, is_derived, step });
        }
    }

    fn push(&mut self, step: Step) -> StepIndex {
        self.steps.push(step);
        StepIndex(self.steps.len() - 1)
    }

    fn event(&mut self, target: &str, counter: &Counter, instance: u32, last: &mut Option<Level>) -> Result<StepIndex> {
        let (Counter { name, block, id, scope }, count) = (counter, counter.block.instances(target));
        if instance >= count {
            fail!("{name} has no instance {instance} on {target}; the last is {}", count - 1);
        }
        let mut after: Option<u32> = None;
        if counter.accumulates(target) {
            let Some((level, _)) = last else {
                fail!("{name} adds up the SQ counter before it; put one there, such as SQ_LEVEL_WAVES");
            };
            after = Some(*level);
        } else if *block == Block::Sq {
            *last = Some((*id, name.to_string()));
        }
        // A user's file is written for rocprof, which adds everything up.
        let is_greatest: bool = *block == Block::Grbm && *scope == Scope::BuiltIn;
        let event = Event { block: *block, instance, id: *id, after, is_greatest };
        let next = EventIndex(self.events.len());
        let index: EventIndex = *self.event_indexes.entry(event).or_insert(next);
        if index == next {
            let name: String =
                if count > 1 && !name.contains('[') { format!("{name}[{instance}]") } else { name.to_string() };
            let step: StepIndex = self.push(Step::Event(index));
            self.events.push(event);
            self.sources.push((name, step));
        }
        Ok(self.sources[index.0].1)
    }

    /// The events that a step needs, in order.
    pub(crate) fn events_behind(&self, step: StepIndex) -> Vec<EventIndex> {
        let mut seen: Vec<bool> = vec![false; step.0 + 1];
        let mut waiting: Vec<StepIndex> = vec![step];
        let mut events: Vec<EventIndex> = Vec::new();
        while let Some(StepIndex(index)) = waiting.pop() {
            match &self.steps[index] {
                _ if std::mem::replace(&mut seen[index], true) => {}
                Step::Event(event) => events.push(*event),
                Step::Apply(_, operands) => waiting.extend(operands),
                Step::Reduce(_, parts) => waiting.extend(parts),
                Step::Number(_) | Step::Constant(_) | Step::Undefined(_) => {}
            }
        }
        events.sort();
        events
    }
}

/// Turns one metric, and those that it uses, into steps of a request.
struct Compiler<'a> {
    request: &'a mut Request,
    definitions: &'a Definitions,
    /// The metrics that are being compiled, outermost first.
    chain: Vec<(Scope, &'a str)>,
}

impl Compiler<'_> {
    /// Compiles a name in a formula.
    fn name(&mut self, scope: Scope, name: &str, instance: Option<u32>, last: &mut Option<Level>) -> Result<StepIndex> {
        let (scope, Definition { name, meaning, .. }) =
            self.definitions.find(scope, name).map_err(|error| self.inside(error))?;
        let formula: &str = match meaning {
            Meaning::Derived(formula) if instance.is_none() => formula,
            Meaning::Derived(_) => fail!("{name} is a metric, and has no instances; leave the brackets out"),
            Meaning::Basic { block, event } => {
                let step = Counter::new(name, block, *event, scope).and_then(|counter| {
                    if instance.is_none() && counter.block.instances(self.definitions.target()) > 1 {
                        fail!("{name} has several instances; write {name}[0] or sum({name})");
                    }
                    self.request.event(self.definitions.target(), &counter, instance.unwrap_or(0), last)
                });
                return step.map_err(|error| self.inside(error));
            }
        };
        if let Some(&step) = self.request.metrics.get(&(scope, name.clone())) {
            return Ok(step);
        }
        if let Some(first) = self.chain.iter().position(|&outer| outer == (scope, name)) {
            let cycle: Vec<&str> = self.chain[first..].iter().map(|outer| outer.1).collect();
            fail!("{name} is defined in terms of itself ({} -> {name}); change one of those", cycle.join(" -> "));
        } else if self.chain.len() == MAX_DEPTH {
            fail!("{} is defined through a chain of over {MAX_DEPTH} metrics; merge some of them", self.chain[0].1);
        }
        self.chain.push((scope, name));
        let step: StepIndex = self.formula(scope, formula)?;
        self.chain.pop();
        self.request.metrics.insert((scope, name.clone()), step);
        Ok(step)
    }

    fn formula(&mut self, scope: Scope, formula: &str) -> Result<StepIndex> {
        let mut stack: Vec<StepIndex> = Vec::new();
        let mut last: Option<Level> = None;
        for term in expression::parse(formula).map_err(|error| self.inside(error))? {
            let constant = |name: &str| CONSTANTS.into_iter().find(|known| known.0.eq_ignore_ascii_case(name));
            let step: StepIndex = match term {
                Term::Number(number) => self.request.push(Step::Number(number)),
                Term::Name(name, None) if let Some((_, constant)) = constant(name) => {
                    self.request.push(Step::Constant(constant))
                }
                Term::Name(name, instance) => self.name(scope, name, instance, &mut last)?,
                Term::Reduce(reduction, name, count) => {
                    let parts = self.instances(scope, name, count).map_err(|error| self.inside(error))?;
                    self.request.push(Step::Reduce(reduction, parts))
                }
                Term::Apply(operator) => {
                    let operands: Vec<StepIndex> = stack.split_off(stack.len() - 2);
                    self.request.push(Step::Apply(operator, [operands[0], operands[1]]))
                }
            };
            stack.push(step);
        }
        Ok(stack[0])
    }

    fn instances(&mut self, scope: Scope, name: &str, count: Option<u32>) -> Result<Vec<StepIndex>> {
        let (scope, Definition { name, meaning, .. }) = self.definitions.find(scope, name)?;
        let Meaning::Basic { block, event } = meaning else {
            fail!("{name} is a metric, and sum, avr, min and max take a basic counter; use {name} alone");
        };
        let counter = Counter::new(name, block, *event, scope)?;
        let target: &str = self.definitions.target();
        match count.unwrap_or(counter.block.instances(target)) {
            0 => fail!("no instance of {name} is taken; use a number from 1, or none for all of them"),
            count => (0..count).map(|instance| self.request.event(target, &counter, instance, &mut None)).collect(),
        }
    }

    /// Names the metric whose formula has an error.
    fn inside(&self, error: Error) -> Error {
        let Some((_, name)) = self.chain.last() else { return error };
        error.within(format!("in the definition of {name}"))
    }
}
