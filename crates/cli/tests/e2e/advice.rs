//! Each rule of `report` fires on a program with its fault, and is silent on the mended twin.
//!
//! The virtual GPU's times depend on the machine's load, so no share of them is asked for: a twin must have nothing at
//! stake at all. The analysis's own tests have exact times, and check the thresholds.

use serde_json::Value;

use crate::harness::Place;

/// The evidence for each rule that fires.
fn advice(words: &str, case: &str, is_mended: bool) -> Vec<(String, String)> {
    let place = Place::new();
    let run = place.case(words, "advised.hip", case);
    if is_mended { run.env("MENDED", "1") } else { run }.passes();
    let report: Value = serde_json::from_str(&place.hiptracer("report --json --least 0").passes().stdout).unwrap();
    let piece = |it: &Value| (it["rule"].as_str().unwrap().into(), it["evidence"].to_string());
    report["advice"].as_array().unwrap().iter().map(piece).collect()
}

#[track_caller]
fn check(words: &str, case: &str, rules: &[(&str, &str)]) {
    let [planted, mended] = [false, true].map(|is_mended| advice(words, case, is_mended));
    for (rule, evidence) in rules {
        assert!(planted.iter().any(|it| it.0 == *rule && it.1.contains(evidence)), "{case}, {rule}: {planted:#?}");
        assert!(mended.iter().all(|it| it.0 != *rule), "{case} mended, {rule}: {mended:#?}");
    }
}

#[test]
fn gaps_are_put_down_to_their_causes() {
    check("trace", "host_busy", &[("host-busy", "until work")]);
    check("trace", "syncs", &[("sync", "hipStreamSynchronize")]);
    check(
        "trace --virtual-gpu=gfx90a:null",
        "small_launches",
        &[("launch-bound", "gaps"), ("tiny-kernels", "nothing")],
    );
    check("trace", "allocations", &[("allocation-loop", "in 20 calls"), ("slow-calls", "hipFree")]);
    check("trace", "held_back", &[("queued", "gap")]);
}

#[test]
fn wasteful_copies_are_found() {
    check("trace", "blocking", &[("blocking-copies", "in 12 copies")]);
    check("trace", "pageable", &[("pageable-copies", "in 12 copies")]);
    check("trace", "small_copies", &[("tiny-copies", "in 100 copies")]);
    check("record", "repeated", &[("repeated-uploads", "in 11 copies")]);
}

#[test]
fn kernels_that_cannot_fill_the_chip_are_found() {
    check("trace", "small_grid", &[("small-grid", "work: 1 workgroup for 8 compute units")]);
    check("trace", "registers", &[("occupancy", "VGPRs allow 2 of 8 waves")]);
    check("trace", "lds", &[("occupancy", "48.0 KiB of LDS for 64 work-items allow 1 of 8 waves")]);
    check("trace", "scratch", &[("scratch", "private_array: 2")]);
}
