//! The wait states around matrix and dot products. Most depend on how many passes the product takes.

use super::Need;
use crate::{Class, Effects, Feature, MatrixProduct, Number, Op, Registers, Slot, Unit};

/// The most wait states that anything needs after a matrix product.
pub(super) const REACH: u8 = 20;

const READ_AS_FACTOR: &str = "a matrix product, then another that multiplies its result";
const READ_AS_ADDEND: &str = "a matrix product, then another that adds to its result";
const READ: &str = "a matrix product, then a read of its result";
const OVERWRITTEN: &str = "a matrix product, then a write over its result";
const ADDEND_OVERWRITTEN: &str = "a matrix product, then a write over its addend";

/// The pipeline that computes a product. Without [`Feature::SplitMatrixPipelines`], singles go through `Xdl` too.
#[derive(Clone, Copy, PartialEq)]
enum Pipe {
    Xdl,
    Single,
    Double,
}

#[derive(Clone, Copy)]
struct Product {
    pipe: Pipe,
    passes: u8,
    /// The wait state that [`Feature::LateMatrixResults`] adds.
    delay: u8,
    result: Registers,
    addend: Registers,
}

impl Product {
    fn of(effects: &Effects) -> Option<Product> {
        let Class::Matrix(product @ MatrixProduct { size, depth, sparse, .. }) = effects.op().class() else {
            return None;
        };
        let instruction = &effects.instruction;
        let split: bool = instruction.target().has(Feature::SplitMatrixPipelines);
        let late: bool = instruction.target().has(Feature::LateMatrixResults);
        let has_bytes = |slot: Slot| instruction.factor(product, slot).is_some_and(|number| number.bits() == 8);
        let (pipe, passes): (Pipe, u8) = match product.factors[0] {
            Number::F64 => (Pipe::Double, if size == 4 { 4 } else { 8 << u8::from(late) }),
            Number::F32 if split => (Pipe::Single, size / 2),
            Number::Chosen if has_bytes(Slot::Src0) || has_bytes(Slot::Src1) => (Pipe::Xdl, size / 2),
            factor if split && (depth >= 8 || factor == Number::Xf32) => (Pipe::Xdl, size / 4),
            _ => (Pipe::Xdl, size / 2),
        };
        let delay: u8 = (late && pipe == Pipe::Xdl).into();
        let result: Registers = effects.named(Slot::Dst);
        let addend: Registers = if sparse { result } else { effects.named(Slot::Src2) };
        Some(Product { pipe, passes, delay, result, addend })
    }

    /// The wait states until the result is in its registers.
    fn latency(self) -> u8 {
        match (self.pipe, self.passes) {
            (Pipe::Single, _) | (Pipe::Double, 4) => self.passes + 2,
            (_, 2) => self.passes + 3,
            _ => self.passes + 3 + self.delay,
        }
    }
}

pub(super) fn rules(first: &Effects, second: &Effects, need: &mut Need) {
    let separate: bool = first.instruction.target().has(Feature::SeparateAccumulators);
    match Product::of(first) {
        Some(product) if separate => after_separate_product(product, second, need),
        Some(product) => match Product::of(second) {
            Some(next) => between_products(product, next, second, need),
            None => after_product(product, second, need),
        },
        None if first.unit == Unit::Vector => after_vector(first, second, separate, need),
        None => {}
    }
}

fn multiplies(product: &Effects, registers: Registers) -> bool {
    product.named(Slot::Src0).overlaps(registers) || product.named(Slot::Src1).overlaps(registers)
}

