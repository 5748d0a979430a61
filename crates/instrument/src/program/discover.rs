//! Finds a kernel's code by following it from its entry, since hand-written kernels have no sizes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use hiptracer_isa::{
    Family, Field, Form, HardwareRegister, Instruction, Isa, Op, Operand, Property, Slot, Type, Unit, register,
};
use rustc_hash::FxHashMap;

use super::{Flow, Program, Step, Usage, addresses};
use crate::Refusal;

const ABORT: u32 = 2;
/// The hardware register with which gfx12 code can turn off the checks of dependencies that probes rely on.
const SCHEDULING_MODE: u8 = 26;
/// Code repeats its instructions, so those of this many bits of a hash are remembered.
const RECENT_BITS: u32 = 12;

/// How a code object's functions call each other.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Convention {
    /// LLVM's, or whatever code that was written in assembly does.
    Llvm,
    Gcc,
}

impl Convention {
    fn return_address(self) -> Operand {
        Operand::Scalar(if self == Convention::Gcc { 18 } else { 30 })
    }
}

/// The segment of a code object that holds a kernel's code.
pub(crate) struct Text<'a> {
    pub isa: Isa,
    pub convention: Convention,
    pub start: u64,
    pub bytes: &'a [u8],
    /// Where the functions other than kernels start, in order.
    pub functions: &'a [u64],
    /// Where functions and kernels end with no function following, in order.
    pub ends: &'a [u64],
}

impl Text<'_> {
    fn addresses(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }

    fn bytes_at(&self, pc: u64) -> &[u8] {
        pc.checked_sub(self.start).and_then(|offset| self.bytes.get(offset as usize..)).unwrap_or_default()
    }

    pub(super) fn decode(&self, pc: u64) -> Option<Instruction> {
        Instruction::decode(self.isa, self.bytes_at(pc)).ok()
    }
}

struct Search<'a> {
    text: &'a Text<'a>,
    entry: u64,
    steps: Vec<Step>,
    usage: Usage,
    /// Indexes of earlier steps that do nothing to the search, by a hash of their words.
    recent: [u32; 1 << RECENT_BITS],
    /// The stretches that have been decoded, by their starts: each one's end and steps.
    covered: BTreeMap<u64, (u64, Range<usize>)>,
    wanted: BinaryHeap<Reverse<u64>>,
    landings: Vec<u64>,
    /// For a jump or call: its likely target, and the `s_getpc_b64` from which a straight way leads to it.
    guesses: FxHashMap<u64, (u64, Option<u64>)>,
    /// Whether all functions have been taken in, since some target is unknown.
    open: bool,
}

impl Program {
    pub(crate) fn discover(text: &Text<'_>, entry: u64) -> Result<Program, Refusal> {
        let mut search = Search {
            text,
            entry,
            steps: Vec::new(),
            usage: Usage::default(),
            recent: [u32::MAX; _],
            covered: BTreeMap::new(),
            wanted: BinaryHeap::from([Reverse(entry)]),
            landings: Vec::new(),
            guesses: FxHashMap::default(),
            open: false,
        };
        while let Some(Reverse(start)) = search.wanted.pop() {
            search.decode_from(start)?;
        }
        let Search { mut steps, usage, covered, landings, guesses, .. } = search;
        if !covered.values().is_sorted_by_key(|(_, stretch)| stretch.start) {
            steps = Vec::from_iter(covered.into_values().map(|(_, stretch)| &steps[stretch])).concat();
        }
        let mut program = Program { isa: text.isa, steps, entry: 0, landings: Vec::new(), usage };
        program.link(entry, &landings, &guesses, text.convention)?;
        Ok(program)
    }
}

