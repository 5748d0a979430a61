//! How many of a kernel's wavefronts one SIMD can hold. The sizes are those that LLVM's AMDGPU backend uses.

use crate::{Kernel, KernelDescriptor, TargetId};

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

/// A SIMD's wavefront slots, its vector registers for each lane, and the unit in which they are allocated.
fn simd(target: &TargetId, wave32: bool) -> Option<(u32, u32, u32)> {
    const LARGE_FILES: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];
    let name: &str = &target.processor;
    let (slots, registers, unit): (u32, u32, u32) = match target.major_version()? {
        9 if target.has_unified_vgprs() => return Some((8, 512, 8)),
        8 | 9 => return Some((10, 256, 4)),
        10 if name.starts_with("gfx101") || name.starts_with("gfx10-1") => (20, 1024, 8),
        11 | 12 if LARGE_FILES.contains(&name) => (16, 1536, 24),
        10..=12 => (16, 1024, 16),
        _ => return None,
    };
    Some(if wave32 { (slots, registers, unit) } else { (slots, registers / 2, unit / 2) })
}

impl Occupancy {
    /// LDS is taken to be shared by the largest workgroup that the kernel allows, with none added at the launch.
    /// Gives `None` for a processor whose sizes are not known.
    pub fn of(kernel: &Kernel, descriptor: &KernelDescriptor, target: &TargetId) -> Option<Occupancy> {
        let (slots, registers, unit): (u32, u32, u32) = simd(target, descriptor.is_wave32())?;
        let counts = descriptor.registers(target);
        let vgprs: u32 = counts.vgprs + if target.has_unified_vgprs() { counts.agprs } else { 0 };
        let rdna: bool = target.major_version() >= Some(10);
        let by_sgprs: u32 = match kernel.sgpr_count {
            _ if rdna => slots,
            ..=80 => 10,
            81..=88 => 9,
            89..=100 => 8,
            _ => 7,
        };
        // Four SIMDs share this much.
        let (lds, lds_unit): (u64, u64) = match &*target.processor {
            "gfx950" => (160 << 10, 1280),
            _ => (if rdna { 128 << 10 } else { 64 << 10 }, 512),
        };
        let workgroups: Option<u64> = lds.checked_div(u64::from(kernel.group_segment_size).next_multiple_of(lds_unit));
        let workgroup_waves: u32 = kernel.max_workgroup_size.unwrap_or(1024).div_ceil(descriptor.wavefront_size());
        let by_lds: u64 = workgroups.map_or(u64::MAX, |count| (count * u64::from(workgroup_waves)).div_ceil(4));
        let limits: [(u32, Option<&str>); 4] = [
            (slots, None),
            (registers / vgprs.next_multiple_of(unit), Some("VGPRs")),
            (by_sgprs, Some("SGPRs")),
            (by_lds.min(slots.into()) as u32, Some("LDS")),
        ];
        let (waves, limited_by) = limits.into_iter().min_by_key(|&(waves, _)| waves)?;
        Some(Occupancy { waves, slots, limited_by })
    }
}
