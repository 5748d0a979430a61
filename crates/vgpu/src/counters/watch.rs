//! Counts what a dispatch does while the counters run.

use std::collections::HashMap;
use std::sync::Mutex;

use hiptracer_exec::{MemoryAccess, Observer, WaveId};
use hiptracer_isa::{Instruction, Isa};

use super::Activity;
use crate::hardware::COMPUTE_UNITS;
use crate::memory::Port;
use crate::sys::lock;

/// How often each compute unit ran each instruction. Workgroups go to them in turn.
pub struct Watch<'a> {
    grid: [u32; 3],
    workgroup: [u32; 3],
    executions: [Mutex<HashMap<u64, u64>>; COMPUTE_UNITS as usize],
    /// Another observer of the same dispatch.
    next: Option<&'a dyn Observer>,
}

impl<'a> Watch<'a> {
    pub fn new(grid: [u32; 3], workgroup: [u32; 3], next: Option<&'a dyn Observer>) -> Watch<'a> {
        Watch { grid, workgroup, executions: Default::default(), next }
    }

    fn workgroups(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.grid[axis].div_ceil(self.workgroup[axis].max(1)))
    }

    fn unit(&self, [x, y, z]: [u32; 3]) -> usize {
        let [along_x, along_y, _] = self.workgroups();
        (z.wrapping_mul(along_y).wrapping_add(y).wrapping_mul(along_x).wrapping_add(x)) as usize % self.executions.len()
    }

    /// What a dispatch that has ended did. Its code is read through `port`.
    pub fn activity(&self, isa: Isa, port: &mut Port) -> Activity {
        let mut activity = Activity::default();
        let [along_x, along_y, along_z] = self.workgroups();
        for id in (0..along_z).flat_map(|z| (0..along_y).flat_map(move |y| (0..along_x).map(move |x| [x, y, z]))) {
            let side = |axis: usize| self.workgroup[axis].min(self.grid[axis] - id[axis] * self.workgroup[axis]);
            activity[self.unit(id)].add_workgroups((0..3).map(side).map(u64::from).product(), 1);
        }
        for (tally, executions) in activity.iter_mut().zip(&self.executions) {
            for (&pc, &count) in lock(executions).iter() {
                // The last instruction of a mapping may have no words after it.
                let words: [[u8; 4]; Instruction::MAX_WORDS] =
                    std::array::from_fn(|index| port.read(pc + 4 * index as u64).unwrap_or_default());
                Instruction::decode(isa, words.as_flattened()).iter().for_each(|it| tally.add_instruction(it, count));
            }
        }
        activity
    }
}

impl Observer for Watch<'_> {
    fn instruction(&self, wave: WaveId, pc: u64, exec: u64) {
        *lock(&self.executions[self.unit(wave.workgroup)]).entry(pc).or_default() += 1;
        self.next.iter().for_each(|next| next.instruction(wave, pc, exec));
    }

    fn access(&self, wave: WaveId, access: &MemoryAccess) {
        self.next.iter().for_each(|next| next.access(wave, access));
    }
}
