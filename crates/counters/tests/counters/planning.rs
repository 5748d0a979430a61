use std::collections::BTreeMap;

use hiptracer_counters::{Block, Slot, TARGETS};
use strum::VariantArray;

use super::*;

/// Checks that a plan has each event once and breaks no limit, and that one of its instances needs all of its passes.
pub fn check(request: &Request) -> usize {
    let passes: Vec<Vec<Slot>> = request.passes();
    let limit = |block: u32| Block::VARIANTS.iter().find(|known| **known as u32 == block).unwrap().registers();
    let (mut seen, mut load): (Vec<usize>, BTreeMap<(u32, u32), usize>) = Default::default();
    for pass in &passes {
        let mut units: BTreeMap<(u32, u32), Vec<u32>> = BTreeMap::new();
        for Slot { selector, event } in pass {
            let registers: &mut Vec<u32> = units.entry((selector.block, selector.instance)).or_default();
            if let Some(level) = event.and_then(|index| request.events()[index.0].after) {
                assert_eq!(registers.last(), Some(&level));
            }
            registers.push(selector.event);
            assert!(registers.len() <= limit(selector.block));
            seen.extend(event.map(|index| index.0));
            *load.entry((selector.block, selector.instance)).or_default() += 1;
        }
    }
    seen.sort();
    assert!(seen.into_iter().eq(0..request.events().len()));
    assert_eq!(load.iter().map(|(unit, count)| count.div_ceil(limit(unit.0))).max().unwrap_or(0), passes.len());
    passes.len()
}

#[test]
fn any_set_of_counters_takes_the_fewest_passes() {
    for target in TARGETS {
        let definitions = Definitions::built_in(target);
        for stride in [1, 2, 3, 7, 19, 53] {
            let chosen: Vec<&str> = definitions.all().step_by(stride).map(|known| known.name.as_str()).collect();
            assert!(check(&request(&definitions, &format!("SQ_WAVES {}", chosen.join(" "))).unwrap()) > 0);
        }
    }
}

#[test]
fn a_metric_stays_in_one_pass_where_it_fits() {
    let all: &str = "GRBM_CP_BUSY GRBM_TA_BUSY GRBM_EA_BUSY GPUBusy";
    let request: Request = request(&Definitions::built_in("gfx90a"), all).unwrap();
    let name = |slot: &Slot| request.name_of(slot.event.unwrap());
    assert_eq!(check(&request), 3);
    assert_eq!(request.passes()[0].iter().map(name).collect::<Vec<&str>>(), ["GRBM_GUI_ACTIVE", "GRBM_COUNT"]);
}

#[test]
fn each_accumulator_follows_its_own_level() {
    let all: &str = "SQ_WAVES SQ_INST_LEVEL_LDS SQ_ACCUM_PREV_HIRES SQ_INST_LEVEL_VMEM GRBM_COUNT SQ_ACCUM_PREV_HIRES \
        MeanOccupancyPerCU";
    let request: Request = request(&Definitions::built_in("gfx90a"), all).unwrap();
    assert_eq!(check(&request), 1);
    let events: Vec<u32> = request.passes()[0].iter().map(|slot| slot.selector.event).collect();
    assert_eq!(events[..6], [69, 185, 67, 185, 5, 185]);
    assert!(names(&request).contains("GRBM_COUNT SQ_ACCUM_PREV_HIRES:SQ_INST_LEVEL_VMEM"));
}
