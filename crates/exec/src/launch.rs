//! A dispatch checked against the hardware's limits, and the state in which its waves start.
//!
//! The order of the registers follows "Initial Kernel Execution State" in LLVM's AMDGPUUsage.

use hiptracer_codeobj::UserSgpr;
use hiptracer_isa::register::{EXEC, FLAT_SCRATCH};

use crate::code::Kernel;
use crate::gws::Gws;
use crate::memory::TranslationCache;
use crate::row::{ALL_LANES, LANES, Row, join};
use crate::simd::Simd;
use crate::wave::{APERTURES, FIRST_VGPR, Wave, mode};
use crate::{Access, Dispatch, Error, Host, Target};

const MAX_WORKGROUP_SIZE: u64 = 1024;
const MAX_LDS_BYTES: u32 = 64 << 10;
const LDS_GRANULE: u32 = 512;
/// Scratch is allocated in units of 1 KiB for each wave.
const PRIVATE_GRANULE: u32 = 1024 / LANES as u32;
const MAX_PRIVATE_BYTES: u32 = 8191 * PRIVATE_GRANULE;
/// With preloaded arguments, execution starts past the code that would load them.
const PRELOAD_SKIP: u64 = 256;

/// Everything about a running dispatch that its threads share and do not change.
pub(crate) struct Launch<'a> {
    pub dispatch: &'a Dispatch,
    pub kernel: &'a Kernel,
    pub host: &'a dyn Host,
    pub gws: &'a Gws,
    pub workgroups: u64,
    /// LDS for each workgroup and scratch for each lane, rounded up as the hardware allocates them.
    pub lds_bytes: u32,
    pub private_bytes: u32,
    /// The grid in workgroups.
    extent: [u32; 3],
    /// Waves in a full workgroup.
    waves: u32,
    start: u64,
    mode: u32,
    user_sgprs: [u32; 32],
    apertures: [u32; 8],
}

/// One workgroup's place in the grid.
#[derive(Clone, Copy, Default)]
pub(crate) struct Position {
    pub id: [u32; 3],
    /// In work-items; smaller than the dispatch's at the grid's far edges.
    size: [u32; 3],
}

impl Position {
    fn items(&self) -> u32 {
        self.size.iter().product()
    }

    pub fn waves(&self) -> u32 {
        self.items().div_ceil(LANES as u32)
    }
}

fn require(condition: bool, problem: impl FnOnce() -> String) -> Result<(), Error> {
    if condition { Ok(()) } else { Err(Error::InvalidDispatch(problem())) }
}

impl<'a> Launch<'a> {
    pub fn new(
        dispatch: &'a Dispatch,
        kernel: &'a Kernel,
        host: &'a dyn Host,
        gws: &'a Gws,
        memory: &mut TranslationCache<'_>,
    ) -> Result<Self, Error> {
        let Dispatch { grid, workgroup, lds_bytes, private_bytes, .. } = *dispatch;
        let descriptor = &kernel.descriptor;
        let items = workgroup.iter().fold(1, |items: u64, &size| items.saturating_mul(size.into()));
        require((1..=MAX_WORKGROUP_SIZE).contains(&items), || {
            format!("a workgroup of {workgroup:?} does not have 1 to {MAX_WORKGROUP_SIZE} work-items")
        })?;
        require(lds_bytes <= MAX_LDS_BYTES, || format!("{lds_bytes} bytes of LDS exceed {MAX_LDS_BYTES}"))?;
        require(private_bytes <= MAX_PRIVATE_BYTES, || {
            format!("{private_bytes} bytes of scratch for each work-item exceed {MAX_PRIVATE_BYTES}")
        })?;
        require(!descriptor.is_wave32(), || format!("{} has no waves of 32 lanes", kernel.target))?;
        let extent = [0, 1, 2].map(|axis| grid[axis].div_ceil(workgroup[axis]));
        let workgroups = extent.iter().fold(1, |count: u64, &size| count.saturating_mul(size.into()));
        require(workgroups < 1 << 63, || format!("a grid of {grid:?} has too many workgroups"))?;

        let [lds, scratch] = [dispatch.lds_aperture, dispatch.scratch_aperture].map(|base| (base >> 32) as u32);
        let flag = |set: bool, bit: u32| if set { bit } else { 0 };
        let mut launch = Launch {
            dispatch,
            kernel,
            host,
            gws,
            workgroups,
            lds_bytes: lds_bytes.next_multiple_of(LDS_GRANULE),
            private_bytes: private_bytes.next_multiple_of(PRIVATE_GRANULE),
            extent,
            waves: (items as u32).div_ceil(LANES as u32),
            start: descriptor.entry_address(dispatch.descriptor),
            mode: descriptor.float_mode()
                | flag(descriptor.dx10_clamp(), mode::DX10_CLAMP)
                | flag(descriptor.ieee_mode(), mode::IEEE)
                | flag(descriptor.fp16_overflow(), mode::FP16_OVERFLOW),
            user_sgprs: [0; 32],
            apertures: [0, lds, u32::MAX, lds, 0, scratch, u32::MAX, scratch],
        };
        let (needed, available) = (launch.workgroup_scratch(), dispatch.scratch.bytes);
        require(needed <= available, || {
            format!("a workgroup needs {needed} bytes of scratch, but the queue has {available}")
        })?;
        launch.set_user_sgprs(memory)?;
        Ok(launch)
    }

