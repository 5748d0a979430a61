//! Conversions to and from floats of under 16 bits, with their scales, and conversions that round at random.

use hiptracer_isa::{Conversion, Family, Field, Form, Instruction, Number, Slot, Type};

use super::integer::next_random;
use super::minifloat::{self, Minifloat};
use crate::Cause;
use crate::row::lanes;
use crate::step::{Lowering, UNSUPPORTED, Values};
use crate::wave::{Wave, mode};

/// The most registers that a source or a result has.
const MAX_WORDS: usize = 32;

/// A source, and the sign bits that `abs` clears and `neg` flips in each of its words.
struct Source {
    values: Values,
    clear: u32,
    flip: u32,
}

pub(crate) struct Convert {
    from: Minifloat,
    to: Minifloat,
    count: u32,
    /// The values alternate between these.
    sources: Vec<Source>,
    random: Option<Source>,
    scale: Option<Source>,
    dst: u16,
    /// The lowest bit of the values in the source, and of the results in the destination, whose other bits stay.
    from_bit: u32,
    to_bit: u32,
}

impl Source {
    fn new(lowering: &Lowering<'_>, index: usize) -> Result<Source, Cause> {
        let slot: Slot = Slot::SOURCES[index];
        let signs: u32 = match lowering.instruction.operand_type(slot) {
            Some(Type::F32) => 1 << 31,
            Some(Type::F16 | Type::Bf16 | Type::PkF16 | Type::PkBf16) => 1 << 31 | 1 << 15,
            _ => 0,
        };
        let bits = |field: fn(u8) -> Field| if lowering.instruction.flag(field(index as u8)) { signs } else { 0 };
        Ok(Source { values: lowering.values(slot)?, clear: bits(Field::Abs), flip: bits(Field::Neg) })
    }

    fn word(&self, wave: &Wave, index: u32, lane: usize) -> u32 {
        self.values.word(wave, index as usize, lane) & !self.clear ^ self.flip
    }

    /// The `width` bits from `first` on, in the low end of the result.
    fn bits(&self, wave: &Wave, first: u32, width: u32, lane: usize) -> u32 {
        let words = [first / 32, (first + width - 1) / 32].map(|index| u64::from(self.word(wave, index, lane)));
        ((words[1] << 32 | words[0]) >> (first % 32)) as u32
    }
}

/// Where the `bits` that the instruction reads begin in their register.
fn source_bit(instruction: &Instruction, bits: u32) -> u32 {
    let [first, second] = [0, 1].map(|index| instruction.get(Field::OpSel(index)));
    match (instruction.field(Field::Sel(0)), bits) {
        (Some(byte @ 0..4), _) => 8 * byte,
        (Some(word), _) => 16 * u32::from(word == 5),
        (None, 8) if instruction.family() == Family::Gfx9 => 8 * (2 * second + first),
        (None, 8) => 8 * (2 * first + second),
        (None, 16) => 16 * first,
        _ => 0,
    }
}

impl Convert {
    pub fn lower(lowering: &Lowering<'_>, conversion: Conversion) -> Result<Convert, Cause> {
        let instruction: &Instruction = lowering.instruction;
        if instruction.form().is_dpp() || instruction.flag(Field::Clamp) || instruction.flag(Field::Omod) {
            return Err(Cause::Unsupported("modifier on a conversion of small floats"));
        }
        let format = |number: Number| Minifloat::of(number, instruction.target()).ok_or(UNSUPPORTED);
        let (from, to) = (format(conversion.from)?, format(conversion.to)?);
        let count = u32::from(conversion.count);
        let source_count: usize = if conversion.from == Number::F32 && !conversion.stochastic { 2 } else { 1 };
        let scale_index: usize = source_count + usize::from(conversion.stochastic);
        let select =
            |index: u8| if instruction.form() == Form::Sdwa { 0 } else { instruction.get(Field::OpSel(index)) };
        Ok(Convert {
            from,
            to,
            count,
            sources: (0..source_count).map(|index| Source::new(lowering, index)).collect::<Result<_, _>>()?,
            random: conversion.stochastic.then(|| Source::new(lowering, 1)).transpose()?,
            scale: conversion.scaled.then(|| Source::new(lowering, scale_index)).transpose()?,
            dst: lowering.required_row(Slot::Dst)?,
            from_bit: source_bit(instruction, count * from.bits()),
            to_bit: match count * to.bits() {
                8 => 16 * select(3) + 8 * select(2),
                16 => 16 * select(3),
                _ => 0,
            },
        })
    }

    pub fn run(&self, wave: &mut Wave) {
        let saturates: bool = wave.mode & mode::FP16_OVERFLOW != 0 && self.to.bits() < 32;
        let [from_bits, to_bits] = [self.from.bits(), self.to.bits()];
        let source_count = self.sources.len() as u32;
        let result_words = (self.count * to_bits).div_ceil(32) as usize;
        for lane in lanes(wave.exec()) {
            let scale: f64 = self.scale.as_ref().map_or(1.0, |it| minifloat::scale(it.word(wave, 0, lane) >> 23));
            let factor: f64 = if to_bits < from_bits { 1.0 / scale } else { scale };
            let mut random: Option<u32> = self.random.as_ref().map(|it| it.word(wave, 0, lane));
            let mut words: [u32; MAX_WORDS + 1] = [0; _];
            words[0] = wave.row(self.dst)[lane];
            for index in 0..self.count {
                let first: u32 = self.from_bit + index / source_count * from_bits;
                let code: u32 = self.sources[(index % source_count) as usize].bits(wave, first, from_bits, lane);
                let result: u32 = self.to.encode(self.from.decode(code) * factor, random, saturates);
                insert(&mut words, self.to_bit + index * to_bits, to_bits, result);
                random = random.map(next_random);
            }
            (self.dst..).zip(&words[..result_words]).for_each(|(row, &word)| wave.row_mut(row)[lane] = word);
        }
    }
}

/// Replaces the `width` bits from `first` on. There must be a word after the one in which they begin.
pub(crate) fn insert(words: &mut [u32], first: u32, width: u32, value: u32) {
    let index = first as usize / 32;
    let field: u64 = ((1 << width) - 1) << (first % 32);
    let pair: u64 =
        crate::row::join(words[index], words[index + 1]) & !field | u64::from(value) << (first % 32) & field;
    words[index..index + 2].copy_from_slice(&[pair as u32, (pair >> 32) as u32]);
}
