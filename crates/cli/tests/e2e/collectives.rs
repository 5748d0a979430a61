//! RCCL's calls as collectives, on a stand-in for RCCL. `tests/workloads` has the same on the real one.

use std::path::PathBuf;

use hiptracer_model::Operation;
use hiptracer_testkit as kit;
use serde_json::{Value, json};

use crate::harness::{DEFAULT, Db, Place, Run, Running, source};
use crate::job::Script;

impl Place {
    /// Prepares to run hiptracer with these words on one case of `ranks.hip`.
    pub fn on_rccl(&self, words: &str, case: &str) -> Run {
        let library: PathBuf = kit::link(&self.compile(&source("stand_ins/rccl.hip"), &["-fPIC", "-c"]), &["-shared"]);
        let program: PathBuf =
            kit::link(&self.compile(&source("ranks.hip"), &["-fPIC", "-c"]), &[library.to_str().unwrap()]);
        self.on_gpu(words).arg("--").arg(program).arg(case)
    }

    /// Starts three ranks of a case, whose captures are `job/run.rank0.db` and so on.
    pub fn start_ranks(&self, words: &str, case: &str) -> [Running; 3] {
        std::fs::create_dir(self.path("job")).unwrap();
        ["0", "1", "2"].map(|rank| self.on_rccl(&format!("{words} -o job/run.db"), case).env("RANK", rank).start())
    }

    pub fn report_of(&self, words: &str) -> Value {
        serde_json::from_str(&self.hiptracer(&format!("report --json {words}")).passes().stdout).unwrap()
    }
}

/// Some fields of each object of a list, sorted.
pub fn fields(rows: &Value, keys: &str) -> Value {
    let row = |row: &Value| keys.split(' ').map(|key| row[key].clone()).collect();
    let mut rows: Vec<Value> = rows.as_array().unwrap().iter().map(row).collect();
    rows.sort_by_key(Value::to_string);
    rows.into()
}

#[test]
fn ranks_agree_on_communicators_and_sequences_in_every_format() {
    let place = Place::new();
    place.start_ranks("trace", "groups").into_iter().for_each(|rank| drop(rank.finish().with_code(0)));
    let middle: Db = place.db("job/run.rank1.db");
    let own: &str = "SELECT e.Name, Operation, Bytes, c.Rank, Ranks, Sequence, Peer, p.Name FROM Collectives c
        JOIN Events e ON e.Id = c.EventId JOIN Dispatches d ON d.Id = DispatchId AND d.EndNs = c.EndNs
        JOIN Events l ON l.Id = d.EventId AND l.Name = 'hipLaunchKernel' JOIN Events p ON p.Id = l.ParentId
        WHERE e.Domain = 'rccl' AND KernelName GLOB 'ncclDevKernel*' ORDER BY e.Id LIMIT 5 OFFSET 6";
    let expected = [
        "ncclAllGather|AllGather|200|0|1|4|NULL|ncclAllGather",
        "ncclRecv|Recv|64|1|3|2|0|ncclGroupEnd",
        "ncclSend|Send|64|1|3|2|2|ncclGroupEnd",
        "ncclAllReduce|AllReduce|1024|1|3|2|NULL|ncclAllReduce",
        "ncclAllToAll|AllToAll|120|1|3|1|NULL|ncclAllToAll",
    ];
    assert_eq!(middle.text(own), expected.join("\n"));
    assert_eq!(
        middle.count("Events WHERE Name = 'ncclSend' AND Args GLOB '*count=16, datatype=ncclFloat32, peer=2*'"),
        2
    );
    middle.has_no_problems();

    place.hiptracer("export job -f sqlite -o all.db").passes();
    place.hiptracer("export job -f kineto -o torch").passes();
    let sizes: &str = "SELECT Ranks, count(*) FROM Communicators WHERE Ready GROUP BY Communicator ORDER BY 1";
    assert_eq!(place.db("all.db").text(sizes), "1|1\n2|2\n3|3\n3|3");
    let totals = |words: &str| {
        fields(&place.report_of(words)["collectives"], "operation ranks count bytes communicator total_ns")
    };
    let report: Value = place.report_of("job");
    assert_eq!(
        fields(&report["collectives"], "operation ranks count bytes"),
        json!([
            ["AllGather", 1, 4, 800],
            ["AllGather", 2, 2, 800],
            ["AllReduce", 3, 2, 2048],
            ["AllToAll", 3, 1, 120],
            ["SendRecv", 3, 4, 256]
        ])
    );
    assert_eq!((&report["cluster"]["matched_collectives"], &report["hang"]), (&json!(9), &Value::Null));
    assert_eq!(totals("all.db"), totals("job"));
    assert_eq!(totals("torch").as_array().unwrap()[..4], totals("job").as_array().unwrap()[..4]);
    // Rows are in the order of their times, so any one may be the last.
    place.hiptracer("report job --top 5").passes().printed(&["bus bandwidth", "AllReduce"]);
}

