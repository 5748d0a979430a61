//! The waves of a dispatch.

use hiptracer_model::WaveId;

use crate::launch::ID_BITS;

/// The sizes in a dispatch packet.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Work-items in the grid. The workgroups at its far edges may be smaller than the others.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub workgroup: [u16; 3],
}

impl Shape {
    /// How many waves there are, for a kernel whose waves have `wave_size` lanes.
    pub fn waves(&self, wave_size: u32) -> u64 {
        // For each axis: the sizes that workgroups have, and how many have each.
        let [x, y, z] = [0, 1, 2].map(|axis| {
            let grid: u64 = self.grid[axis].into();
            let size: u64 = self.workgroup[axis].max(1).into();
            [(size, grid / size), (grid % size, 1)]
        });
        let kinds = (0..8).map(|kind| [x[kind & 1], y[kind >> 1 & 1], z[kind >> 2]]);
        let waves = kinds.map(|[x, y, z]| {
            [x.1, y.1, z.1].into_iter().fold((x.0 * y.0 * z.0).div_ceil(wave_size.into()), u64::saturating_mul)
        });
        waves.fold(0, u64::saturating_add)
    }

    /// The wave of a workgroup that starts with the work-item of these packed indices.
    pub(super) fn wave(&self, workgroup: [u32; 3], first_item: u32, wave_size: u32) -> WaveId {
        let [width, height] = [0, 1].map(|axis| {
            let size: u32 = self.workgroup[axis].into();
            size.min(self.grid[axis].saturating_sub(workgroup[axis].saturating_mul(size)))
        });
        let [x, y, z] = [0, 1, 2].map(|axis| u64::from(first_item >> (axis * ID_BITS) & ((1 << ID_BITS) - 1)));
        let item: u64 = x + u64::from(width) * (y + u64::from(height) * z);
        WaveId { workgroup, index: (item / u64::from(wave_size)) as u32 }
    }
}
