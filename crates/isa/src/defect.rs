//! Choices of operands that have an encoding, but that a chip does not support and an assembler refuses.

use crate::{Class, Family, Feature, Instruction, Op, Operand, Property, Slot, Unit, register};

/// The source that reads LDS, and so needs no place on the constant bus.
const LDS_DIRECT: u8 = 254;

/// What is wrong with an instruction's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Defect {
    /// An operand starts at a register where it may not.
    #[error("an operand that starts at register {first}, not at a multiple of {alignment}")]
    Misaligned {
        /// The number of its first register.
        first: u8,
        /// What `first` must be a multiple of.
        alignment: u8,
    },
    /// Vector arithmetic reads more scalar registers or literals than the constant bus carries: one, or two on RDNA.
    #[error("a vector instruction with more than one scalar register or literal among its sources, or two on RDNA")]
    ConstantBus,
}

impl Instruction {
    /// What keeps a chip from running the instruction as it reads, if anything does.
    pub fn defect(&self) -> Option<Defect> {
        self.misalignment().or_else(|| self.overloads_constant_bus().then_some(Defect::ConstantBus))
    }

    fn misalignment(&self) -> Option<Defect> {
        // This one load may start its three registers anywhere.
        self.operands().filter(|_| self.op() != Op::DsReadB96TrB6).find_map(|(_, operand, ty)| {
            let (first, widest): (u8, u32) = match operand {
                Operand::Scalar(first) if first != register::NULL => (first, 4),
                Operand::Vector(first) | Operand::Accumulator(first) if self.target().has(Feature::AlignedVgprs) => {
                    (first, 2)
                }
                _ => return None,
            };
            // A GWS instruction has one register, yet is aligned as a pair is.
            let is_gws: bool = self.op().class() == Class::GlobalWaveSync;
            let alignment: u8 = if is_gws { widest } else { ty.registers().next_power_of_two().min(widest) } as u8;
            (first % alignment != 0).then_some(Defect::Misaligned { first, alignment })
        })
    }

    fn overloads_constant_bus(&self) -> bool {
        let on_bus = |&(slot, operand): &(Slot, Operand)| match operand {
            Operand::Scalar(register::M0) => (self.op(), slot) != (Op::VWritelaneB32, Slot::Src1),
            Operand::Scalar(register::NULL) => false,
            Operand::Special(code) => code != LDS_DIRECT,
            _ => matches!(operand, Operand::Scalar(_) | Operand::Literal(_)),
        };
        let named = Slot::SOURCES.into_iter().filter_map(|slot| Some((slot, self.operand(slot)?))).filter(on_bus);
        let implied: Option<Operand> = self.op().has(Property::ReadsVcc).then_some(Operand::Scalar(register::VCC));
        let values = named.map(|(_, operand)| operand).chain(implied);
        let is_first = |&(index, value): &(usize, Operand)| values.clone().take(index).all(|other| other != value);
        let is_wide_shift: bool = matches!(self.op(), Op::VLshlrevB64 | Op::VLshrrevB64 | Op::VAshrrevI64);
        let room: usize = if self.family() == Family::Gfx9 || is_wide_shift { 1 } else { 2 };
        self.op().unit() == Unit::Vector && values.clone().enumerate().filter(is_first).count() > room
    }
}
