//! The loop that runs one wave until it has to stop.

use hiptracer_isa::register::VCC;

use crate::Cause;
use crate::code::{Block, BlockCache};
use crate::launch::Launch;
use crate::memory::TranslationCache;
use crate::scalar::Condition;
use crate::step::Step;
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

/// What follows a control instruction.
pub(crate) enum Flow {
    Next,
    Jump(u64),
    /// Stop, and later resume at the given address.
    Pause(Pause, u64),
}

/// What one thread needs to run the waves of one dispatch.
pub(crate) struct Machine<'a> {
    pub launch: &'a Launch<'a>,
    pub memory: TranslationCache<'a>,
    pub results: Results,
    /// The LDS of the workgroup that is running.
    pub lds: Vec<u8>,
    pub instructions: u64,
}

impl Machine<'_> {
    /// Runs `wave`. On a fault its `pc` is left at the instruction.
    pub fn run(&mut self, wave: &mut Wave, blocks: &mut BlockCache<'_>) -> Result<Pause, Cause> {
        self.launch.simd().run(
            self,
            wave,
            #[inline(always)]
            |machine, wave| {
                let deadline = machine.instructions + TIME_SLICE;
                while machine.instructions < deadline {
                    let block = blocks.get(wave.pc, &mut machine.memory);
                    if let Some(pause) = machine.run_block(wave, block)? {
                        return Ok(pause);
                    }
                }
                Ok(Pause::Preempted)
            },
        )
    }

    #[inline(always)]
    fn run_block(&mut self, wave: &mut Wave, block: &Block) -> Result<Option<Pause>, Cause> {
        for (index, step) in block.steps.iter().enumerate() {
            // Spelt out for each step that can fail, so that the others pass nothing through memory.
            macro_rules! attempt {
                ($result:expr) => {
                    match $result {
                        Ok(value) => value,
                        Err(cause) => {
                            wave.pc = block.pc(index);
                            return Err(cause);
                        }
                    }
                };
            }
            let leave = |machine: &mut Self, wave: &mut Wave, pc, pause| {
                machine.instructions += index as u64 + 1;
                wave.pc = pc;
                Ok(pause)
            };
            match step {
                Step::Nop => {}
                Step::Scalar(alu) => alu.run(wave),
                Step::SaveExec(save) => save.run(wave),
                Step::ScalarAccess(access) => attempt!(access.run(wave, &mut self.memory)),
                Step::Branch(condition, target) => {
                    if holds(*condition, wave) {
                        return leave(self, wave, *target, None);
                    }
                }
                Step::Control(control) => match attempt!(control.run(wave, self.launch)) {
                    Flow::Next => {}
                    Flow::Jump(target) => return leave(self, wave, target, None),
                    Flow::Pause(pause, resume) => return leave(self, wave, resume, Some(pause)),
                },
                Step::Vector(alu) if alu.is_plain(wave) => alu.run_plain(wave, &mut self.results),
                Step::Vector(alu) => {
                    attempt!(alu.run_modified(wave, &mut self.results, &self.launch.kernel.environment))
                }
                Step::CrossLane(exchange) => exchange.run(wave, &mut self.results[0], self.launch.simd()),
                Step::Matrix(matrix) => matrix.run(wave, self.launch.simd()),
                Step::Access(access) => attempt!(access.run(wave, self)),
                Step::Fail(cause) => attempt!(Err(*cause)),
            }
        }
        self.instructions += block.steps.len() as u64;
        wave.pc = block.end;
        Ok(None)
    }
}

#[inline(always)]
fn holds(condition: Condition, wave: &Wave) -> bool {
    match condition {
        Condition::Always => true,
        Condition::Scc(wanted) => wave.scc() == wanted,
        Condition::AnyVcc(wanted) => (wave.pair(VCC) != 0) == wanted,
        Condition::AnyExec(wanted) => (wave.exec() != 0) == wanted,
    }
}
