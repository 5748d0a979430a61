//! How probes reach memory that the host uses at the same time.
//!
//! The cache bits and fences are those of the system scope in "Memory Model" of LLVM's AMDGPUUsage. Addresses come from
//! a buffer resource that adds each lane's number, so no vector register is needed for them. The driver's trap handler
//! saves a wave's registers through a resource of the same kind.

use hiptracer_isa::{Feature, Field, Form, Op, Operand, Slot};

use crate::Code;
use crate::recent::Key;

/// The last two words of such a resource: no limit, and `ADD_TID_ENABLE` with the plain selection of channels.
pub(super) const RESOURCE_TAIL: [u32; 2] = [u32::MAX, 0x0080_7fac];
/// Where the stride lies in its second word.
pub(super) const STRIDE_SHIFT: u32 = 16;

/// How an access is ordered.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    /// Not at all, until a later [`release`].
    Plain,
    /// It is a relaxed atomic.
    Relaxed,
    /// It is a relaxed atomic update that gives the old value.
    Returning,
}

/// Accesses `offset + more` through the resource at the start of the frame.
pub(super) fn buffer(code: &mut Code<'_>, op: Op, order: Order, data: Operand, offset: Operand, more: u32) {
    // With scopes, the two bits are sc0 and sc1.
    let scoped: bool = code.program().target().has(Feature::ScopedCacheBits);
    let (glc, scc): (bool, bool) = match (op, order) {
        (_, Order::Plain) => (false, false),
        (Op::BufferLoadDword, _) | (_, Order::Returning) => (true, scoped),
        (Op::BufferStoreDword, _) => (scoped, scoped),
        _ => (false, scoped),
    };
    let fields: [(Field, u32); 3] = [(Field::Offset, more), (Field::Glc, glc.into()), (Field::Scc, scc.into())];
    let slot: Slot = if op == Op::BufferLoadDword { Slot::Dst } else { Slot::Src1 };
    let operands: [(Slot, Operand); 3] = [(slot, data), (Slot::Src2, code.scalar(0)), (Slot::Src3, offset)];
    let key: Option<Key> = Key::new(op, &[data, offset], more << 2 | (order as u32 + 1));
    code.repeat(key, |code| code.make(op, Form::Plain, &fields, operands.into_iter()));
}

const SYSTEM: [(Field, u32); 2] = [(Field::Glc, 1), (Field::Scc, 1)];

/// Makes all that the wave has written visible to the host before what it writes next.
pub(super) fn release(code: &mut Code<'_>) {
    let target = code.program().target();
    if target.has(Feature::L2Writeback) {
        code.build(Op::BufferWbl2, if target.has(Feature::ScopedCacheBits) { &SYSTEM } else { &[] }, &[]);
    }
    code.wait_for_all();
}

/// Follows a load that has been waited for, and orders all later accesses after it.
pub(super) fn acquire(code: &mut Code<'_>) {
    let target = code.program().target();
    if target.has(Feature::ScopedCacheBits) {
        return code.build(Op::BufferInv, &SYSTEM, &[]);
    }
    if target.has(Feature::L2Writeback) {
        code.build(Op::BufferInvl2, &[], &[]);
    }
    code.build(Op::BufferWbinvl1Vol, &[], &[]);
}
