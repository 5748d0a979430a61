//! Where the elements of a matrix product lie among a wave's lanes and registers.
//!
//! A *line* is a row of A or a column of B, in one of the blocks. Lane `l` holds part of line `l % lines`, and the
//! lanes with the same `l / lines` are a *group*, which holds the same positions along the sum for every line.

use hiptracer_isa::{Family, Feature, Instruction, MatrixProduct, Number, Slot};

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub product: MatrixProduct,
    family: Family,
    pub lanes: usize,
    pub lines: usize,
    /// How many elements of D each lane has.
    pub items: usize,
    /// How many of those share a register.
    pub items_in_register: usize,
}

impl Layout {
    pub fn new(instruction: &Instruction, product: MatrixProduct) -> Layout {
        let lanes = instruction.isa().lanes() as usize;
        let size = usize::from(product.size);
        let registers = instruction.operand_type(Slot::Dst).map_or(0, |ty| ty.registers() as usize);
        let is_replicated: bool = instruction.target().has(Feature::ReplicatedMatrixFactors);
        let items_in_register: usize = if product.result.bits() == 16 && !is_replicated { 2 } else { 1 };
        let items: usize = registers * items_in_register / if product.result == Number::F64 { 2 } else { 1 };
        let lines: usize = if is_replicated { lanes } else { items * lanes / size };
        Layout { product, family: instruction.family(), lanes, lines, items, items_in_register }
    }

    pub fn blocks(&self) -> usize {
        self.lines / usize::from(self.product.size)
    }

    /// The position along the sum of a lane's `element`, of which the lane has `elements` that fill `registers`. A sparse
    /// factor counts its elements as if it were dense.
    pub fn position(&self, group: usize, element: usize, elements: usize, registers: usize) -> usize {
        let depth = usize::from(self.product.depth);
        match self.family {
            // The upper half of a wave of 64 takes over the later half of what each lower lane has in a wave of 32.
            Family::Gfx12 => group % 2 * depth / 2 + group / 2 * depth / 4 + element,
            // Eight registers are two operands of four, each for half of the sum.
            Family::Gfx9 if registers == 8 => {
                element / (elements / 2) * depth / 2 + group * elements / 2 + element % (elements / 2)
            }
            _ => group * elements + element,
        }
    }

    /// The block and the row whose result is element `item` of `lane`. Its column is `lane % size`.
    pub fn result(&self, item: usize, lane: usize) -> (usize, usize) {
        let size = usize::from(self.product.size);
        let group: usize = lane / size;
        let is_double: bool = self.product.result == Number::F64;
        match self.family {
            // Each group multiplies its own copy of the factors, which stands in the place of a block.
            Family::Gfx11 => (group, item * self.blocks() + group),
            Family::Gfx12 => (0, 8 * (group % 2) + 4 * (group / 2) + item),
            Family::Gfx9 if is_double && self.blocks() > 1 => (group % self.blocks(), group / self.blocks()),
            // Rows come in runs. Consecutive runs lie in successive groups of lanes, then in successive registers, and
            // when one block's rows are used up the next block's begin.
            Family::Gfx9 => {
                let run: usize = if is_double { 1 } else { 4 };
                let row: usize = (item / run * (self.lanes / size) + group) * run + item % run;
                (row / size, row % size)
            }
        }
    }
}
