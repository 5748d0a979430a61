//! From bytes to an instruction.

use std::sync::OnceLock;

use crate::layout::{DPP_CODE, SDWA_CODE};
use crate::{Form, Format, Instruction, Op, Operand, Slot, Target, Type};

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

/// For each format, the op and form that each opcode stands for.
type Index = [Vec<Option<(Op, Form)>>; Format::Scratch as usize + 1];

/// Gives `None` for a target whose instructions are not described.
fn index(target: Target) -> Option<&'static Index> {
    static INDEXES: [OnceLock<Index>; Target::DESCRIBED.len()] = [const { OnceLock::new() }; _];
    Some(INDEXES[target.instruction_set? as usize].get_or_init(|| {
        let mut index = Index::default();
        let mut insert = |format: Format, opcode: u16, entry| {
            let entries = &mut index[format as usize];
            entries.resize(format.frame().1.max() as usize + 1, None);
            entries[usize::from(opcode)] = Some(entry);
        };
        for (op, opcode) in Op::all(target).filter_map(|op| Some((op, op.opcode(target)?))) {
            let format = op.format();
            insert(if format == Format::Mfma { Format::Vop3p } else { format }, opcode, (op, Form::Plain));
            if op.has_form(Form::Long) {
                insert(Format::Vop3, format.long_opcode_base() + opcode, (op, Form::Long));
            }
        }
        index
    }))
}

impl Instruction {
    /// Decodes the instruction at the start of `bytes`.
    pub fn decode(target: Target, bytes: &[u8]) -> Result<Instruction, DecodeError> {
        Instruction::decode_with(target, bytes, |_, _, _, _| {})
    }

    /// Like [`decode`](Self::decode), and shows `visit` the op with each of the [`operands`](Self::operands). That is
    /// quicker than asking for them afterwards.
    #[inline]
    pub fn decode_with(
        target: Target,
        bytes: &[u8],
        mut visit: impl FnMut(Op, Slot, Operand, Type),
    ) -> Result<Instruction, DecodeError> {
        let word = |at: usize| {
            bytes
                .get(at..)
                .and_then(<[u8]>::first_chunk)
                .map(|word| u32::from_le_bytes(*word))
                .ok_or(DecodeError::Truncated)
        };
        let first = word(0)?;
        let format = Format::of(first).ok_or(DecodeError::Unknown { size: 4 })?;
        let (_, opcode, size) = format.frame();
        let opcode = opcode.get(&[first, 0, 0, 0]) as usize;
        let entry = index(target).and_then(|index| *index[format as usize].get(opcode)?);
        let (op, form) = entry.ok_or(DecodeError::Unknown { size })?;
        let form = match (format, first & 0x1ff) {
            (Format::Vop1 | Format::Vop2 | Format::Vopc, SDWA_CODE) => Form::Sdwa,
            (Format::Vop1 | Format::Vop2 | Format::Vopc, DPP_CODE) => Form::Dpp,
            _ => form,
        };
        let mut instruction = Instruction::blank(target, op, form);
        instruction.words[0] = first;
        // The first word decides the size.
        for index in 1..instruction.size() / 4 {
            instruction.words[index] = word(4 * index)?;
        }
        let valid = |slot: Slot| {
            let Some(ty) = instruction.operand_type(slot) else { return true };
            instruction.stored_operand(slot).map(|operand| visit(op, slot, operand, ty)).is_some()
        };
        if op.has_form(form) && Slot::ALL.into_iter().all(valid) {
            Ok(instruction)
        } else {
            Err(DecodeError::Unknown { size: instruction.size() })
        }
    }
}
