//! The modifiers and immediates of each format, and where they lie.

use hiptracer_model::AccessKind;

use crate::format::Bits;
use crate::{Class, Family, Feature, Form, Format, Instruction, Op, Slot};

/// A part of an instruction other than its opcode and operands. A payload counts the sources from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Field {
    /// The 16-bit immediate of SOPK and SOPP, the mode of `s_set_gpr_idx_on`, a message, or a prefetch's length.
    Immediate,
    /// A memory instruction's offset. See [`Instruction::offset`] for its sign.
    Offset,
    /// SMEM: the offset is an immediate rather than a register.
    OffsetIsImmediate,
    /// SMEM: a register is added to the immediate offset.
    ScalarOffsetEnable,
    /// Globally coherent (`sc0` on gfx942). On an atomic, of gfx12 too: return the old value.
    Glc,
    /// System-level coherent (`nt` on gfx942).
    Slc,
    /// System cache coherent (`sc1` on gfx942).
    Scc,
    /// Device-level coherent, on gfx11.
    Dlc,
    /// On gfx12, how far an access is coherent: the compute unit, the shader engine, the device or the system.
    Scope,
    /// On gfx12, the hint for how long caches keep the data. An atomic has [`Glc`](Self::Glc) as its lowest bit.
    Temporal,
    /// Load into LDS.
    Lds,
    /// SCRATCH: there is a vector address, on a target where that is optional.
    VectorAddress,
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
    /// DPP8: three bits for each of eight lanes, which say whose value it takes.
    DppLanes,
    /// DPP: inactive lanes supply their values too.
    FetchInactive,
    /// DPP: a lane with no source reads zero instead of being disabled.
    BoundControl,
    /// DPP: which groups of four lanes in each row are written.
    BankMask,
    /// DPP: which rows of sixteen lanes are written.
    RowMask,
    /// MFMA: log2 of the number of blocks that share one block of A, or A's [chosen](crate::Number::Chosen) format.
    Cbsz,
    /// MFMA: which block of A they share.
    Abid,
    /// MFMA: how B's lanes are permuted, or B's chosen format.
    Blgp,
}

impl Field {
    /// Every field.
    pub fn all() -> impl Iterator<Item = Field> {
        use Field::*;
        let memory = [Offset, OffsetIsImmediate, ScalarOffsetEnable, Lds, VectorAddress, Gds, Offen, Idxen];
        let cache = [Glc, Slc, Scc, Dlc, Scope, Temporal];
        let vector = [Immediate, OpSel(3), Clamp, Omod, DstSel, DstUnused, Cbsz, Abid, Blgp];
        let dpp = [DppControl, DppLanes, BoundControl, FetchInactive, BankMask, RowMask];
        let sources = (0..3).flat_map(|i| [Neg(i), NegHi(i), Abs(i), OpSel(i), OpSelHi(i), Sel(i), Sext(i)]);
        memory.into_iter().chain(cache).chain(vector).chain(dpp).chain(sources)
    }
}

impl Instruction {
    /// Where `field` lies, if the instruction has it.
    #[inline]
    pub(crate) fn position(&self, field: Field) -> Option<Bits> {
        use Format::*;
        match self.format() {
            Sopk | Sopp if field == Field::Immediate => Some(Bits(0, 16)),
            Sopc if field == Field::Immediate && self.op() == Op::SSetGprIdxOn => Some(Bits(8, 8)),
            Sop1 if field == Field::Immediate && self.op().class() == Class::Message => Some(Bits(0, 8)),
            Sop1 | Sop2 | Sopc | Sopk | Sopp | Vopd => None,
            Smem | Ds | Mubuf | Flat | Global | Scratch => self.memory_position(field),
            _ => self.further_position(field).or_else(|| self.vector_position(field)),
        }
    }

    /// The fields of the word that SDWA and DPP add.
    fn further_position(&self, field: Field) -> Option<Bits> {
        use Field::*;
        use Form::*;
        let word: u8 = if self.form().is_long() { 64 } else { 32 };
        let has_result: bool = self.format() != Format::Vopc;
        let (start, width): (u8, u8) = match (self.form(), field) {
            (Sdwa, Sel(i @ 0..2)) => (16 + 8 * i, 3),
            (Sdwa, Sext(i @ 0..2)) => (19 + 8 * i, 1),
            (Sdwa, Neg(i @ 0..2)) => (20 + 8 * i, 1),
            (Sdwa, Abs(i @ 0..2)) => (21 + 8 * i, 1),
            (Sdwa, DstSel) if has_result => (8, 3),
            (Sdwa, DstUnused) if has_result => (11, 2),
            (Sdwa, Clamp) if has_result => (13, 1),
            (Sdwa, Omod) if has_result => (14, 2),
            (Dpp | LongDpp, DppControl) => (8, 9),
            (Dpp | LongDpp, FetchInactive) if self.family() != Family::Gfx9 => (18, 1),
            (Dpp | LongDpp, BoundControl) => (19, 1),
            (Dpp, Neg(i @ 0..2)) => (20 + 2 * i, 1),
            (Dpp, Abs(i @ 0..2)) => (21 + 2 * i, 1),
            (Dpp | LongDpp, BankMask) => (24, 4),
            (Dpp | LongDpp, RowMask) => (28, 4),
            (Dpp8 | LongDpp8, DppLanes) => (8, 24),
            // This bit tells apart the two codes that announce the form.
            (Dpp8 | LongDpp8, FetchInactive) => return Some(Bits(word - 31, 1)),
            _ => return None,
        };
        Some(Bits(word + start, width))
    }

