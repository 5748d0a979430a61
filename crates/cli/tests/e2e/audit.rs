//! GPU work that goes past the agent is named as lost, with its cause, by every command.

use std::fs;

use crate::harness::{DEFAULT, Db, Ended, Place, Run};
use crate::stand_ins::stand_in;

const TAKEN: &str = "another tool took out the hook on hsa_queue_create";

fn robbed(run: Run, theft: &str) -> Run {
    run.env("LD_PRELOAD", stand_in("thief")).env("HSA_TOOLS_LIB", stand_in("thief")).env("STAND_IN_THEFT", theft)
}

fn robbed_launches(place: &Place, words: &str, theft: &str) -> Ended {
    robbed(place.case(words, "launches.hip", "streams_and_copies"), theft).passes()
}

#[test]
fn unseen_launches_and_foreign_queues_are_counted_with_their_cause() {
    let replaced: String = format!("{} replaced the hook on", stand_in("thief").file_name().unwrap().display());
    for (theft, cause) in
        [("restore", TAKEN), ("replace", &replaced), ("export", "in a way that hiptracer does not know")]
    {
        let place = Place::new();
        let launches: String = "lost (12): launches succeeded, but their kernels were not seen: ".into();
        robbed_launches(&place, "trace", theft).said(&[&launches, "queues that hiptracer did not make"]);
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.count(&format!("Problems WHERE Kind = 'lost' AND instr(Message, '{cause}') = 0")), 0);
    }
}

#[test]
fn a_hook_that_was_taken_out_is_named_even_if_no_launch_shows_it() {
    robbed_launches(&Place::new(), "trace", "copies").said(&["lost (1)", "the hook on hsa_amd_memory_async_copy"]);
}

#[test]
fn launches_that_become_nodes_or_go_through_a_thread_of_hips_are_not_lost() {
    let place = Place::new();
    let run: Run = place.case("trace", "launches.hip", "graphs_in_threads").env("KERNELS", "3").env("LAUNCHES", "1");
    run.passes();
    place.db(DEFAULT).has_no_problems();
    place.case("trace", "launches.hip", "stream_per_thread").env("AMD_DIRECT_DISPATCH", "0").passes();
    place.db(DEFAULT).has_no_problems();
}

#[test]
fn no_command_succeeds_without_naming_the_loss() {
    let place = Place::new();
    for words in ["-t memtrace", "trace --pmc SQ_WAVES", "record"] {
        robbed_launches(&place, words, "restore").said(&[TAKEN]);
    }
    fs::write(place.path("input.txt"), "pmc: SQ_WAVES\n").unwrap();
    let program = place.build(&crate::harness::source("launches.hip"));
    for words in ["rocprof --hip-trace", "rocprof -i input.txt"] {
        robbed(place.on_gpu(words).arg(&program).arg("streams_and_copies"), "restore").finish().said(&[TAKEN]);
    }

    let names_it = |words: &str| {
        let ended: Ended = place.hiptracer(words).arg(DEFAULT).finish();
        assert!(format!("{}{}", ended.stdout, ended.stderr).contains(TAKEN), "{words}: {ended:#?}");
        ended
    };
    let report: Ended = names_it("report");
    assert!(!report.stdout.contains("idle while the host"), "{report:#?}");
    for words in [
        "report --json",
        "report --html page.html",
        "list",
        "diff tracer-default.db",
        "diff --data tracer-default.db",
        "export --format perfetto -o out.pftrace",
        "export --format csv -o csv",
        "export --format rocpd -o rocpd.db",
        "extract --dispatch 1 -o one.db",
        "inspect",
    ] {
        names_it(words);
    }
    let replay: Ended = place.replay("").fails(1, &[TAKEN]);
    assert!(!replay.stderr.contains("rounding"), "{replay:#?}");
}

#[test]
fn doctor_fails() {
    for theft in ["restore", "export", "copies"] {
        let place = Place::new();
        let ended: Ended = robbed(place.on_runtime("doctor", "--virtual-gpu"), theft).finish();
        ended.with_code(1).printed(&["a trace is not whole", "is missing", "CHECKS FAILED: Hooks"]);
    }
}
