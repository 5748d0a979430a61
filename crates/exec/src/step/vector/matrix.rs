//! Matrix fused multiply-add: `D = A * B + C` on one or more blocks of square results, spread over a whole wave.
//!
//! Lane `l` of A holds row `l % size` of block `l / size % blocks`, and of B that column. Further groups of lanes, and
//! a lane's further elements, hold successive positions along the sum. EXEC is ignored.

use hiptracer_isa::{Feature, Field, MatrixProduct, Number, Slot, Type};

use super::small_float::Half;
use crate::Cause;
use crate::row::{LANES, Row, join};
use crate::simd::Simd;
use crate::step::{Lowering, UNSUPPORTED};
use crate::wave::{ScalarSource, Wave};

/// The most elements of A or B that a lane holds.
const MAX_ELEMENTS: usize = 8;
/// The most registers that a result has.
const MAX_RESULT_ROWS: usize = 32;

enum Addend {
    Rows(u16),
    Constant(ScalarSource),
}

pub(crate) struct Matrix {
    element: Number,
    a: u16,
    b: u16,
    c: Addend,
    dst: u16,
    /// How many elements of A and of B each lane holds.
    elements: usize,
    /// How many lanes lie between one group along the sum and the next.
    group_lanes: usize,
    /// For each element of a lane's result, and for each lane: the lane of A's first group that holds its row.
    a_lanes: Vec<[u8; LANES]>,
    /// For each element and each lane likewise: the lane of B's first group that holds its column.
    b_lanes: Vec<[u8; LANES]>,
    /// The lane that each lane of B is taken from.
    b_swizzle: [u8; LANES],
    /// Whether A, B and C are negated.
    negate: [bool; 3],
}

/// The block and the row whose result is element `item` of `lane`. Its column is `lane % size`.
fn result_position(element: Number, size: usize, blocks: usize, item: usize, lane: usize) -> (usize, usize) {
    let group = lane / size;
    if element == Number::F64 && blocks > 1 {
        return (group % blocks, group / blocks);
    }
    // Rows come in runs. Consecutive runs lie in successive groups of lanes, then in successive registers, and when
    // one block's rows are used up the next block's begin.
    let run = if element == Number::F64 { 1 } else { 4 };
    let row = (item / run * (LANES / size) + group) * run + item % run;
    (row / size, row % size)
}

impl Matrix {
    pub fn lower(lowering: &Lowering<'_>, product: MatrixProduct) -> Result<Matrix, Cause> {
        use Number::*;
        let instruction = lowering.instruction;
        let element: Number = product.factors;
        if product.sparse || !matches!(element, I8 | F16 | Bf16 | Xf32 | F32 | F64) {
            return Err(UNSUPPORTED);
        }
        let size = usize::from(product.size);
        let double = element == F64;
        let items = usize::from(lowering.width(Slot::Dst)) / if double { 2 } else { 1 };
        let blocks = items * LANES / (size * size);

        let [cbsz, abid, blgp] = [Field::Cbsz, Field::Abid, Field::Blgp].map(|field| instruction.get(field) as usize);
        // Doubles have no broadcasts; some processors use one of the fields for signs instead.
        let signs = if double && instruction.target().has(Feature::MatrixNegation) { blgp } else { 0 };
        let (shared, blgp) = if double { (0, 0) } else { (((1 << cbsz) - 1) & (blocks - 1), blgp) };
        let table = |lane_of: &dyn Fn(usize, usize, usize) -> usize| {
            let lane_for = |item, lane| {
                let (block, row) = result_position(element, size, blocks, item, lane);
                lane_of(block, row, lane % size) as u8
            };
            (0..items).map(|item| std::array::from_fn(|lane| lane_for(item, lane))).collect()
        };
        Ok(Matrix {
            element,
            a: lowering.required_row(Slot::Src0)?,
            b: lowering.required_row(Slot::Src1)?,
            c: match lowering.row(Slot::Src2) {
                Some(row) => Addend::Rows(row),
                None => Addend::Constant(lowering.scalar_as(Slot::Src2, if double { Type::F64 } else { Type::F32 })?),
            },
            dst: lowering.required_row(Slot::Dst)?,
            elements: 4 * usize::from(lowering.width(Slot::Src0)) / usize::from(element.bytes()),
            group_lanes: size * blocks,
            a_lanes: table(&|block, row, _| (block & !shared | abid & shared) * size + row),
            b_lanes: table(&|block, _, column| block * size + column),
            b_swizzle: std::array::from_fn(|lane| match blgp {
                0 => lane,
                1 | 2 => lane % 32 + 32 * (blgp - 1),
                3 => (lane + 16) % LANES,
                _ => lane % 16 + 16 * (blgp - 4),
            } as u8),
            negate: [1, 2, 4].map(|bit| signs & bit != 0),
        })
    }

