//! Kernels from hipcc, with loops, calls, scratch, LDS, generic pointers and atomics.

use hiptracer_isa::{Isa, Target};

use crate::device::{Device, Random};
use crate::harness::{self, Case, Probed};
use crate::tools;

const SOURCE: &str = concat!(
    include_str!("../../../exec/tests/kernels/control.hip"),
    include_str!("../../../exec/tests/kernels/workgroup.hip")
);

/// Does nothing for a processor that this LLVM cannot judge.
fn check(isa: Isa, level: &str) {
    if !tools::judged_isas().contains(&isa) {
        return;
    }
    let file: Vec<u8> = tools::compile(tools::source_folder(SOURCE).path(), isa, &[level]);
    let device = Device::with(isa, |_| {});
    let mut random = Random(1);
    let input: Vec<u32> = (0..256 * 8).map(|_| random.next() as u32).collect();
    let mut all: Vec<Probed> = Vec::new();
    for kernel in device.load(&file) {
        // How often a wave repeats a compare-and-swap depends on the others, so there it is alone.
        let items: u32 = if kernel.metadata.name.ends_with("atomics") { isa.lanes() } else { 256 };
        all.extend(Case::new(&device, &file, &kernel, [[items, 1, 1], [items.min(128), 1, 1]], &input).check());
    }
    assert!(all.len() >= 30);
    harness::disassemble(all.iter().map(|probed| &probed.rewritten.object[..]));
}

#[test]
fn traces_equal_the_observation_on_gfx908() {
    check(Target::Gfx908.into(), "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx90a_unoptimised() {
    check(Target::Gfx90a.into(), "-O0");
}

#[test]
fn traces_equal_the_observation_on_gfx942() {
    check(Target::Gfx942.into(), "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx950() {
    check(Isa { target: Target::Gfx950, wave32: false }, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx1100() {
    check(Isa { target: Target::Gfx1100, wave32: true }, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx1100_in_waves_of_64() {
    check(Isa { target: Target::Gfx1100, wave32: false }, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx1151_unoptimised() {
    check(Isa { target: Target::Gfx1151, wave32: true }, "-O0");
}

#[test]
fn traces_equal_the_observation_on_gfx1151_in_waves_of_64() {
    check(Isa { target: Target::Gfx1151, wave32: false }, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx1201() {
    check(Isa { target: Target::Gfx1201, wave32: true }, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx1201_in_waves_of_64_unoptimised() {
    check(Isa { target: Target::Gfx1201, wave32: false }, "-O0");
}
