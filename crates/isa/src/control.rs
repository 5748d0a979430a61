//! Immediates that have a structure of their own.

/// The immediate of `s_waitcnt`: how many operations of each kind may still be outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitCounts {
    /// Vector memory operations.
    pub vm: u8,
    /// Exports and GDS writes.
    pub exp: u8,
    /// LDS, GDS, scalar memory and message operations.
    pub lgkm: u8,
}

impl WaitCounts {
    /// The greatest counts, which wait for nothing.
    pub const NONE: WaitCounts = WaitCounts { vm: 63, exp: 7, lgkm: 15 };

    /// Unpacks an immediate.
    pub fn from_bits(bits: u16) -> WaitCounts {
        WaitCounts { vm: (bits & 15 | bits >> 14 << 4) as u8, exp: (bits >> 4 & 7) as u8, lgkm: (bits >> 8 & 15) as u8 }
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
    /// This lane of the row.
    RowNewBcast(u8),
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
        }
    }
}
