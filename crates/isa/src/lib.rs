//! AMDGPU instructions: tables that drive decoding, encoding and disassembly.
//!
//! One table gives each [`Op`] its [`Format`], its opcode and the [`Type`] in each operand [`Slot`] on each
//! [`Target`]. An [`Instruction`] is read and written through those slots and through [`Field`]s, so the decoder and the
//! encoder share one description of where every bit lies. It prints as LLVM's disassembler would.
//!
//! The other says what each op does: its [`Class`], and any [`Property`] that its operands do not show.
//! [`Effects`] lists the registers that an instruction uses, and [`Pipeline`] knows the wait states between instructions.
//!
//! Image, typed-buffer, export and interpolation instructions are not described: compute code does not use them.
//!
//! ```
//! use hiptracer_isa::{Instruction, Operand, Slot, Target};
//!
//! let mut add = Instruction::decode(Target::Gfx90a, &[0x01, 0x05, 0x00, 0x02])?;
//! assert_eq!(add.to_string(), "v_add_f32_e32 v0, v1, v2");
//! add.set_operand(Slot::Src0, Operand::Literal(0x40490fdb))?;
//! assert_eq!(add.to_string(), "v_add_f32_e32 v0, 0x40490fdb, v2");
//! assert_eq!(add.encode(), [0xff, 0x04, 0x00, 0x02, 0xdb, 0x0f, 0x49, 0x40]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod control;
mod decode;
mod defect;
mod effects;
mod field;
mod format;
mod hazard;
mod instruction;
mod operand;
mod place;
mod print;
mod semantics;
mod table;

pub use control::{DppControl, HardwareRegister, WaitCounts};
pub use decode::DecodeError;
pub use defect::Defect;
pub use effects::{Effects, Halves, Registers};
pub use field::Field;
pub use format::{Form, Format};
pub use hazard::{Hazard, Pipeline};
pub use hiptracer_target::{Family, Feature, Target};
pub use instruction::{EncodeError, Instruction, Isa, Words};
pub use operand::{Operand, Slot, Type, register};
pub use semantics::{
    Action, Addressing, Arithmetic, AtomicOp, Class, Comparison, Conversion, MatrixProduct, MemoryOp, Number,
    Predicate, Property, Unit,
};
pub use table::Op;
