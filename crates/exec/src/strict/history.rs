//! Wait states, and the scalar registers that VCC takes away.
//!
//! Whether a block has enough wait states depends only on the few instructions that ran just before it. Each such
//! history gets a number, and each block remembers which history leads to which, so a path is examined only once.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hiptracer_isa::register::{FLAT_SCRATCH, VCC, XNACK_MASK};
use hiptracer_isa::{Effects, Family, Pipeline};

use super::Found;
use crate::Violation;
use crate::addresses::Addresses;
use crate::kernel::Environment;
use crate::sync::lock;

/// The number of a [`Pipeline`] in a kernel's [`Histories`]. The default is the empty one.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct History(u32);

/// Bits in a history's number. Each takes memory, which would run out long before the numbers do.
const BITS: u32 = 28;

/// All that has been examined of one kernel.
pub(crate) struct Histories {
    pipelines: Vec<Pipeline>,
    numbers: HashMap<Vec<(u64, u8)>, History>,
    /// By a history, a block's address and how many of its instructions ran.
    successors: HashMap<(History, u64, usize), History>,
    allocated_sgprs: u32,
    /// How many scalar registers are used from the bottom of the allocation, and how many from its top.
    general_sgprs: u32,
    reserved_sgprs: u32,
}

impl Histories {
    pub fn new(environment: &Environment) -> Histories {
        Histories {
            pipelines: vec![Pipeline::default()],
            numbers: HashMap::from([(Vec::new(), History::default())]),
            successors: HashMap::new(),
            allocated_sgprs: environment.registers.sgprs,
            general_sgprs: 0,
            reserved_sgprs: 0,
        }
    }

    #[cold]
    fn examine(&mut self, before: History, ran: &[Effects], block: &Addresses) -> Result<History, Found> {
        let key: (History, u64, usize) = (before, block.start, ran.len());
        if let Some(&after) = self.successors.get(&key) {
            return Ok(after);
        }
        let mut pipeline: Pipeline = self.pipelines[before.0 as usize].clone();
        for (index, effects) in ran.iter().enumerate() {
            pipeline.issue(block.pc(index), effects).map_err(|hazard| (index, Violation::MissingWaitStates(hazard)))?;
            if effects.instruction.family() == Family::Gfx9 {
                self.count_sgprs(effects).map_err(|violation| (index, violation))?;
            }
        }
        let after: History = *self.numbers.entry(pipeline.recent().collect()).or_insert_with(|| {
            self.pipelines.push(pipeline);
            History(self.pipelines.len() as u32 - 1)
        });
        self.successors.insert(key, after);
        Ok(after)
    }

    /// CDNA keeps VCC in a wave's last two registers, the XNACK mask below it, and the scratch base below that.
    fn count_sgprs(&mut self, effects: &Effects) -> Result<(), Violation> {
        let allocated: u32 = self.allocated_sgprs;
        let mut general: u32 = self.general_sgprs;
        let mut reserved: u32 = self.reserved_sgprs;
        for number in effects.reads().into_iter().chain(effects.writes()).flat_map(|run| run.scalar().numbers()) {
            match number as u8 & !1 {
                ..FLAT_SCRATCH => general = general.max(u32::from(number) + 1),
                pair @ (FLAT_SCRATCH | XNACK_MASK | VCC) => reserved = reserved.max((VCC + 2 - pair).into()),
                _ => {}
            }
        }
        if general + reserved > allocated {
            return Err(Violation::ReservedSgpr { index: general - 1, reserved, allocated });
        }
        (self.general_sgprs, self.reserved_sgprs) = (general, reserved);
        Ok(())
    }
}

/// A block's cache of [`Histories::successors`], which threads share without a lock. From the top, an entry holds how
/// many instructions ran (never 0), the history before and the history after.
#[derive(Default)]
pub(super) struct Transitions([AtomicU64; 16]);

impl Transitions {
    #[inline(always)]
    pub fn follow(
        &self,
        history: &mut History,
        ran: &[Effects],
        block: &Addresses,
        histories: &Mutex<Histories>,
    ) -> Result<(), Found> {
        let key: u64 = (ran.len() as u64) << BITS | u64::from(history.0);
        let entry: &AtomicU64 = &self.0[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60) as usize];
        let cached: u64 = entry.load(Relaxed);
        if cached >> BITS == key {
            *history = History(cached as u32 % (1 << BITS));
        } else {
            std::hint::cold_path();
            *history = lock(histories).examine(*history, ran, block)?;
            entry.store(key << BITS | u64::from(history.0), Relaxed);
        }
        Ok(())
    }
}
