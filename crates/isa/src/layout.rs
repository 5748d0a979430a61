//! Where each operand and modifier lies in each format of the GFX9 encoding.

use crate::{Class, Feature, Instruction, Op, Slot, Words};

/// An instruction format, named as in AMD's manuals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Scalar arithmetic with two sources.
    Sop2,
    /// Scalar arithmetic with a 16-bit immediate.
    Sopk,
    /// Scalar arithmetic with one source.
    Sop1,
    /// Scalar comparisons.
    Sopc,
    /// Branches and other control.
    Sopp,
    /// Scalar memory access.
    Smem,
    /// Vector arithmetic with two sources.
    Vop2,
    /// Vector arithmetic with one source.
    Vop1,
    /// Vector comparisons.
    Vopc,
    /// Vector arithmetic with three sources or with modifiers.
    Vop3,
    /// Packed vector arithmetic.
    Vop3p,
    /// Matrix multiplication, which shares its opcode space with `Vop3p`.
    Mfma,
    /// LDS access and lane permutation.
    Ds,
    /// Access through a buffer resource.
    Mubuf,
    /// Access through a generic address.
    Flat,
    /// Access to global memory.
    Global,
    /// Access to scratch.
    Scratch,
}

/// Which of its encodings a VOP1, VOP2 or VOPC instruction has. All others are `Plain`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// The format's own encoding.
    Plain,
    /// Promoted to VOP3 (`_e64`).
    Long,
    /// With selection of bytes and words.
    Sdwa,
    /// With the first source taken from other lanes.
    Dpp,
}

/// A part of an instruction other than its opcode and operands. A payload counts the sources from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Field {
    /// The 16-bit immediate of SOPK and SOPP, or the mode of `s_set_gpr_idx_on`.
    Immediate,
    /// A memory instruction's offset. See [`Instruction::offset`] for its sign.
    Offset,
    /// SMEM: the offset is an immediate rather than a register.
    OffsetIsImmediate,
    /// SMEM: a register is added to the immediate offset.
    ScalarOffsetEnable,
    /// Globally coherent (`sc0` on gfx942). On an atomic: return the old value.
    Glc,
    /// System-level coherent (`nt` on gfx942).
    Slc,
    /// System cache coherent (`sc1` on gfx942).
    Scc,
    /// Load into LDS. In gfx942's scratch instructions it instead enables the vector address.
    Lds,
    /// Use GDS instead of LDS.
    Gds,
    /// MUBUF: the address operand holds an offset.
    Offen,
    /// MUBUF: the address operand holds an index.
    Idxen,
    /// Negate a source, or the low half of a packed one.
    Neg(u8),
    /// Negate the high half of a packed source. In the `mix` instructions it takes the absolute value.
    NegHi(u8),
    /// Take a source's absolute value.
    Abs(u8),
    /// Take a source's high half (for the low result, if packed). Number 3 writes the result's high half.
    OpSel(u8),
    /// Take a packed source's high half for the high result. In the `mix` instructions: the source is a half.
    OpSelHi(u8),
    /// Saturate the result.
    Clamp,
    /// Multiply the result by 1, 2, 4 or 0.5.
    Omod,
    /// SDWA: the part of a source to read: bytes 0 to 3, words 0 and 1, or all.
    Sel(u8),
    /// SDWA: sign-extend that part.
    Sext(u8),
    /// SDWA: the part of the result to write.
    DstSel,
    /// SDWA: whether the rest is zeroed, sign-extended or kept.
    DstUnused,
    /// DPP: see [`DppControl`](crate::DppControl).
    DppControl,
    /// DPP: a lane with no source reads zero instead of being disabled.
    BoundControl,
    /// DPP: which groups of four lanes in each row are written.
    BankMask,
    /// DPP: which rows of sixteen lanes are written.
    RowMask,
    /// MFMA: log2 of the number of blocks that share one block of A.
    Cbsz,
    /// MFMA: which block of A they share.
    Abid,
    /// MFMA: how B's lanes are permuted.
    Blgp,
}