#[test]
fn a_group_over_two_gpus_of_one_process_is_joined_to_the_kernel_of_each() {
    let place = Place::new();
    place.on_rccl("trace", "devices").env("HIPTRACER_VIRTUAL_GPU", "gfx90a:devices=2").passes();
    let db: Db = place.db(DEFAULT);
    let joined: &str = "SELECT Rank, d.Device, Sequence, Bytes, round(4.0 * DurationNs / (d.EndNs - d.StartNs)),
        round(BusBandwidth * (d.EndNs - d.StartNs) / 1e10)
        FROM Collectives JOIN Dispatches d ON d.Id = DispatchId ORDER BY 1, 3";
    assert_eq!(db.text(joined), "0|0|1|1024|1|410\n0|0|2|3072|3|410\n1|1|1|1024|1|410\n1|1|2|3072|3|410");
    let cluster: Value = place.report_of(DEFAULT)["cluster"].take();
    assert_eq!((fields(&cluster["ranks"], "rank"), &cluster["matched_collectives"]), (json!([[0], [1]]), &json!(2)));
}

#[test]
fn two_communicators_of_one_group_and_stream_are_each_joined_to_their_own_kernel() {
    let place = Place::new();
    place.on_rccl("trace", "two_communicators").passes();
    let joined: &str = "SELECT Bytes, DispatchId = LastDispatchId, dense_rank() OVER (ORDER BY DispatchId)
        FROM Collectives ORDER BY IssuedNs";
    assert_eq!(place.db(DEFAULT).text(joined), "4|1|1\n8|1|2\n12|1|1\n4|1|3\n8|1|4\n12|1|3");
}

#[test]
fn sequences_count_what_was_not_traced_and_each_launch_of_a_graph() {
    let place = Place::new();
    place.on_rccl("trace --paused", "late").passes();
    let all: &str = "SELECT Name, Operation, Sequence, c.Rc, KernelName GLOB 'ncclDevKernel*', length(Communicator)
        FROM Collectives c JOIN Events e ON e.Id = c.EventId LEFT JOIN Dispatches d ON d.Id = DispatchId ORDER BY IssuedNs";
    let expected = [
        "ncclAllReduce|AllReduce|NULL|4|NULL|12",
        "ncclAllReduce|AllReduce|3|0|1|12",
        "hipGraphLaunch|AllGather|4|0|1|12",
        "hipGraphLaunch|AllGather|5|0|1|12",
    ];
    assert_eq!(place.db(DEFAULT).text(all), expected.join("\n"));
    assert_eq!(place.db(DEFAULT).text("SELECT Rank, Ranks, Ready FROM Communicators"), "0|1|1");
}

#[test]
fn a_communicator_that_does_not_block_is_joined_to_the_kernels_of_another_thread() {
    let place = Place::new();
    place.on_rccl("trace", "not_blocking").passes();
    let joined: &str = "SELECT Sequence, Rc, substr(KernelName, 1, 4), DispatchId = LastDispatchId
        FROM Collectives JOIN Dispatches d ON d.Id = DispatchId WHERE Communicator NOT NULL ORDER BY 1";
    assert_eq!(place.db(DEFAULT).text(joined), "1|7|nccl|1\n2|7|nccl|1");
}

