//! Immediates that have a structure of their own.

use crate::{Family, Field, Instruction, Op};

/// How many operations of each kind may still be outstanding after a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitCounts {
    /// Vector memory operations. Where stores have a counter of their own, only those that return data.
    pub vm: u8,
    /// Exports and GDS writes.
    pub exp: u8,
    /// LDS and GDS operations.
    pub lds: u8,
    /// Scalar memory operations and messages. Before gfx12 they share the counter of LDS.
    pub scalar: u8,
}

impl WaitCounts {
    /// The counts that wait for everything.
    pub const ALL: WaitCounts = WaitCounts { vm: 0, exp: 0, lds: 0, scalar: 0 };

    /// The greatest counts, which wait for nothing.
    pub fn none(family: Family) -> WaitCounts {
        WaitCounts::from_bits(u16::MAX, family)
    }

    /// Unpacks the immediate of `s_waitcnt`.
    pub fn from_bits(bits: u16, family: Family) -> WaitCounts {
        let (vm, exp, lgkm): (u16, u16, u16) = match family {
            Family::Gfx9 => (bits & 15 | bits >> 14 << 4, bits >> 4 & 7, bits >> 8 & 15),
            Family::Gfx11 | Family::Gfx12 => (bits >> 10, bits & 7, bits >> 4 & 63),
        };
        WaitCounts { vm: vm as u8, exp: exp as u8, lds: lgkm as u8, scalar: lgkm as u8 }
    }
}

impl Instruction {
    /// What the instruction waits for, if it waits for any loads.
    pub fn waits(&self) -> Option<WaitCounts> {
        let immediate = self.field(Field::Immediate)? as u16;
        let none: WaitCounts = WaitCounts::none(self.family());
        let count = immediate as u8 & 63;
        Some(match self.op() {
            Op::SWaitIdle => WaitCounts::ALL,
            // gfx12 ignores the counts of the older instruction.
            Op::SWaitcnt if self.family() == Family::Gfx12 => WaitCounts::ALL,
            Op::SWaitcnt => WaitCounts::from_bits(immediate, self.family()),
            Op::SWaitcntVmcnt | Op::SWaitLoadcnt => WaitCounts { vm: count, ..none },
            Op::SWaitcntLgkmcnt => WaitCounts { lds: count, scalar: count, ..none },
            Op::SWaitDscnt | Op::SWaitStorecntDscnt => WaitCounts { lds: count, ..none },
            Op::SWaitLoadcntDscnt => WaitCounts { vm: (immediate >> 8) as u8 & 63, lds: count, ..none },
            Op::SWaitKmcnt => WaitCounts { scalar: count & 31, ..none },
            _ => return None,
        })
    }
}

/// The immediate of `s_getreg_b32` and `s_setreg_b32`: a run of bits in a hardware register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HardwareRegister {
    /// Which register.
    pub id: u8,
    /// The lowest bit.
    pub offset: u8,
    /// The number of bits, from 1 to 32.
    pub width: u8,
}

impl HardwareRegister {
    /// Floating-point and indexing modes.
    pub const MODE: u8 = 1;
    /// Exception flags.
    pub const TRAPSTS: u8 = 3;
    /// Where the wave runs.
    pub const HW_ID: u8 = 4;
    /// The top 16 bits of the scratch aperture, and above them those of the LDS aperture.
    pub const SH_MEM_BASES: u8 = 15;
    /// Which die of a gfx942 the wave runs on.
    pub const XCC_ID: u8 = 20;
    /// On RDNA, the two halves of the base of the wave's scratch.
    pub const SCRATCH_BASE: [u8; 2] = [20, 21];
    /// On RDNA, the two registers that say where the wave runs.
    pub const HW_IDS: [u8; 2] = [23, 24];
    /// On RDNA, the shader's clock. Only gfx12 has the second half.
    pub const SHADER_CYCLES: [u8; 2] = [29, 30];

    /// Unpacks an immediate.
    pub fn from_bits(bits: u16) -> HardwareRegister {
        HardwareRegister { id: (bits & 63) as u8, offset: (bits >> 6 & 31) as u8, width: (bits >> 11) as u8 + 1 }
    }
}

/// The lane from which a DPP instruction takes its first source. A row is sixteen lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DppControl {
    /// Within each four lanes, by two bits for each.
    QuadPerm(u8),
    /// This many lanes higher in the row.
    RowShl(u8),
    /// This many lanes lower in the row.
    RowShr(u8),
    /// This many lanes lower, wrapping around in the row.
    RowRor(u8),
    /// The next lane of the wave.
    WaveShl,
    /// The next lane, wrapping around.
    WaveRol,
    /// The previous lane of the wave.
    WaveShr,
    /// The previous lane, wrapping around.
    WaveRor,
    /// The row reversed.
    RowMirror,
    /// Each half of the row reversed.
    RowHalfMirror,
    /// The last lane of the previous row.
    RowBcast15,
    /// Lane 31, for the upper half of the wave.
    RowBcast31,
    /// This lane of the row, which RDNA calls `row_share`.
    RowNewBcast(u8),
    /// The lane of the row whose number differs in these bits.
    RowXmask(u8),
}

impl DppControl {
    /// Unpacks [`Field::DppControl`](crate::Field::DppControl), unless the value is reserved.
    pub fn from_bits(bits: u32) -> Option<DppControl> {
        let count = (bits & 15) as u8;
        Some(match bits {
            0..=0xff => DppControl::QuadPerm(bits as u8),
            0x101..=0x10f => DppControl::RowShl(count),
            0x111..=0x11f => DppControl::RowShr(count),
            0x121..=0x12f => DppControl::RowRor(count),
            0x130 => DppControl::WaveShl,
            0x134 => DppControl::WaveRol,
            0x138 => DppControl::WaveShr,
            0x13c => DppControl::WaveRor,
            0x140 => DppControl::RowMirror,
            0x141 => DppControl::RowHalfMirror,
            0x142 => DppControl::RowBcast15,
            0x143 => DppControl::RowBcast31,
            0x150..=0x15f => DppControl::RowNewBcast(count),
            0x160..=0x16f => DppControl::RowXmask(count),
            _ => return None,
        })
    }

    /// The lane that `lane` reads, or `None` if it has no source.
    pub fn source_lane(self, lane: u8) -> Option<u8> {
        let row = lane & 48;
        let column = lane & 15;
        match self {
            DppControl::QuadPerm(picks) => Some(lane & 60 | picks >> (2 * (lane & 3)) & 3),
            DppControl::RowShl(count) => (column + count < 16).then(|| lane + count),
            DppControl::RowShr(count) => (column >= count).then(|| lane - count),
            DppControl::RowRor(count) => Some(row | column.wrapping_sub(count) & 15),
            DppControl::WaveShl => (lane < 63).then(|| lane + 1),
            DppControl::WaveRol => Some((lane + 1) & 63),
            DppControl::WaveShr => lane.checked_sub(1),
            DppControl::WaveRor => Some(lane.wrapping_sub(1) & 63),
            DppControl::RowMirror => Some(lane ^ 15),
            DppControl::RowHalfMirror => Some(lane ^ 7),
            DppControl::RowBcast15 => row.checked_sub(1),
            DppControl::RowBcast31 => (lane >= 32).then_some(31),
            DppControl::RowNewBcast(source) => Some(row | source),
            DppControl::RowXmask(bits) => Some(lane ^ bits),
        }
    }
}
