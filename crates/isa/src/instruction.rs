//! One instruction, read and written through its slots and fields.

use hiptracer_model::AccessKind;

use crate::layout::{Accumulator, BASE, Bits, DPP_CODE, LITERAL_WORD, NO_BASE, Place, SDWA_CODE};
use crate::operand::LITERAL;
use crate::{Feature, Field, Form, Format, Op, Operand, Property, Slot, Target, Type, register};

/// The machine code of one instruction, followed by zeros.
pub type Words = [u32; Instruction::MAX_WORDS];

/// A machine instruction. It prints as assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    op: Op,
    target: Target,
    form: Form,
    pub(crate) words: Words,
}

/// Why an instruction cannot be built as asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodeError {
    /// The target lacks the instruction, or the instruction lacks the form.
    #[error("{2} has no {name} in the form {1:?}", name = .0.mnemonic())]
    NoSuchForm(Op, Form, Target),
    /// The slot is absent or cannot hold the operand.
    #[error("{name} cannot take {2:?} as {1:?}", name = .0.mnemonic())]
    BadOperand(Op, Slot, Operand),
    /// The slot shares bits with another operand, and the two need different values there.
    #[error("{name} cannot take {2:?} as {1:?} beside its other operands", name = .0.mnemonic())]
    Conflict(Op, Slot, Operand),
    /// The field is absent or too narrow.
    #[error("{name} cannot take {2} as {1:?}", name = .0.mnemonic())]
    BadField(Op, Field, u32),
}

impl Instruction {
    /// The length of the longest instruction of any AMD GPU. Those that are described have one word or two.
    pub const MAX_WORDS: usize = 4;

    /// An instruction whose operands are all register 0, with no scalar base, and whose modifiers change nothing.
    pub fn new(target: Target, op: Op, form: Form) -> Result<Instruction, EncodeError> {
        let opcode =
            op.opcode(target).filter(|_| op.has_form(form)).ok_or(EncodeError::NoSuchForm(op, form, target))?;
        let mut new = Instruction::blank(target, op, form);
        let (fixed, position, _) = new.format().frame();
        new.words[0] = fixed;
        let base = if form == Form::Long { op.format().long_opcode_base() } else { 0 };
        position.set(&mut new.words, (base + opcode).into());
        let has = |slot| op.slot_type(slot).is_some();
        match (form, new.format()) {
            (Form::Sdwa, _) => {
                const DWORD: u32 = 6;
                Bits(0, 9).set(&mut new.words, SDWA_CODE);
                for (field, slot) in
                    [(Field::DstSel, Slot::Dst), (Field::Sel(0), Slot::Src0), (Field::Sel(1), Slot::Src1)]
                {
                    if has(slot) {
                        new.set(field, DWORD)?;
                    }
                }
            }
            (Form::Dpp, _) => {
                const SAME_LANE: u32 = 0b11_10_01_00;
                Bits(0, 9).set(&mut new.words, DPP_CODE);
                new.set(Field::DppControl, SAME_LANE)?;
                new.set(Field::BankMask, 0xf)?;
                new.set(Field::RowMask, 0xf)?;
            }
            (_, Format::Vop3p) if !new.is_mix() => (0..3).try_for_each(|i| new.set(Field::OpSelHi(i), 1))?,
            (_, Format::Global | Format::Scratch) => BASE.set(&mut new.words, NO_BASE),
            _ => {}
        }
        Ok(new)
    }

    /// An instruction with these fields and operands, and otherwise as from [`new`](Self::new).
    ///
    /// It is an error unless every operand reads back as it was given. That refuses two different literals, a vector
    /// register and an accumulator where one bit chooses the file for both, and an operand that the fields leave unused.
    pub fn build(
        target: Target,
        op: Op,
        form: Form,
        fields: &[(Field, u32)],
        operands: impl Iterator<Item = (Slot, Operand)>,
    ) -> Result<Instruction, EncodeError> {
        let mut built = Instruction::new(target, op, form)?;
        fields.iter().try_for_each(|&(field, value)| built.set(field, value))?;
        let mut given: [Option<Operand>; Slot::ALL.len()] = Default::default();
        for (slot, operand) in operands {
            built = built.with_operand(slot, operand)?;
            given[slot as usize] = Some(operand);
        }
        for (slot, operand) in Slot::ALL.into_iter().filter_map(|slot| Some((slot, given[slot as usize]?))) {
            match built.operand(slot) {
                None => return Err(EncodeError::BadOperand(op, slot, operand)),
                Some(found) if found != operand => return Err(EncodeError::Conflict(op, slot, operand)),
                Some(_) => {}
            }
        }
        Ok(built)
    }

    pub(crate) fn blank(target: Target, op: Op, form: Form) -> Instruction {
        Instruction { op, target, form, words: Words::default() }
    }

    /// What the instruction does.
    pub fn op(&self) -> Op {
        self.op
    }

