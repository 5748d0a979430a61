//! The tables of ops and of their encodings, and what can be asked of their rows.

use std::sync::OnceLock;

use hiptracer_model::AccessKind;
use hiptracer_target::InstructionSet;

use crate::{
    Action, Addressing, Arithmetic, AtomicOp, Class, Comparison, Conversion, Form, Format, MatrixProduct, MemoryOp,
    Number, Predicate, Property, Slot, Target, Type, Unit,
};

/// In an opcode column: the instruction set lacks the encoding.
const NO: u16 = u16::MAX;

// Further forms of a vector instruction.
const LONG: u16 = 1;
const SDWA: u16 = 1 << 1;
const DPP: u16 = 1 << 2;
const LONG_DPP: u16 = 1 << 3;
/// LLVM marks the plain form with `_e32`.
const SUFFIX: u16 = 1 << 4;
// The slots whose vector registers are halves, such as `v1.h`. Each is this far above its slot's number.
const HALF_DST: u16 = 1 << 5;
const HALF_0: u16 = HALF_DST << Slot::Src0 as u16;
const HALF_1: u16 = HALF_DST << Slot::Src1 as u16;
const HALF_2: u16 = HALF_DST << Slot::Src2 as u16;

/// What an op does, on every processor that has it.
struct Description {
    op: Op,
    name: &'static str,
    unit: Unit,
    class: Class,
    /// A bit for each [`Property`].
    properties: u32,
}

/// How an op is spelt and encoded in one or more instruction sets.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub op: Op,
    pub mnemonic: &'static str,
    pub format: Format,
    /// Indexed by instruction set.
    opcodes: [u16; Target::DESCRIBED.len()],
    /// Indexed by slot.
    types: [Option<Type>; Slot::ALL.len()],
    flags: u16,
}

const fn memory(addressing: Addressing, action: Action, bytes: u8, half: Option<u8>) -> Class {
    Class::Memory(MemoryOp { addressing, action, bytes, half })
}

const fn compare(predicate: Predicate, negated: bool, number: Number) -> Class {
    Class::Compare(Comparison { predicate, negated, number })
}

const fn matrix(size: u8, depth: u8, factors: [Number; 2], result: Number, sparse: bool) -> Class {
    Class::Matrix(MatrixProduct { size, depth, factors, result, sparse })
}

const fn convert(from: Number, to: Number, count: u8, scaled: bool, stochastic: bool) -> Class {
    Class::Convert(Conversion { from, to, count, scaled, stochastic })
}

/// Adds the unused slots that a row leaves out at its end.
const fn all_slots(given: &[Option<Type>]) -> [Option<Type>; Slot::ALL.len()] {
    let mut types = [None; Slot::ALL.len()];
    types.split_at_mut(given.len()).0.copy_from_slice(given);
    types
}

macro_rules! slot_type {
    (No) => {
        None
    };
    ($type:ident) => {
        Some(Type::$type)
    };
}

macro_rules! ops {
    ($($op:ident $name:literal $unit:ident {$class:expr} [$($property:ident)*])*) => {
        /// What an instruction does, whatever its processor, form and operands. Where RDNA renamed an instruction, the
        /// op has the older name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = $name] $op,)*
        }

        static DESCRIPTIONS: &[Description] = {
            use {Action::*, Addressing::*, AtomicOp::*, Class::*, Number::*, Predicate::*};
            &[$(Description {
                op: Op::$op,
                name: $name,
                unit: Unit::$unit,
                class: $class,
                properties: 0 $(| 1 << Property::$property as u32)*,
            },)*]
        };
    };
}

macro_rules! encodings {
    ($($op:ident $mnemonic:literal $format:ident [$($opcode:tt)*] ($($type:ident)*) [$($flag:ident)*])*) => {
        static ENCODINGS: &[Encoding] = &[$(Encoding {
            op: Op::$op,
            mnemonic: $mnemonic,
            format: Format::$format,
            opcodes: [$($opcode),*],
            types: all_slots(&[$(slot_type!($type)),*]),
            flags: 0 $(| $flag)*,
        },)*];
    };
}

macro_rules! arithmetic {
    ($($op:ident {$arithmetic:expr})*) => {
        impl Op {
            /// The arithmetic of a vector instruction, if it is of a kind that performance counters tell apart.
            pub fn arithmetic(self) -> Option<Arithmetic> {
                use {Arithmetic::*, Number::*};
                match self {
                    $(Op::$op => Some($arithmetic),)*
                    _ => None,
                }
            }
        }
    };
}

include!("generated/table.rs");