impl Field {
    /// Every field.
    pub fn all() -> impl Iterator<Item = Field> {
        use Field::*;
        let memory = [Immediate, Offset, OffsetIsImmediate, ScalarOffsetEnable, Glc, Slc, Scc, Lds, Gds, Offen, Idxen];
        let vector = [OpSel(3), Clamp, Omod, DstSel, DstUnused, DppControl, BoundControl, BankMask, RowMask];
        let sources = (0..3).flat_map(|i| [Neg(i), NegHi(i), Abs(i), OpSel(i), OpSelHi(i), Sel(i), Sext(i)]);
        memory.into_iter().chain(vector).chain([Cbsz, Abid, Blgp]).chain(sources)
    }
}

/// A run of bits in an instruction: its lowest bit and its width. It lies within one word.
#[derive(Clone, Copy)]
pub(crate) struct Bits(pub u8, pub u8);

impl Bits {
    #[inline(always)]
    pub fn max(self) -> u32 {
        (1 << self.1) - 1
    }

    #[inline(always)]
    fn word(self) -> usize {
        usize::from(self.0 / 32) % Instruction::MAX_WORDS
    }

    #[inline(always)]
    pub fn get(self, words: &Words) -> u32 {
        words[self.word()] >> (self.0 % 32) & self.max()
    }

    /// Drops the bits of `value` that do not fit.
    #[inline(always)]
    pub fn set(self, words: &mut Words, value: u32) {
        let shift: u8 = self.0 % 32;
        let word: &mut u32 = &mut words[self.word()];
        *word = *word & !(self.max() << shift) | (value & self.max()) << shift;
    }
}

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

/// The source codes that announce the SDWA and DPP forms.
pub(crate) const SDWA_CODE: u32 = 249;
pub(crate) const DPP_CODE: u32 = 250;
/// The word that holds a literal. Only an instruction of one word can have a literal.
pub(crate) const LITERAL_WORD: usize = 1;
/// The scalar base of a GLOBAL or SCRATCH instruction that has none.
pub(crate) const NO_BASE: u32 = 0x7f;
pub(crate) const BASE: Bits = Bits(48, 7);

impl Format {
    /// The format's fixed bits, the place of its opcode, and its length in bytes without a literal.
    #[inline(always)]
    pub(crate) fn frame(self) -> (u32, Bits, usize) {
        match self {
            Format::Sop2 => (0x8000_0000, Bits(23, 7), 4),
            Format::Sopk => (0xb000_0000, Bits(23, 5), 4),
            Format::Sop1 => (0xbe80_0000, Bits(8, 8), 4),
            Format::Sopc => (0xbf00_0000, Bits(16, 7), 4),
            Format::Sopp => (0xbf80_0000, Bits(16, 7), 4),
            Format::Smem => (0xc000_0000, Bits(18, 8), 8),
            Format::Vop2 => (0, Bits(25, 6), 4),
            Format::Vop1 => (0x7e00_0000, Bits(9, 8), 4),
            Format::Vopc => (0x7c00_0000, Bits(17, 8), 4),
            Format::Vop3 => (0xd000_0000, Bits(16, 10), 8),
            Format::Vop3p | Format::Mfma => (0xd380_0000, Bits(16, 7), 8),
            Format::Ds => (0xd800_0000, Bits(17, 8), 8),
            Format::Mubuf => (0xe000_0000, Bits(18, 7), 8),
            Format::Flat => (0xdc00_0000, Bits(18, 7), 8),
            Format::Scratch => (0xdc00_4000, Bits(18, 7), 8),
            Format::Global => (0xdc00_8000, Bits(18, 7), 8),
        }
    }

    /// The format of the instruction that starts with `word`. Matrix instructions are reported as `Vop3p`.
    pub(crate) fn of(word: u32) -> Option<Format> {
        Some(match word >> 23 {
            0x000..=0x0f7 => Format::Vop2,
            0x0f8..=0x0fb => Format::Vopc,
            0x0fc..=0x0ff => Format::Vop1,
            0x100..=0x15f => Format::Sop2,
            0x160..=0x17c => Format::Sopk,
            0x17d => Format::Sop1,
            0x17e => Format::Sopc,
            0x17f => Format::Sopp,
            0x180..=0x187 => Format::Smem,
            0x1a0..=0x1a6 => Format::Vop3,
            0x1a7 => Format::Vop3p,
            0x1b0..=0x1b7 => Format::Ds,
            0x1b8..=0x1bf => *[Format::Flat, Format::Scratch, Format::Global].get(word as usize >> 14 & 3)?,
            0x1c0..=0x1c7 => Format::Mubuf,
            _ => return None,
        })
    }