    fn vector_position(&self, field: Field) -> Option<Bits> {
        use Field::*;
        use Format::*;
        let carries = || !matches!(self.op().class(), Class::Compare(_)) && self.slot_type(Slot::MaskDst).is_some();
        let (start, width): (u8, u8) = match (self.format(), field) {
            // The top bit of a register's number chooses its half.
            (Vop1 | Vop2 | Vopc, OpSel(i @ 0..4)) => {
                let slot: Slot = [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst][usize::from(i)];
                return self.half_bit(slot).map(|bit| Bits(bit, 1));
            }
            (Vop3, Abs(i @ 0..3)) if !carries() => (8 + i, 1),
            (Vop3, OpSel(i @ 0..4)) if !carries() => (11 + i, 1),
            (Vop3, Omod) => (59, 2),
            (Vop3 | Vop3p | Wmma, Clamp) => (15, 1),
            (Vop3 | Vop3p | Wmma, Neg(i @ 0..3)) => (61 + i, 1),
            (Vop3p | Wmma, NegHi(i @ 0..3)) => (8 + i, 1),
            (Vop3p | Wmma | ScaledMfma, OpSel(i @ 0..3)) => (11 + i, 1),
            (Vop3p | Wmma | ScaledMfma, OpSelHi(i @ 0..2)) => (59 + i, 1),
            (Vop3p | Wmma | ScaledMfma, OpSelHi(2)) => (14, 1),
            (Mfma, Cbsz) => (8, 3),
            (Mfma, Abid) => (11, 4),
            (Mfma, Blgp) => (61, 3),
            (ScaledMfma, Cbsz) => (72, 3),
            (ScaledMfma, Blgp) => (125, 3),
            _ => return None,
        };
        Some(Bits(start, width))
    }

    fn memory_position(&self, field: Field) -> Option<Bits> {
        use Family::*;
        use Field::*;
        use Format::*;
        let has_optional_address = || self.target().has(Feature::OptionalScratchAddresses);
        let (start, width): (u8, u8) = match (self.family(), self.format(), field) {
            (_, Ds, Offset) => (0, 16),
            (Gfx9, Ds, Gds) => (16, 1),
            (Gfx11, Ds, Gds) => (17, 1),
            (_, Ds, _) => return None,

            (Gfx9 | Gfx11, Smem, Offset) => (32, 21),
            (Gfx9, Smem, ScalarOffsetEnable) => (14, 1),
            (Gfx9, Smem, Glc) => (16, 1),
            (Gfx9, Smem, OffsetIsImmediate) => (17, 1),
            (Gfx11, Smem, Dlc) => (13, 1),
            (Gfx11, Smem, Glc) => (14, 1),
            (Gfx12, Smem, Immediate) if self.op().class() == Class::Cache => (6, 7),
            (Gfx12, Smem, Scope) => (21, 2),
            (Gfx12, Smem, Temporal) => (23, 2),
            (Gfx12, Smem, Offset) => (32, 24),
            (_, Smem, _) => return None,

            (Gfx9 | Gfx11, Mubuf, Offset) => (0, 12),
            (Gfx9 | Gfx11, _, Offset) => (0, 13),
            (Gfx9, Mubuf, Offen) => (12, 1),
            (Gfx9, Mubuf, Idxen) => (13, 1),
            (Gfx9, Mubuf, Glc) => (14, 1),
            (Gfx9, Mubuf, Scc) => (15, 1),
            (Gfx9, Mubuf, Lds) => (16, 1),
            (Gfx9, Scratch, VectorAddress) if has_optional_address() => (13, 1),
            (Gfx9, Scratch, Lds) if has_optional_address() => return None,
            (Gfx9, _, Lds) => (13, 1),
            (Gfx9, _, Glc) => (16, 1),
            (Gfx9, _, Slc) => (17, 1),
            (Gfx9, _, Scc) => (25, 1),

            (Gfx11, Mubuf, Slc) => (12, 1),
            (Gfx11, Mubuf, Offen) => (54, 1),
            (Gfx11, Mubuf, Idxen) => (55, 1),
            (Gfx11, Scratch, VectorAddress) => (55, 1),
            (Gfx11, _, Dlc) => (13, 1),
            (Gfx11, _, Glc) => (14, 1),
            (Gfx11, _, Slc) => (15, 1),

            (Gfx12, Mubuf, Offen) => (62, 1),
            (Gfx12, Mubuf, Idxen) => (63, 1),
            (Gfx12, Scratch, VectorAddress) => (49, 1),
            (Gfx12, _, Scope) => (50, 2),
            (Gfx12, _, Glc) if self.op().access_kind() == Some(AccessKind::Atomic) => (52, 1),
            (Gfx12, _, Temporal) => (52, 3),
            (Gfx12, _, Offset) => (72, 24),
            _ => return None,
        };
        Some(Bits(start, width))
    }
}
