use std::collections::HashMap;

use hiptracer_counters::{Deriver, Meaning, TARGETS, why_virtual_gpu_lacks};

use super::*;

fn metric(formula: &str) -> Result<Request> {
    request(&definitions("gfx90a", &[("main.xml", &format!("<metric name=M expr=\"{formula}\"/>"))])?, "M")
}

/// Instance N of a counter has the value N + 1, and a counter with one instance 10.
fn value(formula: &str) -> std::result::Result<f64, String> {
    let count = |name: &str| name.split(['[', ']']).nth(1).map_or(10.0, |index| index.parse::<f64>().unwrap() + 1.0);
    values(&metric(formula).unwrap(), &CHIP, count)[0].number.clone().map_err(|reason| reason.to_string())
}

#[test]
fn every_built_in_definition_resolves_and_is_described() {
    for (target, least) in TARGETS.into_iter().zip([240, 260, 259, 295, 47, 50, 40]) {
        let definitions = Definitions::built_in(target);
        assert!(definitions.all().filter(|known| matches!(known.meaning, Meaning::Basic { .. })).count() >= least);
        for known in definitions.all() {
            let request: Request = request(&definitions, &format!("SQ_WAVES {}", known.name)).unwrap();
            let results: Vec<Value> = values(&request, &CHIP, |name| name.len() as f64);
            assert!(results.iter().all(|value| value.number.is_ok()), "{target} {}", known.name);
            assert!(known.description.starts_with(|letter: char| letter.is_ascii_uppercase()), "{}", known.name);
        }
    }
}

#[test]
fn gfx942_fetches_in_three_sizes() {
    // Each of 16 channels makes 64 reads: 8 of 32 bytes, 40 of 64 and 16 of 128.
    let count = |name: &str| match name.split('[').next() {
        Some("TCC_EA0_RDREQ_32B") => 8.0,
        Some("TCC_BUBBLE") => 16.0,
        _ => 64.0,
    };
    let request: Request = request(&Definitions::built_in("gfx942"), "FetchSize").unwrap();
    assert_eq!(values(&request, &CHIP, count)[0].number, Ok(76.0));
}

#[test]
fn gfx950_and_gfx12_fetch_in_their_own_sizes() {
    // Each channel makes 64 reads: 32 of 32 bytes, 16 of 64, 8 of 128, and on gfx12 the rest of 256.
    let count = |name: &str| match name.split(['_', '[']).nth(3) {
        Some("32B") => 32.0,
        Some("64B") => 16.0,
        Some("128B") => 8.0,
        _ => 64.0,
    };
    for (target, kib) in [("gfx950", 16.0 * 3.0), ("gfx1201", 32.0 * 5.0)] {
        let request: Request = request(&Definitions::built_in(target), "FetchSize").unwrap();
        assert_eq!(values(&request, &CHIP, count)[0].number, Ok(kib), "{target}");
    }
}

#[test]
fn no_two_counters_of_a_target_share_an_event() {
    for target in TARGETS {
        let definitions = Definitions::built_in(target);
        let mut names: HashMap<(&str, u32), &str> = HashMap::new();
        for known in definitions.all() {
            let Meaning::Basic { block, event } = &known.meaning else { continue };
            assert_eq!(names.insert((block, *event), &known.name), None, "{target} {}", known.name);
        }
    }
}

#[test]
fn metrics_ask_only_for_the_instances_that_a_chip_has() {
    for (target, channels) in [("gfx1150", 4), ("gfx1151", 8), ("gfx1200", 16), ("gfx1201", 32)] {
        let request: Request = request(&Definitions::built_in(target), "L2CacheHit").unwrap();
        assert_eq!(request.events().len(), 2 * channels, "{target}");
    }
}

#[test]
fn arithmetic_is_that_of_school() {
    for (formula, expected) in [
        ("10-3-2", 5.0),
        ("100/10/5", 2.0),
        (" 2 + 3*-(4 - 5.5) ", 6.5),
        ("1e-1*sq_waves+1E+1", 11.0),
        ("sum(TCC_HIT,4)+TCC_HIT[31]", 42.0),
        ("avr(TCC_HIT)*Max(TA_TA_BUSY)-min(TCC_HIT,2)", 263.0),
        ("CU_NUM+SIMD_NUM+SE_NUM+XCC_NUM+MAX_WAVE_SIZE", 593.0),
    ] {
        assert_eq!(value(formula), Ok(expected), "{formula}");
    }
    assert_eq!(value("1+1/(SQ_WAVES-10)"), Err("its formula divides by zero".into()));
    assert_eq!(value(&["1"; 100_000].join("+")), Ok(100_000.0));
}

