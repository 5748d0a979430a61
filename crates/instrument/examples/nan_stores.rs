//! A probe of one's own: it stops a kernel just before that stores a NaN, so that the runtime reports the place.
//!
//! ```sh
//! hipcc --genco --no-gpu-bundle-output --offload-arch=gfx90a kernels.hip -o kernels.elf
//! cargo run -p hiptracer-instrument --example nan_stores -- kernels.elf KERNEL checked.elf
//! ```
//!
//! `hipModuleLoad` loads the result in place of the original.

use std::error::Error;

use hiptracer_instrument::isa::Operand::{self, Int};
use hiptracer_instrument::isa::{Op, Slot};
use hiptracer_instrument::{Code, Label, Needs, Placement, Probe, Program, Refusal, Rewriter, Step, Uses};

/// Traps before a store of one dword if that is a NaN in any active lane.
pub struct NanStores;

impl Probe for NanStores {
    fn prepare(&mut self, _: &Program) -> Result<Needs, Refusal> {
        // A pair of scalar registers, for a mask of lanes. The rewriter sees to the wait states.
        Ok(Needs { scalars: 2, ..Needs::default() })
    }

    fn before(&mut self, index: usize, code: &mut Code<'_>) {
        const ABORT: u16 = 2;
        let Step { instruction, .. } = code.program().steps()[index];
        let is_store: bool = matches!(instruction.op(), Op::GlobalStoreDword | Op::FlatStoreDword);
        let Some(data @ Operand::Vector(_)) = instruction.operand(Slot::Src1).filter(|_| is_store) else { return };
        code.hold(Uses { scratch: 0b11, scc: true, ..Uses::default() }, |code| {
            let mask: Operand = code.scalar(0);
            let sound: Label = code.label();
            let data: Operand = code.original(data, mask);
            code.long(Op::VCmpUF32, &[mask, data, data]);
            code.on_masks(Op::SCmpEqU64, &[mask, Int(0)]);
            code.branch(Op::SCbranchScc1, sound);
            code.immediate(Op::STrap, &[], ABORT);
            code.bind(sound);
        });
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [input, kernel, output] = &arguments[..] else { return Err("usage: nan_stores INPUT KERNEL OUTPUT".into()) };
    let rewriter = Rewriter::new(std::fs::read(input)?.into())?;
    // With no base, the result stands alone, and a kernel that needs the original's data is refused.
    let placement = Placement { base: None, workgroup_size: 1024 };
    Ok(std::fs::write(output, rewriter.rewrite(kernel, placement, &mut NanStores)?.object)?)
}
