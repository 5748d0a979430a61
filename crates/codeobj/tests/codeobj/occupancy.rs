//! Occupancy on the processors that an installed compiler may be too old for.

use hiptracer_codeobj::{CodeObject, Demands, KernelDescriptor, Occupancy, Target};

use crate::*;

#[test]
fn occupancy_is_what_llvm_22_reported_in_each_wave_size_and_mode() {
    for row in include_str!("../fixtures/occupancy.txt").lines().skip(1) {
        let cells: Vec<&str> = row.split(' ').collect();
        let target = Target::from_name(cells[0]).unwrap();
        let [lanes, vgprs, lds, workgroup, waves] = [1, 3, 4, 5, 6].map(|at| cells[at].parse::<u32>().unwrap());
        let simds: u32 = if cells[2] == "wgp" { 4 } else { target.simds };
        let demands = Demands { lanes, vgprs, sgprs: 16, lds, workgroup, simds };
        // LLVM 22 leaves out that gfx950 allocates LDS in units of 1,280 bytes, so that only four such workgroups fit.
        let waves = if (target, lds) == (Target::Gfx950, 32768) { 4 } else { waves };
        assert_eq!(Occupancy::with(demands, target).unwrap().waves, waves, "{row}");
    }
}

#[test]
fn registers_that_were_padded_up_to_the_limit_of_lds_are_not_blamed() {
    let demands = Demands { lanes: 32, vgprs: 176, sgprs: 16, lds: 32 << 10, workgroup: 256, simds: 4 };
    let occupancy = Occupancy::with(demands, Target::Gfx1100).unwrap();
    assert_eq!((occupancy.waves, occupancy.limited_by), (8, Some("LDS")));
}

#[test]
fn a_kernel_that_keeps_to_one_compute_unit_has_only_its_lds() {
    const WGP_MODE: u8 = 1 << 5;
    let mut kernel = CodeObject::parse(ELF).unwrap().kernels().unwrap().remove(0);
    kernel.group_segment_size = 40 << 10;
    kernel.max_workgroup_size = Some(256);
    for (mode, waves) in [(WGP_MODE, 3), (0, 2)] {
        let descriptor = KernelDescriptor::parse(&patched(&[0; KernelDescriptor::SIZE], 51, &[mode])).unwrap();
        assert_eq!(Occupancy::of(&kernel, &descriptor, Target::Gfx1201).unwrap().waves, waves);
    }
}
