//! Operands: where they sit in an instruction, what they name, and how their bits are read.

use crate::Family;

/// Numbers of the scalar registers that have names, for [`Operand::Scalar`] and [`Operand::Special`].
///
/// A target's general registers come first, and on RDNA they also take the numbers of the first two pairs here.
pub mod register {
    /// The pair that holds the base of the wave's scratch.
    pub const FLAT_SCRATCH: u8 = 102;
    /// The pair that the hardware uses to replay faulting accesses.
    pub const XNACK_MASK: u8 = 104;
    /// The pair that holds the vector condition code.
    pub const VCC: u8 = 106;
    /// The first of the trap handler's sixteen registers.
    pub const TTMP: u8 = 108;
    /// M0. RDNA encodes it with the number of `NULL`, and `NULL` with this.
    pub const M0: u8 = 124;
    /// RDNA's register of any width that reads as zero and ignores writes.
    pub const NULL: u8 = 125;
    /// The pair that holds the mask of active lanes.
    pub const EXEC: u8 = 126;
    /// The LDS aperture's base. Its limit and the scratch aperture's base and limit follow.
    pub const SHARED_BASE: u8 = 235;
    /// The scratch aperture's limit.
    pub const PRIVATE_LIMIT: u8 = 238;
    /// The scalar condition code.
    pub const SCC: u8 = 253;
}

/// An operand's role.
///
/// | Format | `Src0` | `Src1` | `Src2` | `Src3` |
/// |---|---|---|---|---|
/// | SMEM | base or resource | offset | data | |
/// | DS | address | data | second data | |
/// | MUBUF | index and offset | data | resource | scalar offset |
/// | FLAT, GLOBAL, SCRATCH | address | data | scalar base | |
///
/// A scaled matrix product has the scales of its two factors in `Src3` and `Src4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// The result.
    Dst,
    /// The lane mask that a comparison or a carry writes.
    MaskDst,
    /// The first source.
    Src0,
    /// The second source.
    Src1,
    /// The third source.
    Src2,
    /// The fourth source.
    Src3,
    /// The fifth source.
    Src4,
}

impl Slot {
    /// Every slot.
    pub const ALL: [Slot; 7] = [Slot::Dst, Slot::MaskDst, Slot::Src0, Slot::Src1, Slot::Src2, Slot::Src3, Slot::Src4];
    /// The sources of an arithmetic instruction, in the order in which [`Field`](crate::Field)s count them.
    pub const SOURCES: [Slot; 3] = [Slot::Src0, Slot::Src1, Slot::Src2];
}

/// An operand's width, and its kind where constants or modifiers depend on that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A 16-bit integer.
    B16,
    /// A 16-bit float.
    F16,
    /// A bfloat16.
    Bf16,
    /// Two of those.
    PkBf16,
    /// Two 16-bit integers.
    PkB16,
    /// Two 16-bit floats.
    PkF16,
    /// One register.
    B32,
    /// A 32-bit float.
    F32,
    /// Two registers.
    B64,
    /// A 64-bit float.
    F64,
    /// Two 32-bit floats.
    PkF32,
    /// A bit for each of 64 lanes.
    Mask,
    /// A bit for each of 32 lanes.
    Mask32,
    /// Three registers.
    B96,
    /// Four registers.
    B128,
    /// Six registers.
    B192,
    /// Eight registers.
    B256,
    /// Sixteen registers.
    B512,
    /// Thirty-two registers.
    B1024,
}

impl Type {
    /// How many consecutive registers the operand covers.
    #[inline]
    pub fn registers(self) -> u32 {
        match self {
            Type::B16 | Type::F16 | Type::PkB16 | Type::PkF16 | Type::B32 | Type::F32 => 1,
            Type::Bf16 | Type::PkBf16 | Type::Mask32 => 1,
            Type::B64 | Type::F64 | Type::PkF32 | Type::Mask => 2,
            Type::B96 => 3,
            Type::B128 => 4,
            Type::B192 => 6,
            Type::B256 => 8,
            Type::B512 => 16,
            Type::B1024 => 32,
        }
    }

    /// Whether the operand is one float or a pair of them.
    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::PkF16 | Type::F32 | Type::PkF32 | Type::F64 | Type::Bf16 | Type::PkBf16)
    }

    /// Whether the operand has a bit for each lane.
    pub fn is_mask(self) -> bool {
        matches!(self, Type::Mask | Type::Mask32)
    }

    /// The type with half the registers, and at least one.
    pub(crate) fn halved(self) -> Type {
        match self {
            Type::B256 => Type::B128,
            Type::B128 => Type::B64,
            _ => Type::B32,
        }
    }
}

