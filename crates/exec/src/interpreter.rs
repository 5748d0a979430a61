//! The loop that runs one wave until it has to stop.

use crate::Cause;
use crate::code::{Block, BlockCache};
use crate::machine::{Flow, Machine, Pause};
use crate::wave::Wave;

/// A wave gives way after this many instructions, so that one which spins on another cannot starve it.
pub(crate) const TIME_SLICE: u64 = 8192;

/// Runs `wave`. On a fault its `pc` is left at the instruction.
#[inline(always)]
pub(crate) fn run(machine: &mut Machine<'_>, wave: &mut Wave, blocks: &mut BlockCache<'_>) -> Result<Pause, Cause> {
    let deadline: u64 = machine.instructions + TIME_SLICE;
    while machine.instructions < deadline {
        let block: &Block = blocks.get(wave.pc, &mut machine.memory);
        wave.pc = block.end;
        let (flow, count): (Flow, usize) = block.steps.run(wave, machine);
        if flow == Flow::Fault {
            wave.pc = block.addresses.pc(count - 1);
            return Err(machine.fault);
        }
        machine.instructions += count as u64;
        if let Some(checks) = &block.checks {
            let histories = &machine.launch.kernel.histories;
            let flats = std::mem::take(&mut machine.flats_in_lds);
            if let Err((index, violation)) = checks.review(&block.addresses, count, flats, histories, &mut wave.record)
            {
                wave.pc = block.addresses.pc(index);
                return Err(Cause::Strict(violation));
            }
        }
        if let Flow::Pause(pause) = flow {
            return Ok(pause);
        }
    }
    Ok(Pause::Preempted)
}
