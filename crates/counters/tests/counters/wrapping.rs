//! Which counters can wrap, and in which dispatches.

use std::time::Duration;

use hiptracer_counters::WrapLimit;

use super::*;

fn limit(target: &str, name: &str) -> Option<WrapLimit> {
    WrapLimit::of(target, request(&Definitions::built_in(target), name).unwrap().events().last().unwrap())
}

#[test]
fn only_sq_from_gfx11_on_can_wrap() {
    for target in ["gfx90a", "gfx942", "gfx950", "gfx1030"] {
        assert_eq!(limit(target, "SQ_WAVE_CYCLES"), None, "{target}");
    }
    for target in ["gfx1100", "gfx1103", "gfx1151", "gfx1200", "gfx1201"] {
        assert!(limit(target, "SQ:24").is_some(), "{target}");
        assert_eq!(["GRBM:0", "TA:15", "GL2C:42"].map(|name| limit(target, name)), [None; 3], "{target}");
    }
}

#[test]
fn a_counter_that_grows_faster_is_believed_for_less_time() {
    for (name, milliseconds) in [
        ("SQ_BUSY_CYCLES", 1227),
        ("SQ_INSTS_VALU", 306),
        ("SQC_LDS_IDX_ACTIVE", 76),
        ("SQ_WAVE_CYCLES", 19),
        ("SQ_INST_LEVEL_LDS SQ_ACCUM_PREV", 0),
        ("SQ:500", 0),
    ] {
        let limit: WrapLimit = limit("gfx1201", name).unwrap();
        let is_reached = |milliseconds: u64| limit.is_reached([1; 3], Some(Duration::from_millis(milliseconds)));
        assert!(!is_reached(milliseconds) && is_reached(milliseconds + 1), "{name}");
        assert!(limit.is_reached([1; 3], None), "{name}");
    }
    assert!(limit("gfx1100", "SQ_WAVE_CYCLES").unwrap().reason().contains("within 19.2 ms"));
}

#[test]
fn the_grid_bounds_waves_and_items_however_long_they_run() {
    for name in ["SQ_WAVES", "SQ_WAVES_32", "SQ_ITEMS"] {
        let limit: WrapLimit = limit("gfx1100", name).unwrap();
        assert!(!limit.is_reached([u32::MAX, 1, 1], None) && limit.is_reached([1 << 16, 1 << 16, 1], None), "{name}");
    }
}