impl Search<'_> {
    fn decode_from(&mut self, start: u64) -> Result<(), Refusal> {
        if self.covered.range(..=start).next_back().is_some_and(|(_, &(end, _))| start < end) {
            return Ok(());
        }
        if !start.is_multiple_of(4) || !self.text.addresses().contains(&start) && start != self.text.addresses().end {
            return Err(Refusal::Unsupported { what: "a jump to something other than code", pc: start });
        }
        let known: u64 = self.covered.range(start..).next().map_or(u64::MAX, |(&next, _)| next);
        let ends: &[u64] = &self.text.ends[self.text.ends.partition_point(|&end| end < start)..];
        let end: u64 = ends.iter().copied().find(|&end| end != self.entry).unwrap_or(self.text.addresses().end);
        let mut pc: u64 = start;
        let first: usize = self.steps.len();
        while pc < known {
            let (place, same): (usize, Option<usize>) = self.recall(pc);
            if let Some(same) = same.filter(|_| pc != end) {
                let step = Step { pc, ..self.steps[same] };
                pc += u64::from(step.size);
                self.steps.push(step);
                continue;
            }
            let step: Step = if pc == end { self.stop(pc)? } else { self.step(pc)? };
            if step.flow == Flow::Next && step.instruction.op() != Op::SGetpcB64 {
                self.recent[place] = self.steps.len() as u32;
            }
            pc += u64::from(step.size);
            self.steps.push(step);
            if !matches!(step.flow, Flow::Next | Flow::Fork(_) | Flow::Call(_) | Flow::Indirect { call: true, .. }) {
                break;
            }
        }
        if pc > known {
            return Err(Refusal::Unsupported { what: "a jump into an instruction", pc: known });
        }
        self.covered.insert(start, (pc, first..self.steps.len()));
        Ok(())
    }

    /// Where the instruction at `pc` is remembered, and the index of an earlier step that has the same.
    fn recall(&self, pc: u64) -> (usize, Option<usize>) {
        let code: &[u8] = self.text.bytes_at(pc);
        let Some(&bytes) = code.first_chunk() else { return (0, None) };
        let bits = u64::from_le_bytes(bytes);
        // Every encoding of two words but those with a literal or a modifier starts with these two bits.
        let key: u64 = if bits >> 30 & 3 == 3 { bits } else { bits & u64::from(u32::MAX) };
        let place = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize;
        let is_same = |step: &Step| {
            let words = step.instruction.words().map(u32::to_le_bytes);
            let mut ours = words.iter().take(usize::from(step.size / 4)).enumerate();
            ours.all(|(index, word)| code.as_chunks().0.get(index) == Some(word))
        };
        let earlier = self.recent[place] as usize;
        (place, self.steps.get(earlier).is_some_and(is_same).then_some(earlier))
    }

    fn stop(&self, pc: u64) -> Result<Step, Refusal> {
        let mut trap = Instruction::new(self.text.isa, Op::STrap, Form::Plain)?;
        trap.set(Field::Immediate, ABORT)?;
        Ok(Step { flow: Flow::Stop, ..Step::new(pc, trap) })
    }

    fn step(&mut self, pc: u64) -> Result<Step, Refusal> {
        use Op::*;
        let mut step: Step = self.examine(pc).ok_or(Refusal::UnknownInstruction { pc })?;
        let instruction: Instruction = step.instruction;
        match instruction.op() {
            SCbranchIFork | SCbranchGFork | SCbranchJoin | SSetvskip | SRfeB64 | SRfeRestoreB64 | SEndpgmSaved => {
                return Err(Refusal::Unsupported { what: instruction.op().mnemonic(), pc });
            }
            // The first takes vector registers away, and the others set SCC some time later.
            SAllocVgpr | SBarrierSignalIsfirst | SBarrierLeave => {
                return Err(Refusal::Unsupported { what: instruction.op().mnemonic(), pc });
            }
            SSetregB32 | SSetregImm32B32
                if instruction.family() == Family::Gfx12
                    && HardwareRegister::from_bits(instruction.get(Field::Immediate) as u16).id == SCHEDULING_MODE =>
            {
                return Err(Refusal::Unsupported { what: "a change of the scheduling mode", pc });
            }
            SCodeEnd => step.flow = Flow::Stop,
            SEndpgm | SEndpgmOrderedPsDone => step.flow = Flow::End,
            SGetpcB64 => self.derive(pc, &instruction),
            SMovrelsB32 | SMovrelsB64 | SMovreldB32 | SMovreldB64 | SMovrelsd2B32 => self.usage.unnamed_scalars = true,
            SSetGprIdxOn | VMovreldB32 | VMovrelsB32 | VMovrelsdB32 | VMovrelsd2B32 | VSwaprelB32 => {
                self.usage.unnamed_vectors = true
            }
            op @ (SSetpcB64 | SSwappcB64) => {
                let guessed: bool = self.guesses.contains_key(&pc);
                if op == SSetpcB64
                    && !guessed
                    && instruction.operand(Slot::Src0) == Some(self.text.convention.return_address())
                {
                    step.flow = Flow::Return;
                } else {
                    step.flow = Flow::Indirect { call: op == SSwappcB64, likely: None };
                    if !guessed && !std::mem::replace(&mut self.open, true) {
                        self.text.functions.iter().for_each(|&function| self.land(function));
                    }
                }
            }
            op if let Some(target) = instruction.branch_target(pc) => {
                self.wanted.push(Reverse(target));
                step.flow = match op {
                    SBranch => Flow::Jump(target as usize),
                    SCallB64 => Flow::Call(target as usize),
                    _ => Flow::Fork(target as usize),
                };
            }
            _ => {}
        }
        Ok(step)
    }

    fn land(&mut self, address: u64) {
        if self.text.addresses().contains(&address) {
            self.landings.push(address);
            self.wanted.push(Reverse(address));
        }
    }

    fn derive(&mut self, pc: u64, instruction: &Instruction) {
        let Some(Operand::Scalar(first)) = instruction.operand(Slot::Dst) else { return };
        let derived: addresses::Derived = addresses::follow(self.text, pc, first);
        let Some(address) = derived.address.filter(|address| self.text.addresses().contains(address)) else { return };
        self.land(address);
        self.guesses.extend(derived.jump.map(|(jump, straight)| (jump, (address, straight.then_some(pc)))));
    }

    /// Decodes an instruction, and notes its registers.
    fn examine(&mut self, pc: u64) -> Option<Step> {
        let usage: &mut Usage = &mut self.usage;
        let mut names_scc: bool = false;
        let mut names_exec: bool = false;
        let note = |op: Op, slot: Slot, operand: Operand, ty: Type| match operand {
            Operand::Scalar(first) => {
                usage.scalars.add(first, ty.registers());
                names_exec |= first >= register::EXEC && matches!(slot, Slot::Dst | Slot::MaskDst);
            }
            Operand::Vector(first) => {
                usage.vectors.add(first, ty.registers());
                if slot == Slot::Src0 && matches!(op.unit(), Unit::Lds | Unit::VectorMemory) {
                    usage.addresses.add(first, ty.registers());
                }
            }
            Operand::Accumulator(first) => usage.accumulators.add(first, ty.registers()),
            Operand::Special(register::SCC) => names_scc = true,
            _ => {}
        };
        let instruction = Instruction::decode_with(self.text.isa, self.text.bytes_at(pc), note).ok()?;
        let op: Op = instruction.op();
        let reads_scc: bool = names_scc || op.has(Property::ReadsScc);
        let writes_scc: bool = op.has(Property::WritesScc);
        let writes_exec: bool = names_exec || op.has(Property::WritesExec);
        usage.matrix |= op.unit() == Unit::Matrix;
        usage.vector_writes_exec |= writes_exec && op.unit() != Unit::Scalar;
        Some(Step { writes_exec, reads_scc, writes_scc, ..Step::new(pc, instruction) })
    }
}
