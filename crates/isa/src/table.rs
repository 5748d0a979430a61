//! The instruction table and what can be asked of its rows.

use hiptracer_model::AccessKind;

use crate::{
    Action, Addressing, AtomicOp, Class, Comparison, Form, Format, MatrixProduct, MemoryOp, Number, Predicate,
    Property, Slot, Target, Type,
};

/// In an opcode column: the target lacks the instruction.
const NO: u16 = u16::MAX;

// Further forms of a VOP1, VOP2 or VOPC instruction.
const LONG: u8 = 1;
const SDWA: u8 = 2;
const DPP: u8 = 4;
/// LLVM marks the plain form with `_e32`.
const SUFFIX: u8 = 8;

struct Row {
    op: Op,
    mnemonic: &'static str,
    format: Format,
    /// Indexed by instruction set.
    opcodes: [u16; Target::DESCRIBED.len()],
    /// Indexed by slot; unused slots at the end are left out.
    types: &'static [Option<Type>],
    flags: u8,
    class: Class,
    /// A bit for each [`Property`].
    properties: u16,
}

const fn memory(addressing: Addressing, action: Action, bytes: u8, half: Option<u8>) -> Class {
    Class::Memory(MemoryOp { addressing, action, bytes, half })
}

const fn compare(predicate: Predicate, negated: bool, number: Number) -> Class {
    Class::Compare(Comparison { predicate, negated, number })
}

const fn matrix(size: u8, depth: u8, factors: Number, sparse: bool) -> Class {
    Class::Matrix(MatrixProduct { size, depth, factors, sparse })
}

macro_rules! slot_type {
    (No) => {
        None
    };
    ($type:ident) => {
        Some(Type::$type)
    };
}

macro_rules! instructions {
    ($(
        $op:ident $mnemonic:literal $format:ident [$($opcode:tt)*] ($($type:ident)*) [$($flag:ident)*]
        {$class:expr} [$($property:ident)*]
    )*) => {
        /// What an instruction does, whatever its form and operands.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = $mnemonic] $op,)*
        }

        static ROWS: &[Row] = {
            use {Action::*, Addressing::*, AtomicOp::*, Class::*, Number::*, Predicate::*};
            &[$(Row {
                op: Op::$op,
                mnemonic: $mnemonic,
                format: Format::$format,
                opcodes: [$($opcode),*],
                types: &[$(slot_type!($type)),*],
                flags: 0 $(| $flag)*,
                class: $class,
                properties: 0 $(| 1 << Property::$property as u16)*,
            },)*]
        };
    };
}

include!("generated/table.rs");

impl Op {
    /// Every instruction of `target`.
    pub fn all(target: Target) -> impl Iterator<Item = Op> {
        ROWS.iter().map(|row| row.op).filter(move |op| op.opcode(target).is_some())
    }

    #[inline(always)]
    fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// The assembler's name, without a suffix for the form. It is only for printing: see [`class`](Self::class).
    pub fn mnemonic(self) -> &'static str {
        self.row().mnemonic
    }

    /// The kind of work that the instruction does.
    #[inline]
    pub fn class(self) -> Class {
        self.row().class
    }

    /// Whether the instruction has `property`.
    #[inline]
    pub fn has(self, property: Property) -> bool {
        self.row().properties & 1 << property as u16 != 0
    }

    /// The format of the instruction's plain form.
    #[inline(always)]
    pub fn format(self) -> Format {
        self.row().format
    }

    /// The opcode of the plain form, or `None` if `target` lacks the instruction.
    pub fn opcode(self, target: Target) -> Option<u16> {
        Some(self.row().opcodes[target.instruction_set? as usize]).filter(|&opcode| opcode != NO)
    }

    /// What `slot` holds, if anything. An instruction's modifiers may narrow or drop an operand: see
    /// [`Instruction::operand_type`](crate::Instruction::operand_type).
    #[inline(always)]
    pub fn slot_type(self, slot: Slot) -> Option<Type> {
        self.row().types.get(slot as usize).copied().flatten()
    }

    /// Whether the instruction can be encoded in `form`.
    pub fn has_form(self, form: Form) -> bool {
        match form {
            Form::Plain => true,
            Form::Long => self.row().flags & LONG != 0,
            Form::Sdwa => self.row().flags & SDWA != 0,
            Form::Dpp => self.row().flags & DPP != 0,
        }
    }

    pub(crate) fn prints_suffix(self) -> bool {
        self.row().flags & SUFFIX != 0
    }
}
