//! Which registers an instruction reads and writes.

use std::ops::Range;

use crate::{Class, Feature, Field, Instruction, MemoryOp, Op, Operand, Property, Slot, Type, Unit, register};

/// A run of registers, numbered across all files: scalar registers, then vector registers, then accumulators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    first: u16,
    end: u16,
}

const FIRST_VECTOR: u16 = 256;
/// An operand that starts at the last register of a file reaches up to 31 beyond it.
const FIRST_ACCUMULATOR: u16 = FIRST_VECTOR + 288;

impl Registers {
    /// One more than the greatest number.
    pub const LIMIT: usize = FIRST_ACCUMULATOR as usize + 288;
    pub(crate) const VCC: Registers = Registers::new(register::VCC as u16, 2);
    pub(crate) const EXEC: Registers = Registers::new(register::EXEC as u16, 2);
    pub(crate) const M0: Registers = Registers::new(register::M0 as u16, 1);

    const fn new(first: u16, count: u16) -> Registers {
        Registers { first, end: first + count }
    }

    /// The registers that an operand covers; none for a constant.
    #[inline]
    fn of(operand: Operand, ty: Type) -> Registers {
        let first: u16 = match operand {
            Operand::Scalar(index) if index != register::NULL => index.into(),
            Operand::Vector(index) => FIRST_VECTOR + u16::from(index),
            Operand::Accumulator(index) => FIRST_ACCUMULATOR + u16::from(index),
            _ => return Registers::default(),
        };
        Registers::new(first, ty.registers() as u16)
    }

    /// The registers' numbers. A scalar register's is its own.
    pub fn numbers(self) -> Range<u16> {
        self.first..self.end
    }

    /// The register with one of those numbers.
    pub fn operand(number: u16) -> Operand {
        match number {
            ..FIRST_VECTOR => Operand::Scalar(number as u8),
            FIRST_VECTOR..FIRST_ACCUMULATOR => Operand::Vector((number - FIRST_VECTOR) as u8),
            _ => Operand::Accumulator((number - FIRST_ACCUMULATOR) as u8),
        }
    }

    /// Whether the runs share a register.
    pub fn overlaps(self, other: Registers) -> bool {
        self.first < other.end && other.first < self.end
    }

    /// These, if they are scalar registers, and otherwise none.
    pub fn scalar(self) -> Registers {
        if self.first < FIRST_VECTOR { self } else { Registers::default() }
    }

    /// These, if they are vector registers or accumulators, and otherwise none.
    pub fn vector(self) -> Registers {
        if self.first < FIRST_VECTOR { Registers::default() } else { self }
    }
}

/// A part of a register, for processors with [`Feature::HalfRegisters`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Halves {
    /// Bits 0 to 15.
    Low = 1,
    /// Bits 16 to 31.
    High = 2,
    /// The whole register.
    #[default]
    Both = 3,
}

impl Halves {
    fn one(is_high: bool) -> Halves {
        if is_high { Halves::High } else { Halves::Low }
    }

    /// Whether the parts share a bit.
    pub fn overlap(self, other: Halves) -> bool {
        self as u8 & other as u8 != 0
    }
}

/// An instruction with its registers looked up. EXEC counts as read only where it is an operand, and registers are
/// those that the instruction names, whatever `s_set_gpr_idx_on` adds to them.
#[derive(Clone, Copy, Debug)]
pub struct Effects {
    /// The instruction.
    pub instruction: Instruction,
    /// What runs it.
    pub unit: Unit,
    /// Indexed by slot. A dual instruction has its second operation's sources in the last two.
    named: [Registers; Slot::ALL.len()],
    also_read: [Registers; 2],
    also_written: Registers,
}

