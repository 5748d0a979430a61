//! How probes reach memory that the host uses at the same time.
//!
//! The cache bits and fences are those of the system scope in "Memory Model" of LLVM's AMDGPUUsage. Addresses come from
//! a buffer resource that adds each lane's number, so no vector register is needed for them. The driver's trap handler
//! saves a wave's registers through a resource of the same kind.

use hiptracer_isa::register::NULL;
use hiptracer_isa::{Family, Feature, Field, Form, Op, Operand, Slot};

use crate::Code;
use crate::recent::Key;

/// Where the stride lies in the second word of a resource.
pub(crate) const STRIDE_SHIFT: u32 = 16;
/// In its last word: `ADD_TID_ENABLE` with the plain selection of channels, and RDNA's choice to check only the index.
const ADDS_LANE: u32 = 0x0080_7fac;
const CHECKS_ONLY_INDEX: u32 = 1 << 28;

/// The system's scope, in gfx12's field and in the two bits that gfx942 calls `sc0` and `sc1`.
pub(super) const SYSTEM_SCOPE: u32 = 3;
const SYSTEM_BITS: [(Field, u32); 2] = [(Field::Glc, 1), (Field::Scc, 1)];

/// How an access is ordered.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// Not at all, until a later [`Code::release`].
    Plain,
    /// It is a relaxed atomic.
    Relaxed,
    /// It is a relaxed atomic update that gives the old value.
    Returning,
}

impl Code<'_> {
    /// The last two words of a resource that has no limit, and adds each lane's number to the index.
    pub(crate) fn resource_tail(&self) -> [u32; 2] {
        [u32::MAX, if self.family() == Family::Gfx9 { ADDS_LANE } else { ADDS_LANE | CHECKS_ONLY_INDEX }]
    }

    /// The cache bits of a buffer access. Those that are 0 may be ones that the family lacks.
    fn cache_bits(&self, op: Op, order: Order) -> [(Field, u32); 2] {
        let scoped: bool = self.program().target().has(Feature::ScopedCacheBits);
        let (glc, scc): (bool, bool) = match (op, order) {
            (_, Order::Plain) => (false, false),
            _ if self.family() == Family::Gfx12 => {
                return [(Field::Glc, (order == Order::Returning).into()), (Field::Scope, SYSTEM_SCOPE)];
            }
            (Op::BufferLoadDword, _) | (_, Order::Returning) => (true, scoped),
            (Op::BufferStoreDword, _) => (scoped, scoped),
            _ => (false, scoped),
        };
        [(Field::Glc, glc.into()), (Field::Scc, scc.into())]
    }

    /// Accesses `offset + more` through the resource at the start of the frame. `offset` is a register or 0.
    pub(crate) fn buffer(&mut self, op: Op, order: Order, data: Operand, offset: Operand, more: u32) {
        let key: Option<Key> = Key::new(op, &[data, offset], more << 2 | (order as u32 + 1));
        self.repeat(key, |code| {
            let mut fields: Vec<(Field, u32)> = vec![(Field::Offset, more)];
            fields.extend(code.cache_bits(op, order).into_iter().filter(|&(_, value)| value != 0));
            let takes_no_constant: bool = code.family() == Family::Gfx12 && offset == Operand::Int(0);
            let offset: Operand = if takes_no_constant { Operand::Scalar(NULL) } else { offset };
            let slot: Slot = if op == Op::BufferLoadDword { Slot::Dst } else { Slot::Src1 };
            let operands: [(Slot, Operand); 3] = [(slot, data), (Slot::Src2, code.scalar(0)), (Slot::Src3, offset)];
            code.make(op, Form::Plain, &fields, operands.into_iter())
        });
    }

    /// Makes all that the wave has written visible to the host before what it writes next.
    pub(crate) fn release(&mut self) {
        let target = self.program().target();
        if self.family() == Family::Gfx12 {
            self.build(Op::GlobalWb, &[(Field::Scope, SYSTEM_SCOPE)], &[]);
        } else if target.has(Feature::L2Writeback) {
            self.build(Op::BufferWbl2, if target.has(Feature::ScopedCacheBits) { &SYSTEM_BITS } else { &[] }, &[]);
        }
        self.wait_for_all();
    }

    /// Follows a load that has been waited for, and orders all later accesses after it.
    pub(crate) fn acquire(&mut self) {
        let target = self.program().target();
        let invalidations: &[Op] = match self.family() {
            Family::Gfx12 => return self.build(Op::GlobalInv, &[(Field::Scope, SYSTEM_SCOPE)], &[]),
            Family::Gfx11 => &[Op::BufferGl1Inv, Op::BufferGl0Inv],
            _ if target.has(Feature::ScopedCacheBits) => return self.build(Op::BufferInv, &SYSTEM_BITS, &[]),
            _ if target.has(Feature::L2Writeback) => &[Op::BufferInvl2, Op::BufferWbinvl1Vol],
            _ => &[Op::BufferWbinvl1Vol],
        };
        invalidations.iter().for_each(|&op| self.build(op, &[], &[]));
    }
}
