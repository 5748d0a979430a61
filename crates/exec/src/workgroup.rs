//! One workgroup in flight: its waves take turns on one thread, so LDS and barriers need no locks.

use crate::code::{BlockCache, fetch};
use crate::interpreter::{Machine, Pause};
use crate::launch::{Launch, Position};
use crate::wave::Wave;
use crate::{Cause, Error, Fault};

/// What LDS holds before it is written. A chip leaves anything there, so zeros would hide mistakes.
const UNWRITTEN_LDS: u8 = 0xcd;
/// A wave that sleeps again within this many instructions is polling rather than working.
const POLL_LENGTH: u64 = 256;

/// Waves that have ended, kept so that their registers need not be allocated again.
pub(crate) type SpareWaves = Vec<Box<Wave>>;

/// How a workgroup fared in one turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    Done,
    Working,
    /// Every wave that could run only polled.
    Waiting,
}

#[derive(Default)]
pub(crate) struct Workgroup {
    /// Which share of the scratch memory it uses.
    slot: u32,
    position: Position,
    /// Waves start when their turn first comes, so without barriers one set of registers serves them all.
    started: u32,
    waves: SpareWaves,
    lds: Vec<u8>,
}

impl Workgroup {
    pub fn in_slot(slot: u32) -> Workgroup {
        Workgroup { slot, ..Workgroup::default() }
    }

    /// Becomes the `index`th workgroup of the grid, and returns its number of waves.
    pub fn start(&mut self, launch: &Launch<'_>, index: u64) -> u32 {
        self.position = launch.position(index);
        self.started = 0;
        self.lds.clear();
        self.lds.resize(launch.lds_bytes as usize, UNWRITTEN_LDS);
        self.position.waves()
    }

    /// Gives each wave that is not at a barrier one turn.
    pub fn take_turn(
        &mut self,
        machine: &mut Machine<'_>,
        blocks: &mut BlockCache<'_>,
        spare: &mut SpareWaves,
    ) -> Result<Progress, Error> {
        std::mem::swap(&mut self.lds, &mut machine.lds);
        let mut progress = Progress::Waiting;
        let mut next = 0;
        while next < self.waves.len() || self.start_wave(machine.launch, spare) {
            let wave = &mut self.waves[next];
            next += 1;
            if wave.at_barrier {
                continue;
            }
            let before = machine.instructions;
            let pause = machine.run(wave, blocks).map_err(|cause| fault(machine, &self.position, wave, cause))?;
            if pause != Pause::Slept || machine.instructions - before > POLL_LENGTH {
                progress = Progress::Working;
            }
            wave.at_barrier = pause == Pause::Barrier;
            if pause == Pause::Ended {
                next -= 1;
                spare.push(self.waves.remove(next));
            }
        }
        std::mem::swap(&mut self.lds, &mut machine.lds);
        // A barrier does not wait for waves that have ended.
        if self.waves.iter().all(|wave| wave.at_barrier) {
            self.waves.iter_mut().for_each(|wave| wave.at_barrier = false);
        }
        Ok(if self.waves.is_empty() { Progress::Done } else { progress })
    }

    /// Starts the next wave, unless all have started.
    fn start_wave(&mut self, launch: &Launch<'_>, spare: &mut SpareWaves) -> bool {
        let more = self.started < self.position.waves();
        if more {
            let mut wave = spare.pop().unwrap_or_default();
            launch.start_wave(&mut wave, &self.position, self.started, self.slot);
            self.waves.push(wave);
            self.started += 1;
        }
        more
    }
}

#[cold]
fn fault(machine: &mut Machine<'_>, position: &Position, wave: &Wave, cause: Cause) -> Error {
    let Launch { kernel, dispatch, .. } = machine.launch;
    let fetched = fetch(kernel.target, wave.pc, &mut machine.memory);
    Error::Fault(Box::new(Fault {
        pc: wave.pc,
        offset: wave.pc.wrapping_sub(kernel.descriptor.entry_address(dispatch.descriptor)) as i64,
        bytes: fetched.bytes[..fetched.size].to_vec(),
        disassembly: fetched.instruction.ok().map(|instruction| instruction.to_string()),
        workgroup: position.id,
        wave: wave.index,
        cause,
    }))
}
