//! The loop that runs one wave until it has to stop.

use crate::Cause;
use crate::code::{Block, BlockCache};
use crate::launch::Launch;
use crate::memory::TranslationCache;
use crate::strict::FlatsInLds;
use crate::wave::{Results, Wave};

/// A wave gives way after this many instructions, so that one which spins on another cannot starve it.
const TIME_SLICE: u64 = 8192;

/// Why a wave stopped running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pause {
    Ended,
    Barrier,
    /// It said that it is waiting for something.
    Slept,
    /// Its time slice ran out.
    Preempted,
}

/// What follows a step. It fits in a register, which a `Result` with a [`Cause`] would not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// Go on at the wave's `pc`.
    Jump,
    /// Stop, and later resume at the wave's `pc`.
    Pause(Pause),
    /// The cause is in [`Machine::fault`].
    Fault,
}

/// What one thread needs to run the waves of one dispatch.
pub(crate) struct Machine<'a> {
    pub launch: &'a Launch<'a>,
    pub memory: TranslationCache<'a>,
    pub results: Results,
    /// The LDS of the workgroup that is running.
    pub lds: Vec<u8>,
    pub instructions: u64,
    pub flats_in_lds: FlatsInLds,
    fault: Cause,
}

impl<'a> Machine<'a> {
    pub fn new(launch: &'a Launch<'a>, memory: TranslationCache<'a>, results: Results) -> Machine<'a> {
        let (flats_in_lds, fault) = (FlatsInLds::default(), Cause::UnknownInstruction);
        Machine { launch, memory, results, lds: Vec::new(), instructions: 0, flats_in_lds, fault }
    }

    /// What follows a step that can fail but not jump.
    #[inline(always)]
    pub fn flow(&mut self, result: Result<(), Cause>) -> Flow {
        let Err(cause) = result else { return Flow::Next };
        self.fault = cause;
        Flow::Fault
    }

    /// Runs `wave`. On a fault its `pc` is left at the instruction.
    #[inline(always)]
    pub fn run(&mut self, wave: &mut Wave, blocks: &mut BlockCache<'_>) -> Result<Pause, Cause> {
        let deadline: u64 = self.instructions + TIME_SLICE;
        while self.instructions < deadline {
            let block: &Block = blocks.get(wave.pc, &mut self.memory);
            wave.pc = block.end;
            let (flow, count): (Flow, usize) = block.steps.run(wave, self);
            if flow == Flow::Fault {
                wave.pc = block.pc(count - 1);
                return Err(self.fault);
            }
            self.instructions += count as u64;
            if let Some(checks) = &block.checks {
                checks.review(block, count, self, wave)?;
            }
            if let Flow::Pause(pause) = flow {
                return Ok(pause);
            }
        }
        Ok(Pause::Preempted)
    }
}
