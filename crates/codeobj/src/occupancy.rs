//! How many of a kernel's wavefronts one SIMD can hold.

use crate::{Feature, Kernel, KernelDescriptor, Target};

/// A SIMD's scalar registers, before gfx10.
const SIMD_SGPRS: u32 = 800;
/// Each wavefront is given these too, for the driver's trap handler. Older compilers and HIPs leave them out.
const TRAP_SGPRS: u32 = 16;

/// The most wavefronts of a kernel that fit on one SIMD, whatever the launch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Occupancy {
    /// How many fit.
    pub waves: u32,
    /// How many a SIMD has room for if they need nothing.
    pub slots: u32,
    /// What keeps `waves` below `slots`: `VGPRs`, `SGPRs` or `LDS`.
    pub limited_by: Option<&'static str>,
}

/// What a kernel asks of a SIMD.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Demands {
    /// The lanes of a wavefront.
    pub lanes: u32,
    /// Vector registers, with the accumulator's where they share a file. There is at least one.
    pub vgprs: u32,
    /// Scalar registers, as many as are allocated.
    pub sgprs: u32,
    /// Bytes of LDS for each workgroup.
    pub lds: u32,
    /// The work-items that share those.
    pub workgroup: u32,
    /// The SIMDs that a workgroup may spread over: four, or two on RDNA if the kernel keeps to one compute unit.
    pub simds: u32,
}

impl Occupancy {
    /// LDS is taken to be shared by the largest workgroup that the kernel allows, with none added at the launch.
    /// Gives `None` before gfx8, whose scalar registers are not modelled.
    pub fn of(kernel: &Kernel, descriptor: &KernelDescriptor, target: Target) -> Option<Occupancy> {
        let counts = descriptor.registers(target);
        let demands = Demands {
            lanes: descriptor.wavefront_size(),
            vgprs: counts.vgprs + if target.has(Feature::UnifiedVgprs) { counts.agprs } else { 0 },
            sgprs: counts.sgprs,
            lds: kernel.group_segment_size,
            workgroup: kernel.max_workgroup_size.unwrap_or(1024),
            simds: if descriptor.wgp_mode() { 4 } else { target.simds },
        };
        Occupancy::with(demands, target)
    }

    /// The occupancy of a kernel with these demands.
    pub fn with(demands: Demands, target: Target) -> Option<Occupancy> {
        if target.generation < 8 {
            return None;
        }
        let slots: u32 = target.simd.waves;
        // A wave of twice the usual size takes two of the file's registers for each of its own.
        let halves: u32 = if demands.lanes > target.wave_size { 2 } else { 1 };
        let registers: u32 = target.simd.vgprs / halves;
        let unit: u32 = target.simd.vgpr_granule / halves;
        let by_sgprs: u32 = if target.generation >= 10 { slots } else { SIMD_SGPRS / (demands.sgprs + TRAP_SGPRS) };
        let lds = u64::from(target.lds_bytes * demands.simds / target.simds);
        let workgroups: Option<u64> =
            lds.checked_div(u64::from(demands.lds).next_multiple_of(target.lds_granule.into()));
        let workgroup_waves: u32 = demands.workgroup.div_ceil(demands.lanes);
        let by_lds: u64 =
            workgroups.map_or(u64::MAX, |count| (count * u64::from(workgroup_waves)).div_ceil(demands.simds.into()));
        let limits: [(u32, Option<&str>); 4] = [
            (slots, None),
            // LDS wins a tie, since the compiler pads the registers up to the occupancy that LDS allows.
            (by_lds.min(slots.into()) as u32, Some("LDS")),
            (registers / demands.vgprs.next_multiple_of(unit), Some("VGPRs")),
            (by_sgprs, Some("SGPRs")),
        ];
        let (waves, limited_by) = limits.into_iter().min_by_key(|&(waves, _)| waves)?;
        Some(Occupancy { waves, slots, limited_by })
    }
}
