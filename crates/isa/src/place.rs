//! Where each operand lies in each format.

use crate::format::Bits;
use crate::{Class, Family, Feature, Field, Form, Format, Instruction, Op, Property, Slot};

/// How an operand is encoded.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// A source code, cut to as many bits as the field has.
    Code(Bits),
    /// A vector register's number.
    Vector(Bits),
    /// A scalar register's number, divided by the given alignment.
    Aligned(Bits, u8),
    /// A source code if the given bit is set, and otherwise a vector register's number.
    CodeOrVector(Bits, u8),
    /// A source code if the given bit is set, and otherwise VCC.
    CodeOrVcc(Bits, u8),
    /// A vector register's number without its lowest bit, which is the opposite of the given bit.
    OtherParity(Bits, u8),
    /// Always VCC.
    Vcc,
    /// Always the literal.
    Literal,
}

/// Whether an operand's vector register is an accumulator.
#[derive(Clone, Copy)]
pub(crate) enum Accumulator {
    Never,
    Always,
    IfBit(u8),
}

impl Instruction {
    /// Where the scalar base of a FLAT, GLOBAL or SCRATCH instruction lies, and the code that stands for none.
    #[inline(always)]
    pub(crate) fn scalar_base(&self) -> (Bits, u32) {
        match self.family() {
            Family::Gfx9 => (Bits(48, 7), 0x7f),
            Family::Gfx11 => (Bits(48, 7), 0x7c),
            Family::Gfx12 => (Bits(0, 7), 0x7c),
        }
    }

    /// The bit that chooses a half of the vector register in `slot`, if a short format keeps it in the register's number.
    #[inline(always)]
    pub(crate) fn half_bit(&self, slot: Slot) -> Option<u8> {
        if !self.encoding().is_half(slot) || self.format() == Format::Vop3 {
            return None;
        }
        match self.place(slot)? {
            Place::Vector(Bits(start, _)) => Some(start + 7),
            Place::Code(bits) if bits.get(&self.words) >= 256 => Some(bits.0 + 7),
            _ => None,
        }
    }

