//! Each architecture, on the runtimes that know it.

use hiptracer_vgpu_config::Config;

use crate::computes;
use crate::harness::{Run, newer_families, rocm_version, runtime_program};

const PROGRAM: &str = "targets.cpp";

fn works(arch: &str, since: (u32, u32)) {
    if rocm_version() < since {
        return;
    }
    Run::case(PROGRAM, "windows", &format!("{arch}:null")).passes();
    // Debian's 5.7 runtime comes without hipRTC.
    if rocm_version() == (5, 7) {
        return;
    }
    // A small BAR makes every release upload code with a kernel, and the log can name only code that has arrived.
    let outcome = Run::case(PROGRAM, "launch_has_no_results", &format!("{arch}:null,small-bar")).passes();
    assert_eq!(outcome.log.count(&["name=compiled"]), 3, "{outcome:#?}");
    if arch.parse::<Config>().unwrap().executes() {
        Run::case(PROGRAM, "launch_has_results", &format!("{arch}:small-bar")).passes();
    }
}

macro_rules! targets {
    ($($arch:ident since $release:expr),*) => {$(
        #[test]
        fn $arch() {
            works(stringify!($arch), $release);
        }
    )*};
}

targets!(
    gfx908 since (5, 2), gfx90a since (5, 2), gfx1030 since (5, 2), gfx1100 since (5, 7), gfx942 since (6, 0),
    gfx950 since (7, 0), gfx1201 since (6, 4), gfx1151 since (6, 4)
);

#[test]
fn the_newer_families_have_scratch_and_call_the_host() {
    for arch in newer_families() {
        computes("kernels.hip", "scratch", &format!("{arch}:threads=3"));
        computes("kernels.hip", "rows_of_a_deep_grid", arch);
        let greetings = Run::case("kernels.hip", "device_printf", arch).passes().stdout;
        assert_eq!(greetings, "hello from work-item 0\nhello from work-item 1\npassed\n");
        for case in ["device_malloc", "cooperative_launch", "kernel_waits_for_the_host"] {
            computes("device.hip", case, arch);
        }
    }
}

#[test]
fn the_device_has_pitched_memory_and_says_that_it_has_no_images() {
    Run::case(PROGRAM, "pitched", "gfx90a").passes();
    Run::case(PROGRAM, "no_images", "gfx90a").passes();
    // An older HIP has pitched memory only if HSA has images.
    if rocm_version() >= (6, 2) {
        Run::case(PROGRAM, "no_arrays", "gfx90a").passes();
    }
}

#[test]
fn hip_reports_the_product_name() {
    assert_eq!(Run::case(PROGRAM, "name", "").passes().stdout, "hiptracer virtual GPU\npassed\n");
    assert_eq!(Run::case(PROGRAM, "name", "gfx90a:null").passes().stdout, "hiptracer null GPU\npassed\n");
}

#[test]
fn a_device_that_is_null_without_being_asked_says_so() {
    let outcome = Run::case(PROGRAM, "name", "gfx1030").finish();
    outcome.complained_of(&["gfx1030 code cannot be executed"]);
    assert_eq!(outcome.stdout, "hiptracer null GPU\npassed\n");
}

#[test]
fn a_bad_specification_is_explained_and_there_is_no_device() {
    let outcome = Run::case(PROGRAM, "name", "gfx90a:fast").finish();
    outcome.complained_of(&["HIPTRACER_VIRTUAL_GPU: unknown option `fast`"]);
    assert_eq!(outcome.status, 1, "{outcome:#?}");
}

#[test]
fn rocminfo_lists_every_device() {
    // The runtime-only stacks lack it.
    let Some(rocminfo) = runtime_program("rocminfo") else { return };
    let listing = Run::program(&rocminfo, "gfx90a:devices=2").passes().stdout;
    assert_eq!(listing.matches("hiptracer virtual GPU").count(), 2, "{listing}");
    assert_eq!(listing.matches("amdgcn-amd-amdhsa--gfx90a").count(), 2, "{listing}");
}
