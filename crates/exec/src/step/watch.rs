//! The step that tells an observer of the instruction after it.

use crate::WaveId;
use crate::machine::{Flow, Machine};
use crate::step::Step;
use crate::wave::Wave;

pub(crate) struct Watch {
    pub pc: u64,
    pub step: Step,
}

impl Watch {
    pub fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        let Step::Watch(watch) = step else { unreachable!() };
        // A wave that waits at a global barrier runs it again and again, where a chip's would run it once.
        let Some(observer) = machine.launch.observer.filter(|_| wave.gws_round.is_none()) else { return Flow::Next };
        let id = WaveId { workgroup: wave.workgroup, index: wave.index };
        observer.instruction(id, watch.pc, wave.exec());
        match &watch.step {
            Step::ScalarAccess(access) => observer.access(id, &access.describe(watch.pc, wave)),
            Step::Access(access) => access.describe(wave, machine.launch, &|access| observer.access(id, access)),
            _ => {}
        }
        Flow::Next
    }
}
