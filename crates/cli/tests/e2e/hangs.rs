//! The hang report, of jobs that still hang and of jobs that were killed.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::collectives::fields;
use crate::harness::{Place, Running, wait_until};

const GENERIC: &str = "ncclDevKernel_Generic(Targets, int volatile*)";
const BARE: &str = "ncclDevKernel_bare(int volatile*)";
const CAPTURES: &str = "job/run.rank0.db job/run.rank1.db job/run.rank2.db";

/// Three ranks that never end by themselves. Dropping it kills them and their collectors.
struct Hung(Vec<(Running, Pid)>);

impl Hung {
    fn of(ranks: [Running; 3]) -> Hung {
        let with_pid = |mut rank: Running| {
            let pid: Pid = Pid::from_raw(rank.first_line().parse().unwrap()).unwrap();
            (rank, pid)
        };
        Hung(ranks.map(with_pid).into())
    }

    /// Starts a case, and waits until its report calls it stuck with two ranks waiting.
    fn new(place: &Place, words: &str, case: &str) -> Hung {
        let hung = Hung::of(place.start_ranks(words, case));
        wait_until("the hang", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            let hang: Value = place.report_of("job")["hang"].take();
            let first: &Value = &hang["collectives"][0];
            let is_parked: bool = case == "missing_at_the_start"
                || hang["gpus"][0]["range"] == "step 3" && hang["gpus"][0]["calls"] == json!([]);
            first["is_stuck"] == true && first["waiting"] == json!([0, 2]) && is_parked
        })
        .unwrap();
        hung
    }
}

impl Drop for Hung {
    fn drop(&mut self) {
        for (collector, program) in self.0.drain(..) {
            collector.signal(Signal::KILL);
            collector.finish();
            let _ = kill_process(program, Signal::KILL);
            let is_gone = || {
                std::fs::read_to_string(format!("/proc/{}/stat", program.as_raw_pid()))
                    .map_or(true, |stat| stat.contains(") Z"))
            };
            let _ = wait_until("the end of a rank", is_gone);
        }
    }
}

/// Requires that the report names rank 1 and the fourth collective, and what each GPU is in.
#[track_caller]
fn blames_rank_1(place: &Place, files: &str, kernel: &str) {
    let hang: Value = place.report_of(files)["hang"].take();
    assert_eq!(
        fields(&hang["collectives"], "sequence missing waiting queued"),
        json!([[4, [1], [0, 2], []]]),
        "{hang:#}"
    );
    let stuck = |rank: u32| json!([format!("rank {rank} GPU 0"), [kernel], 1, ["hipDeviceSynchronize"], "step 3"]);
    let expected: Value = json!([stuck(0), ["rank 1 GPU 0", [], 0, [], "step 3"], stuck(2)]);
    assert_eq!(fields(&hang["gpus"], "label running queued calls range"), expected);
    let text = place.hiptracer(&format!("report {files}")).passes();
    text.printed(&[
        "Hang: rank 1 never joined collective 4",
        "ranks 0, 2 have waited",
        "rank 1 GPU 0 has been idle",
        kernel,
    ]);
}

#[test]
fn a_missing_rank_is_named_while_the_job_hangs_and_after_it_is_killed() {
    let place = Place::new();
    let hung = Hung::new(&place, "trace", "missing_rank");
    blames_rank_1(&place, CAPTURES, GENERIC);
    let without: Value = place.report_of("job/run.rank0.db job/run.rank2.db.partial")["hang"].take();
    assert_eq!(fields(&without["collectives"], "missing unseen"), json!([[[], [0]]]));
    drop(hung);
    blames_rank_1(&place, "job", GENERIC);
    place.hiptracer("report job").passes().printed(&["(AllReduce of 1.00 KiB)"]);
    assert_eq!(place.report_of("job --marker 1")["hang"], Value::Null);
}

#[test]
fn kernels_are_counted_where_no_call_describes_them() {
    let place = Place::new();
    let hung = Hung::new(&place, "trace", "missing_kernel");
    blames_rank_1(&place, "job", BARE);
    drop(hung);
    blames_rank_1(&place, CAPTURES, BARE);
}

#[test]
fn a_rank_that_joined_while_its_tracing_was_paused_is_not_blamed() {
    for case in ["missing_rank", "missing_kernel"] {
        let place = Place::new();
        std::fs::create_dir(place.path("job")).unwrap();
        let start = |rank| place.on_rccl("trace -o job/run.db", case).env("RANK", rank).env("PAUSING", "2").start();
        let hung = Hung::of(["0", "1", "2"].map(start));
        let verdict =
            |files: &str| fields(&place.report_of(files)["hang"]["collectives"], "is_stuck waiting missing untraced");
        let expected = json!([[true, [0], [1], [2]]]);
        let _ = wait_until("the hang", || {
            std::thread::sleep(std::time::Duration::from_millis(200));
            !place.report_of("job")["hang"].is_null() && verdict("job") == expected
        });
        drop(hung);
        assert_eq!(verdict("job"), expected, "{case}");
        place.hiptracer("export job -f sqlite -o all.db").passes();
        assert_eq!(verdict("all.db"), expected, "{case}");
        place.hiptracer("report job").passes().printed(&["Hang: rank 1 never joined", "rank 2 is not being traced"]);
    }
}

#[test]
fn a_flight_recorder_that_has_forgotten_the_start_still_numbers_the_collective() {
    let place = Place::new();
    let _hung = Hung::new(&place, "trace --keep-last 1ms", "missing_rank");
    blames_rank_1(&place, "job", GENERIC);
    place.hiptracer("control job/run.rank0.db save -o saved.db").passes();
    assert!(place.db("saved.db").count("Collectives") < 4);
}

#[test]
fn a_rank_that_never_joins_its_communicator_is_named() {
    let place = Place::new();
    let _hung = Hung::new(&place, "trace", "missing_at_the_start");
    place.hiptracer("report job").passes().printed(&["Hang: the creation of communicator", "its rank 1 never joined"]);
}

#[test]
fn a_rank_that_left_is_named_beside_a_busy_stream_and_after_the_others_abort() {
    let place = Place::new();
    let [first, left, last] = place.start_ranks("trace", "watchdog");
    left.finish().with_code(0);
    wait_until("the hang", || {
        std::thread::sleep(std::time::Duration::from_millis(200));
        let hang: Value = place.report_of("job")["hang"].take();
        let is_stuck = |gpu: usize| hang["gpus"][gpu]["is_stuck"] == true;
        is_stuck(1) && is_stuck(2) && hang["gpus"][0]["ended_early_ns"].is_u64()
    })
    .unwrap();
    let blame = "Hang: rank 1 never joined collective 2";
    place.hiptracer("report job").passes().printed(&[blame, "rank 1 GPU 0 was idle when its capture ended"]);
    place.hiptracer("control job save -o saved").passes();
    place.hiptracer("report saved").passes().printed(&[blame]);
    place.hiptracer("report saved --rank 0").passes().printed(&["its ranks 1, 2 are not in this report"]);
    place.tell("abort");
    [first, last].into_iter().for_each(|rank| _ = rank.finish().with_code(0));
    place.hiptracer("report job").passes().printed(&[blame, "ranks 0, 2 aborted it after"]);
    assert_eq!(fields(&place.report_of("job")["collectives"], "count"), json!([[1]]));
}
