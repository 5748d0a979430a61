//! Collecting counters. Where the runtime has aqlprofile they come through its packets, and elsewhere from probes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Ended, Place, program, source};

const PROGRAM: &str = "counted.hip";
/// More than SQ's eight registers hold.
const INSTRUCTIONS: &str = "SQ_WAVES,SQ_INSTS,SQ_INSTS_VALU,SQ_INSTS_SALU,SQ_INSTS_SMEM,SQ_INSTS_VMEM,SQ_INSTS_VMEM_RD,\
    SQ_INSTS_VMEM_WR,SQ_INSTS_FLAT,SQ_INSTS_LDS,SQ_INSTS_BRANCH,SQ_INSTS_SENDMSG";
const COUNTED: &str = "Counters JOIN Dispatches ON Id = DispatchId";
const PROPERTIES: &str =
    "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj";

type Row = BTreeMap<String, String>;

fn has_aqlprofile() -> bool {
    let is_there: bool = kit::find_runtime_library("libhsa-amd-aqlprofile64").is_some();
    assert!(is_there || kit::rocm_version() < (7, 2), "this ROCm lacks aqlprofile; run scripts/stacks");
    is_there
}

fn expected_source() -> &'static str {
    if has_aqlprofile() { "virtual" } else { "instrumented" }
}

fn rocprof(place: &Place, flags: &str, input: &str, file: &str, case: &str) -> Ended {
    fs::write(place.path("input.txt"), input).unwrap();
    place.hiptracer(&format!("rocprof -i input.txt {flags}")).arg(program(file)).arg(case).passes()
}

/// The rows of a CSV file, as SQLite reads them.
fn table(place: &Place, file: &Path) -> Vec<Row> {
    let import: String = format!(".import --csv {} t", file.display());
    let json: String = place.run("sqlite3").args(["-json", ":memory:", &import, "SELECT * FROM t"]).passes().stdout;
    serde_json::from_str(if json.is_empty() { "[]" } else { &json }).unwrap()
}

fn values(db: &Db, kernel: &str) -> BTreeMap<String, u64> {
    let sql: String = format!("SELECT Name, Value FROM {COUNTED} WHERE KernelName = '{kernel}' AND Value IS NOT NULL");
    let value = |line: &str| line.split_once('|').map(|(name, value)| (name.into(), value.parse().unwrap())).unwrap();
    db.text(&sql).lines().map(value).collect()
}

/// What so many waves of a kernel with no taken branch come to, by the compiler's own listing.
fn listed(kernel: &str, waves: u64) -> BTreeMap<String, u64> {
    let listing: String = fs::read_to_string(kit::compile(&source(PROGRAM), &["-S", "--cuda-device-only"])).unwrap();
    let body: &str = listing.split_once(&format!("\n{kernel}:")).unwrap().1.split_once("s_endpgm").unwrap().0;
    let mut counts: BTreeMap<String, u64> = INSTRUCTIONS.split(',').map(|name| (name.into(), 0)).collect();
    let mnemonics = body.lines().filter_map(|line| line.split_whitespace().next()).chain(["s_endpgm"]);
    for mnemonic in mnemonics.filter(|word| word.starts_with(|letter: char| letter.is_ascii_lowercase())) {
        let classes: &str = match mnemonic.split('_').collect::<Vec<&str>>()[..] {
            ["v", ..] => "INSTS_VALU",
            ["ds", ..] => "INSTS_LDS",
            ["global", "load", ..] => "INSTS_VMEM INSTS_FLAT INSTS_VMEM_RD",
            ["global", ..] => "INSTS_VMEM INSTS_FLAT INSTS_VMEM_WR",
            ["s", "load", ..] => "INSTS_SMEM",
            ["s", "cbranch", ..] => "INSTS_BRANCH",
            ["s", "endpgm"] => "INSTS_SENDMSG WAVES",
            ["s", "waitcnt" | "barrier" | "nop"] => "",
            ["s", ..] => "INSTS_SALU",
            _ => panic!("{mnemonic} has no class"),
        };
        for class in classes.split_whitespace().chain(["INSTS"]) {
            *counts.get_mut(&format!("SQ_{class}")).unwrap() += waves;
        }
    }
    counts
}