/// `separate` is [`Feature::SeparateAccumulators`].
fn after_vector(first: &Effects, second: &Effects, separate: bool, need: &mut Need) {
    let result: Registers = first.named(Slot::Dst).vector();
    let matrix: bool = second.unit == Unit::Matrix;
    let feeds: bool = matrix || separate && second.op() == Op::VAccvgprWriteB32;
    need.rule(feeds && first.writes_any(Registers::EXEC), 4, "a VALU write of EXEC, then a matrix instruction");
    if separate && first.op() == Op::VAccvgprWriteB32 {
        let states: u8 = if matrix && !multiplies(second, result) { 1 } else { 3 };
        return need.rule(second.reads_any(result), states, "v_accvgpr_write, then a read of that accumulator");
    }
    let dot: bool = !separate && first.op().class() == Class::DotProduct;
    let rule: &str = "a VALU write of a VGPR, then a matrix instruction that reads it";
    need.rule(feeds && !dot && second.reads_any(result), 2, rule);
    if dot && !matrix {
        // Only the addend of the same instruction is forwarded.
        let uses: bool = match second.op() == first.op() {
            true => multiplies(second, result),
            false => second.reads_any(result) || second.writes_any(result),
        };
        need.rule(uses, 3, "a dot product, then another use of its result");
    }
    let stores: bool = matches!(second.unit, Unit::Lds | Unit::VectorMemory) && second.reads_any(result);
    let rule: &str = "v_accvgpr_read, then a memory access that reads its result";
    need.rule(separate && first.op() == Op::VAccvgprReadB32 && stores, 2, rule);
}

/// The rules where accumulators have a file of their own.
fn after_separate_product(product: Product, second: &Effects, need: &mut Need) {
    let Product { passes, result, addend, .. } = product;
    if second.unit == Unit::Matrix {
        let next: Registers = second.named(Slot::Src2);
        need.rule(next != result && next.overlaps(result), 2, READ_AS_ADDEND);
        need.rule(multiplies(second, result), 4, READ_AS_FACTOR);
    } else {
        need.rule(second.reads_any(result), passes + 2, READ);
        need.rule(second.writes_any(result), passes - 1, OVERWRITTEN);
        need.rule(second.writes_any(addend), passes.saturating_sub(3), ADDEND_OVERWRITTEN);
    }
}

fn between_products(product: Product, next: Product, second: &Effects, need: &mut Need) {
    let split: bool = second.instruction.target().has(Feature::SplitMatrixPipelines);
    let Product { pipe, passes, result, .. } = product;
    need.rule(multiplies(second, result), product.latency(), READ_AS_FACTOR);
    let states: u8 = match (pipe, next.pipe) {
        (Pipe::Double | Pipe::Single, Pipe::Xdl) => 0,
        (Pipe::Double, Pipe::Double) if passes == 4 && next.passes == 4 => 4,
        _ if next.addend == result => 2 * u8::from(split && passes == 2),
        (Pipe::Double, _) => passes + u8::from(passes > 4),
        (Pipe::Xdl, _) => passes + u8::from(split || next.pipe == Pipe::Double) + product.delay,
        (Pipe::Single, _) => passes,
    };
    need.rule(next.addend.overlaps(result), states, READ_AS_ADDEND);
}

fn after_product(product: Product, second: &Effects, need: &mut Need) {
    let Product { pipe, passes, result, addend, .. } = product;
    // LLVM counts LDS as memory here. rocBLAS writes a 16x16 result to LDS after only the wait that the VALU needs.
    let is_soon_ready: bool = second.unit == Unit::Vector || second.unit == Unit::Lds && passes == 8;
    let stores_doubles: bool = pipe == Pipe::Double && !is_soon_ready;
    let read: u8 = if stores_doubles { passes.min(8) / 4 * 9 } else { product.latency() };
    need.rule(second.reads_any(result), read, READ);
    // The manuals ask this only of the VALU. LLVM also makes loads wait.
    if second.unit == Unit::Vector {
        need.rule(second.writes_any(result), product.latency(), OVERWRITTEN);
        need.rule(pipe == Pipe::Xdl && second.writes_any(addend), passes - 1, ADDEND_OVERWRITTEN);
    }
    let fused: bool = matches!(second.op(), Op::VFmaF64 | Op::VFmacF64);
    need.rule(pipe == Pipe::Double && fused, 2, "a matrix product of doubles, then v_fma_f64");
}
