//! Where a kernel spent its instructions, and how many lanes those left idle.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hiptracer_isa::{Effects, Unit};
use serde::Serialize;

use super::source::{Place, Source, add_all};

/// Executions and lanes, by address.
type Counts = BTreeMap<u64, (u64, u64)>;

/// One instruction.
#[derive(Debug, Serialize)]
pub struct Hot {
    #[serde(flatten)]
    pub place: Place,
    /// How often a wave executed it.
    pub executions: u64,
    /// The active lanes, summed over all executions.
    pub lanes: u64,
}

/// The vector instructions of one place.
#[derive(Debug, Serialize)]
pub struct Divergence {
    #[serde(flatten)]
    pub place: Place,
    /// How often a wave executed one.
    pub executions: u64,
    /// The active lanes, summed over all executions.
    pub lanes: u64,
    /// Whether half of the lanes or fewer were, and the idle ones are a tenth of what the kernel had or more.
    pub is_finding: bool,
}

pub(super) fn listing(counts: &Counts, source: &Source) -> Vec<Hot> {
    counts.iter().map(|(&pc, &(executions, lanes))| Hot { place: source.place(pc), executions, lanes }).collect()
}

pub(super) fn divergence(counts: &Counts, source: &Source, wave_size: u32) -> Vec<Divergence> {
    let has_lanes = |pc: u64| {
        source.instruction(pc).is_some_and(|it| !matches!(Effects::of(it).unit, Unit::Scalar | Unit::ScalarMemory))
    };
    // With no lines, neighbours that ran alike stand for one.
    let mut last: Option<(u64, (u64, u64))> = None;
    let vectors = counts.iter().filter(|&(&pc, _)| has_lanes(pc)).map(|(&pc, &sums)| {
        let joined = last.filter(|&(_, before)| before == sums && !source.has_line(pc));
        (last.insert(joined.unwrap_or((pc, sums))).0, (), [sums.0, sums.1])
    });
    let lines: Vec<(Place, (), [u64; 2])> = source.by_line(vectors, add_all).collect();
    let idle = |executions: u64, lanes: u64| executions.saturating_mul(wave_size.into()).saturating_sub(lanes);
    let all: u64 = lines.iter().map(|(.., [executions, _])| idle(*executions, 0)).fold(0, u64::saturating_add);
    let rows = lines.into_iter().map(|(place, (), [executions, lanes])| Divergence {
        place,
        executions,
        lanes,
        is_finding: idle(executions, lanes) >= lanes.max(all / 10),
    });
    let mut rows: Vec<Divergence> = rows.filter(|row| idle(row.executions, row.lanes) != 0).collect();
    rows.sort_by_key(|row| Reverse(idle(row.executions, row.lanes)));
    rows
}
