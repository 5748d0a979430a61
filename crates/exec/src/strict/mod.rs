//! The checks for code that gives right results here, where nothing takes time, but might not on a chip.
//!
//! They look at each block after it has run, along the path that the wave really took, so the interpreter's loop is the
//! same with and without them. Whatever depends only on the code is worked out once.

mod history;
mod scoreboard;

use std::sync::Mutex;

use hiptracer_isa::{Effects, Instruction};
pub(crate) use history::Histories;
use history::{History, Transitions};
pub(crate) use scoreboard::FlatsInLds;
use scoreboard::{Events, Scoreboard};

use crate::Violation;
use crate::addresses::Addresses;

/// A violation, and the position in its block of the instruction at fault.
type Found = (usize, Violation);

/// What the checks remember of one wave.
#[derive(Default)]
pub(crate) struct WaveChecks {
    history: History,
    scoreboard: Scoreboard,
}

impl WaveChecks {
    /// Makes this the record of a wave that has run nothing.
    #[inline(always)]
    pub fn restart(&mut self) {
        self.history = History::default();
        self.scoreboard.drain();
    }
}

/// What the checks know of one block.
pub(crate) struct BlockChecks {
    effects: Vec<Effects>,
    events: Events,
    transitions: Transitions,
}

impl BlockChecks {
    pub fn new(instructions: &[Instruction]) -> BlockChecks {
        let effects: Vec<Effects> = instructions.iter().copied().map(Effects::of).collect();
        BlockChecks { events: Events::new(&effects), effects, transitions: Transitions::default() }
    }

    /// Checks the first `count` instructions, which the wave of `record` has just run.
    #[inline(always)]
    pub fn review(
        &self,
        block: &Addresses,
        count: usize,
        flats: FlatsInLds,
        histories: &Mutex<Histories>,
        record: &mut WaveChecks,
    ) -> Result<(), Found> {
        let WaveChecks { history, scoreboard } = record;
        let waits: Result<(), Found> = scoreboard.follow(&self.events, block, count, flats);
        let spacing: Result<(), Found> = self.transitions.follow(history, &self.effects[..count], block, histories);
        match (waits, spacing) {
            (Ok(()), Ok(())) => Ok(()),
            (Err(one), Err(other)) if other.0 < one.0 => Err(other),
            (Err(found), _) | (_, Err(found)) => Err(found),
        }
    }
}
