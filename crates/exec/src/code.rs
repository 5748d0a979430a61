//! Decoded code: kept for each kernel, and made a block at a time as waves reach it.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use hiptracer_codeobj::{KernelDescriptor, TargetId};
use hiptracer_isa::{DecodeError, Instruction};

use crate::executor::lock;
use crate::memory::TranslationCache;
use crate::scalar::{Condition, Control};
use crate::sequence::Steps;
use crate::simd::Simd;
use crate::step::{Environment, Lowering, Step};
use crate::strict::{BlockChecks, Histories};
use crate::{Access, Cause, Config, Target};

/// Blocks overlap where a branch lands inside one, so their length bounds how much is decoded twice.
const MAX_STEPS: usize = 96;

/// A run of instructions with one entry. Conditional branches leave it from the middle.
pub(crate) struct Block {
    pub start: u64,
    pub end: u64,
    pub steps: Steps,
    /// Each instruction's distance from `start`.
    offsets: Vec<u16>,
    /// Absent unless the executor is strict.
    pub checks: Option<BlockChecks>,
}

impl Block {
    pub fn pc(&self, step: usize) -> u64 {
        self.start.wrapping_add(self.offsets[step].into())
    }
}

/// The code that has been reached from one descriptor, functions that it calls included.
pub(crate) struct Kernel {
    pub descriptor: KernelDescriptor,
    pub environment: Environment,
    pub target: Target,
    pub histories: Mutex<Histories>,
    blocks: Mutex<Blocks>,
}

struct Blocks {
    by_start: HashMap<u64, Arc<Block>>,
    /// Covers the descriptor and every block.
    extent: Range<u64>,
}

impl Kernel {
    pub fn new(address: u64, descriptor: KernelDescriptor, config: &Config) -> Kernel {
        let target = TargetId { processor: config.target.name().into(), sramecc: Some(config.sram_ecc), xnack: None };
        let simd = if config.portable { Simd::PORTABLE } else { Simd::detect() };
        let Config { sram_ecc, strict, .. } = *config;
        let environment = Environment { registers: descriptor.registers(&target), simd, sram_ecc, strict };
        let blocks = Blocks { by_start: HashMap::new(), extent: address..address + KernelDescriptor::SIZE as u64 };
        Kernel {
            descriptor,
            environment,
            target: config.target,
            histories: Mutex::default(),
            blocks: Mutex::new(blocks),
        }
    }

    /// Whether anything that was decoded may lie in `range`.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let extent = &lock(&self.blocks).extent;
        extent.start < range.end && range.start < extent.end
    }

    #[cold]
    fn block(&self, start: u64, memory: &mut TranslationCache<'_>) -> Arc<Block> {
        let number: usize = match &lock(&self.blocks).by_start {
            known if let Some(block) = known.get(&start) => return block.clone(),
            known => known.len(),
        };
        // The lock is not held meanwhile: decoding calls the driver, which may be invalidating code under its own.
        let block = Arc::new(self.decode(start, Steps::new(number), memory));
        // An address that is unmapped now may be mapped by the next dispatch.
        if !matches!(block.steps.last(), Some(Step::Fail(Cause::Unmapped { .. }))) {
            let mut blocks = lock(&self.blocks);
            blocks.extent = blocks.extent.start.min(start)..blocks.extent.end.max(block.end);
            blocks.by_start.insert(start, block.clone());
        }
        block
    }

    fn decode(&self, start: u64, steps: Steps, memory: &mut TranslationCache<'_>) -> Block {
        let mut block = Block { start, end: start, steps, offsets: Vec::new(), checks: None };
        let mut instructions: Vec<Instruction> = Vec::new();
        loop {
            let pc = block.end;
            let fetched = fetch(self.target, pc, memory);
            let step = fetched.instruction.and_then(|instruction| {
                Lowering { instruction: &instruction, pc, environment: &self.environment }.step()
            });
            let step = step.unwrap_or_else(Step::Fail);
            let last = matches!(
                step,
                Step::Fail(_)
                    | Step::Branch(Condition::Always, _)
                    | Step::Control(Control::Pause(_) | Control::Jump { .. })
            );
            instructions.extend(fetched.instruction);
            block.steps.push(step.handler(self.environment.simd), step);
            block.offsets.push(pc.wrapping_sub(start) as u16);
            block.end = pc.wrapping_add(fetched.size as u64);
            if last || block.steps.is_full() || block.offsets.len() == MAX_STEPS {
                block.checks = self.environment.strict.then(|| BlockChecks::new(&instructions));
                return block;
            }
        }
    }
}

/// What lies at one address of the code.
pub(crate) struct Fetched {
    pub bytes: [u8; 8],
    /// How many of `bytes` belong to the instruction and could be read.
    pub size: usize,
    pub instruction: Result<Instruction, Cause>,
}

pub(crate) fn fetch(target: Target, pc: u64, memory: &mut TranslationCache<'_>) -> Fetched {
    let mut bytes = [0; 8];
    if let Err(cause) = memory.read(pc, &mut bytes[..4], Access::Execute) {
        return Fetched { bytes, size: 0, instruction: Err(cause) };
    }
    // The second word may be unmapped, which matters only if the instruction needs it.
    let second = memory.read(pc + 4, &mut bytes[4..], Access::Execute);
    let available = if second.is_ok() { 8 } else { 4 };
    let (size, instruction) = match Instruction::decode(target, &bytes[..available]) {
        Ok(instruction) => (instruction.size(), Ok(instruction)),
        Err(DecodeError::Unknown { size }) => (size.min(available), Err(Cause::UnknownInstruction)),
        Err(DecodeError::Truncated) => (available, second.and(Err(Cause::UnknownInstruction))),
    };
    Fetched { bytes, size, instruction }
}

/// One thread's direct-mapped cache of a kernel's blocks, which keeps locks and hashing off the path of a branch.
pub(crate) struct BlockCache<'a> {
    kernel: &'a Kernel,
    blocks: [Option<Arc<Block>>; 256],
}

impl<'a> BlockCache<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        BlockCache { kernel, blocks: [const { None }; 256] }
    }

    #[inline(always)]
    pub fn get(&mut self, pc: u64, memory: &mut TranslationCache<'_>) -> &Block {
        let entry = &mut self.blocks[usize::from((pc >> 2 ^ pc >> 10) as u8)];
        entry.take_if(|block| block.start != pc);
        entry.get_or_insert_with(|| self.kernel.block(pc, memory))
    }
}