#[test]
fn instruction_counts_are_those_of_the_listing_and_take_as_many_passes_as_they_need() {
    let place = Place::new();
    let ended: Ended = place.case(&format!("trace --pmc {INSTRUCTIONS},VALUInsts"), PROGRAM, "vector_copy").passes();
    ended.said(&[if has_aqlprofile() { "pass 2 of 2" } else { "counted by instrumentation" }]);
    let db: Db = place.db(DEFAULT);
    for (kernel, waves) in [("copy", 16_384), ("reverse", 10)] {
        let mut expected: BTreeMap<String, u64> = listed(kernel, waves);
        expected.insert("VALUInsts".into(), expected["SQ_INSTS_VALU"] / waves);
        assert_eq!(values(&db, kernel), expected);
    }
    let sources: String = format!("derived|2\n{}|24", expected_source());
    assert_eq!(db.text("SELECT Source, count(*) FROM Counters GROUP BY 1 ORDER BY 1"), sources);
    let note: String = format!("from {} counters", expected_source());
    assert_eq!(db.text("SELECT DISTINCT Note FROM Counters WHERE Source = 'derived'"), note);
    db.has_no_problems();
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_values_of_real_chips_have_the_same_meanings() {
    let place = Place::new();
    let samples: PathBuf = std::env::var_os("HIPTRACER_SAMPLES").unwrap().into();
    let shape: &str = "SQ_ITEMS,SQ_WAVES_EQ_64,SQ_WAVES_LT_64,SPI_CSN_WAVE,SPI_CSN_NUM_THREADGROUPS";
    let requests: &str = "TA_TOTAL_WAVEFRONTS_sum,TA_FLAT_READ_WAVEFRONTS_sum,TA_FLAT_WRITE_WAVEFRONTS_sum";
    let db: Db = place.capture(&format!("trace --pmc {INSTRUCTIONS},{shape},{requests}"), PROGRAM, "vector_copy");
    let ours: BTreeMap<String, u64> = values(&db, "copy");
    assert_eq!(ours.len(), if has_aqlprofile() { 20 } else { 17 });
    // Compilers differ in how they fetch the arguments and the size of the workgroup.
    let without_scalars = |mut counts: BTreeMap<String, u64>| {
        let scalars: u64 = ["SQ_INSTS_SALU", "SQ_INSTS_SMEM"].iter().map(|name| counts.remove(*name).unwrap()).sum();
        *counts.get_mut("SQ_INSTS").unwrap() -= scalars;
        counts
    };
    for chip in ["MI100", "MI200"] {
        let real: Row = table(&place, &samples.join(format!("rocprof/counters-vcopy-{chip}/pmc_perf.csv"))).remove(0);
        let real = |name: &String| (name.clone(), real[name].parse::<f64>().unwrap() as u64);
        assert_eq!(without_scalars(ours.clone()), without_scalars(ours.keys().map(real).collect()), "{chip}");
    }
}

const TUTORIAL: &str = "pmc: GRBM_COUNT, MemUnitStalled\npmc: SQ_WAVES VALUInsts\ngpu: 0\nkernel: copy\nrange: 0:1\n";

#[test]
fn a_range_counts_the_named_kernel_and_what_is_unavailable_says_why() {
    let place = Place::new();
    // The runtime's own kernels have "copy" in their names too, and each is numbered by itself.
    let ended: Ended = rocprof(&place, "--virtual-gpu -o out.csv", TUTORIAL, PROGRAM, "after_uploads");
    let ended: Ended = ended.said(&["no value for MemUnitStalled: nothing stalls on the virtual GPU"]);
    let header: String = format!("{PROPERTIES},GRBM_COUNT,MemUnitStalled,SQ_WAVES,VALUInsts\n");
    assert!(fs::read_to_string(place.path("out.csv")).unwrap().starts_with(&header));
    let mut rows: Vec<Row> = table(&place, Path::new("out.csv"));
    rows.retain(|row| !row["KernelName"].starts_with("__amd_rocclr_"));
    let cells = |row: &Row| ["KernelName", "grd", "SQ_WAVES", "MemUnitStalled"].map(|name| &*row[name]).join(" ");
    assert_eq!(rows.iter().map(cells).collect::<Vec<String>>(), ["copy.kd 192 3 None"]);
    assert_eq!(rows[0]["VALUInsts"].split_once('.').unwrap().1.len(), 10);
    if has_aqlprofile() {
        assert!(rows[0]["GRBM_COUNT"].parse::<u64>().unwrap() > 0 && rows[0]["Index"] != "0");
    } else {
        assert_eq!(rows[0]["GRBM_COUNT"], "None");
        ended.said(&["no value for GRBM_COUNT: AMD's aqlprofile library is missing"]);
    }
}

/// What the virtual GPU plants in a register.
fn planted(block: u64, event: u64, instance: u64, xcc: u64, engine: u64) -> u64 {
    format!("{block}{event:04}{instance:02}{xcc}{engine}").parse().unwrap()
}

#[test]
fn every_block_and_instance_comes_back_in_its_column() {
    if !has_aqlprofile() {
        return;
    }
    // Each is a name, aqlprofile's number for the block, its instances, its registers, and whether engines have their own.
    let gfx9 = |l2: u64| {
        let shared = [("CPC", 0, 1, 2), ("CPF", 1, 1, 2), ("TCA", 11, 32, 4), ("TCC", 12, l2, 4)];
        let own = [("SPI", 5, 1, 6), ("SQ", 6, 1, 8), ("TA", 10, 16, 2), ("TCP", 13, 16, 4), ("TD", 14, 16, 2)];
        [&shared.map(|block| (block, false))[..], &own.map(|block| (block, true))].concat()
    };
    let gfx10 = vec![(("GL2C", 29, 32, 4), false), (("SQ", 6, 1, 8), true), (("TA", 10, 16, 2), true)];
    for (gpu, xccs, blocks) in [("gfx90a:", 1, gfx9(32)), ("gfx942:xccs=4,", 4, gfx9(16)), ("gfx1030:", 1, gfx10)] {
        let mut input: String =
            format!("kernel: fill\npmc: GRBM_COUNT {}", if gpu == "gfx1030:" { "" } else { "MemUnitStalled" });
        let mut expected: Vec<(String, u64)> = vec![("GRBM_COUNT".into(), planted(3, 0, 0, xccs - 1, 0))];
        let sum = |block: u64, event: u64, instance: u64, engines: u64| -> u64 {
            (0..xccs * engines).map(|at| planted(block, event, instance, at / engines, at % engines)).sum()
        };
        for ((name, block, instances, registers), by_engine) in blocks {
            // Events 6 and up fill every register, and TCP's include the one behind MemUnitStalled.
            for event in 6..6 + registers {
                input += &format!(" {name}:{event}");
                expected.extend((0..instances).map(|instance| {
                    let index: String = if instances > 1 { format!("[{instance}]") } else { String::new() };
                    (format!("{name}{index}:{event}"), sum(block, event, instance, 1 + u64::from(by_engine)))
                }));
            }
        }
        let place = Place::new();
        let ended: Ended = rocprof(&place, &format!("--virtual-gpu={gpu}planted"), &input, "filled.cpp", "fill");
        let row: Row = table(&place, Path::new("input.csv")).remove(0);
        expected.iter().for_each(|(name, value)| assert_eq!(row[name], value.to_string(), "{gpu} {name} {ended:?}"));
        if let Some(found) = row.get("MemUnitStalled") {
            let stalled = 100.0 * sum(13, 6, 15, 2) as f64 / planted(3, 2, 0, xccs - 1, 0) as f64 / (2 * xccs) as f64;
            assert_eq!(*found, format!("{stalled:.10}"));
        }
        assert!(!ended.stderr.contains("running again") && row.contains_key("MemUnitStalled") != (gpu == "gfx1030:"));
    }
}

#[test]
fn the_waves_of_all_xccs_add_up_even_where_the_stop_packet_reads() {
    if !has_aqlprofile() {
        return;
    }
    let place = Place::new();
    fs::write(place.path("in.txt"), "pmc: SQ_WAVES SQ_INSTS_VMEM TA_TOTAL_WAVEFRONTS_sum\nkernel: fill").unwrap();
    let run = place.hiptracer("rocprof --virtual-gpu=gfx942:xccs=2 -i in.txt").env("AQLPROFILE_READ_API", "0");
    run.arg(program("filled.cpp")).arg("fill").passes();
    let row: Row = table(&place, Path::new("in.csv")).remove(0);
    let [items, waves, issued, requests] =
        ["grd", "SQ_WAVES", "SQ_INSTS_VMEM", "TA_TOTAL_WAVEFRONTS_sum"].map(|name| row[name].parse::<f64>().unwrap());
    assert!(waves == items / 64.0 && issued == requests && issued > 0.0, "{row:?}");
}

/// The counters of the runtime's own fill kernel, which exists for every target, and what was said of them.
fn counted_fill(gpu: &str, counters: &str) -> (Row, Ended) {
    let place = Place::new();
    let input: String = format!("kernel: fill\npmc: {counters}");
    let ended: Ended = rocprof(&place, &format!("--virtual-gpu={gpu}"), &input, "filled.cpp", "fill");
    (table(&place, Path::new("input.csv")).remove(0), ended)
}

#[test]
fn the_newest_targets_count_each_wave_once_in_its_own_size() {
    if !has_aqlprofile() {
        return;
    }
    let number = |row: &Row, name: &str| -> u64 { row[name].parse().unwrap_or_else(|_| panic!("{name}: {row:?}")) };
    let (row, _) = counted_fill("gfx950", "SQ_WAVES SQ_INSTS_VALU SQ_INSTS_VALU_INT32 SQ_INSTS_VALU_MFMA_MOPS_F6F4");
    assert_eq!((number(&row, "SQ_WAVES") * 64, number(&row, "SQ_INSTS_VALU_MFMA_MOPS_F6F4")), (number(&row, "grd"), 0));
    assert!((1..number(&row, "SQ_INSTS_VALU")).contains(&number(&row, "SQ_INSTS_VALU_INT32")), "{row:?}");

    const NAMES: [&str; 6] = ["SQ_ITEMS", "SQ_WAVES", "SQ_WAVES_32", "SQ_WAVES_64", "SQ_INSTS_VALU", "GRBM_COUNT"];
    for gpu in ["gfx1100", "gfx1151", "gfx1201"] {
        let (row, ended) = counted_fill(gpu, &NAMES.join(" "));
        let [items, waves, narrow, wide, vector, cycles] = NAMES.map(|name| number(&row, name));
        assert_eq!((items, 32 * narrow + 64 * wide, narrow + wide), (number(&row, "grd"), items, waves), "{gpu}");
        assert!(vector > waves && cycles > 0 && !ended.stderr.contains("no value"), "{gpu} {ended:?}");
    }
}

#[test]
fn the_l2_and_address_units_of_gfx12_come_back_in_their_columns() {
    if !has_aqlprofile() {
        return;
    }
    for (gpu, last) in [("gfx1200:planted", 15), ("gfx1201:planted", 31)] {
        let (row, _) = counted_fill(gpu, "GL2C:6 GL2C:7 GL2C:8 GL2C:9 TA:6");
        for event in 6..10 {
            assert_eq!(row[&format!("GL2C[{last}]:{event}")], planted(29, event, last, 0, 0).to_string(), "{gpu}");
        }
        // Each of two engines has two workgroup processors, whose second compute units aqlprofile gives the indexes 1 and 5.
        let units = [(1, 0), (5, 0), (1, 1), (5, 1)].map(|(index, engine)| planted(10, 6, index, 0, engine));
        assert_eq!(row["TA[1]:6"], units.iter().sum::<u64>().to_string(), "{gpu}");
        assert!(!row.contains_key("TA[2]:6"));
    }
}

#[test]
fn a_counter_that_may_have_wrapped_has_no_value_and_says_so() {
    if !has_aqlprofile() {
        return;
    }
    // Planted values are judged as a chip's are. An unknown event is believed for 0.3 ms, and the fill takes longer.
    let (row, ended) = counted_fill("gfx1100:planted", "SQ:100 SQ_WAVES");
    assert!(row["SQ:100"] == "None" && row["SQ_WAVES"] != "None", "{row:?}");
    ended.said(&["no value for SQ:100: its 32-bit counter may have wrapped"]);
}

#[test]
fn a_counted_dispatch_has_the_gpu_to_itself() {
    let place = Place::new();
    place
        .case("trace --pmc SQ_WAVES --kernel copy", PROGRAM, "side_by_side")
        .env("HIPTRACER_PMC_PATIENCE", "1min")
        .passes();
    let exact: String = format!("SELECT count(*), sum(Value = GridX / 64) FROM {COUNTED}");
    assert_eq!(place.db(DEFAULT).text(&exact), "24|24");
}

#[test]
fn kernels_that_wait_for_each_other_end_and_get_no_false_counts() {
    let place = Place::new();
    let run = place.case("trace --pmc SQ_WAVES", PROGRAM, "waiting_for_each_other");
    let ended: Ended = run.env("HIPTRACER_PMC_PATIENCE", "100ms").passes();
    let found: String = place.db(DEFAULT).text(&format!("SELECT KernelName, Value FROM {COUNTED} ORDER BY Id"));
    if has_aqlprofile() {
        ended.said(&["other kernels ran at the same time", "HIPTRACER_PMC_PATIENCE"]);
        assert_eq!(found, "meet|NULL\nmeet|NULL\ncopy|2");
    } else {
        assert_eq!(found, "meet|1\nmeet|1\ncopy|2");
    }
}

#[test]
fn dispatches_that_differ_between_runs_are_not_joined_and_a_replay_has_none() {
    let place = Place::new();
    let ended: Ended = place.case(&format!("trace --pmc {INSTRUCTIONS}"), PROGRAM, "growing").passes();
    let known: String = format!("SELECT count(Value) FROM {COUNTED} GROUP BY Id ORDER BY Id");
    let (expected, message): (&str, &str) = match has_aqlprofile() {
        true => ("12\n8", "dispatches of copy differ between passes 1 and 2"),
        false => ("12\n0", "the same dispatch did not run with probes"),
    };
    assert_eq!(place.db(DEFAULT).text(&known), expected);
    ended.said(&[message]);

    let last: String = place.capture("record", PROGRAM, "growing").text("SELECT max(Id) FROM Dispatches");
    place
        .replay(&format!("--pmc {INSTRUCTIONS} --dispatch {last} -o out.db"))
        .passes()
        .printed(&["copy: 1 counted", "SQ_WAVES"]);
    let db: Db = place.db("out.db");
    assert_eq!((db.text(&known), values(&db, "copy")["SQ_WAVES"]), ("12".into(), 3));
    assert_eq!(fs::read_to_string(place.path("runs")).unwrap(), "...");
}

#[test]
fn a_replay_that_a_fault_kills_still_prints_its_counters() {
    let place = Place::new();
    assert!(!place.case("", "faulty.hip", "fault").finish().said(&["CAPTURE COMPLETE"]).status.success());
    // HIP 7 fails later calls where older releases abort.
    let end = if kit::rocm_version() < (7, 0) { "the replay was ended by SIG" } else { "hipErrorIllegalAddress" };
    place.replay("--pmc SQ_WAVES").fails(1, &[end]).printed(&[" counted\n", "SQ_WAVES"]);
}

#[test]
fn a_filter_that_matches_nothing_is_named_and_the_null_device_counts_nothing() {
    let place = Place::new();
    let ended: Ended = rocprof(&place, "--virtual-gpu=:null", "pmc: SQ_WAVES\nkernel: absent", PROGRAM, "growing");
    ended.said(&["dispatches matched the input file's filters (kernel: absent)"]);
    assert_eq!(fs::read_to_string(place.path("input.csv")).unwrap(), format!("{PROPERTIES}\n"));
    let db: Db = place.capture("trace --virtual-gpu=:null --pmc Wavefronts", PROGRAM, "growing");
    assert_eq!(db.text("SELECT DISTINCT Value, Note FROM Counters"), "NULL|the null GPU runs no kernels");
}

#[test]
fn each_job_of_rocprofv3_has_its_own_counters_and_dispatches() {
    let place = Place::new();
    let jobs: &str = "jobs:
  - pmc: [SQ_WAVES, SQ_INSTS_LDS:device=9]
    kernel_include_regex: ^copy|reverse
    kernel_exclude_regex: rev
    kernel_iteration_range: ['[1-2]', 5]
  - pmc: [SQ_INSTS:device=0]
    kernel_include_regex: reverse
    kernel_iteration_range: 12
    output_format: [csv]
";
    fs::write(place.path("input.yaml"), jobs).unwrap();
    place.case("trace -i input.yaml", PROGRAM, "side_by_side").passes().said(&["\"output_format\" in the input file"]);
    let db: Db = place.db(DEFAULT);
    let sql: String = format!("SELECT KernelName, GridX / WorkgroupX, Name FROM {COUNTED} ORDER BY Id");
    assert_eq!(db.text(&sql), "copy|101|SQ_WAVES\ncopy|201|SQ_WAVES\ncopy|103|SQ_WAVES\nreverse|100|SQ_INSTS");
    assert_eq!(db.text("SELECT sum(Value) FROM Counters WHERE Name = 'SQ_WAVES'"), "405");
}