    /// What is added to an opcode of this format to give that of its long form.
    pub(crate) fn long_opcode_base(self) -> u16 {
        match self {
            Format::Vop2 => 0x100,
            Format::Vop1 => 0x140,
            _ => 0,
        }
    }
}

impl Instruction {
    /// Where `field` lies, if the instruction has it.
    pub(crate) fn position(&self, field: Field) -> Option<Bits> {
        use Field::*;
        use Format::*;
        let carries = || self.op().format() != Vopc && self.op().slot_type(Slot::MaskDst).is_some();
        let (start, width) = match (self.form(), self.format(), field) {
            (Form::Sdwa, _, Sel(i @ 0..2)) => (48 + 8 * i, 3),
            (Form::Sdwa, _, Sext(i @ 0..2)) => (51 + 8 * i, 1),
            (Form::Sdwa, _, Neg(i @ 0..2)) => (52 + 8 * i, 1),
            (Form::Sdwa, _, Abs(i @ 0..2)) => (53 + 8 * i, 1),
            (Form::Sdwa, Vop1 | Vop2, DstSel) => (40, 3),
            (Form::Sdwa, Vop1 | Vop2, DstUnused) => (43, 2),
            (Form::Sdwa, Vop1 | Vop2, Clamp) => (45, 1),
            (Form::Sdwa, Vop1 | Vop2, Omod) => (46, 2),
            (Form::Dpp, _, DppControl) => (40, 9),
            (Form::Dpp, _, BoundControl) => (51, 1),
            (Form::Dpp, _, Neg(i @ 0..2)) => (52 + 2 * i, 1),
            (Form::Dpp, _, Abs(i @ 0..2)) => (53 + 2 * i, 1),
            (Form::Dpp, _, BankMask) => (56, 4),
            (Form::Dpp, _, RowMask) => (60, 4),
            (_, Sopk | Sopp, Immediate) => (0, 16),
            (_, Sopc, Immediate) if self.op() == Op::SSetGprIdxOn => (8, 8),
            (_, Smem, Offset) => (32, 21),
            (_, Smem, ScalarOffsetEnable) => (14, 1),
            (_, Smem, OffsetIsImmediate) => (17, 1),
            (_, Vop3, Abs(i @ 0..3)) if !carries() => (8 + i, 1),
            (_, Vop3, OpSel(i @ 0..4)) if !carries() => (11 + i, 1),
            (_, Vop3, Omod) => (59, 2),
            (_, Vop3 | Vop3p, Clamp) => (15, 1),
            (_, Vop3 | Vop3p, Neg(i @ 0..3)) => (61 + i, 1),
            (_, Vop3p, NegHi(i @ 0..3)) => (8 + i, 1),
            (_, Vop3p, OpSel(i @ 0..3)) => (11 + i, 1),
            (_, Vop3p, OpSelHi(i @ 0..2)) => (59 + i, 1),
            (_, Vop3p, OpSelHi(2)) => (14, 1),
            (_, Mfma, Cbsz) => (8, 3),
            (_, Mfma, Abid) => (11, 4),
            (_, Mfma, Blgp) => (61, 3),
            (_, Ds, Offset) => (0, 16),
            (_, Ds, Gds) => (16, 1),
            (_, Mubuf, Offset) => (0, 12),
            (_, Mubuf, Offen) => (12, 1),
            (_, Mubuf, Idxen) => (13, 1),
            (_, Mubuf, Glc) => (14, 1),
            (_, Mubuf, Scc) => (15, 1),
            (_, Mubuf, Lds) => (16, 1),
            (_, Flat | Global | Scratch, Offset) => (0, 13),
            (_, Flat | Global | Scratch, Lds) => (13, 1),
            (_, Flat | Global | Scratch, Scc) => (25, 1),
            (_, Smem | Flat | Global | Scratch, Glc) => (16, 1),
            (_, Mubuf | Flat | Global | Scratch, Slc) => (17, 1),
            _ => return None,
        };
        Some(Bits(start, width))
    }

