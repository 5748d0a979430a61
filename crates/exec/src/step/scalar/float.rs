//! Floating-point arithmetic that happens once for a whole wave: the scalar unit's, and the `v_s_` transcendentals.

use hiptracer_isa::register::SCC;
use hiptracer_isa::{Class, Comparison, Feature, Field, Instruction, Op, Predicate, Property, Slot, Type};

use crate::Cause;
use crate::step::vector::Rounded;
use crate::step::vector::math::{flush, single};
use crate::step::vector::small_float::Half;
use crate::step::{Lowering, Step, UNSUPPORTED};
use crate::wave::{ScalarSource, Wave, mode};

enum Function {
    /// On singles, to which halves are widened. The last argument says whether signalling NaNs are passed on.
    Floats(fn(f32, f32, f32, bool) -> f32),
    Bits(fn(u32, u32) -> u32),
    Compare(Comparison),
}

pub(crate) struct ScalarFloat {
    function: Function,
    sources: [ScalarSource; 3],
    source_type: Type,
    result_type: Option<Type>,
    /// Whether the first source loses its sign, and whether it is then negated.
    signs: [bool; 2],
    signals: bool,
    rounded: Option<Rounded>,
    dst: u8,
}

fn function(op: Op) -> Option<Function> {
    use Function::*;
    use Op::*;
    Some(match op {
        _ if let Class::Compare(comparison) = op.class() => Compare(comparison),
        SAddF32 | SAddF16 => Floats(|a, b, _, _| a + b),
        SSubF32 | SSubF16 => Floats(|a, b, _, _| a - b),
        SMulF32 | SMulF16 => Floats(|a, b, _, _| a * b),
        SFmacF32 | SFmaakF32 | SFmamkF32 => Floats(|a, b, c, _| a.mul_add(b, c)),
        SFmacF16 => Floats(|a, b, c, _| Half::fma(Half(a), Half(b), Half(c)).0),
        SMinF32 | SMinF16 => Floats(|a, b, _, signals| single::min_with(a, b, signals)),
        SMaxF32 | SMaxF16 => Floats(|a, b, _, signals| single::max_with(a, b, signals)),
        SMinimumF32 | SMinimumF16 => Floats(|a, b, _, _| single::minimum(a, b)),
        SMaximumF32 | SMaximumF16 => Floats(|a, b, _, _| single::maximum(a, b)),
        SCeilF32 | SCeilF16 => Floats(|a, _, _, _| a.ceil()),
        SFloorF32 | SFloorF16 => Floats(|a, _, _, _| a.floor()),
        STruncF32 | STruncF16 => Floats(|a, _, _, _| a.trunc()),
        SRndneF32 | SRndneF16 => Floats(|a, _, _, _| a.round_ties_even()),
        SCvtF16F32 | SCvtF32F16 => Floats(|a, _, _, _| single::max(a, a)),
        VSExpF32 | VSExpF16 => Floats(|a, _, _, _| flush(a.exp2())),
        VSLogF32 | VSLogF16 => Floats(|a, _, _, _| flush(a).log2()),
        VSRcpF32 | VSRcpF16 => Floats(|a, _, _, _| flush(1.0 / flush(a))),
        VSRsqF32 | VSRsqF16 => Floats(|a, _, _, _| (1.0 / f64::from(flush(a)).sqrt()) as f32),
        VSSqrtF32 | VSSqrtF16 => Floats(|a, _, _, _| flush(a).sqrt()),
        SCvtF32I32 => Bits(|a, _| (a as i32 as f32).to_bits()),
        SCvtF32U32 => Bits(|a, _| (a as f32).to_bits()),
        SCvtI32F32 => Bits(|a, _| f32::from_bits(a) as i32 as u32),
        SCvtU32F32 => Bits(|a, _| f32::from_bits(a) as u32),
        SCvtHiF32F16 => Bits(|a, _| Half::from_bits((a >> 16) as u16).0.to_bits()),
        SCvtPkRtzF16F32 => Bits(|a, b| {
            let [low, high] = [a, b].map(|bits| u32::from(Half(f32::from_bits(bits)).to_bits_towards_zero()));
            high << 16 | low
        }),
        _ => return None,
    })
}

