//! The formats of each family: how an instruction is recognised, and where its opcode lies.

use hiptracer_target::InstructionSet;

use crate::{Family, Instruction, Words};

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
    /// Two vector operations that a wave of 32 lanes issues together.
    Vopd,
    /// CDNA's matrix products, which share their opcode space with `Vop3p`.
    Mfma,
    /// A matrix product behind two words that give the scales of its factors.
    ScaledMfma,
    /// RDNA's matrix products, which have the layout of `Vop3p`.
    Wmma,
    /// LDS access and lane permutation.
    Ds,
    /// Access through a buffer resource (VBUFFER on gfx12).
    Mubuf,
    /// Access through a generic address.
    Flat,
    /// Access to global memory.
    Global,
    /// Access to scratch.
    Scratch,
}

/// Which of its encodings a vector instruction has. All others are `Plain`.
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
    /// With the first source taken from any of the eight lanes around.
    Dpp8,
    /// `Dpp`, in VOP3 or VOP3P.
    LongDpp,
    /// `Dpp8`, in VOP3 or VOP3P.
    LongDpp8,
    /// A dual instruction, seen as its first operation. The decoder gives this.
    DualX,
    /// A dual instruction, seen as its second operation: see [`Instruction::partner`].
    DualY,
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

/// The codes in a first source that announce a further word. The second for DPP8 also reads inactive lanes.
pub(crate) const SDWA_CODE: u32 = 249;
pub(crate) const DPP_CODE: u32 = 250;
pub(crate) const DPP8_CODES: [u32; 2] = [233, 234];
pub(crate) const DUAL_Y_OPCODE: Bits = Bits(17, 5);

/// What all instructions of a format share.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// The bits that are always set.
    pub fixed: u128,
    pub opcode: Bits,
    /// The length in bytes, without a literal or a word for SDWA or DPP.
    pub size: usize,
}

impl Form {
    /// Whether the first source comes from other lanes.
    pub fn is_dpp(self) -> bool {
        matches!(self, Form::Dpp | Form::Dpp8 | Form::LongDpp | Form::LongDpp8)
    }

    /// Whether a VOP1, VOP2 or VOPC instruction of this form is encoded as VOP3.
    pub(crate) fn is_long(self) -> bool {
        matches!(self, Form::Long | Form::LongDpp | Form::LongDpp8)
    }
}

impl Format {
    #[inline(always)]
    pub(crate) fn frame(self, family: Family) -> Frame {
        use Family::*;
        use Format::*;
        let (fixed, opcode, size): (u128, Bits, usize) = match (self, family) {
            (Sop2, _) => (0x8000_0000, Bits(23, 7), 4),
            (Sopk, _) => (0xb000_0000, Bits(23, 5), 4),
            (Sop1, _) => (0xbe80_0000, Bits(8, 8), 4),
            (Sopc, _) => (0xbf00_0000, Bits(16, 7), 4),
            (Sopp, _) => (0xbf80_0000, Bits(16, 7), 4),
            (Smem, Gfx9) => (0xc000_0000, Bits(18, 8), 8),
            (Smem, Gfx11) => (0xf400_0000, Bits(18, 8), 8),
            (Smem, Gfx12) => (0xf400_0000, Bits(13, 6), 8),
            (Vop2, _) => (0, Bits(25, 6), 4),
            (Vop1, _) => (0x7e00_0000, Bits(9, 8), 4),
            (Vopc, _) => (0x7c00_0000, Bits(17, 8), 4),
            (Vop3, Gfx9) => (0xd000_0000, Bits(16, 10), 8),
            (Vop3, _) => (0xd400_0000, Bits(16, 10), 8),
            (Vop3p | Mfma | Wmma, Gfx9) => (0xd380_0000, Bits(16, 7), 8),
            (Vop3p | Mfma | Wmma, _) => (0xcc00_0000, Bits(16, 7), 8),
            (ScaledMfma, _) => (0xd380_0800 << 64 | 0xd3ac_0000, Bits(80, 7), 16),
            (Vopd, _) => (0xc800_0000, Bits(22, 4), 8),
            (Ds, Gfx9) => (0xd800_0000, Bits(17, 8), 8),
            (Ds, _) => (0xd800_0000, Bits(18, 8), 8),
            (Mubuf, Gfx9) => (0xe000_0000, Bits(18, 7), 8),
            (Mubuf, Gfx11) => (0xe000_0000, Bits(18, 8), 8),
            (Mubuf, Gfx12) => (1 << 55 | 0xc400_0000, Bits(14, 8), 12),
            (Flat, Gfx9 | Gfx11) => (0xdc00_0000, Bits(18, 7), 8),
            (Scratch, Gfx9) => (0xdc00_4000, Bits(18, 7), 8),
            (Global, Gfx9) => (0xdc00_8000, Bits(18, 7), 8),
            (Scratch, Gfx11) => (0xdc01_0000, Bits(18, 7), 8),
            (Global, Gfx11) => (0xdc02_0000, Bits(18, 7), 8),
            (Flat, Gfx12) => (0xec00_0000, Bits(14, 8), 12),
            (Scratch, Gfx12) => (0xed00_0000, Bits(14, 8), 12),
            (Global, Gfx12) => (0xee00_0000, Bits(14, 8), 12),
        };
        Frame { fixed, opcode, size }
    }

    /// The format of the instruction that starts with `word`. Unscaled matrix instructions are reported as `Vop3p`.
    #[inline(always)]
    pub(crate) fn of(set: InstructionSet, word: u32) -> Option<Format> {
        use Family::*;
        use Format::*;
        let segment = |shift: u32| [Flat, Scratch, Global].get((word >> shift & 3) as usize).copied();
        Some(match (word >> 23, set.family()) {
            (0x000..=0x0f7, _) => Vop2,
            (0x0f8..=0x0fb, _) => Vopc,
            (0x0fc..=0x0ff, _) => Vop1,
            (0x100..=0x15f, _) => Sop2,
            (0x160..=0x17c, _) => Sopk,
            (0x17d, _) => Sop1,
            (0x17e, _) => Sopc,
            (0x17f, _) => Sopp,
            (0x1a7, Gfx9) if word >> 16 == 0xd3ac && set == InstructionSet::Cdna4 => ScaledMfma,
            (0x180..=0x187, Gfx9) | (0x1e8..=0x1ef, Gfx11 | Gfx12) => Smem,
            (0x1a0..=0x1a6, Gfx9) | (0x1a8..=0x1af, Gfx11 | Gfx12) => Vop3,
            (0x1a7, Gfx9) | (0x198, Gfx11 | Gfx12) => Vop3p,
            (0x190..=0x197, Gfx11 | Gfx12) => Vopd,
            (0x1b0..=0x1b7, _) => Ds,
            (0x1b8..=0x1bf, Gfx9) => segment(14)?,
            (0x1b8..=0x1bf, Gfx11) => segment(16)?,
            (0x1d8..=0x1df, Gfx12) => segment(24)?,
            (0x1c0..=0x1c7, Gfx9 | Gfx11) | (0x188..=0x18f, Gfx12) => Mubuf,
            _ => return None,
        })
    }

    /// What is added to an opcode of this format to give that of its long form.
    pub(crate) fn long_opcode_base(self, family: Family) -> u16 {
        match (self, family) {
            (Format::Vop2, _) => 0x100,
            (Format::Vop1, Family::Gfx9) => 0x140,
            (Format::Vop1, _) => 0x180,
            _ => 0,
        }
    }
}