    fn set_user_sgprs(&mut self, memory: &mut TranslationCache<'_>) -> Result<(), Error> {
        let (dispatch, descriptor) = (self.dispatch, &self.kernel.descriptor);
        let words = |value: u64| [value as u32, (value >> 32) as u32, 0, 0];
        let mut next = 0;
        for sgpr in descriptor.user_sgprs() {
            let value = match sgpr {
                UserSgpr::PrivateSegmentBuffer => dispatch.scratch.descriptor,
                UserSgpr::DispatchPtr => words(dispatch.packet),
                UserSgpr::QueuePtr => words(dispatch.queue),
                UserSgpr::KernargSegmentPtr => words(dispatch.kernarg),
                UserSgpr::DispatchId => words(dispatch.id),
                UserSgpr::FlatScratchInit => words(self.scratch_base()),
                UserSgpr::PrivateSegmentSize => words(dispatch.private_bytes.next_multiple_of(4).into()),
            };
            let count = sgpr.dwords() as usize;
            self.user_sgprs[next..next + count].copy_from_slice(&value[..count]);
            next += count;
        }
        let (preloaded, declared) = (descriptor.kernarg_preload_length() as usize, descriptor.user_sgpr_count());
        require(next + preloaded <= declared as usize, || {
            format!("the descriptor enables {} user SGPRs but declares {declared}", next + preloaded)
        })?;
        for index in 0..preloaded {
            let offset = 4 * (u64::from(descriptor.kernarg_preload_offset()) + index as u64);
            let mut word = [0; 4];
            memory
                .read(dispatch.kernarg.wrapping_add(offset), &mut word, Access::Read)
                .map_err(|cause| Error::InvalidDispatch(format!("preloading the arguments: {cause}")))?;
            self.user_sgprs[next + index] = u32::from_le_bytes(word);
        }
        if preloaded > 0 {
            self.start = self.start.wrapping_add(PRELOAD_SKIP);
        }
        Ok(())
    }

    pub fn simd(&self) -> Simd {
        self.kernel.environment.simd
    }

    fn scratch_base(&self) -> u64 {
        let [low, high, ..] = self.dispatch.scratch.descriptor;
        join(low, high & 0xffff)
    }

    fn wave_scratch(&self) -> u32 {
        self.private_bytes * LANES as u32
    }

    fn workgroup_scratch(&self) -> u64 {
        u64::from(self.wave_scratch() * self.waves)
    }

    /// How many workgroups can be in flight at once, which is at least one.
    pub fn slots(&self, resident_waves: u32) -> u32 {
        // A wave's offset in scratch must fit in one register.
        let scratch = self.dispatch.scratch.bytes.min(u32::MAX.into());
        let by_scratch = scratch.checked_div(self.workgroup_scratch()).map_or(u32::MAX, |slots| slots as u32);
        (resident_waves / self.waves).max(1).min(by_scratch)
    }