impl Op {
    /// Every op of `target`.
    pub fn all(target: Target) -> impl Iterator<Item = Op> {
        DESCRIPTIONS.iter().map(|row| row.op).filter(move |op| op.is_on(target))
    }

    /// Whether `target` has the op, alone or as one of a dual instruction's two.
    pub fn is_on(self, target: Target) -> bool {
        Index::of(target).is_some_and(|index| index.by_op[self as usize].iter().any(Option::is_some))
    }

    #[inline(always)]
    fn row(self) -> &'static Description {
        &DESCRIPTIONS[self as usize]
    }

    /// The assembler's oldest name for the op. It is only for printing: see [`class`](Self::class).
    pub fn mnemonic(self) -> &'static str {
        self.row().name
    }

    /// The kind of work that the instruction does.
    #[inline]
    pub fn class(self) -> Class {
        self.row().class
    }

    /// What runs the instruction.
    #[inline]
    pub fn unit(self) -> Unit {
        self.row().unit
    }

    /// Whether the instruction has `property`.
    #[inline]
    pub fn has(self, property: Property) -> bool {
        self.row().properties & 1 << property as u32 != 0
    }
}

impl Encoding {
    pub fn opcode(&self, set: InstructionSet) -> u16 {
        self.opcodes[set as usize]
    }

    #[inline(always)]
    pub fn slot_type(&self, slot: Slot) -> Option<Type> {
        self.types[slot as usize]
    }

    /// Whether there is such a form, given that the family has DPP8 or does not.
    pub fn has_form(&self, form: Form, has_dpp8: bool) -> bool {
        let has = |flag: u16| self.flags & flag != 0;
        match form {
            Form::Plain => self.format != Format::Vopd,
            Form::DualX | Form::DualY => self.format == Format::Vopd,
            Form::Long => has(LONG),
            Form::Sdwa => has(SDWA),
            Form::Dpp => has(DPP),
            Form::Dpp8 => has(DPP) && has_dpp8,
            Form::LongDpp | Form::LongDpp8 => has(LONG_DPP),
        }
    }

    pub fn prints_suffix(&self) -> bool {
        self.flags & SUFFIX != 0
    }

    /// Whether a vector register in `slot` is one half of a register.
    #[inline(always)]
    pub fn is_half(&self, slot: Slot) -> bool {
        self.flags & HALF_DST << slot as u16 != 0
    }
}

/// The encodings of one instruction set, for the decoder and for the encoder.
pub(crate) struct Index {
    /// By format and opcode. The long form of a shorter format is found under `Vop3`.
    by_opcode: [Vec<Option<&'static Encoding>>; Format::Scratch as usize + 1],
    /// By op: its own encoding, and its encoding in a dual instruction.
    by_op: Vec<[Option<&'static Encoding>; 2]>,
}

impl Index {
    /// Gives `None` for a target whose instructions are not described.
    #[inline]
    pub fn of(target: Target) -> Option<&'static Index> {
        static INDEXES: [OnceLock<Index>; Target::DESCRIBED.len()] = [const { OnceLock::new() }; _];
        let set: InstructionSet = target.instruction_set?;
        Some(INDEXES[set as usize].get_or_init(|| Index::new(set)))
    }

    fn new(set: InstructionSet) -> Index {
        let mut index = Index { by_opcode: Default::default(), by_op: vec![[None; 2]; DESCRIPTIONS.len()] };
        for encoding in ENCODINGS.iter().filter(|encoding| encoding.opcode(set) != NO) {
            let mut insert = |format: Format, opcode: u16| {
                let entries = &mut index.by_opcode[format as usize];
                entries.resize(entries.len().max(usize::from(opcode) + 1), None);
                entries[usize::from(opcode)] = Some(encoding);
            };
            let format: Format = encoding.format;
            insert(
                if matches!(format, Format::Mfma | Format::Wmma) { Format::Vop3p } else { format },
                encoding.opcode(set),
            );
            if encoding.flags & LONG != 0 {
                insert(Format::Vop3, format.long_opcode_base(set.family()) + encoding.opcode(set));
            }
            index.by_op[encoding.op as usize][usize::from(format == Format::Vopd)] = Some(encoding);
        }
        index
    }

    #[inline]
    pub fn decode(&self, format: Format, opcode: u32) -> Option<&'static Encoding> {
        *self.by_opcode[format as usize].get(opcode as usize)?
    }

    #[inline]
    pub fn encode(&self, op: Op, form: Form) -> Option<&'static Encoding> {
        self.by_op[op as usize][usize::from(matches!(form, Form::DualX | Form::DualY))]
    }
}
