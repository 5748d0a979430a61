//! The built-in definitions, from the two tables beside this file.

use hiptracer_target::Target;

use crate::{Block, Definition, Meaning};

/// The targets that have built-in definitions, in the order of the columns of `counters.txt`.
pub const TARGETS: [&str; 7] = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

/// The one of [`TARGETS`] whose counters a target has.
fn family(target: &str) -> Option<&'static str> {
    Target::from_name(target)?.counters.map(Target::name)
}

fn rows(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A target's basic counters: name, block, event and description.
pub fn counters(target: &str) -> impl Iterator<Item = (&'static str, Block, u32, &'static str)> {
    let column: Option<usize> = family(target).and_then(|family| TARGETS.iter().position(|&known| known == family));
    rows(include_str!("counters.txt")).filter_map(move |row| {
        let (cells, description): (&str, &str) = row.rsplit_once("  ")?;
        let name: &str = cells.split(' ').next()?;
        let event: u32 = cells.split_whitespace().nth(1 + column?)?.parse().ok()?;
        let block: Block = if name.starts_with("SQC") { Block::Sq } else { Block::named(name.split('_').next()?)? };
        Some((name, block, event, description))
    })
}

/// All of a target's definitions. Of two with one name, the first holds.
pub fn definitions(target: &str) -> Vec<Definition> {
    let define = |name: &str, meaning: Meaning, description: &str| Definition {
        name: name.into(),
        meaning,
        description: description.into(),
    };
    let basic = |(name, block, event, description): (&str, Block, u32, &str)| {
        define(name, Meaning::Basic { block: block.name().into(), event }, description)
    };
    let mut all: Vec<Definition> = counters(target).map(basic).collect();
    let mut applies: bool = false;
    for row in rows(include_str!("metrics.txt")) {
        match row.split_once(" = ").and_then(|(name, rest)| Some((name, rest.split_once(" # ")?))) {
            Some((name, (formula, description))) if applies => {
                all.push(define(name, Meaning::Derived(formula.into()), description));
            }
            Some(_) => {}
            None => applies = family(target).is_some_and(|family| row.split(' ').any(|known| known == family)),
        }
    }
    for (name, _, _, description) in counters(target).filter(|counter| counter.1.instances(target) > 1) {
        let formula = Meaning::Derived(format!("sum({name})"));
        all.push(define(&format!("{name}_sum"), formula, &format!("{description}, over all instances")));
    }
    all
}