/// A register or a constant. An operand of several registers is named by its first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A scalar register below 128, general or named in [`register`].
    Scalar(u8),
    /// A vector register.
    Vector(u8),
    /// An accumulator register.
    Accumulator(u8),
    /// A read-only value of the hardware, such as [`register::SCC`].
    Special(u8),
    /// An inline integer from -16 to 64.
    Int(i8),
    /// An inline float, by its position in 0.5, -0.5, 1, -1, 2, -2, 4, -4, 1/(2π).
    Float(u8),
    /// The 32 bits that follow the instruction.
    Literal(u32),
}

/// The source code that stands for a literal.
pub(crate) const LITERAL: u16 = 255;

/// Each inline float's text, and its bits as a half, a single and a double.
pub(crate) const FLOATS: [(&str, u16, u32, u64); 9] = [
    ("0.5", 0x3800, 0x3f00_0000, 0x3fe0 << 48),
    ("-0.5", 0xb800, 0xbf00_0000, 0xbfe0 << 48),
    ("1.0", 0x3c00, 0x3f80_0000, 0x3ff0 << 48),
    ("-1.0", 0xbc00, 0xbf80_0000, 0xbff0 << 48),
    ("2.0", 0x4000, 0x4000_0000, 0x4000 << 48),
    ("-2.0", 0xc000, 0xc000_0000, 0xc000 << 48),
    ("4.0", 0x4400, 0x4080_0000, 0x4010 << 48),
    ("-4.0", 0xc400, 0xc080_0000, 0xc010 << 48),
    ("0.15915494", 0x3118, 0x3e22_f983, 0x3fc4_5f30_6dc9_c882),
];

impl Operand {
    /// The operand with the 9-bit source code `code`, unless that is reserved.
    #[inline(always)]
    pub(crate) fn from_code(code: u16, literal: Option<u32>, family: Family) -> Option<Operand> {
        Some(match code {
            124 | 125 if family != Family::Gfx9 => Operand::Scalar(code as u8 ^ 1),
            0..=124 | 126 | 127 => Operand::Scalar(code as u8),
            128..=192 => Operand::Int((code - 128) as i8),
            193..=208 => Operand::Int(-((code - 192) as i8)),
            235..=239 | 251..=254 => Operand::Special(code as u8),
            240..=248 => Operand::Float((code - 240) as u8),
            LITERAL => Operand::Literal(literal?),
            256.. => Operand::Vector(code as u8),
            _ => return None,
        })
    }

    /// The operand's source code, if it is in range. Accumulators have the codes of vector registers.
    pub(crate) fn code(self, family: Family) -> u16 {
        match self {
            Operand::Scalar(code @ (register::M0 | register::NULL)) if family != Family::Gfx9 => (code ^ 1).into(),
            Operand::Scalar(code) | Operand::Special(code) => code.into(),
            Operand::Vector(index) | Operand::Accumulator(index) => 256 + u16::from(index),
            Operand::Int(value @ 0..) => 128 + value as u16,
            Operand::Int(value) => 192 + u16::from(value.unsigned_abs()),
            Operand::Float(index) => 240 + u16::from(index),
            Operand::Literal(_) => LITERAL,
        }
    }

    /// The bits that a constant supplies to an operand of type `ty`; `None` for a register.
    ///
    /// A literal is the high half of a double, and is zero-extended for any other 64-bit type.
    pub fn constant(self, ty: Type) -> Option<u64> {
        let wide = matches!(ty, Type::B64 | Type::F64 | Type::Mask);
        Some(match self {
            Operand::Int(value) if wide => i64::from(value) as u64,
            Operand::Int(value) => u64::from(i32::from(value) as u32),
            Operand::Float(index) => {
                let &(_, half, single, double) = FLOATS.get(usize::from(index))?;
                match ty {
                    Type::F16 | Type::PkF16 => half.into(),
                    Type::Bf16 | Type::PkBf16 => (single >> 16).into(),
                    _ if wide => double,
                    _ => single.into(),
                }
            }
            Operand::Literal(bits) if ty == Type::F64 => u64::from(bits) << 32,
            Operand::Literal(bits) => bits.into(),
            _ => return None,
        })
    }
}
