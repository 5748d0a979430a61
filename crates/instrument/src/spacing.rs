//! Wait states for a probe that does not keep its own.

use hiptracer_isa::{Effects, Instruction, Op, Pipeline, Unit};

use crate::{Code, Label, Refusal};

/// Runs `add`, and spaces out what it added. The way in, each branch and the way out get all the wait states that an
/// instruction before them could need, and the straight parts those that they do need. On RDNA, each instruction
/// waits for the results of all before it.
pub(crate) fn spaced(code: &mut Code<'_>, add: impl FnOnce(&mut Code<'_>)) {
    let assembler = &code.assembler;
    let start: usize = assembler.words.len();
    let labels: usize = code.program().steps().len();
    let branches: usize = assembler.branches.len();
    add(code);
    if code.assembler.words.len() == start {
        return;
    }
    let bytes: Vec<u8> = code.assembler.words.drain(start..).flat_map(u32::to_le_bytes).collect();
    let aims: Vec<(usize, Label)> = code.assembler.branches.split_off(branches);
    // The kernel's own labels come first, and none of them lies within the piece.
    let is_inside = |at: usize| (start..=start + bytes.len() / 4).contains(&at);
    let bound: Vec<(usize, usize)> =
        code.assembler.labels.iter().copied().enumerate().skip(labels).filter(|&(_, at)| is_inside(at)).collect();
    let rebind = |code: &mut Code<'_>, offset: usize| {
        bound.iter().filter(|&&(_, at)| at == start + offset / 4).for_each(|&(label, _)| code.bind(Label(label)));
    };
    code.settle();
    code.separate();
    let mut pipeline = Pipeline::default();
    let mut offset: usize = 0;
    while offset < bytes.len() {
        let Ok(instruction) = Instruction::decode(code.program().isa(), &bytes[offset..]) else {
            return code.fail(Refusal::Probe("it adds bytes that are no instruction".into()));
        };
        rebind(code, offset);
        let effects = Effects::of(instruction);
        if effects.unit == Unit::Matrix {
            return code
                .fail(Refusal::Probe("it multiplies matrices and leaves the wait states to the rewriter".into()));
        }
        let aim: Option<Label> = aims.iter().find(|&&(at, _)| at == start + offset / 4).map(|&(_, label)| label);
        let leaves: bool = aim.is_some() || instruction.op() == Op::SSetpcB64;
        if leaves || code.has_interlocks() || pipeline.clone().issue(0, &effects).is_err() {
            code.separate();
            pipeline = Pipeline::default();
        }
        let _ = pipeline.issue(0, &effects);
        code.emit(&instruction);
        aim.into_iter().for_each(|label| code.assembler.aim(label));
        offset += instruction.size();
    }
    rebind(code, offset);
    code.separate();
}
