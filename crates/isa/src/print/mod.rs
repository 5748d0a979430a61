//! Disassembly, spelt as LLVM spells it so that the two can be compared and `llvm-mc` can read ours.

mod immediate;
mod modifiers;

use std::fmt::{self, Formatter};

use crate::operand::FLOATS;
use crate::place::Place;
use crate::{Family, Field, Form, Format, Instruction, Op, Operand, Slot, Type, register};

const NULL: Option<Operand> = Some(Operand::Scalar(register::NULL));

/// Writes operands, with a space before the first and a comma before the others.
struct List<'a, 'f> {
    f: &'a mut Formatter<'f>,
    started: bool,
}

impl<'f> List<'_, 'f> {
    fn next(&mut self) -> Result<&mut Formatter<'f>, fmt::Error> {
        self.f.write_str(if self.started { ", " } else { " " })?;
        self.started = true;
        Ok(self.f)
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_operation(f)?;
        self.partner().map_or(Ok(()), |second| write!(f, " :: {second}"))
    }
}

impl Instruction {
    fn write_operation(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use Slot::*;
        f.write_str(self.mnemonic())?;
        f.write_str(match self.form() {
            Form::Plain if self.encoding().prints_suffix() => "_e32",
            Form::Plain | Form::DualX | Form::DualY => "",
            Form::Long => "_e64",
            Form::Sdwa => "_sdwa",
            // LLVM's comparisons have no suffix in this form.
            Form::Dpp | Form::Dpp8 if self.format() == Format::Vopc => "",
            Form::Dpp | Form::Dpp8 => "_dpp",
            Form::LongDpp | Form::LongDpp8 => "_e64_dpp",
        })?;
        let mut list = List { f, started: false };
        let data = |source| if self.slot_type(source).is_some() { source } else { Dst };
        let slots: &[Slot] = match self.format() {
            Format::Smem => &[data(Src2), Src0],
            Format::Mubuf => &[data(Src1), Src0, Src2, Src3],
            Format::Vopd if self.op() == Op::VCndmaskB32 => &[Dst, Src0, Src1],
            _ => &Slot::ALL,
        };
        let immediate_first = matches!(self.op(), Op::SSetregB32 | Op::SSetregImm32B32);
        if immediate_first {
            immediate::write(self, &mut list)?;
        }
        for &slot in slots.iter().filter(|&&slot| self.slot_type(slot).is_some()) {
            match self.operand(slot).zip(self.operand_type(slot)) {
                Some((operand, ty)) => self.write_modified(list.next()?, slot, operand, ty)?,
                None if slot == Dst => {}
                None => list.next()?.write_str("off")?,
            }
        }
        if self.format() == Format::Smem {
            self.write_scalar_offsets(&mut list)?;
        } else if !immediate_first {
            immediate::write(self, &mut list)?;
        }
        modifiers::write(self, f)
    }

    /// Writes the immediate offset of a scalar access, its offset in a register, or both.
    fn write_scalar_offsets(&self, list: &mut List<'_, '_>) -> fmt::Result {
        let Some(register) = self.slot_type(Slot::Src1).and_then(|_| self.stored_operand(Slot::Src1).or(NULL)) else {
            return Ok(());
        };
        if let Some(length) = self.field(Field::Immediate) {
            write_signed_hex(list.next()?, self.offset())?;
            self.write_operand(list.next()?, register, Type::B32)?;
            return write!(list.next()?, "{length}");
        }
        let shows_offset: bool = match self.family() {
            Family::Gfx9 => self.flag(Field::OffsetIsImmediate),
            Family::Gfx11 => self.offset() != 0,
            Family::Gfx12 => true,
        };
        let shows_register: bool = !shows_offset || self.operand(Slot::Src1).is_some();
        let f: &mut Formatter<'_> = list.next()?;
        if shows_register {
            self.write_operand(f, register, Type::B32)?;
            f.write_str(if shows_offset { " offset:" } else { "" })?;
        }
        if shows_offset { write_signed_hex(f, self.offset()) } else { Ok(()) }
    }