/// Returns `None` for an instruction of another kind.
pub(crate) fn lower(lowering: &Lowering<'_>) -> Result<Option<Step>, Cause> {
    let instruction: &Instruction = lowering.instruction;
    let op: Op = instruction.op();
    let Some(function) = function(op) else { return Ok(None) };
    if instruction.flag(Field::Clamp) || instruction.flag(Field::Omod) {
        return Err(Cause::Unsupported("output modifier on a scalar result"));
    }
    let third: Slot = if op.has(Property::Accumulates) { Slot::Dst } else { Slot::Src2 };
    Ok(Some(Step::ScalarFloat(Box::new(ScalarFloat {
        function,
        sources: [lowering.scalar(Slot::Src0)?, lowering.scalar(Slot::Src1)?, lowering.scalar(third)?],
        source_type: instruction.operand_type(Slot::Src0).ok_or(UNSUPPORTED)?,
        result_type: instruction.operand_type(Slot::Dst),
        signs: [Field::Abs(0), Field::Neg(0)].map(|field| instruction.flag(field)),
        signals: !instruction.target().has(Feature::FixedFloatModes),
        rounded: Rounded::of(instruction),
        dst: if lowering.has(Slot::Dst) { lowering.scalar_register(Slot::Dst)? } else { SCC },
    }))))
}

fn holds(predicate: Predicate, a: f32, b: f32) -> bool {
    use std::cmp::Ordering::*;
    a.partial_cmp(&b).is_some_and(|order| match predicate {
        Predicate::Less => order == Less,
        Predicate::LessOrEqual => order != Greater,
        Predicate::Equal => order == Equal,
        Predicate::GreaterOrEqual => order != Less,
        Predicate::Greater => order == Greater,
        Predicate::LessOrGreater => order != Equal,
        Predicate::Ordered => true,
        Predicate::Never | Predicate::InClass => false,
    })
}

/// Replaces a denormal of type `ty` with zero, unless MODE has one of the bits `keep` for that type.
fn flushed(bits: u32, ty: Type, modes: u32, keep: u32) -> u32 {
    match ty {
        Type::F32 if modes & mode::DENORMALS_32 & keep == 0 && bits & 0x7f80_0000 == 0 => bits & 1 << 31,
        Type::F16 if modes & mode::DENORMALS_16_64 & keep == 0 && bits & 0x7c00 == 0 => bits & 1 << 15,
        _ => bits,
    }
}

impl ScalarFloat {
    pub fn run(&self, wave: &mut Wave) {
        let bits: [u32; 3] =
            self.sources.map(|it| flushed(it.read(wave) as u32, self.source_type, wave.mode, mode::KEEP_SOURCES));
        let widen = |bits: u32| {
            if self.source_type == Type::F16 { Half::from_bits(bits as u16).0 } else { f32::from_bits(bits) }
        };
        let [first, b, c] = bits.map(widen);
        let size: f32 = if self.signs[0] { first.abs() } else { first };
        let a: f32 = if self.signs[1] { -size } else { size };
        let result: u32 = match self.function {
            _ if let Some(rounded) = self.rounded.filter(|it| it.applies(wave)) => rounded.scalar(bits, wave.mode),
            Function::Floats(function) if self.result_type == Some(Type::F16) => {
                Half(function(a, b, c, self.signals)).to_bits().into()
            }
            Function::Floats(function) => function(a, b, c, self.signals).to_bits(),
            Function::Bits(function) => function(bits[0], bits[1]),
            Function::Compare(test) => (holds(test.predicate, a, b) != test.negated).into(),
        };
        let result: u32 = self.result_type.map_or(result, |ty| flushed(result, ty, wave.mode, mode::KEEP_RESULTS));
        wave.set_scalar(self.dst, result);
    }
}