#[test]
fn a_bad_formula_is_refused_with_its_place() {
    for (formula, part) in [
        ("", "in the definition of M: the formula ends where a name or a number should come"),
        ("(1", "ends where \")\""),
        ("1 2", "has \"2\" where one of"),
        ("1,5", "has \",5\""),
        ("2×3", "has \"×3\""),
        ("log(2)", "no function log"),
        ("SQ_WAVE", "in the definition of M: gfx90a has no counter SQ_WAVE; did you mean SQ_WAVES?"),
        ("TCC_HIT", "write TCC_HIT[0] or sum(TCC_HIT)"),
        ("sum(TCC_HIT,4000000000)", "no instance 32 on gfx90a"),
        ("sum(TCC_HIT,0)", "no instance of TCC_HIT is taken"),
        ("sum(GPUBusy,2)", "GPUBusy is a metric"),
        ("SQ_ACCUM_PREV_HIRES", "adds up the SQ counter before it"),
        (&"(".repeat(100_000), "nests more than 64 deep"),
        (&"-".repeat(100_000), "nests more than 64 deep"),
    ] {
        refused(metric(formula), part);
    }
}

#[test]
fn cyclic_and_very_deep_definitions_are_refused() {
    let chain = |length: usize, last: &str| {
        let links = (0..length).map(|at| format!("<metric name=M{at} expr=M{0}+M{0}></metric>\n", at + 1));
        let text: String = links.chain([format!("<metric name=M{length} expr={last}></metric>")]).collect();
        request(&definitions("gfx90a", &[("main.xml", &text)]).unwrap(), "M0")
    };
    refused(chain(2, "M1"), "M1 is defined in terms of itself (M1 -> M2 -> M1)");
    refused(chain(5000, "1"), "M0 is defined through a chain of over 32 metrics");
    // Each link doubles the work, unless a metric is worked out once.
    assert_eq!(values(&chain(31, "1").unwrap(), &CHIP, |_| 0.0)[0].number, Ok(2f64.powi(31)));
}

#[test]
fn names_take_every_form_and_any_letter_case() {
    let gfx90a = Definitions::built_in("gfx90a");
    let all: Request = request(&gfx90a, "sq_waves SQ:4 gpubusy TCC_HIT[3] tcc[3]:17 SQ_WAVES").unwrap();
    assert_eq!((names(&all).as_str(), all.events().len()), ("SQ_WAVES SQ:4 GPUBusy TCC_HIT[3] TCC[3]:17", 4));
    assert_eq!(request(&gfx90a, "TA_TA_BUSY").unwrap().columns()[15].name, "TA_TA_BUSY[15]");
    for (name, part) in [
        ("MemUnitStaled", "did you mean MemUnitStalled?"),
        ("GL2C_HIT", "gfx90a has no counter GL2C_HIT, as gfx1030 has"),
        ("zzz", "`hiptracer counters` lists"),
        ("強乎表ザゲィス", "`hiptracer counters` lists"),
        ("TCC_HIT[", "names no instance"),
        ("TCC_HIT[4294967295]", "the last is 31"),
        ("GPUBusy[0]", "has no instances"),
        ("XY:4", "the block XY, which cannot be counted"),
        ("SQ:four", "write a name, or BLOCK:NUMBER"),
        ("SQ:4096", "no block has any above 1023"),
    ] {
        refused(request(&gfx90a, name), part);
    }
    refused(request(&Definitions::built_in("gfx906"), "SQ_WAVES"), "give a file of them with -m");
}

#[test]
fn a_missing_counter_gives_its_reason_to_the_metrics_built_on_it() {
    let request: Request = request(&Definitions::built_in("gfx90a"), "VALUInsts MemUnitStalled L2CacheHit").unwrap();
    let value = |event: &hiptracer_counters::Event| match why_virtual_gpu_lacks("gfx90a", event.block, event.id) {
        Some(reason) => Value::missing(reason, CounterSource::Virtual),
        None => Value::known(4.0, CounterSource::Virtual),
    };
    let results: Vec<Value> =
        request.evaluate(&request.events().iter().map(value).collect::<Vec<Value>>(), Some(&CHIP));
    let missing = |reason: &str| Value::missing(reason, CounterSource::Virtual);
    let one = Value::known(1.0, CounterSource::Virtual);
    assert_eq!(results, [one, missing("nothing stalls on the virtual GPU"), missing("the virtual GPU has no caches")]);
}

#[test]
fn a_file_of_no_known_target_gives_only_the_metrics_that_cannot_be_wrong() {
    let derive = |names: &str, values: &[f64], target: Option<&str>| {
        let deriver = Deriver::new(words(names).collect(), target);
        format!("{:?}", deriver.derive(&values.iter().copied().map(Some).collect::<Vec<Option<f64>>>()))
    };
    let clocks: &str = "GRBM_COUNT GRBM_GUI_ACTIVE SQ_WAVES SQ_WAIT_INST_LDS";
    let values: [f64; 4] = [80.0, 40.0, 2.0, 1.0];
    let unknown: String = derive(clocks, &values, None);
    let known: String = derive(clocks, &values, Some("gfx90a"));
    assert!(unknown.contains("(\"GPUBusy\", 50.0)") && !unknown.contains("ALUStalledByLDS"), "{unknown}");
    assert!(known.contains("(\"ALUStalledByLDS\", 5.0)"), "{known}");
    assert_eq!(derive("TCC_HIT_sum TCC_MISS_sum Other", &[3.0, 1.0, 9.0], None), "[(\"L2CacheHit\", 75.0)]");
}