    pub fn run(&self, wave: &mut Wave, simd: Simd) {
        simd.run(
            self,
            wave,
            #[inline(always)]
            |matrix, wave| match matrix.element {
                Number::I8 => matrix.multiply::<i32>(wave),
                Number::F64 => matrix.multiply::<f64>(wave),
                _ => matrix.multiply::<f32>(wave),
            },
        );
    }

    /// Element `index` of `lane` in the source that starts at `row`, as the bits of the result's type.
    #[inline(always)]
    fn source(&self, wave: &Wave, row: u16, index: usize, lane: usize) -> u64 {
        let word = |word: usize| wave.row(row + word as u16)[lane];
        let short = || word(index / 2) >> (16 * (index % 2));
        match self.element {
            Number::I8 => (word(index / 4) >> (8 * (index % 4))) as i8 as u64,
            Number::F16 => Half::from_bits(short() as u16).0.to_bits().into(),
            Number::Bf16 => (short() << 16).into(),
            Number::Xf32 => (word(index) & !0x1fff).into(),
            Number::F64 => join(word(0), word(1)),
            _ => word(index).into(),
        }
    }

    #[inline(always)]
    fn multiply<T: Accumulator>(&self, wave: &mut Wave) {
        let signed = |bits: u64, operand: usize| T::from_bits(bits ^ u64::from(self.negate[operand]) << 63);
        let mut a = [[T::from_bits(0); LANES]; MAX_ELEMENTS];
        let mut b = [[T::from_bits(0); LANES]; MAX_ELEMENTS];
        for index in 0..self.elements {
            for lane in 0..LANES {
                a[index][lane] = signed(self.source(wave, self.a, index, lane), 0);
                b[index][lane] = signed(self.source(wave, self.b, index, self.b_swizzle[lane].into()), 1);
            }
        }
        // C may overlap D anywhere, so nothing is written until all is computed.
        let mut results: [Row; MAX_RESULT_ROWS] = Default::default();
        for (item, (a_lanes, b_lanes)) in self.a_lanes.iter().zip(&self.b_lanes).enumerate() {
            let first = item * T::WORDS;
            let mut sums: [T; LANES] = std::array::from_fn(|lane| match self.c {
                Addend::Rows(row) => {
                    let word = |word: usize| wave.row(row + (first + word) as u16)[lane];
                    signed(join(word(0), word(T::WORDS - 1)), 2)
                }
                Addend::Constant(constant) => signed(constant.read(wave), 2),
            });
            // Four neighbouring lanes share a row of A and have neighbouring columns of B.
            for (quad, sums) in sums.chunks_exact_mut(4).enumerate() {
                let row = usize::from(a_lanes[4 * quad]);
                let column = usize::from(b_lanes[4 * quad]);
                let mut quad_sums = [sums[0], sums[1], sums[2], sums[3]];
                for group in (0..LANES).step_by(self.group_lanes) {
                    for (a, b) in a.iter().zip(&b).take(self.elements) {
                        let a = a[group + row];
                        let b = &b[group + column..][..4];
                        (0..4).for_each(|index| quad_sums[index] = a.mul_add(b[index], quad_sums[index]));
                    }
                }
                sums.copy_from_slice(&quad_sums);
            }
            for word in 0..T::WORDS {
                results[first + word] = Row::from_fn(|lane| (sums[lane].to_bits() >> (32 * word)) as u32);
            }
        }
        for (row, result) in (self.dst..).zip(&results[..self.a_lanes.len() * T::WORDS]) {
            wave.row_mut(row).clone_from(result);
        }
    }
}

/// The type in which products are summed.
trait Accumulator: Copy {
    const WORDS: usize = size_of::<Self>() / 4;
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
    fn mul_add(self, b: Self, c: Self) -> Self;
}

macro_rules! impl_accumulator {
    ($($type:ty: $from:expr, $to:expr, $mul_add:expr;)*) => {$(
        impl Accumulator for $type {
            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }

            #[inline(always)]
            fn to_bits(self) -> u64 {
                $to(self)
            }

            #[inline(always)]
            fn mul_add(self, b: Self, c: Self) -> Self {
                $mul_add(self, b, c)
            }
        }
    )*};
}

impl_accumulator! {
    i32: |bits| bits as i32, |value| value as u64, |a: i32, b, c| a.wrapping_mul(b).wrapping_add(c);
    f32: |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into(), f32::mul_add;
    f64: f64::from_bits, f64::to_bits, f64::mul_add;
}