impl Effects {
    /// Looks up the registers of `instruction`.
    pub fn of(instruction: Instruction) -> Effects {
        let mut named: [Registers; Slot::ALL.len()] = Default::default();
        for (slot, operand, ty) in instruction.operands() {
            named[slot as usize] = Registers::of(operand, ty);
        }
        let op: Op = instruction.op();
        let mask: Type = if instruction.isa().wave32 { Type::Mask32 } else { Type::Mask };
        let also_read: Registers = match op {
            _ if op.has(Property::ReadsVcc) => Registers::of(Operand::Scalar(register::VCC), mask),
            _ if op.has(Property::Accumulates) || op.has(Property::Swaps) => named[Slot::Dst as usize],
            _ => Registers::default(),
        };
        let also_written: Registers = match op {
            _ if op.has(Property::Swaps) => named[Slot::Src0 as usize],
            _ if op.has(Property::WritesM0) => Registers::M0,
            _ if op.has(Property::WritesExec) => Registers::EXEC,
            _ => Registers::default(),
        };
        let mut effects =
            Effects { instruction, unit: op.unit(), named, also_read: [also_read, Registers::default()], also_written };
        if let Some(second) = instruction.partner().map(Effects::of) {
            // An operation that names a third source is not one that accumulates.
            let third: Registers = second.named(Slot::Src2);
            effects.named[Slot::Src3 as usize..].copy_from_slice(&[Slot::Src0, Slot::Src1].map(|it| second.named(it)));
            effects.also_read[1] = if third.numbers().is_empty() { second.also_read[0] } else { third };
            effects.also_written = second.named(Slot::Dst);
        }
        effects
    }

    /// The registers in `slot`; none if it is unused or holds a constant.
    pub fn named(&self, slot: Slot) -> Registers {
        self.named[slot as usize]
    }

    /// What the instruction reads. Some of the runs are empty.
    pub fn reads(&self) -> [Registers; 7] {
        let [_, _, first, second, third, fourth, fifth] = self.named;
        [first, second, third, fourth, fifth, self.also_read[0], self.also_read[1]]
    }

    /// For each of the [`reads`](Self::reads), which halves of its registers count.
    pub fn halves_read(&self) -> [Halves; 7] {
        let instruction: &Instruction = &self.instruction;
        let mut halves: [Halves; 7] = [Halves::Both; 7];
        for (index, slot) in (0..).zip(Slot::SOURCES) {
            halves[usize::from(index)] = match self.op().class() {
                _ if !instruction.target().has(Feature::HalfRegisters) => Halves::Both,
                Class::Memory(MemoryOp { bytes: ..=2, half, .. }) if slot == Slot::Src1 => {
                    Halves::one(half == Some(16))
                }
                _ if instruction.encoding().is_half(slot) => Halves::one(instruction.flag(Field::OpSel(index))),
                _ => Halves::Both,
            };
        }
        if self.op().has(Property::Accumulates) {
            halves[5] = self.halves_written();
        }
        halves
    }

    /// Which halves of its destination it fills.
    pub fn halves_written(&self) -> Halves {
        match self.op().class() {
            Class::Memory(MemoryOp { half: Some(shift), .. }) => Halves::one(shift == 16),
            _ if self.instruction.encoding().is_half(Slot::Dst) => Halves::one(self.instruction.flag(Field::OpSel(3))),
            _ => Halves::Both,
        }
    }

    /// What it writes. Some of the runs are empty.
    pub fn writes(&self) -> [Registers; 3] {
        [self.named(Slot::Dst), self.named(Slot::MaskDst), self.also_written]
    }

    /// How many wait states it provides to the instructions around it.
    pub fn wait_states(&self) -> u8 {
        if self.op() == Op::SNop { 1 + (self.instruction.get(Field::Immediate) & 15) as u8 } else { 1 }
    }

    pub(crate) fn op(&self) -> Op {
        self.instruction.op()
    }

    pub(crate) fn is_dpp(&self) -> bool {
        self.instruction.form().is_dpp()
    }

    pub(crate) fn reads_any(&self, registers: Registers) -> bool {
        self.reads().iter().any(|read| read.overlaps(registers))
    }

    pub(crate) fn writes_any(&self, registers: Registers) -> bool {
        self.writes().iter().any(|written| written.overlaps(registers))
    }
}
