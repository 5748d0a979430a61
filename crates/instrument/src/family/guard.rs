//! The waits that RDNA's interlocks leave to software, for the instructions that are added to a kernel.
//!
//! The rules are those of LLVM's GCNHazardRecognizer and AMDGPUWaitSGPRHazards:
//!
//! | Where | Hazard | Answer |
//! |---|---|---|
//! | gfx11, 64 lanes | A scalar register that was a VALU's mask is written, and then read. | Any of the kernel's may have been one, so its readers wait. |
//! | gfx11, 64 lanes | A VALU reads results from both sides of a scalar write of EXEC. | Added code that writes EXEC ends with a wait for vector results. |
//! | gfx12 | A pair of scalar registers that a VALU has ever read is written, and then read. | Every such reader waits. |
//! | gfx12 | The compiler left those waits out for pairs that only a probe's VALU reads. | That probe ends with the `ds_nop`s that make the hardware forget its reads. |
//!
//! The other hazards end after some number of instructions, so added code only helps. No wait is owed at a branch or
//! at a label, so the rules need only be followed along straight code.

use hiptracer_isa::register::{EXEC, M0};
use hiptracer_isa::{Effects, Family, Format, Instruction, Isa, Op, Property, Registers, Unit, Words};

use super::family_of;
use crate::Code;

// The counters in the immediate of `s_waitcnt_depctr`, which waits for those that are 0.
const SA_SDST: u16 = 0x0001;
const VA_VCC: u16 = 0x0002;
const VA_SDST: u16 = 0x0e00;
const VA_VDST: u16 = 0xf000;
pub(super) const ALL_RESULTS: u16 = SA_SDST | VA_VCC | VA_SDST | VA_VDST;

/// A set of scalar registers has a bit for each. M0 and EXEC have none of these hazards.
const AFFECTED: u128 = (1 << M0) - 1;
const EVEN: u128 = u128::MAX / 3;
/// gfx12 forgets what vector instructions have read after one `ds_nop` for each so many lanes.
const LANES_PER_NOP: u32 = 8;

/// What the added instructions since the last branch or label have left to wait for.
pub(crate) struct Guard {
    family: Family,
    /// The registers whose writes must be waited for. There are none where the hardware has no such hazard.
    watched: u128,
    /// The registers that the kernel uses.
    kernel: u128,
    /// Whether the kernel's own writes may still be on their way.
    inherits: bool,
    /// The registers that scalar and vector instructions have written.
    by_scalars: u128,
    by_vectors: u128,
    wrote_exec: bool,
    /// Whether a vector instruction has read a pair that the kernel uses. Only leaving the added code clears this.
    read_kernel_pair: bool,
}

fn scalars(runs: &[Registers]) -> u128 {
    runs.iter().flat_map(|run| run.scalar().numbers()).fold(0, |set, number| set | 1_u128.unbounded_shl(number.into()))
}

impl Guard {
    /// `kernel` has a bit for each general scalar register that the kernel uses.
    pub fn new(isa: Isa, kernel: u128) -> Guard {
        let family: Family = family_of(isa.target);
        let kernel: u128 = (kernel | u128::MAX << isa.target.sgprs) & AFFECTED;
        let watched: u128 = match family {
            Family::Gfx11 if !isa.wave32 => kernel,
            Family::Gfx12 => AFFECTED,
            _ => 0,
        };
        Guard {
            family,
            watched,
            kernel,
            inherits: true,
            by_scalars: 0,
            by_vectors: 0,
            wrote_exec: false,
            read_kernel_pair: false,
        }
    }

    /// Follows the end of the wave, after which nothing is owed.
    pub fn restart(&mut self) {
        self.waited(ALL_RESULTS);
        self.read_kernel_pair = false;
    }

    #[inline(always)]
    pub fn is_needed(&self) -> bool {
        self.watched != 0
    }

