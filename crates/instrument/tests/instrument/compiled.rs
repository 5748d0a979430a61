//! Kernels from hipcc, with loops, calls, scratch, LDS, generic pointers and atomics.

use hiptracer_exec::Target;

use crate::device::{Device, Random};
use crate::harness::{self, Case, Probed};
use crate::tools;

const SOURCE: &str = concat!(
    include_str!("../../../exec/tests/kernels/control.hip"),
    include_str!("../../../exec/tests/kernels/workgroup.hip")
);

fn check(target: Target, level: &str) {
    let file: Vec<u8> = tools::compile(tools::source_folder(SOURCE).path(), target, &[level]);
    let device = Device::with(target, |_| {});
    let mut random = Random(1);
    let input: Vec<u32> = (0..256 * 8).map(|_| random.next() as u32).collect();
    let mut all: Vec<Probed> = Vec::new();
    for kernel in device.load(&file) {
        // How often a wave repeats a compare-and-swap depends on the others, so there it is alone.
        let items: u32 = if kernel.metadata.name.ends_with("atomics") { 64 } else { 256 };
        all.extend(Case::new(&device, &file, &kernel, [[items, 1, 1], [items.min(128), 1, 1]], &input).check());
    }
    assert!(all.len() >= 30);
    harness::disassemble(all.iter().map(|probed| &probed.rewritten.object[..]));
}

#[test]
fn traces_equal_the_observation_on_gfx908() {
    check(Target::Gfx908, "-O2");
}

#[test]
fn traces_equal_the_observation_on_gfx90a_unoptimised() {
    check(Target::Gfx90a, "-O0");
}

#[test]
fn traces_equal_the_observation_on_gfx942() {
    check(Target::Gfx942, "-O2");
}