    /// How the operand in `slot` is encoded, if the instruction has that slot.
    #[inline(always)]
    pub(crate) fn place(&self, slot: Slot) -> Option<Place> {
        use Format::*;
        use Op::*;
        use Place::*;
        use Slot::*;
        let op = self.op();
        op.slot_type(slot)?;
        Some(match (self.form(), self.format(), slot) {
            (Form::Sdwa, _, Src0) => CodeOrVector(Bits(32, 8), 55),
            (Form::Sdwa, _, Src1) => CodeOrVector(Bits(9, 8), 63),
            (Form::Sdwa, Vopc, MaskDst) => CodeOrVcc(Bits(40, 7), 47),
            (Form::Dpp, _, Src0) => Vector(Bits(32, 8)),
            (_, Sopk, _) if op == SSetregImm32B32 => Literal,
            (_, Sopk, _) | (_, Sop1 | Sop2, Dst) => Code(Bits(16, 7)),
            (_, Sop1 | Sop2 | Sopc, Src0) => Code(Bits(0, 8)),
            (_, Sop2 | Sopc, Src1) => Code(Bits(8, 8)),
            (_, Smem, Dst | Src2) => Code(Bits(6, 7)),
            (_, Smem, Src0) => Aligned(Bits(0, 6), 2),
            (_, Smem, Src1) if self.flag(Field::ScalarOffsetEnable) => Code(Bits(57, 7)),
            (_, Smem, Src1) => Code(Bits(32, 7)),
            (_, Vop1, Dst) if op == VReadfirstlaneB32 => Code(Bits(17, 8)),
            (_, Vop1 | Vop2, Dst) => Vector(Bits(17, 8)),
            (_, Vop1 | Vop2 | Vopc, Src0) => Code(Bits(0, 9)),
            (_, Vop2, Src1) if matches!(op, VMadmkF32 | VMadmkF16 | VFmamkF32) => Literal,
            (_, Vop2, Src2) if matches!(op, VMadmkF32 | VMadmkF16 | VFmamkF32) => Vector(Bits(9, 8)),
            (_, Vop2, Src2) if matches!(op, VMadakF32 | VMadakF16 | VFmaakF32) => Literal,
            (_, Vop2 | Vopc, Src1) => Vector(Bits(9, 8)),
            (_, Vop2 | Vopc, MaskDst | Src2) => Vcc,
            (_, Vop3, Dst) if op == VReadlaneB32 => Code(Bits(0, 8)),
            (_, Vop3, MaskDst) if op.format() == Vopc => Code(Bits(0, 8)),
            (_, Vop3, MaskDst) => Code(Bits(8, 7)),
            (_, Vop3 | Vop3p | Mfma, Dst) => Vector(Bits(0, 8)),
            (_, Vop3 | Vop3p | Mfma, Src0) => Code(Bits(32, 9)),
            (_, Vop3 | Vop3p | Mfma, Src1) => Code(Bits(41, 9)),
            (_, Vop3 | Vop3p | Mfma, Src2) => Code(Bits(50, 9)),
            (_, Ds | Mubuf | Flat | Global | Scratch, Src0) => Vector(Bits(32, 8)),
            (_, Ds | Mubuf | Flat | Global | Scratch, Src1) | (_, Mubuf, Dst) => Vector(Bits(40, 8)),
            (_, Ds | Flat | Global | Scratch, Dst) => Vector(Bits(56, 8)),
            (_, Ds, Src2) => Vector(Bits(48, 8)),
            (_, Mubuf, Src2) => Aligned(Bits(48, 5), 4),
            (_, Mubuf, Src3) => Code(Bits(56, 8)),
            (_, Global | Scratch, Src2) => Code(BASE),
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
            (_, Ds, Dst | Src1 | Src2) if unified => Accumulator::IfBit(25),
            (op, Ds, Src0) if unified && op.class() == Class::GlobalWaveSync => Accumulator::IfBit(25),
            (_, Mubuf | Flat | Global | Scratch, Dst | Src1) if unified => Accumulator::IfBit(55),
            _ => Accumulator::Never,
        }
    }
}
