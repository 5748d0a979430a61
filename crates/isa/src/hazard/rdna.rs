//! The few dependencies that RDNA's interlocks miss, after LLVM's GCNHazardRecognizer. Only vector instructions count as
//! wait states here, and `s_nop` does not.

use super::{Hazard, Issued, Need, Pipeline};
use crate::{Class, Effects, Feature, Field, Op, Property, Registers, Slot, Unit};

/// The vector instructions after which the result of a transcendental has arrived.
const TRANSCENDENTAL_REACH: u8 = 6;
/// What another transcendental counts as: two of them end the hazard.
const TRANSCENDENTAL_STATES: u8 = 3;

fn is_vector(effects: &Effects) -> bool {
    matches!(effects.unit, Unit::Vector | Unit::Matrix)
}

fn is_slow_to_forward(effects: &Effects) -> bool {
    effects.op().class() == Class::Transcendental && effects.instruction.target().has(Feature::TranscendentalUseHazard)
}

/// Whether an instruction waits until all vector results have been written.
fn drains_results(effects: &Effects) -> bool {
    let waits: bool = effects.op() == Op::SWaitcntDepctr && effects.instruction.get(Field::Immediate) >> 12 == 0;
    // LLVM adds no wait across a call or a return.
    let leaves: bool = matches!(effects.op(), Op::SSetpcB64 | Op::SSwappcB64);
    waits || leaves || matches!(effects.unit, Unit::Lds | Unit::VectorMemory)
}

/// Whether `second` reads the registers that `first` wrote, or the same half of one.
fn reads_result(first: &Effects, second: &Effects) -> bool {
    let result: Registers = first.named(Slot::Dst).vector();
    let mut reads = second.reads().into_iter().zip(second.halves_read());
    reads.any(|(registers, halves)| registers.overlaps(result) && halves.overlap(first.halves_written()))
}

fn need(first: &Effects, second: &Effects) -> Need {
    let mut need = Need::default();
    let result: Registers = first.named(Slot::Dst).vector();
    let uses: bool = is_slow_to_forward(first) && is_vector(second) && reads_result(first, second);
    need.rule(uses, TRANSCENDENTAL_REACH, "a transcendental, then a VALU read of its result with no s_waitcnt_depctr");
    let multiplies: bool = [Slot::Src0, Slot::Src1].into_iter().any(|slot| second.named(slot).overlaps(result));
    let chains: bool = first.unit == Unit::Matrix && second.unit == Unit::Matrix && multiplies;
    need.rule(chains, 1, "a matrix product, then another that multiplies its result");
    let permutes: bool = first.op().has(Property::WritesExec) && second.op().has(Property::CrossesLanes);
    need.rule(permutes, 1, "v_cmpx, then v_permlane");
    need
}

impl Pipeline {
    pub(super) fn issue_with_interlocks(&mut self, pc: u64, effects: &Effects) -> Result<(), Hazard> {
        let hazard: Option<Hazard> = self.recent.iter().rev().find_map(|first| {
            let Need { states, rule } = need(&first.effects, effects);
            (states > first.elapsed).then_some(Hazard { first: first.pc, rule, needed: states, found: first.elapsed })
        });
        let is_slow: bool = is_slow_to_forward(effects);
        let states: u8 = if is_slow { TRANSCENDENTAL_STATES } else { is_vector(effects).into() };
        self.recent.iter_mut().for_each(|issued| issued.elapsed += states);
        self.recent.retain(|it| it.elapsed < it.reach && !(drains_results(effects) && is_slow_to_forward(&it.effects)));
        if is_slow || effects.unit == Unit::Matrix || is_vector(effects) && effects.op().has(Property::WritesExec) {
            let reach: u8 = if is_slow { TRANSCENDENTAL_REACH } else { 1 };
            self.recent.push(Issued { pc, effects: *effects, elapsed: 0, reach });
        }
        hazard.map_or(Ok(()), Err)
    }
}
