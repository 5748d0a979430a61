//! Runs the target that `HIPTRACER_FUZZ` names, under libFuzzer.

#![no_main]

use std::sync::LazyLock;

use hiptracer_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name: String = std::env::var("HIPTRACER_FUZZ").unwrap_or_default();
    TARGETS.iter().find(|target| target.0 == name).expect("HIPTRACER_FUZZ names no target; use scripts/fuzz").1
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    TARGET(bytes);
});
