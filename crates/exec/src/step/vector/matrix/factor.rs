//! Reads A or B out of its registers, into a plain table with a row for each position along the sum.

use std::array::from_fn;

use hiptracer_isa::{Feature, Field, Format, Instruction, Number, Slot};

use super::Accumulator;
use super::layout::Layout;
use crate::Cause;
use crate::row::{LANES, join};
use crate::step::vector::minifloat::{self, Minifloat};
use crate::step::vector::small_float::Half;
use crate::step::{Lowering, Values};
use crate::wave::Wave;

pub(super) struct Factor {
    row: u16,
    number: Number,
    /// The value of each code, if elements have at most 8 bits.
    small_values: Vec<f32>,
    /// For each of a lane's elements and then each group, its position along the sum.
    positions: Vec<Vec<usize>>,
    /// Whether the even elements, and the odd ones, are negated.
    negate: [bool; 2],
    /// The lane that each lane is taken from, unless that is itself.
    source_lanes: Option<[usize; LANES]>,
    /// The register, and the lowest bit in it, of the indices that place each pair of a sparse factor among four.
    indices: Option<(u16, usize)>,
    /// Likewise for the scale that each group has for 32 positions.
    scales: Option<(Values, u32)>,
}

fn small_values(instruction: &Instruction, number: Number, is_signed: bool) -> Vec<f32> {
    let bits = u32::from(number.bits());
    let value = |code: u32| match Minifloat::of(number, instruction.target()) {
        Some(format) => format.decode(code) as f32,
        None if is_signed => ((code << (32 - bits)) as i32 >> (32 - bits)) as f32,
        None => code as f32,
    };
    if bits <= 8 { (0..1 << bits).map(value).collect() } else { Vec::new() }
}

/// What the `blgp` field does to B's lanes.
fn permuted_lane(pattern: usize, lane: usize) -> usize {
    match pattern {
        1 | 2 => lane % 32 + 32 * (pattern - 1),
        3 => (lane + 16) % LANES,
        _ => lane % 16 + 16 * (pattern - 4),
    }
}

impl Factor {
    /// `index` is 0 for A and 1 for B.
    pub fn new(lowering: &Lowering<'_>, layout: &Layout, index: u8) -> Result<Factor, Cause> {
        let instruction: &Instruction = lowering.instruction;
        let slot: Slot = Slot::SOURCES[usize::from(index)];
        let number: Number = instruction.factor(layout.product, slot).ok_or(Cause::UnknownInstruction)?;
        let is_wmma: bool = instruction.format() == Format::Wmma;
        let is_integer: bool = layout.product.result == Number::I32;
        let [low, high] = [Field::Neg(index), Field::NegHi(index)].map(|field| instruction.flag(field));
        let pattern = instruction.get(Field::Blgp) as usize;
        let negates: bool =
            number == Number::F64 && instruction.target().has(Feature::MatrixNegation) && pattern >> index & 1 != 0;

        let registers = usize::from(lowering.width(slot));
        let elements: usize = 32 * registers / usize::from(number.bits());
        let is_sparse: bool = layout.product.sparse && index == 0;
        let dense_elements: usize = elements << usize::from(is_sparse);
        let groups: usize = usize::from(layout.product.depth) / dense_elements;
        let positions = |element: usize| {
            let first: usize = if is_sparse { element / 2 * 4 } else { element };
            (0..groups).map(|group| layout.position(group, first, dense_elements, registers)).collect()
        };
        let index_set: u32 = match instruction.get(Field::Cbsz) {
            _ if is_wmma => instruction.get(Field::OpSel(0)) + 2 * instruction.get(Field::OpSel(1)),
            0 => instruction.get(Field::Abid),
            _ => 0,
        };
        let indices = || Ok((lowering.required_row(Slot::Src2)?, index_set as usize * 2 * elements % 32));
        let scale_slot: Slot = [Slot::Src3, Slot::Src4][usize::from(index)];
        let scale_byte: u32 = instruction.get(Field::OpSel(index)) + 2 * instruction.get(Field::OpSelHi(index));
        let is_permuted: bool = index == 1 && pattern != 0 && super::has_broadcasts(layout.product);
        Ok(Factor {
            row: lowering.required_row(slot)?,
            number,
            small_values: small_values(instruction, number, !is_wmma || low),
            positions: (0..elements).map(positions).collect(),
            negate: if is_integer { [false; 2] } else { [low || negates, high || negates] },
            source_lanes: is_permuted.then(|| from_fn(|lane| permuted_lane(pattern, lane))),
            indices: is_sparse.then(indices).transpose()?,
            scales: lowering.has(scale_slot).then(|| Ok((lowering.values(scale_slot)?, 8 * scale_byte))).transpose()?,
        })
    }

    pub fn is_scaled(&self) -> bool {
        self.scales.is_some()
    }

    /// Every lane's value of one of its elements.
    #[inline(always)]
    fn element<T: Accumulator>(&self, wave: &Wave, element: usize) -> [T; LANES] {
        let bits = usize::from(self.number.bits());
        let first: usize = element * bits;
        let [low, high] = [first, first + bits - 1].map(|bit| wave.row(self.row + (bit / 32) as u16));
        let shift: usize = first % 32;
        let single = |bits: u32| T::from_single(f32::from_bits(bits));
        let mut values: [T; LANES] = match self.number {
            Number::F64 => from_fn(|lane| T::from_double(f64::from_bits(join(low[lane], high[lane])))),
            Number::F32 => from_fn(|lane| single(low[lane])),
            Number::Xf32 => from_fn(|lane| single(low[lane] & !0x1fff)),
            Number::F16 => from_fn(|lane| T::from_single(Half::from_bits((low[lane] >> shift) as u16).0)),
            Number::Bf16 => from_fn(|lane| single(low[lane] >> shift << 16)),
            _ => from_fn(|lane| {
                let code = (join(low[lane], high[lane]) >> shift) as usize & ((1 << bits) - 1);
                T::from_single(self.small_values[code])
            }),
        };
        if self.negate[element % 2] {
            values = values.map(|value| T::from_double(-value.to_double()));
        }
        self.source_lanes.as_ref().map_or(values, |sources| sources.map(|lane| values[lane % LANES]))
    }

    /// Gives the value for position `k` of line `l` at `k * lines + l`.
    #[inline(always)]
    pub fn read<T: Accumulator>(&self, wave: &Wave, layout: &Layout) -> Vec<T> {
        let lines: usize = layout.lines;
        let mut table: Vec<T> = vec![T::from_single(0.0); usize::from(layout.product.depth) * lines];
        for (element, positions) in self.positions.iter().enumerate() {
            let values: [T; LANES] = self.element(wave, element);
            for (group, (&position, values)) in positions.iter().zip(values.chunks(lines)).enumerate() {
                let Some((row, first_bit)) = self.indices else {
                    table[position * lines..][..lines].copy_from_slice(values);
                    continue;
                };
                for (line, (&value, indices)) in values.iter().zip(&wave.row(row)[group * lines..]).enumerate() {
                    table[(position + (indices >> (first_bit + 2 * element) & 3) as usize) * lines + line] = value;
                }
            }
        }
        if let Some((scales, shift)) = &self.scales {
            for (at, value) in table.iter_mut().enumerate() {
                let lane: usize = at / lines / 32 * lines + at % lines;
                *value = T::from_double(value.to_double() * minifloat::scale(scales.word(wave, 0, lane) >> shift));
            }
        }
        table
    }
}
