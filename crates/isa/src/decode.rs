//! From bytes to an instruction.

use crate::format::{DPP_CODE, DPP8_CODES, DUAL_Y_OPCODE, Frame, SDWA_CODE};
use crate::table::{Encoding, Index};
use crate::{Family, Form, Format, Instruction, Isa, Op, Operand, Slot, Type, Words};

/// Why bytes are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The bytes end inside the instruction.
    #[error("the code ends inside an instruction")]
    Truncated,
    /// The target has no such opcode, or an operand is reserved.
    #[error("unknown instruction")]
    Unknown {
        /// The length that the first word implies, in bytes.
        size: usize,
    },
}

/// The form of an instruction that was found under `format`. A first source's code may announce a further word.
#[inline(always)]
fn form_of(family: Family, format: Format, encoding: &Encoding, words: &Words) -> Form {
    use Format::*;
    let is_rdna: bool = family != Family::Gfx9;
    let has_source: bool = encoding.slot_type(Slot::Src0).is_some();
    match (format, words[0] & 0x1ff, words[1] & 0x1ff) {
        (Vop1 | Vop2 | Vopc, SDWA_CODE, _) if has_source => Form::Sdwa,
        (Vop1 | Vop2 | Vopc, DPP_CODE, _) if has_source => Form::Dpp,
        (Vop1 | Vop2 | Vopc, code, _) if is_rdna && has_source && DPP8_CODES.contains(&code) => Form::Dpp8,
        (Vop3 | Vop3p, _, DPP_CODE) if is_rdna => Form::LongDpp,
        (Vop3 | Vop3p, _, code) if is_rdna && DPP8_CODES.contains(&code) => Form::LongDpp8,
        (Vop3, ..) if encoding.format != Vop3 => Form::Long,
        (Vopd, ..) => Form::DualX,
        _ => Form::Plain,
    }
}

impl Instruction {
    /// Decodes the instruction at the start of `bytes`.
    pub fn decode(isa: impl Into<Isa>, bytes: &[u8]) -> Result<Instruction, DecodeError> {
        Instruction::decode_with(isa.into(), bytes, |_, _, _, _| {})
    }

    /// Like [`decode`](Self::decode), and shows `visit` the [`operands`](Self::operands) of each of the
    /// [`parts`](Self::parts), with its op. That is quicker than asking for them afterwards.
    #[inline]
    pub fn decode_with(
        isa: Isa,
        bytes: &[u8],
        mut visit: impl FnMut(Op, Slot, Operand, Type),
    ) -> Result<Instruction, DecodeError> {
        let word = |index: usize| {
            let found: Option<&[u8; 4]> = bytes.get(4 * index..).and_then(<[u8]>::first_chunk);
            found.map(|word| u32::from_le_bytes(*word)).ok_or(DecodeError::Truncated)
        };
        let mut words: Words = [word(0)?, 0, 0, 0];
        let (set, index) =
            isa.target.instruction_set.zip(Index::of(isa.target)).ok_or(DecodeError::Unknown { size: 4 })?;
        let format: Format = Format::of(set, words[0]).ok_or(DecodeError::Unknown { size: 4 })?;
        let Frame { opcode, size, .. } = format.frame(set.family());
        for (position, slot) in words.iter_mut().enumerate().take(size / 4).skip(1) {
            *slot = word(position)?;
        }
        let encoding: &Encoding = index.decode(format, opcode.get(&words)).ok_or(DecodeError::Unknown { size })?;
        if format == Format::Vopd && index.decode(format, DUAL_Y_OPCODE.get(&words)).is_none() {
            return Err(DecodeError::Unknown { size });
        }
        let form: Form = form_of(set.family(), format, encoding, &words);
        let mut instruction: Instruction = Instruction::from_words(isa, set.family(), encoding, form, words);
        let whole_size: usize = instruction.size();
        for position in size / 4..whole_size / 4 {
            instruction.words[position] = word(position)?;
        }
        let mut is_valid = |part: Instruction| {
            Slot::ALL.into_iter().all(|slot| {
                let Some(ty) = part.operand_type(slot) else { return true };
                part.stored_operand(slot).map(|operand| visit(part.op(), slot, operand, ty)).is_some()
            })
        };
        let has_form: bool = encoding.has_form(form, set.family() != Family::Gfx9);
        if has_form && is_valid(instruction) && instruction.partner().is_none_or(is_valid) {
            Ok(instruction)
        } else {
            Err(DecodeError::Unknown { size: whole_size })
        }
    }
}