    /// How the operand in `slot` is encoded, if the instruction has that slot.
    #[inline(always)]
    pub(crate) fn place(&self, slot: Slot) -> Option<Place> {
        use Family::*;
        use Format::*;
        use Place::*;
        use Slot::*;
        let op: Op = self.op();
        self.slot_type(slot)?;
        // The second source of a short format, which an op with a constant of its own may move.
        let second = |place: Place| match slot {
            Src1 if op.has(Property::LiteralFactor) => Literal,
            Src2 if op.has(Property::LiteralAddend) => Literal,
            Src2 if !op.has(Property::LiteralFactor) => Vcc,
            _ => place,
        };
        let family: Family = self.family();
        Some(match (self.form(), self.format(), slot) {
            (Form::Sdwa, _, Src0) => CodeOrVector(Bits(32, 8), 55),
            (Form::Sdwa, _, Src1) => CodeOrVector(Bits(9, 8), 63),
            (Form::Sdwa, Vopc, MaskDst) => CodeOrVcc(Bits(40, 7), 47),
            (Form::Dpp | Form::Dpp8, _, Src0) => Vector(Bits(32, 8)),
            (Form::LongDpp | Form::LongDpp8, _, Src0) => Vector(Bits(64, 8)),
            (Form::DualX, _, Dst) => Vector(Bits(56, 8)),
            (Form::DualY, _, Dst) => OtherParity(Bits(49, 7), 56),
            (Form::DualY, _, Src0) => Code(Bits(32, 9)),
            (Form::DualY, ..) => second(Vector(Bits(41, 8))),
            (_, Sopk, _) if op == Op::SSetregImm32B32 => Literal,
            (_, Sopk, _) | (_, Sop1 | Sop2, Dst) => Code(Bits(16, 7)),
            (_, Sop1 | Sop2 | Sopc, Src0) => Code(Bits(0, 8)),
            (_, Sop2 | Sopc, _) => second(Code(Bits(8, 8))),
            (_, Smem, Dst | Src2) => Code(Bits(6, 7)),
            (_, Smem, Src0) => Aligned(Bits(0, 6), 2),
            (_, Smem, Src1) if family != Gfx9 || self.flag(Field::ScalarOffsetEnable) => Code(Bits(57, 7)),
            (_, Smem, Src1) => Code(Bits(32, 7)),
            (_, Vop1, Dst) if op.has(Property::ScalarResult) => Code(Bits(17, 8)),
            (_, Vop1 | Vop2, Dst) => Vector(Bits(17, 8)),
            (_, Vop1 | Vop2 | Vopc | Vopd, Src0) => Code(Bits(0, 9)),
            (_, Vop2 | Vopc, MaskDst) => Vcc,
            (_, Vop2 | Vopc | Vopd, _) => second(Vector(Bits(9, 8))),
            (_, Vop3, Dst) if op.has(Property::ScalarResult) => Code(Bits(0, 8)),
            (_, Vop3, MaskDst) if self.encoding().format == Vopc => Code(Bits(0, 8)),
            (_, Vop3, MaskDst) => Code(Bits(8, 7)),
            (_, Vop3 | Vop3p | Mfma | Wmma, Dst) => Vector(Bits(0, 8)),
            (_, Vop3 | Vop3p | Mfma | Wmma, Src0) | (_, ScaledMfma, Src3) => Code(Bits(32, 9)),
            (_, Vop3 | Vop3p | Mfma | Wmma, Src1) | (_, ScaledMfma, Src4) => Code(Bits(41, 9)),
            (_, Vop3 | Vop3p | Mfma | Wmma, Src2) => Code(Bits(50, 9)),
            (_, ScaledMfma, Dst) => Vector(Bits(64, 8)),
            (_, ScaledMfma, Src0) => Code(Bits(96, 9)),
            (_, ScaledMfma, Src1) => Code(Bits(105, 9)),
            (_, ScaledMfma, Src2) => Code(Bits(114, 9)),
            (_, Global | Scratch, Src2) => Code(self.scalar_base().0),
            (_, Mubuf | Flat | Global | Scratch, _) if family == Gfx12 => match (self.format(), slot) {
                (_, Src0) => Vector(Bits(64, 8)),
                (Mubuf, Src1) | (_, Dst) => Vector(Bits(32, 8)),
                (_, Src1) => Vector(Bits(55, 8)),
                (_, Src2) => Code(Bits(41, 7)),
                _ => Code(Bits(0, 7)),
            },
            (_, Ds | Mubuf | Flat | Global | Scratch, Src0) => Vector(Bits(32, 8)),
            (_, Ds | Mubuf | Flat | Global | Scratch, Src1) | (_, Mubuf, Dst) => Vector(Bits(40, 8)),
            (_, Ds | Flat | Global | Scratch, Dst) => Vector(Bits(56, 8)),
            (_, Ds, Src2) => Vector(Bits(48, 8)),
            (_, Mubuf, Src2) => Aligned(Bits(48, 5), 4),
            (_, Mubuf, Src3) => Code(Bits(56, 8)),
            _ => return None,
        })
    }

    /// Whether a vector register in `slot` is an accumulator.
    #[inline(always)]
    pub(crate) fn accumulator(&self, slot: Slot) -> Accumulator {
        use Format::*;
        use Slot::*;
        let unified: bool = self.target().has(Feature::UnifiedVgprs);
        match (self.op(), self.format(), slot) {
            (Op::VAccvgprReadB32, _, Src0) | (Op::VAccvgprWriteB32, _, Dst) | (Op::VAccvgprMovB32, ..) => {
                Accumulator::Always
            }
            (_, Mfma, Src0) => Accumulator::IfBit(59),
            (_, Mfma, Src1) => Accumulator::IfBit(60),
            (op, Mfma, Src2) if matches!(op.class(), Class::Matrix(product) if product.sparse) => Accumulator::Never,
            (_, Mfma, _) if unified => Accumulator::IfBit(15),
            (_, Mfma, _) => Accumulator::Always,
            (_, ScaledMfma, Src0) => Accumulator::IfBit(123),
            (_, ScaledMfma, Src1) => Accumulator::IfBit(124),
            (_, ScaledMfma, Dst | Src2) => Accumulator::IfBit(79),
            (_, Ds, Dst | Src1 | Src2) if unified => Accumulator::IfBit(25),
            (op, Ds, Src0) if unified && op.class() == Class::GlobalWaveSync => Accumulator::IfBit(25),
            (_, Mubuf | Flat | Global | Scratch, Dst | Src1) if unified => Accumulator::IfBit(55),
            _ => Accumulator::Never,
        }
    }
}