    /// The counters that stand for all that added instructions have written.
    fn owed(&self) -> u16 {
        let counter = |is_owed: bool, bits: u16| if is_owed { bits } else { 0 };
        counter(self.by_scalars != 0, SA_SDST)
            | counter(self.by_vectors != 0, VA_SDST | VA_VCC)
            | counter(self.wrote_exec, VA_VDST)
    }

    /// The counters that an instruction must wait for.
    fn needed_by(&self, effects: &Effects) -> u16 {
        let op: Op = effects.instruction.op();
        let read: u128 = scalars(&effects.reads()) & self.watched;
        match effects.unit {
            // The call that wrote the return address lies elsewhere.
            _ if op == Op::SSetpcB64 => self.owed() | SA_SDST,
            _ if op.has(Property::RelativeJump) => self.owed(),
            Unit::ScalarMemory | Unit::VectorMemory | Unit::Lds => 0,
            _ if self.inherits && read & self.kernel != 0 => SA_SDST | VA_SDST | VA_VCC,
            Unit::Scalar if self.family == Family::Gfx12 && read & self.by_scalars == 0 => 0,
            _ if read & (self.by_scalars | self.by_vectors) != 0 => self.owed(),
            _ => 0,
        }
    }

    fn waited(&mut self, counters: u16) {
        let has = |bits: u16| counters & bits == bits;
        self.by_scalars = if has(SA_SDST) { 0 } else { self.by_scalars };
        self.by_vectors = if has(VA_SDST | VA_VCC) { 0 } else { self.by_vectors };
        self.wrote_exec &= !has(VA_VDST);
        self.inherits &= !has(SA_SDST | VA_SDST | VA_VCC);
    }

    fn issued(&mut self, effects: &Effects) {
        let written: u128 = scalars(&effects.writes());
        let is_gfx12: bool = self.family == Family::Gfx12;
        match effects.unit {
            // A routine waits for its return address itself.
            Unit::Scalar if effects.instruction.op() == Op::SCallB64 => {}
            Unit::Scalar => {
                self.by_scalars |= written & self.watched;
                self.wrote_exec |= !is_gfx12 && written >> EXEC != 0;
            }
            Unit::Vector | Unit::Matrix => {
                let pairs = |set: u128| (set | set >> 1) & EVEN;
                self.by_vectors |= written & self.watched;
                self.read_kernel_pair |= is_gfx12 && pairs(scalars(&effects.reads())) & pairs(self.kernel) != 0;
            }
            _ if is_gfx12 && matches!(effects.instruction.format(), Format::Smem | Format::Mubuf) => {
                self.waited(ALL_RESULTS);
            }
            _ => {}
        }
    }
}

impl Code<'_> {
    /// Adds what must come before the added instruction with this machine code.
    pub(crate) fn guard(&mut self, words: Words) {
        let bytes: [[u8; 4]; Instruction::MAX_WORDS] = words.map(u32::to_le_bytes);
        let Ok(instruction) = Instruction::decode(self.program().isa(), bytes.as_flattened()) else { return };
        let effects = Effects::of(instruction);
        if instruction.op() == Op::SSetpcB64 {
            self.leave();
        }
        self.wait_for_counters(self.guard.needed_by(&effects));
        self.guard.issued(&effects);
    }

    /// Adds what must come before a label.
    #[inline(always)]
    pub(crate) fn guard_label(&mut self) {
        if self.guard.is_needed() {
            self.wait_for_counters(self.guard.owed());
            self.guard.inherits = true;
        }
    }

    /// Adds what must come between added code and the kernel's.
    #[inline(always)]
    pub(crate) fn leave(&mut self) {
        self.guard_label();
        if std::mem::take(&mut self.guard.read_kernel_pair) {
            (0..self.program().isa().lanes() / LANES_PER_NOP).for_each(|_| self.op(Op::DsNop, &[]));
        }
    }

    fn wait_for_counters(&mut self, counters: u16) {
        if counters != 0 {
            self.immediate(Op::SWaitcntDepctr, &[], !counters);
            self.guard.waited(counters);
        }
    }
}