    /// The target that it is encoded for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Which of its op's encodings it has.
    pub fn form(&self) -> Form {
        self.form
    }

    /// The format that it is encoded in: its op's, or `Vop3` for the long form.
    pub fn format(&self) -> Format {
        if self.form == Form::Long { Format::Vop3 } else { self.op.format() }
    }

    /// Whether this is a `v_fma_mix` instruction, which gives the packed modifiers other meanings.
    pub fn is_mix(&self) -> bool {
        matches!(self.op, Op::VFmaMixF32 | Op::VFmaMixloF16 | Op::VFmaMixhiF16)
    }

    /// The length in bytes.
    pub fn size(&self) -> usize {
        if self.has_literal() { 8 } else { self.size_without_literal() }
    }

    pub(crate) fn size_without_literal(&self) -> usize {
        if matches!(self.form, Form::Sdwa | Form::Dpp) { 8 } else { self.format().frame().2 }
    }

    pub(crate) fn has_literal(&self) -> bool {
        use Format::*;
        // Every instruction is asked this, so most are answered by their bits alone. A source names a literal by 255.
        let may_have: bool = match self.format() {
            Sop1 | Vop1 | Vopc => self.words[0] as u8 == 0xff,
            Sop2 | Sopc => self.words[0] as u8 == 0xff || (self.words[0] >> 8) as u8 == 0xff,
            Vop2 => self.words[0] as u8 == 0xff || self.op.slot_type(Slot::Src2).is_some(),
            Sopk => true,
            _ => false,
        };
        may_have
            && self.size_without_literal() == 4
            && Slot::SOURCES.into_iter().any(|slot| self.place(slot).is_some_and(|place| self.code(place) == LITERAL))
    }

    /// The machine code, without an allocation. [`size`](Self::size) says how much of it counts.
    #[inline]
    pub fn words(&self) -> Words {
        self.words
    }

