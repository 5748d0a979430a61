//! The scalar unit: arithmetic, control and memory access that happen once for a whole wave.

mod alu;
mod control;
pub(super) mod float;
mod memory;

pub(crate) use alu::{SaveExec, ScalarAlu};
pub(crate) use control::{Condition, Control};
pub(crate) use float::ScalarFloat;
use hiptracer_isa::Class;
pub(crate) use memory::ScalarAccess;

use crate::Cause;
use crate::step::{Lowering, Step};

pub(crate) fn lower(lowering: &Lowering<'_>) -> Result<Step, Cause> {
    match control::lower(lowering)? {
        Some(step) => Ok(step),
        None if let Class::Memory(access) = lowering.instruction.op().class() => memory::lower(lowering, access),
        None => float::lower(lowering)?.map_or_else(|| alu::lower(lowering), Ok),
    }
}
