//! One instruction, read and written through its slots and fields.

use hiptracer_model::AccessKind;

use crate::format::{Bits, DPP_CODE, DPP8_CODES, DUAL_Y_OPCODE, SDWA_CODE};
use crate::operand::LITERAL;
use crate::place::{Accumulator, Place};
use crate::table::{Encoding, Index};
use crate::{Class, Family, Feature, Field, Form, Format, Op, Operand, Property, Slot, Target, Type, register};

/// The machine code of one instruction, followed by zeros.
pub type Words = [u32; Instruction::MAX_WORDS];

/// What decides the meaning of machine code: a processor, and the size of the waves that run the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa {
    /// The processor.
    pub target: Target,
    /// Whether waves have 32 lanes instead of 64. A lane mask then takes one register instead of two.
    pub wave32: bool,
}

impl Isa {
    /// The lanes of a wave.
    #[inline]
    pub fn lanes(self) -> u32 {
        if self.wave32 { 32 } else { 64 }
    }
}

/// With waves of the processor's usual size.
impl From<Target> for Isa {
    #[inline]
    fn from(target: Target) -> Isa {
        Isa { target, wave32: target.wave_size == 32 }
    }
}

/// A machine instruction. It prints as assembly.
///
/// A dual instruction has two operations. Its op and operands are those of one, and [`parts`](Self::parts) gives both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    encoding: &'static Encoding,
    isa: Isa,
    family: Family,
    form: Form,
    format: Format,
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
    /// The length of the longest instruction.
    pub const MAX_WORDS: usize = 4;

    /// An instruction whose operands are all register 0, with no scalar base, and whose modifiers change nothing.
    pub fn new(isa: impl Into<Isa>, op: Op, form: Form) -> Result<Instruction, EncodeError> {
        let isa: Isa = isa.into();
        let lacking = EncodeError::NoSuchForm(op, form, isa.target);
        let (set, index) = isa.target.instruction_set.zip(Index::of(isa.target)).ok_or(lacking)?;
        let family: Family = set.family();
        let encoding: &Encoding =
            index.encode(op, form).filter(|it| it.has_form(form, family != Family::Gfx9)).ok_or(lacking)?;
        let mut new: Instruction = Instruction::from_words(isa, family, encoding, form, Words::default());
        let frame = new.format.frame(family);
        new.words = [0, 32, 64, 96].map(|shift| (frame.fixed >> shift) as u32);
        let base: u16 = if form.is_long() { encoding.format.long_opcode_base(family) } else { 0 };
        let opcode: u32 = (base + encoding.opcode(set)).into();
        let position: Bits = if form == Form::DualY { DUAL_Y_OPCODE } else { frame.opcode };
        if opcode > position.max() {
            return Err(lacking);
        }
        position.set(&mut new.words, opcode);
        new.set_neutral_modifiers()?;
        Ok(new)
    }

    /// Sets the bits for which zero is not "nothing".
    fn set_neutral_modifiers(&mut self) -> Result<(), EncodeError> {
        const DWORD: u32 = 6;
        const SAME_LANE_OF_FOUR: u32 = 0b11_10_01_00;
        const SAME_LANE_OF_EIGHT: u32 = 0o7654_3210;
        let first_source = Bits(if self.form.is_long() { 32 } else { 0 }, 9);
        match self.form {
            Form::Sdwa => {
                first_source.set(&mut self.words, SDWA_CODE);
                for (field, slot) in
                    [(Field::DstSel, Slot::Dst), (Field::Sel(0), Slot::Src0), (Field::Sel(1), Slot::Src1)]
                {
                    if self.slot_type(slot).is_some() {
                        self.set(field, DWORD)?;
                    }
                }
            }
            Form::Dpp | Form::LongDpp => {
                first_source.set(&mut self.words, DPP_CODE);
                self.set(Field::DppControl, SAME_LANE_OF_FOUR)?;
                self.set(Field::BankMask, 0xf)?;
                self.set(Field::RowMask, 0xf)?;
            }
            Form::Dpp8 | Form::LongDpp8 => {
                first_source.set(&mut self.words, DPP8_CODES[0]);
                self.set(Field::DppLanes, SAME_LANE_OF_EIGHT)?;
            }
            _ => {}
        }
        let is_rdna: bool = self.family != Family::Gfx9;
        let (base, no_base): (Bits, u32) = self.scalar_base();
        match self.format {
            Format::Vop3p | Format::Wmma if !self.is_mix() => {
                (0..3).try_for_each(|i| self.set(Field::OpSelHi(i), 1))?
            }
            // RDNA's comparisons into EXEC have no operand for it, but its code in the place of one.
            Format::Vop3 if is_rdna && self.op().has(Property::WritesExec) => {
                Bits(0, 8).set(&mut self.words, register::EXEC.into());
            }
            Format::Smem if is_rdna && self.slot_type(Slot::Src1).is_some() => {
                Bits(57, 7).set(&mut self.words, no_base)
            }
            Format::Flat if is_rdna => base.set(&mut self.words, no_base),
            Format::Global | Format::Scratch => base.set(&mut self.words, no_base),
            _ => {}
        }
        Ok(())
    }

    /// An instruction with these fields and operands, and otherwise as from [`new`](Self::new).
    ///
    /// It is an error unless every operand reads back as it was given. That refuses two different literals, a vector
    /// register and an accumulator where one bit chooses the file for both, and an operand that the fields leave unused.
    pub fn build(
        isa: impl Into<Isa>,
        op: Op,
        form: Form,
        fields: &[(Field, u32)],
        operands: impl Iterator<Item = (Slot, Operand)>,
    ) -> Result<Instruction, EncodeError> {
        Instruction::new(isa, op, form)?.filled(fields, operands)
    }

    /// The dual instruction of this one, which has the form `DualX`, and of `op` with these operands.
    pub fn with_partner(
        self,
        op: Op,
        operands: impl Iterator<Item = (Slot, Operand)>,
    ) -> Result<Instruction, EncodeError> {
        let mut second: Instruction = Instruction::new(self.isa, op, Form::DualY)?;
        second.words = [0, 1, 2, 3].map(|index| second.words[index] | self.words[index]);
        let both = Instruction { words: second.filled(&[], operands)?.words, ..self };
        match self.operands().find(|&(slot, operand, _)| both.operand(slot) != Some(operand)) {
            Some((slot, operand, _)) => Err(EncodeError::Conflict(self.op(), slot, operand)),
            None => Ok(both),
        }
    }

    fn filled(
        self,
        fields: &[(Field, u32)],
        operands: impl Iterator<Item = (Slot, Operand)>,
    ) -> Result<Instruction, EncodeError> {
        let op: Op = self.op();
        let mut built: Instruction = self;
        // A short format has the bit for a register's half only once the register is there.
        let is_early = |(field, _): &&(Field, u32)| !matches!(field, Field::OpSel(_));
        fields.iter().filter(is_early).try_for_each(|&(field, value)| built.set(field, value))?;
        let mut given: [Option<Operand>; Slot::ALL.len()] = Default::default();
        for (slot, operand) in operands {
            built = built.with_operand(slot, operand)?;
            given[slot as usize] = Some(operand);
        }
        fields.iter().filter(|it| !is_early(it)).try_for_each(|&(field, value)| built.set(field, value))?;
        for (slot, operand) in Slot::ALL.into_iter().filter_map(|slot| Some((slot, given[slot as usize]?))) {
            match built.operand(slot) {
                None => return Err(EncodeError::BadOperand(op, slot, operand)),
                Some(found) if found != operand => return Err(EncodeError::Conflict(op, slot, operand)),
                Some(_) => {}
            }
        }
        Ok(built)
    }

    #[inline(always)]
    pub(crate) fn from_words(isa: Isa, family: Family, encoding: &'static Encoding, form: Form, words: Words) -> Self {
        let is_promoted: bool = form.is_long() && encoding.format != Format::Vop3p;
        Instruction {
            encoding,
            isa,
            family,
            form,
            format: if is_promoted { Format::Vop3 } else { encoding.format },
            words,
        }
    }

    #[inline(always)]
    pub(crate) fn encoding(&self) -> &'static Encoding {
        self.encoding
    }

    /// What the instruction does.
    #[inline(always)]
    pub fn op(&self) -> Op {
        self.encoding.op
    }

    /// The name that its target's assembler has for the op, without a suffix for the form.
    pub fn mnemonic(&self) -> &'static str {
        self.encoding.mnemonic
    }

    /// The processor and the size of wave that it is for.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The target that it is encoded for.
    #[inline(always)]
    pub fn target(&self) -> Target {
        self.isa.target
    }

    /// The family of its target.
    #[inline(always)]
    pub fn family(&self) -> Family {
        self.family
    }

    /// Which of its op's encodings it has.
    #[inline(always)]
    pub fn form(&self) -> Form {
        self.form
    }

    /// The format that it is encoded in: its op's, or `Vop3` for a long form.
    #[inline(always)]
    pub fn format(&self) -> Format {
        self.format
    }

    /// The same dual instruction seen as its second operation, if this is one seen as its first.
    #[inline]
    pub fn partner(&self) -> Option<Instruction> {
        (self.form == Form::DualX).then(|| self.seen_as(Form::DualY))?
    }

    fn seen_as(&self, form: Form) -> Option<Instruction> {
        let opcode: Bits = if form == Form::DualY { DUAL_Y_OPCODE } else { self.format.frame(self.family).opcode };
        let encoding: &Encoding = Index::of(self.target())?.decode(Format::Vopd, opcode.get(&self.words))?;
        Some(Instruction { encoding, form, ..*self })
    }

    /// The instruction itself, and then its [`partner`](Self::partner) if it has one.
    #[inline]
    pub fn parts(&self) -> impl Iterator<Item = Instruction> + use<> {
        std::iter::once(*self).chain(self.partner())
    }

    /// Whether this is a `v_fma_mix` instruction, which gives the packed modifiers other meanings.
    pub fn is_mix(&self) -> bool {
        matches!(self.op(), Op::VFmaMixF32 | Op::VFmaMixloF16 | Op::VFmaMixhiF16)
    }

    /// The length in bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.size_without_literal() + if self.has_literal() { 4 } else { 0 }
    }

    #[inline(always)]
    fn size_without_literal(&self) -> usize {
        self.format.frame(self.family).size + if self.form == Form::Sdwa || self.form.is_dpp() { 4 } else { 0 }
    }

    /// The word that holds a literal, if the encoding allows one.
    #[inline(always)]
    fn literal_word(&self) -> Option<usize> {
        use Format::*;
        match self.format {
            _ if self.form == Form::Sdwa || self.form.is_dpp() => None,
            Sop1 | Sop2 | Sopc | Sopk | Vop1 | Vop2 | Vopc => Some(1),
            Vop3 | Vop3p | Vopd if self.family != Family::Gfx9 => Some(2),
            _ => None,
        }
    }

    #[inline]
    fn has_literal(&self) -> bool {
        use Format::*;
        // Every instruction is asked this, so most are answered by their bits alone. A source names a literal by 255.
        let [first, second, ..] = self.words;
        let has_three: bool = self.slot_type(Slot::Src2).is_some();
        let may_have: bool = match self.format {
            Sop1 | Vop1 | Vopc => first as u8 == 0xff,
            Sop2 | Sopc => first as u8 == 0xff || (first >> 8) as u8 == 0xff || has_three,
            Vop2 => first as u8 == 0xff || has_three,
            Vop3 | Vop3p => [0, 9, 18].into_iter().any(|shift| (second >> shift) as u8 == 0xff),
            Sopk | Vopd => true,
            _ => false,
        };
        let names_literal = |part: Instruction| {
            Slot::SOURCES.into_iter().any(|slot| part.place(slot).is_some_and(|place| part.code(place) == LITERAL))
        };
        let other = || self.seen_as(if self.form == Form::DualX { Form::DualY } else { Form::DualX });
        may_have
            && self.literal_word().is_some()
            && (names_literal(*self) || self.format == Vopd && other().is_some_and(names_literal))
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
        let bits: Bits = bits.ok_or(EncodeError::BadField(self.op(), field, value))?;
        bits.set(&mut self.words, value);
        if field == Field::FetchInactive && matches!(self.form, Form::Dpp8 | Form::LongDpp8) {
            Bits(bits.0 - 1, 9).set(&mut self.words, DPP8_CODES[value as usize]);
        }
        Ok(())
    }

    /// The immediate offset of a memory instruction, in bytes. A DS instruction with two offsets packs them, a byte
    /// each, in units of its element.
    pub fn offset(&self) -> i32 {
        let raw = self.get(Field::Offset) as i32;
        match self.format() {
            Format::Ds => raw,
            _ if self.family == Family::Gfx12 => raw << 8 >> 8,
            Format::Smem if self.field(Field::OffsetIsImmediate) == Some(0) => 0,
            Format::Smem => raw << 11 >> 11,
            Format::Global | Format::Scratch => raw << 19 >> 19,
            Format::Flat => raw & 0xfff,
            _ => raw,
        }
    }

    /// Where a relative branch or call at `pc` leads; `None` for any other instruction.
    pub fn branch_target(&self, pc: u64) -> Option<u64> {
        self.op()
            .has(Property::RelativeJump)
            .then(|| pc.wrapping_add_signed(4 + 4 * i64::from(self.get(Field::Immediate) as i16)))
    }

    /// What `slot` holds in a wave of the usual size, before modifiers narrow it or drop it.
    #[inline(always)]
    pub fn slot_type(&self, slot: Slot) -> Option<Type> {
        self.encoding.slot_type(slot)
    }

    /// What `slot` holds, given the instruction's modifiers; `None` if it is unused.
    #[inline(always)]
    pub fn operand_type(&self, slot: Slot) -> Option<Type> {
        use Format::*;
        let ty: Type = self.slot_type(slot)?;
        let has_base = || {
            let (bits, none): (Bits, u32) = self.scalar_base();
            bits.get(&self.words) != none
        };
        let present: bool = match (self.format(), slot) {
            _ if ty == Type::Mask && self.isa.wave32 => return Some(Type::Mask32),
            (Smem, Slot::Src1) if self.family != Family::Gfx9 => {
                self.stored_operand(slot) != Some(Operand::Scalar(register::NULL))
            }
            (Smem, Slot::Src1) => !self.flag(Field::OffsetIsImmediate) || self.flag(Field::ScalarOffsetEnable),
            (Smem | Mubuf | Flat | Global, Slot::Dst) if self.op().access_kind() == Some(AccessKind::Atomic) => {
                self.flag(Field::Glc)
            }
            (Mubuf, Slot::Dst) => !self.flag(Field::Lds),
            (Mubuf, Slot::Src0) if self.flag(Field::Offen) && self.flag(Field::Idxen) => return Some(Type::B64),
            (Mubuf, Slot::Src0) => self.flag(Field::Offen) || self.flag(Field::Idxen),
            (Global, Slot::Src0) if has_base() => return Some(Type::B32),
            (Scratch, Slot::Src0) => self.field(Field::VectorAddress).map_or(!has_base(), |enabled| enabled != 0),
            (Global | Scratch, Slot::Src2) => has_base(),
            (Mfma | ScaledMfma, Slot::Src0 | Slot::Src1) if let Class::Matrix(product) = self.op().class() => {
                return Some(self.factor_type(product, slot).unwrap_or(ty));
            }
            // Twice the lanes share the same matrices.
            (Wmma, Slot::Src0 | Slot::Src1) if self.target().has(Feature::ReplicatedMatrixFactors) => true,
            (Wmma, _) if !self.isa.wave32 => return Some(ty.halved()),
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
            Place::OtherParity(bits, other) => 256 + 2 * get(bits) + u16::from(!self.bit(other)),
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
        let literal: Option<u32> = self.literal_word().map(|word| self.words[word]);
        match Operand::from_code(self.code(self.place(slot)?), literal, self.family)? {
            Operand::Vector(index) if self.half_bit(slot).is_some() => Some(Operand::Vector(index & 0x7f)),
            Operand::Vector(index) if accumulator() => Some(Operand::Accumulator(index)),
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
            return Err(EncodeError::Conflict(self.op(), slot, operand));
        }
        *self = changed;
        Ok(())
    }

    /// A copy with `operand` in `slot`, whatever that does to slots which share its bits.
    fn with_operand(&self, slot: Slot, operand: Operand) -> Result<Instruction, EncodeError> {
        let error = EncodeError::BadOperand(self.op(), slot, operand);
        let mut new = *self;
        let code = u32::from(operand.code(self.family));
        let words = &mut new.words;
        match self.place(slot).ok_or(error)? {
            Place::Code(bits) | Place::Vector(bits) => bits.set(words, code),
            Place::OtherParity(bits, _) => bits.set(words, code / 2),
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
        match (operand, new.literal_word()) {
            (Operand::Literal(literal), Some(word)) => new.words[word] = literal,
            (_, Some(word)) if !new.has_literal() => new.words[word] = 0,
            _ => {}
        }
        // Reading it back catches every operand that the place cannot hold.
        if new.stored_operand(slot) == Some(operand) { Ok(new) } else { Err(error) }
    }
}
