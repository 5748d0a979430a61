//! The fixed facts of a device: its sizes, its apertures and its names.

use hiptracer_vgpu_config::Arch;

/// Of each XCC.
pub const SHADER_ENGINES: u64 = 2;
pub const COMPUTE_UNITS: u64 = 8;
pub const ENGINE_MHZ: u64 = 1700;
/// The memory of each device. Pages that were never touched cost nothing.
pub const VRAM_BYTES: u64 = 16 << 30;
/// The size of a device's doorbell area, which has eight bytes for each queue.
pub const DOORBELL_BYTES: u64 = 8192;
/// The window through which flat instructions reach LDS. Like the next, it lies outside the host's addresses.
pub const LDS_APERTURE: u64 = 1 << 48;
/// The window through which flat instructions reach scratch.
pub const SCRATCH_APERTURE: u64 = 2 << 48;

/// What each compute unit is made of.
pub struct ComputeUnit {
    pub simds: u64,
    pub waves_per_simd: u64,
    pub wave_size: u64,
}

impl ComputeUnit {
    pub fn of(arch: Arch) -> ComputeUnit {
        match arch {
            Arch::Gfx908 => ComputeUnit { simds: 4, waves_per_simd: 10, wave_size: 64 },
            Arch::Gfx90a | Arch::Gfx942 | Arch::Gfx950 => ComputeUnit { simds: 4, waves_per_simd: 8, wave_size: 64 },
            Arch::Gfx1030 | Arch::Gfx1100 | Arch::Gfx1201 => {
                ComputeUnit { simds: 2, waves_per_simd: 16, wave_size: 32 }
            }
        }
    }
}

/// How many waves a device holds at once.
pub fn resident_waves(arch: Arch) -> u32 {
    let unit = ComputeUnit::of(arch);
    (COMPUTE_UNITS * unit.simds * unit.waves_per_simd) as u32
}

/// A device's position, from 0. KFD, the topology and DRM each have another name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId(pub u32);

impl DeviceId {
    /// Its name in ioctls.
    pub fn gpu_id(self) -> u32 {
        0x7600 + self.0
    }

    /// Its node in the topology, where the CPU comes first.
    pub fn node(self) -> u32 {
        self.0 + 1
    }

    /// The N of `/dev/dri/renderDN`: high enough to leave the machine's real render nodes reachable.
    pub fn render_minor(self) -> u32 {
        176 + self.0
    }
}