    /// The workgroup that is `index`th in dispatch order.
    pub fn position(&self, index: u64) -> Position {
        let [x, y, _] = self.extent.map(u64::from);
        let id = if index < x { [index, 0, 0] } else { [index % x, index / x % y, index / x / y] }.map(|id| id as u32);
        let Dispatch { grid, workgroup, .. } = self.dispatch;
        Position { id, size: [0, 1, 2].map(|axis| workgroup[axis].min(grid[axis] - id[axis] * workgroup[axis])) }
    }

    /// Makes `wave` the `index`th of the workgroup at `position`, which holds the scratch of `slot`. Other registers
    /// keep what an earlier wave left in them, as on a chip.
    pub fn start_wave(&self, wave: &mut Wave, position: &Position, index: u32, slot: u32) {
        let (descriptor, registers) = (&self.kernel.descriptor, self.kernel.environment.registers);
        let rows = usize::from(FIRST_VGPR) + (registers.vgprs + registers.agprs) as usize;
        if wave.rows.len() < rows {
            wave.rows.resize_with(rows, Box::default);
        }
        let scratch_offset = (slot * self.waves + index) * self.wave_scratch();
        wave.scalars[..self.user_sgprs.len()].copy_from_slice(&self.user_sgprs);
        wave.scalars[APERTURES.into()..][..self.apertures.len()].copy_from_slice(&self.apertures);
        wave.pc = self.start;
        wave.mode = self.mode;
        wave.index = index;
        wave.scratch = self.scratch_base() + u64::from(scratch_offset);
        wave.at_barrier = false;
        wave.gws_round = None;
        wave.record.restart();

        let architected_scratch = self.kernel.target == Target::Gfx942;
        if architected_scratch {
            wave.set_pair(FLAT_SCRATCH, wave.scratch);
        }
        let system = [
            (descriptor.enables_workgroup_id_x(), position.id[0]),
            (descriptor.enables_workgroup_id_y(), position.id[1]),
            (descriptor.enables_workgroup_id_z(), position.id[2]),
            (descriptor.enables_workgroup_info(), u32::from(index == 0) << 31 | position.waves()),
            (descriptor.enables_private_segment() && !architected_scratch, scratch_offset),
        ];
        let values = system.into_iter().filter_map(|(enabled, value)| enabled.then_some(value));
        for (register, value) in (descriptor.user_sgpr_count() as u8..).zip(values) {
            wave.set_scalar(register, value);
        }
        let first = index * LANES as u32;
        wave.set_pair(EXEC, ALL_LANES >> (first + LANES as u32).saturating_sub(position.items()));
        self.simd().run(
            wave,
            position,
            #[inline(always)]
            |wave, position| self.set_work_item_ids(wave, position, first),
        );
    }

    #[inline(always)]
    fn set_work_item_ids(&self, wave: &mut Wave, position: &Position, first: u32) {
        const BITS: u32 = 10;
        let [width, height, _] = position.size;
        let axes = self.kernel.descriptor.workitem_id_mode().min(2) + 1;
        let ids = wave.row_mut(FIRST_VGPR);
        if position.items() == width {
            *ids = Row::from_fn(|lane| first + lane as u32);
        } else {
            // Multiplying by a rounded-up reciprocal divides exactly, for numbers as small as these.
            let [by_width, by_height] = [width, height].map(|size| (1_u32 << 20).div_ceil(size));
            *ids = Row::from_fn(|lane| {
                let item = first + lane as u32;
                let line = (item * by_width) >> 20;
                let z = (line * by_height) >> 20;
                let (x, y) = (item.wrapping_sub(line * width), line.wrapping_sub(z * height));
                (x | y << BITS | z << (2 * BITS)) & ((1 << (axes * BITS)) - 1)
            });
        }
        // Later targets leave the three ids packed in v0.
        if self.kernel.target == Target::Gfx908 {
            let packed = ids.clone();
            for axis in 0..axes {
                *wave.row_mut(FIRST_VGPR + axis as u16) = Row::from_fn(|lane| packed[lane] >> (axis * BITS) & 0x3ff);
            }
        }
    }
}