    /// The machine code.
    pub fn encode(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).take(self.size()).collect()
    }

    /// The value of `field`, or `None` if the instruction's format lacks it.
    pub fn field(&self, field: Field) -> Option<u32> {
        self.position(field).map(|bits| bits.get(&self.words))
    }

    /// The value of `field`, or 0 if the instruction's format lacks it.
    pub fn get(&self, field: Field) -> u32 {
        self.field(field).unwrap_or(0)
    }

    /// Whether `field` is present and not zero.
    pub fn flag(&self, field: Field) -> bool {
        self.get(field) != 0
    }

    /// Changes a field.
    pub fn set(&mut self, field: Field, value: u32) -> Result<(), EncodeError> {
        let bits = self.position(field).filter(|bits| value <= bits.max());
        bits.ok_or(EncodeError::BadField(self.op, field, value))?.set(&mut self.words, value);
        Ok(())
    }

    /// The immediate offset of a memory instruction, in bytes. A DS instruction with two offsets packs them, a byte
    /// each, in units of its element.
    pub fn offset(&self) -> i32 {
        let raw = self.get(Field::Offset) as i32;
        match self.format() {
            Format::Smem if !self.flag(Field::OffsetIsImmediate) => 0,
            Format::Smem => raw << 11 >> 11,
            Format::Global | Format::Scratch => raw << 19 >> 19,
            Format::Flat => raw & 0xfff,
            _ => raw,
        }
    }

    /// Where a relative branch or call at `pc` leads; `None` for any other instruction.
    pub fn branch_target(&self, pc: u64) -> Option<u64> {
        self.op
            .has(Property::RelativeJump)
            .then(|| pc.wrapping_add_signed(4 + 4 * i64::from(self.get(Field::Immediate) as i16)))
    }

    /// What `slot` holds, given the instruction's modifiers; `None` if it is unused.
    #[inline(always)]
    pub fn operand_type(&self, slot: Slot) -> Option<Type> {
        use Format::*;
        let ty = self.op.slot_type(slot)?;
        let has_base = BASE.get(&self.words) != NO_BASE;
        let present = match (self.format(), slot) {
            (Smem, Slot::Src1) => !self.flag(Field::OffsetIsImmediate) || self.flag(Field::ScalarOffsetEnable),
            (Smem | Mubuf | Flat | Global, Slot::Dst) if self.op.access_kind() == Some(AccessKind::Atomic) => {
                self.flag(Field::Glc)
            }
            (Mubuf, Slot::Dst) => !self.flag(Field::Lds),
            (Mubuf, Slot::Src0) if self.flag(Field::Offen) && self.flag(Field::Idxen) => return Some(Type::B64),
            (Mubuf, Slot::Src0) => self.flag(Field::Offen) || self.flag(Field::Idxen),
            (Global, Slot::Src0) if has_base => return Some(Type::B32),
            (Scratch, Slot::Src0) if self.target.has(Feature::OptionalScratchAddresses) => self.flag(Field::Lds),
            (Scratch, Slot::Src0) => !has_base,
            (Global | Scratch, Slot::Src2) => has_base,
            _ => true,
        };
        present.then_some(ty)
    }

    /// The operand in `slot`, or `None` if it is unused.
    pub fn operand(&self, slot: Slot) -> Option<Operand> {
        self.operand_type(slot)?;
        self.stored_operand(slot)
    }

    /// Every operand, with its slot and type. Registers that are used without being named, such as EXEC, are left out.
    pub fn operands(&self) -> impl Iterator<Item = (Slot, Operand, Type)> {
        Slot::ALL.into_iter().filter_map(|slot| {
            let ty = self.operand_type(slot)?;
            Some((slot, self.stored_operand(slot)?, ty))
        })
    }

    fn bit(&self, bit: u8) -> bool {
        Bits(bit, 1).get(&self.words) != 0
    }

    #[inline(always)]
    fn code(&self, place: Place) -> u16 {
        let get = |bits: Bits| bits.get(&self.words) as u16;
        match place {
            Place::Code(bits) => get(bits),
            Place::CodeOrVector(bits, flag) | Place::CodeOrVcc(bits, flag) if self.bit(flag) => get(bits),
            Place::Vector(bits) | Place::CodeOrVector(bits, _) => 256 + get(bits),
            Place::Aligned(bits, alignment) => get(bits) * u16::from(alignment),
            Place::Vcc | Place::CodeOrVcc(..) => register::VCC.into(),
            Place::Literal => LITERAL,
        }
    }

    /// What the bits of `slot` name, or `None` if that is nothing that this encoding can hold.
    #[inline(always)]
    pub(crate) fn stored_operand(&self, slot: Slot) -> Option<Operand> {
        let accumulator = || match self.accumulator(slot) {
            Accumulator::Never => false,
            Accumulator::Always => true,
            Accumulator::IfBit(bit) => self.bit(bit),
        };
        match Operand::from_code(self.code(self.place(slot)?), self.words[LITERAL_WORD])? {
            Operand::Vector(index) if accumulator() => Some(Operand::Accumulator(index)),
            Operand::Literal(_) if self.size_without_literal() == 8 => None,
            operand @ (Operand::Scalar(_) | Operand::Vector(_)) => Some(operand),
            _ if matches!(slot, Slot::Dst | Slot::MaskDst) => None,
            operand => Some(operand),
        }
    }

    /// Changes an operand. Set first any field that moves it or brings it into use, such as [`Field::Offen`].
    ///
    /// A literal that differs from another source's is refused. Slots that share the bit which chooses accumulators all
    /// change files together; [`build`](Self::build) checks those too.
    pub fn set_operand(&mut self, slot: Slot, operand: Operand) -> Result<(), EncodeError> {
        let changed: Instruction = self.with_operand(slot, operand)?;
        let loses_literal = |other: Slot| {
            matches!(self.operand(other), Some(Operand::Literal(_))) && changed.operand(other) != self.operand(other)
        };
        if Slot::SOURCES.into_iter().any(|other| other != slot && loses_literal(other)) {
            return Err(EncodeError::Conflict(self.op, slot, operand));
        }
        *self = changed;
        Ok(())
    }

    /// A copy with `operand` in `slot`, whatever that does to slots which share its bits.
    fn with_operand(&self, slot: Slot, operand: Operand) -> Result<Instruction, EncodeError> {
        let error = EncodeError::BadOperand(self.op, slot, operand);
        let mut new = *self;
        let code = u32::from(operand.code());
        let words = &mut new.words;
        match self.place(slot).ok_or(error)? {
            Place::Code(bits) | Place::Vector(bits) => bits.set(words, code),
            Place::Aligned(bits, alignment) => bits.set(words, code / u32::from(alignment)),
            Place::CodeOrVector(bits, flag) => {
                bits.set(words, code);
                Bits(flag, 1).set(words, (code < 256).into());
            }
            Place::CodeOrVcc(bits, flag) => {
                let named = operand != Operand::Scalar(register::VCC);
                bits.set(words, if named { code } else { 0 });
                Bits(flag, 1).set(words, named.into());
            }
            Place::Vcc | Place::Literal => {}
        }
        if let (Accumulator::IfBit(bit), 256..) = (self.accumulator(slot), code) {
            Bits(bit, 1).set(words, matches!(operand, Operand::Accumulator(_)).into());
        }
        match operand {
            _ if new.size_without_literal() > 4 => {}
            Operand::Literal(literal) => new.words[LITERAL_WORD] = literal,
            _ if !new.has_literal() => new.words[LITERAL_WORD] = 0,
            _ => {}
        }
        // Reading it back catches every operand that the place cannot hold.
        if new.stored_operand(slot) == Some(operand) { Ok(new) } else { Err(error) }
    }
}