/// Ranks 0 and 1 run twice as many collectives as ranks 2 and 3, whose clock is another. Rank 3 is late for rank 2.
#[test]
fn ranks_wait_only_for_their_own_group() {
    let place = Place::new();
    for rank in 0..4 {
        let mut script = Script::new(&place.path(&format!("{rank}.db")), rank, "node", "train");
        let group = (["first", "second"][rank as usize / 2], rank % 2, 2);
        for sequence in 1..=if rank < 2 { 10 } else { 5 } {
            let late: u64 = if rank == 3 { 600_000 } else { 0 };
            let ns: u64 = if rank < 2 { 50_000 } else { 800_000 } - late;
            script.launch("gemm", 0, sequence * 1_000_000 - 100_000, Some(50_000 + late));
            script.collective(
                "ncclDevKernel",
                (Operation::AllReduce, sequence),
                group,
                sequence * 1_000_000 + late,
                ns,
            );
        }
        script.finish();
    }
    let report: Value = place.report_of(".");
    let waits: Value = fields(&report["cluster"]["ranks"], "rank waited_ns caused_wait_ns");
    assert_eq!(waits, json!([[0, 0, 0], [1, 0, 0], [2, 2_400_000, 0], [3, 0, 2_400_000]]));
    assert_eq!(report["cluster"]["stragglers"], json!([3]));
    let rates: Value = fields(&report["collectives"], "communicator total_ns bus_bytes_per_second");
    assert_eq!(rates, json!([["first", 500_000, 20_971_520_000.0], ["second", 1_000_000, 5_242_880_000.0]]));
    let caveat = "these times may include waiting";
    assert!(!place.hiptracer("report .").passes().stdout.contains(caveat));
    place.hiptracer("report . --rank 2").passes().printed(&[caveat]);
}

/// The keys and their forms are those of Kineto's `output_json.cpp`. Releases before `Seq` are matched by order.
#[test]
fn pytorchs_collectives_are_matched_within_their_process_groups() {
    for has_sequence in [true, false] {
        let place = Place::new();
        for rank in [2, 6] {
            let kernel = |at: u64| {
                let late: u64 = if rank == 6 { 30 } else { 0 };
                let mut args = json!({"External id": at, "device": 0, "stream": 7, "correlation": at, "Collective name": "_allgather_base",
                    "In msg nelems": 1000, "Out msg nelems": 2000, "Group size": 2, "dtype": "BFloat16", "In split size": "[]",
                    "Process Group Name": "3", "Process Group Description": "mesh_dp", "Process Group Ranks": "[2, 6]"});
                args.as_object_mut().unwrap().extend(has_sequence.then(|| ("Seq".into(), json!(40 + at))));
                json!({"ph": "X", "cat": "kernel", "name": "ncclDevKernel_Generic", "pid": 0, "tid": 7, "ts": 100 * at + late, "dur": 40 - late, "args": args})
            };
            let host = json!({"ph": "X", "cat": "cpu_op", "name": "record_param_comms", "pid": 50 + rank, "tid": 1, "ts": 1, "dur": 1});
            let trace =
                json!({"traceEvents": [host, kernel(1), kernel(2), kernel(3)], "distributedInfo": {"rank": rank}});
            std::fs::write(place.path(&format!("{rank}.trace.json")), trace.to_string()).unwrap();
        }
        let report: Value = place.report_of(".");
        let totals: Value =
            fields(&report["collectives"], "communicator operation count bytes total_ns bus_bytes_per_second");
        assert_eq!(totals, json!([["3@2", "AllGather", 3, 12_000, 30_000, 2e8]]));
        assert_eq!(fields(&report["cluster"]["ranks"], "rank waited_ns"), json!([[2, 60_000], [6, 0]]));
        place.hiptracer("export 6.trace.json -f sqlite -o 6.db").passes();
        let first: String = place
            .db("6.db")
            .text("SELECT Operation, Bytes, Rank, Ranks, Sequence FROM Collectives ORDER BY StartNs LIMIT 1");
        assert_eq!(first, format!("AllGather|4000|1|2|{}", if has_sequence { "41" } else { "NULL" }));
    }
}
