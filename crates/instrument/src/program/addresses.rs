//! The addresses that code works out from `s_getpc_b64`, found by running the few instructions after it.

use hiptracer_isa::{Effects, Instruction, Op, Operand, Property, Slot, Type};

use super::Text;

/// How many instructions are followed.
const REACH: usize = 48;

/// What came of one `s_getpc_b64`.
#[derive(Default)]
pub(super) struct Derived {
    /// The address of code or of data.
    pub address: Option<u64>,
    /// The jump or call that takes that address, and whether the way there is straight.
    pub jump: Option<(u64, bool)>,
}

struct Values([Option<u32>; 256]);

impl Values {
    fn read(&self, instruction: &Instruction, slot: Slot) -> Option<u32> {
        match instruction.operand(slot)? {
            Operand::Scalar(register) => self.0[usize::from(register)],
            constant => constant.constant(Type::B32).map(|value| value as u32),
        }
    }

    fn pair(&self, first: usize) -> Option<u64> {
        Some(u64::from(self.0[first]?) | u64::from(self.0[first + 1]?) << 32)
    }
}

/// Follows the `s_getpc_b64` at `pc`, which writes the pair from `first`. It knows the forms of LLVM and of Tensile.
pub(super) fn follow(text: &Text<'_>, mut pc: u64, first: u8) -> Derived {
    let first: usize = first.into();
    let mut values = Values([None; 256]);
    let mut derived = Derived::default();
    let mut scc: Option<bool> = None;
    let mut straight: bool = true;
    pc += 4;
    (values.0[first], values.0[first + 1]) = (Some(pc as u32), Some((pc >> 32) as u32));
    for _ in 0..REACH {
        let Some(instruction) = text.decode(pc) else { break };
        let op: Op = instruction.op();
        let here: u64 = pc;
        pc += instruction.size() as u64;
        if matches!(op, Op::SSetpcB64 | Op::SSwappcB64) {
            let takes_it: bool = instruction.operand(Slot::Src0) == Some(Operand::Scalar(first as u8));
            derived.jump = (takes_it && derived.address.is_some()).then_some((here, straight));
            break;
        }
        if let Some(target) = instruction.branch_target(here) {
            let (Op::SCbranchScc0 | Op::SCbranchScc1, Some(scc)) = (op, scc) else { break };
            (pc, straight) = (if scc == (op == Op::SCbranchScc1) { target } else { pc }, false);
            continue;
        }
        // gfx12 gives 48 bits, so code extends their sign. That changes no address of a code object.
        let high = Some(Operand::Scalar(first as u8 + 1));
        if op == Op::SSextI32I16 && instruction.operand(Slot::Dst) == high && instruction.operand(Slot::Src0) == high {
            continue;
        }
        let a = values.read(&instruction, Slot::Src0);
        let b = values.read(&instruction, Slot::Src1);
        let (result, carry): (Option<u32>, Option<bool>) = match (op, a, b, scc) {
            (Op::SAddU32, Some(a), Some(b), _) => Some(a.carrying_add(b, false)).unzip(),
            (Op::SAddcU32, Some(a), Some(b), Some(carry)) => Some(a.carrying_add(b, carry)).unzip(),
            (Op::SSubU32, Some(a), Some(b), _) => Some(a.borrowing_sub(b, false)).unzip(),
            (Op::SSubbU32, Some(a), Some(b), Some(borrow)) => Some(a.borrowing_sub(b, borrow)).unzip(),
            (Op::SAddI32, Some(a), Some(b), _) => (Some(a.wrapping_add(b)), None),
            (Op::SAbsI32, Some(a), ..) => (Some((a as i32).unsigned_abs()), None),
            (Op::SCmpGeI32, Some(a), Some(b), _) => (None, Some(a as i32 >= b as i32)),
            (Op::SEndpgm, ..) => break,
            _ => (None, None),
        };
        scc = if op.has(Property::WritesScc) { carry } else { scc };
        for written in Effects::of(instruction).writes().into_iter().flat_map(|run| run.scalar().numbers()) {
            let written: usize = written.into();
            values.0[written] = result;
            if written == first || written == first + 1 {
                match values.pair(first) {
                    Some(address) if derived.address.is_none() => {
                        derived.address = (written != first).then_some(address);
                    }
                    _ => return derived,
                }
            }
        }
    }
    derived
}
