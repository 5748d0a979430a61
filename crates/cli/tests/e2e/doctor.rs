//! `doctor` and its self-test.

use std::fs;
use std::path::Path;

use hiptracer_testkit as kit;

use crate::harness::{Ended, HIPTRACER, Place, Run};

const REPORT: &str = "hiptracer-doctor.txt";

fn doctor(place: &Place, words: &str) -> Run {
    place.on_runtime("doctor", words)
}

/// The grade of each of these subjects, or `-` for one that was not reached.
fn grades(ended: &Ended, subjects: &str) -> String {
    let grade = |subject: &str| {
        let line: Option<&str> = ended.stdout.lines().find(|line| line.get(9..22).map(str::trim) == Some(subject));
        line.map_or("-", |line| line[..9].trim())
    };
    subjects.split(' ').map(grade).collect::<Vec<&str>>().join(" ")
}

const STEPS: &str = "Hooks Compile Kernels Trace Record Replay Memtrace Count";

#[test]
fn the_self_test_passes_with_no_compiler_and_its_report_has_no_secrets() {
    let place = Place::on_any_gpu();
    let run: Run = doctor(&place, if place.is_real() { "--self-test" } else { "--self-test --virtual-gpu" });
    let run: Run = run.env("PATH", "/nowhere").env("HOME", env!("CARGO_TARGET_TMPDIR")).env("HSA_ENABLE_SDMA", "1");
    let run: Run = run.env("HSA_TOKEN", "hunter2").env("LD_LIBRARY_PATH", "/hunter2").env("HIPTRACER_KERNEL", "none");
    let ((major, minor), ended) = (kit::rocm_version(), run.passes());
    let ended: Ended = ended.printed(&[&format!("HIP {major}.{minor}\n"), "SELF-TEST PASSED"]);
    if !place.is_real() {
        assert_eq!(grades(&ended, STEPS), "ok ok ok ok ok ok ok ok");
        let has_aqlprofile: bool = kit::find_runtime_library("libhsa-amd-aqlprofile64").is_some();
        let counted: &str = if has_aqlprofile { "from virtual counters" } else { "install hsa-amd-aqlprofile" };
        ended.printed(&["hiptracer virtual GPU, gfx90a", counted]);
    }
    assert_eq!(place.files(), [REPORT]);
    let report: String = fs::read_to_string(place.path(REPORT)).unwrap();
    for part in ["~/cache/", "HSA_ENABLE_SDMA=1", "LD_LIBRARY_PATH is set", "$ hiptracer replay", "SELF-TEST PASSED"] {
        assert!(report.contains(part), "expected {part} in {report}");
    }
    assert!(!report.contains("hunter2"), "{report}");
}

#[test]
fn the_self_test_fails_on_the_null_device() {
    let place = Place::new();
    let ended: Ended = doctor(&place, "--self-test --virtual-gpu=gfx90a:null -o bug.txt").finish().with_code(1);
    assert_eq!(grades(&ended, STEPS), "ok ok FAILED ok ok FAILED FAILED FAILED", "{ended:#?}");
    ended.printed(&["which runs no kernels", "of reverse's 262144 results", "SELF-TEST FAILED: Kernels, Replay"]);
    assert!(fs::read_to_string(place.path("bug.txt")).unwrap().contains("SELF-TEST FAILED"));
}

/// A gfx908 runs gfx906's code, so with this variable it is a GPU that works, of a kind that hiptracer does not know.
#[test]
fn an_unknown_architecture_is_traced_recorded_and_replayed_and_the_rest_says_why_not() {
    let place = Place::new();
    let run: Run = doctor(&place, "--self-test --virtual-gpu=gfx908").env("HSA_OVERRIDE_GFX_VERSION", "9.0.6");
    let ended: Ended = run.passes();
    assert_eq!(grades(&ended, STEPS), "ok ok ok ok ok ok limited limited", "{ended:#?}");
    ended.printed(&["kernels for gfx906 cannot be instrumented", "gfx906 has no built-in counter", "with limits"]);

    // The commands themselves say so too.
    let play = |words: &str, part: &str| {
        let run: Run = place.hiptracer(words).args(["--virtual-gpu=gfx908", "--"]).args(kit::loader());
        run.args([HIPTRACER, "doctor", "--part", part]).env("HSA_OVERRIDE_GFX_VERSION", "9.0.6").passes()
    };
    fs::write(place.path("target.txt"), "gfx906").unwrap();
    play("run", "compile");
    play("record -t memtrace", "kernels").said(&["scale ran without probes: it is for gfx906"]);
    place.hiptracer("counters --target gfx906 --pmc SQ_WAVES").fails(1, &["gfx906"]);
    if !Path::new("/dev/kfd").exists() {
        place.replay("").fails(1, &["the virtual GPU cannot run code for gfx906; replay it on such a GPU"]);
    }
}

#[test]
fn each_lack_comes_with_its_remedy() {
    let place = Place::new();
    let fails = |run: Run, parts: &[&str]| run.finish().with_code(1).printed(parts).printed(&["CHECKS FAILED"]);
    let virtual_gpu = |words: &str| doctor(&place, &format!("--virtual-gpu {words}"));
    fails(virtual_gpu("").env("ROCR_VISIBLE_DEVICES", "9"), &["HIP finds none", "Remedy: check HIP_VISIBLE_DEVICES"]);
    fails(virtual_gpu("").env("HIPTRACER_SPOOL", "absent"), &["cannot keep a spool", "Remedy: set HIPTRACER_SPOOL"]);
    fails(virtual_gpu("--timeout 1ns"), &["had not ended after 1ns"]);
    if !Path::new("/dev/kfd").exists() {
        fails(doctor(&place, ""), &["no AMD GPU", "add --virtual-gpu", "libamdhip64.so."]);
    }
    virtual_gpu("--self-test -o absent/bug.txt").fails(1, &["cannot write absent/bug.txt", "-o"]);
    assert!(place.files().is_empty());
}
