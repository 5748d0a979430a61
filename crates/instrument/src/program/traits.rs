//! What each operation does to the state that it does not name.

use std::sync::OnceLock;

use hiptracer_isa::{Effects, Form, Format, Instruction, Op, Registers, Target, register};

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub reads_scc: bool,
    /// Set only where that is certain.
    pub writes_scc: bool,
    pub writes_exec: bool,
    pub branches: bool,
}

/// Indexed by operation.
pub(super) fn table(target: Target) -> &'static [Traits] {
    static TABLES: [OnceLock<Vec<Traits>>; Target::DESCRIBED.len()] =
        [const { OnceLock::new() }; Target::DESCRIBED.len()];
    TABLES[target.instruction_set.map_or(0, |set| set as usize)].get_or_init(|| {
        let mut table: Vec<Traits> = Vec::new();
        for instruction in Op::all(target).flat_map(|op| Instruction::new(target, op, Form::Plain)) {
            table.resize(instruction.op() as usize, Traits::default());
            table.push(of(instruction));
        }
        table
    })
}

fn of(instruction: Instruction) -> Traits {
    const SET_SCC: [&str; 29] = [
        "add", "addc", "addk", "sub", "subb", "min", "max", "and", "or", "xor", "andn1", "andn2", "orn1", "orn2",
        "nand", "nor", "xnor", "not", "lshl", "lshr", "ashr", "bfe", "abs", "bcnt0", "bcnt1", "cmp", "cmpk", "bitcmp0",
        "bitcmp1",
    ];
    let op: Op = instruction.op();
    let scalar: bool = matches!(op.format(), Format::Sop1 | Format::Sop2 | Format::Sopk | Format::Sopc);
    let verb: &str = op.mnemonic().split('_').nth(1).filter(|_| scalar).unwrap_or_default();
    let is_exec = |written: Registers| written.numbers().contains(&register::EXEC.into());
    Traits {
        reads_scc: matches!(verb, "addc" | "subb" | "cselect" | "cmov" | "cmovk")
            || matches!(op, Op::SCbranchScc0 | Op::SCbranchScc1),
        writes_scc: SET_SCC.contains(&verb),
        writes_exec: Effects::of(instruction).writes().into_iter().any(is_exec),
        branches: instruction.branch_target(0).is_some(),
    }
}