    /// Writes an operand with the modifiers that are spelt around it.
    fn write_modified(&self, f: &mut Formatter<'_>, slot: Slot, operand: Operand, ty: Type) -> fmt::Result {
        let index = Slot::SOURCES.iter().position(|&source| source == slot).map(|index| index as u8);
        let flag = |field: fn(u8) -> Field| index.is_some_and(|index| self.flag(field(index)));
        let (neg, abs) = match self.format() {
            Format::Vop3p if self.is_mix() => (flag(Field::Neg), flag(Field::NegHi)),
            Format::Vop3p | Format::Wmma => (false, false),
            _ if self.truth_table().is_some() => (false, false),
            _ => (flag(Field::Neg), flag(Field::Abs)),
        };
        let (before, after) = match (neg, abs) {
            _ if flag(Field::Sext) || neg && !ty.is_float() => ("sext(", ")"),
            (true, true) => ("-|", "|"),
            (false, true) => ("|", "|"),
            (true, false) if operand.constant(ty).is_some() => ("neg(", ")"),
            (true, false) => ("-", ""),
            (false, false) => ("", ""),
        };
        f.write_str(before)?;
        match operand {
            Operand::Literal(bits) if self.literal_is_mandatory(slot) => write!(f, "{bits:#x}")?,
            _ => self.write_operand(f, operand, ty)?,
        }
        // LLVM names every half on gfx11. On gfx12 it has no text for the high half in a short format.
        let is_high: bool = self.flag(Field::OpSel(index.unwrap_or(3)));
        let names_half: bool = self.family() == Family::Gfx11 || is_high && self.format() != Format::Vop3;
        if names_half && self.encoding().is_half(slot) && matches!(operand, Operand::Vector(_)) {
            f.write_str(if is_high { ".h" } else { ".l" })?;
        }
        f.write_str(after)
    }

    fn literal_is_mandatory(&self, slot: Slot) -> bool {
        matches!(self.place(slot), Some(Place::Literal)) && self.format() != Format::Sopk
    }

    fn write_operand(&self, f: &mut Formatter<'_>, operand: Operand, ty: Type) -> fmt::Result {
        match operand {
            Operand::Scalar(code) if code < self.target().sgprs => write_range(f, "s", code, ty.registers()),
            _ => write_operand(f, operand, ty),
        }
    }
}

fn write_signed_hex(f: &mut Formatter<'_>, value: i32) -> fmt::Result {
    write!(f, "{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
}

fn write_range(f: &mut Formatter<'_>, prefix: &str, first: u8, count: u32) -> fmt::Result {
    match count {
        1 => write!(f, "{prefix}{first}"),
        _ => write!(f, "{prefix}[{first}:{}]", u32::from(first) + count - 1),
    }
}

/// Writes a scalar register that has a name.
fn write_scalar(f: &mut Formatter<'_>, code: u8, count: u32) -> fmt::Result {
    let pair = match code & !1 {
        register::FLAT_SCRATCH => "flat_scratch",
        register::XNACK_MASK => "xnack_mask",
        register::VCC => "vcc",
        register::EXEC => "exec",
        register::M0 => return f.write_str(if code == register::NULL { "null" } else { "m0" }),
        _ => return write_range(f, "ttmp", code - register::TTMP, count),
    };
    write!(f, "{pair}{}", if count > 1 { "" } else { ["_lo", "_hi"][usize::from(code & 1)] })
}

fn write_operand(f: &mut Formatter<'_>, operand: Operand, ty: Type) -> fmt::Result {
    match operand {
        Operand::Scalar(code) => write_scalar(f, code, ty.registers()),
        Operand::Vector(index) => write_range(f, "v", index, ty.registers()),
        Operand::Accumulator(index) => write_range(f, "a", index, ty.registers()),
        Operand::Special(code) => f.write_str(match code {
            235 => "src_shared_base",
            236 => "src_shared_limit",
            237 => "src_private_base",
            238 => "src_private_limit",
            239 => "src_pops_exiting_wave_id",
            251 => "src_vccz",
            252 => "src_execz",
            253 => "src_scc",
            _ => "src_lds_direct",
        }),
        Operand::Int(value) => write!(f, "{value}"),
        Operand::Float(8) if matches!(ty, Type::B64 | Type::F64) => f.write_str("0.15915494309189532"),
        Operand::Float(index) => f.write_str(FLOATS[usize::from(index)].0),
        // A literal that could have been inline, as the high half of a relocated offset often is, prints as if it were.
        Operand::Literal(bits) => match FLOATS.iter().find(|float| float.2 == bits) {
            _ if ty.registers() > 1 => write!(f, "{bits:#x}"),
            _ if (-16..=64).contains(&(bits as i32)) => write!(f, "{}", bits as i32),
            Some(float) => f.write_str(float.0),
            None if matches!(ty, Type::B16 | Type::F16 | Type::Bf16) => write!(f, "{:#x}", bits as u16),
            None => write!(f, "{bits:#x}"),
        },
    }
}
