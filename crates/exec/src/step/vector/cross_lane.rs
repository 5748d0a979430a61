//! Instructions that move values between lanes, or between a lane and a scalar register.

use hiptracer_isa::{Op, Slot};

use crate::Cause;
use crate::row::{LANES, Row, first_lane, lanes};
use crate::simd::Simd;
use crate::step::{Lowering, Step};
use crate::wave::{ScalarSource, Wave};

pub(crate) enum CrossLane {
    /// Reads the given lane, or else the first active one.
    Read {
        dst: u8,
        source: u16,
        lane: Option<ScalarSource>,
    },
    Write {
        dst: u16,
        value: ScalarSource,
        lane: ScalarSource,
    },
    Swap(u16, u16),
    /// Each lane reads the lane that its byte address names.
    Pull {
        dst: u16,
        data: u16,
        addresses: u16,
        offset: u32,
    },
    /// Each lane writes to the lane that its byte address names.
    Push {
        dst: u16,
        data: u16,
        addresses: u16,
        offset: u32,
    },
    Swizzle {
        dst: u16,
        data: u16,
        source_lanes: Box<[u8; LANES]>,
    },
}

/// The lane that `lane` reads under a `ds_swizzle_b32` pattern.
fn swizzled(pattern: u32, lane: u32) -> u32 {
    if pattern & 0x8000 != 0 {
        lane & !3 | pattern >> (2 * (lane & 3)) & 3
    } else {
        lane & 32 | (lane & pattern | pattern >> 5) & 31 ^ pattern >> 10 & 31
    }
}

/// Inactive lanes supply zero.
#[inline(always)]
fn pull(
    wave: &mut Wave,
    result: &mut Box<Row>,
    dst: u16,
    data: u16,
    simd: Simd,
    source_lane: impl Fn(&Wave, usize) -> usize,
) {
    let exec = wave.exec();
    let mut values = wave.row(data).clone();
    values.set_lanes(!exec, |_| 0);
    **result = Row::from_fn(|lane| values[source_lane(wave, lane) % LANES]);
    wave.commit(dst, result, exec, simd);
}

impl CrossLane {
    pub fn lower(lowering: &Lowering<'_>) -> Result<Step, Cause> {
        use Slot::*;
        let row = |slot| lowering.required_row(slot);
        let offset = lowering.instruction.offset() as u32;
        Ok(Step::CrossLane(match lowering.instruction.op() {
            Op::VReadlaneB32 | Op::VReadfirstlaneB32 => CrossLane::Read {
                dst: lowering.scalar_register(Dst)?,
                source: row(Src0)?,
                lane: lowering.has(Src1).then(|| lowering.scalar(Src1)).transpose()?,
            },
            Op::VWritelaneB32 => {
                CrossLane::Write { dst: row(Dst)?, value: lowering.scalar(Src0)?, lane: lowering.scalar(Src1)? }
            }
            Op::VSwapB32 => CrossLane::Swap(row(Dst)?, row(Src0)?),
            Op::DsBpermuteB32 => CrossLane::Pull { dst: row(Dst)?, data: row(Src1)?, addresses: row(Src0)?, offset },
            Op::DsPermuteB32 => CrossLane::Push { dst: row(Dst)?, data: row(Src1)?, addresses: row(Src0)?, offset },
            _ if offset >= 0xc000 => return Err(Cause::Unsupported("rotating or FFT swizzle")),
            _ => {
                let source_lanes = Box::new(std::array::from_fn(|lane| swizzled(offset, lane as u32) as u8));
                CrossLane::Swizzle { dst: row(Dst)?, data: row(Src0)?, source_lanes }
            }
        }))
    }

    pub fn run(&self, wave: &mut Wave, result: &mut Box<Row>, simd: Simd) {
        simd.run(
            wave,
            result,
            #[inline(always)]
            |wave, result| self.exchange(wave, result, simd),
        );
    }

    #[inline(always)]
    fn exchange(&self, wave: &mut Wave, result: &mut Box<Row>, simd: Simd) {
        let addressed = |wave: &Wave, addresses, offset, lane: usize| {
            let address: u32 = wave.row(addresses)[lane];
            address.wrapping_add(offset) as usize / 4 % LANES
        };
        match *self {
            CrossLane::Read { dst, source, lane } => {
                let lane = lane.map_or(first_lane(wave.exec()), |lane| lane.read(wave) as usize % LANES);
                wave.set_scalar(dst, wave.row(source)[lane]);
            }
            CrossLane::Write { dst, value, lane } => {
                let value = value.read(wave) as u32;
                let lane = lane.read(wave) as usize % LANES;
                wave.row_mut(dst)[lane] = value;
            }
            CrossLane::Swap(first, second) => {
                let exec = wave.exec();
                let saved = wave.row(first).clone();
                **result = wave.row(second).clone();
                wave.commit(first, result, exec, simd);
                **result = saved;
                wave.commit(second, result, exec, simd);
            }
            CrossLane::Pull { dst, data, addresses, offset } => {
                pull(wave, result, dst, data, simd, |wave, lane| addressed(wave, addresses, offset, lane));
            }
            CrossLane::Push { dst, data, addresses, offset } => {
                result.fill(0);
                for lane in lanes(wave.exec()) {
                    result[addressed(wave, addresses, offset, lane)] = wave.row(data)[lane];
                }
                wave.commit(dst, result, wave.exec(), simd);
            }
            CrossLane::Swizzle { dst, data, ref source_lanes } => {
                pull(wave, result, dst, data, simd, |_, lane| source_lanes[lane].into());
            }
        }
    }
}
