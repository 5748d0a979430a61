//! Living beside rocprofiler-sdk, through stand-ins for it, and beside AddressSanitizer.

use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Ended, Place, Run, repeat, source};
use crate::stand_ins::{has_rocm10, stand_in, tools};

const BLINDED: &str = "torch.profiler";

fn has_every_kernel(place: &Place) -> Db {
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.count("Dispatches WHERE KernelName = 'step' AND EventId"), 6);
    assert_eq!(db.count("Dispatches WHERE EndNs > StartNs"), place.device_dispatches());
    assert_eq!(db.count("Problems WHERE Kind = 'lost'"), 0);
    db
}

/// Both tools have every kernel, and the same time for them: the kernels' own, and not that of a barrier.
fn both_see_every_kernel(place: &Place, run: Run) {
    let ended: Ended = run.passes();
    let sql: &str = "SELECT 'sdk saw ' || count(*) || ' kernels in ' || sum(EndNs - StartNs) || ' ns' FROM Dispatches";
    assert!(!ended.stderr.contains(BLINDED), "{ended:#?}");
    ended.printed(&[&has_every_kernel(place).text(sql)]);
}

fn only_we_see_kernels_and_one_message_says_why(place: &Place, run: Run, why: &str) {
    let ended: Ended = run.passes().said(&[why]).printed(&["sdk saw 0 kernels"]);
    assert_eq!(ended.stderr.matches(BLINDED).count(), 1, "{ended:#?}");
    has_every_kernel(place);
}

fn launches(place: &Place, words: &str, sdk: &str) -> Run {
    place.case(words, "launches.hip", "streams_and_copies").env("STAND_IN_SDK", sdk)
}

/// This is how PyTorch runs on AMD's builds. vLLM's images set the variable.
#[test]
fn the_sdk_that_the_runtime_offers_its_tables_to_shares_our_queues() {
    for sdk in ["older", "newer"] {
        repeat(1, |place| {
            let run: Run =
                launches(place, "trace", sdk).env("HSA_TOOLS_LIB", stand_in("sdk")).env("STAND_IN_OFFER", "1");
            both_see_every_kernel(place, run.env("ROCPROFILER_QUEUE_INTERPOSITION", "1"));
        });
    }
}

#[test]
fn an_sdk_that_wraps_every_function_does_not_make_us_hook_twice() {
    let place = Place::new();
    let run: Run = launches(&place, "trace", "newer").env("HSA_TOOLS_LIB", stand_in("sdk")).env("STAND_IN_OFFER", "1");
    let ended: Ended = run.env("STAND_IN_TRACES_HSA", "1").passes();
    ended.printed(&[&format!("sdk saw {} kernels", has_every_kernel(&place).count("Dispatches"))]);
}

#[test]
fn a_recording_beside_the_sdk_replays() {
    let place = Place::new();
    launches(&place, "record", "newer").env("HSA_TOOLS_LIB", stand_in("sdk")).env("STAND_IN_OFFER", "1").passes();
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
}

#[test]
fn an_sdk_that_is_loaded_after_us_shares_our_queues_or_is_kept_from_hanging_them() {
    for sdk in ["older", "newer", "stubborn"] {
        repeat(1, |place| {
            let order = tools(&[place.library("").into(), stand_in("sdk")]);
            let run: Run = launches(place, "trace", sdk).env("HSA_TOOLS_LIB", order);
            match sdk {
                "stubborn" => only_we_see_kernels_and_one_message_says_why(place, run, "write indexes"),
                _ => both_see_every_kernel(place, run),
            }
        });
    }
}

#[test]
fn an_sdk_that_is_loaded_before_us_neither_hangs_nor_blinds_us() {
    for sdk in ["older", "newer", "stubborn"] {
        repeat(1, |place| {
            let run: Run = launches(place, "trace", sdk).env("HSA_TOOLS_LIB", stand_in("sdk"));
            only_we_see_kernels_and_one_message_says_why(place, run, "hooked the HSA runtime first");
        });
    }
}

#[test]
fn queues_that_the_sdk_only_claims_to_destroy_do_no_harm() {
    for offers in [true, false] {
        let place = Place::new();
        let run: Run = place.case("trace", "rings.cpp", "many_queues_in_turn").env("HSA_TOOLS_LIB", stand_in("sdk"));
        if offers { run.env("STAND_IN_OFFER", "1") } else { run }.passes();
        assert_eq!(place.db(DEFAULT).text("SELECT count(EndNs), count(DISTINCT Queue) FROM Barriers"), "60|20");
    }
}

#[test]
fn on_rocm_10_the_sdk_shares_our_queues_and_they_keep_their_priority_and_cu_mask() {
    if has_rocm10() {
        let run = |place: &Place, file: &str, case: &str| {
            let run: Run = place.on_rocm10("trace", file, case).env("STAND_IN_SDK", "newer").env("STAND_IN_OFFER", "1");
            run.env("HSA_TOOLS_LIB", tools(&[stand_in("rocm10"), stand_in("sdk")]))
        };
        repeat(1, |place| both_see_every_kernel(place, run(place, "launches.hip", "streams_and_copies")));
        run(&Place::new(), "rings.cpp", "descriptors").passes();
    }
}

fn sanitized(flags: &[&str]) -> PathBuf {
    let object: PathBuf =
        kit::compile(&source("sanitized.cpp"), &[&["-fsanitize=address", "-fPIC", "-c"], flags].concat());
    kit::link(&object, &["-fsanitize=address"])
}

/// ROCm itself leaks at the exit, so leaks are not looked for.
#[test]
fn a_program_with_address_sanitizer_is_traced_and_still_finds_its_bugs() {
    let place = Place::new();
    let check = |run: Run| {
        run.arg("right").env("ASAN_OPTIONS", "detect_leaks=0").passes().printed(&["7\n"]);
        assert_eq!(place.db(DEFAULT).text("SELECT Name FROM Events"), "hipMalloc\nhipMemcpy\nhipMemcpy");
    };
    check(place.on_gpu("trace --").arg(sanitized(&[])));
    check(place.on_gpu("trace --").arg(sanitized(&["-DOWN_DEFAULTS"])));
    let preload: String = format!("{}:{}", place.library(""), place.library("--virtual-gpu"));
    check(place.run(sanitized(&[])).env("LD_PRELOAD", preload));
    check(place.on_gpu("record --").arg(sanitized(&[])));
    place.replay("").passes().printed(&["REPLAY VERIFIED"]);
    place.on_gpu("trace --").arg(sanitized(&[])).arg("overruns").fails(1, &["heap-buffer-overflow"]);
}
