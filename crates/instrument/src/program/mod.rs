//! A kernel's instructions, with those of the functions that it calls, and what the rewriter must know of them.

mod addresses;
mod discover;
mod flow;

use std::ops::Range;

pub(crate) use discover::{Convention, Text};
use hiptracer_isa::{Field, Instruction, Isa, Target};
use hiptracer_model::AccessKind;

/// Where a wave goes after an instruction. A number is an index of [`Program::steps`], or an address until all are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    /// There or to the next.
    Fork(usize),
    Jump(usize),
    Call(usize),
    /// To an address in registers, which is likely to be that of this step.
    Indirect {
        call: bool,
        likely: Option<usize>,
    },
    Return,
    End,
    /// Nowhere. The step stands for the bytes after a function that does not return, and is a trap.
    Stop,
}

/// One instruction of the original code.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// Its address in the code object.
    pub pc: u64,
    /// The instruction.
    pub instruction: Instruction,
    pub(crate) flow: Flow,
    pub(crate) size: u8,
    pub(crate) starts_block: bool,
    pub(crate) writes_exec: bool,
    pub(crate) reads_scc: bool,
    pub(crate) writes_scc: bool,
    /// Whether SCC matters as the instruction starts.
    pub(crate) scc_live: bool,
    /// Whether nothing may come before it.
    pub(crate) glued: bool,
}

impl Step {
    /// One that leads to the next, and leaves SCC and EXEC alone.
    fn new(pc: u64, instruction: Instruction) -> Step {
        Step {
            pc,
            instruction,
            flow: Flow::Next,
            size: instruction.size() as u8,
            starts_block: false,
            writes_exec: false,
            reads_scc: false,
            writes_scc: false,
            scc_live: false,
            glued: false,
        }
    }

    /// Whether it is the first of a basic block.
    pub fn starts_block(&self) -> bool {
        self.starts_block
    }
}

/// A set of the registers of one file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RegisterSet([u64; 5]);

impl RegisterSet {
    /// `count` is at most 32.
    pub fn add(&mut self, first: u8, count: u32) {
        let word = usize::from(first / 64);
        let bits: u128 = ((1 << count) - 1) << (first % 64);
        self.0[word] |= bits as u64;
        self.0[word + 1] |= (bits >> 64) as u64;
    }

    pub fn add_below(&mut self, end: u32) {
        (0..end.min(256)).for_each(|register| self.add(register as u8, 1));
    }

    pub fn has(&self, register: u32) -> bool {
        self.0[register as usize / 64] >> (register % 64) & 1 != 0
    }

    /// One more than the greatest member below `limit`.
    pub fn end(&self, limit: u32) -> u32 {
        (0..limit.min(256)).rfind(|&register| self.has(register)).map_or(0, |last| last + 1)
    }
}

/// The registers that the code names, and what else it does that probes must allow for.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub scalars: RegisterSet,
    pub vectors: RegisterSet,
    pub accumulators: RegisterSet,
    /// The vector registers that hold addresses.
    pub addresses: RegisterSet,
    /// Whether it may reach registers that it does not name, by an index or in an unknown function.
    pub unnamed_scalars: bool,
    pub unnamed_vectors: bool,
    pub matrix: bool,
    pub vector_writes_exec: bool,
}

/// All the code that a kernel can reach.
#[derive(Debug)]
pub struct Program {
    isa: Isa,
    steps: Vec<Step>,
    pub(crate) entry: usize,
    /// The steps that an indirect jump or call may lead to.
    pub(crate) landings: Vec<usize>,
    pub(crate) usage: Usage,
}

impl Program {
    /// The processor.
    pub fn target(&self) -> Target {
        self.isa.target
    }

    /// The processor, and the size of the kernel's waves.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The instructions, by address.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Whether it could see what another workgroup writes while it runs. That takes a load that passes the caches, or an
    /// atomic that returns a value, and both have a cache bit set.
    pub fn can_poll(&self) -> bool {
        let is_coherent = |instruction: &Instruction| {
            [Field::Glc, Field::Scc, Field::Scope].into_iter().any(|field| instruction.flag(field))
        };
        let mut coherent =
            self.steps.iter().map(|step| &step.instruction).filter(|instruction| is_coherent(instruction));
        coherent
            .any(|instruction| matches!(instruction.op().access_kind(), Some(AccessKind::Load | AccessKind::Atomic)))
    }

    /// The steps, cut after each change of EXEC and into basic blocks. All of a run execute equally often, and start
    /// with the same lanes.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let mut start: usize = 0;
        let runs = self.steps.chunk_by(|first, second| !first.writes_exec && !second.starts_block);
        runs.map(|run| {
            start += run.len();
            start - run.len()..start
        })
        .collect()
    }
}
