//! `memtrace`, `instrtrace` and `instrcount` as users meet them: filters, reports and exports.

use std::fs;

use hiptracer_isa::Target;
use hiptracer_testkit as kit;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;

use crate::harness::{DEFAULT, Db, Ended, Place, Run, repeat, source};

fn record(place: &Place, words: &str, case: &str) -> Run {
    let program = kit::link(&place.compile(&source("probed.hip"), &["-fPIC", "-c", "-gline-tables-only"]), &[]);
    place.on_gpu(words).arg("--").arg(program).arg(case)
}

/// A folder with the real GPU, if that is asked for and its kernels can be instrumented.
fn on_probed_gpu() -> Place {
    Some(Place::on_any_gpu()).filter(|place| Target::decodable(place.arch()).is_some()).unwrap_or_else(Place::new)
}

fn report(place: &Place, words: &str) -> Ended {
    place.hiptracer(&format!("report {words}")).passes()
}

/// A finding at the line that ends with this mark.
fn at(mark: &str, finding: &str) -> String {
    let text: String = fs::read_to_string(source("probed.hip")).unwrap();
    format!("probed.hip:{}: {finding}", 1 + text.lines().position(|line| line.ends_with(mark)).unwrap())
}

/// 16 waves gather from 2 KiB each. 16 more store to one bank, 32 lanes at a time. Three lanes pass the end.
fn planted() -> [String; 3] {
    [
        at("STRIDE", "uncoalesced load: 4096 bytes used of 32768 fetched (12.5%)"),
        at("BANK", "32.0-way bank conflict in LDS store: 1024 cycles for 32"),
        at("OVERRUN", "store out of bounds: 3 lanes, at bytes 4000 to 4011 of 4000 bytes of device memory"),
    ]
}

#[test]
fn planted_faults_are_found_at_their_lines_live_and_in_a_replay() {
    let place: Place = on_probed_gpu();
    let findings: [String; 3] = planted();
    let findings: [&str; 3] = [&findings[0], &findings[1], &findings[2]];
    record(&place, "-t memtrace", "planted").passes();
    let db: Db = place.db(DEFAULT);
    db.has_no_problems();
    let gathered: &str =
        "SELECT Kind, Executions, Lanes, Bytes, Lines64 FROM AccessSites JOIN Dispatches ON Id = DispatchId
        WHERE KernelName LIKE '%gather%' AND Space = 'global' ORDER BY Pc";
    assert_eq!(db.text(gathered), "load|16|1024|4096|512\nstore|16|1024|4096|64");
    report(&place, "").printed(&findings).printed(&["4096       0       0  32768 bytes of device memory"]);
    let json: serde_json::Value = serde_json::from_str(&report(&place, "--json --kernel fill").stdout).unwrap();
    assert_eq!(json["instrumented"][0]["violations"][0]["first_offset"], 4000);

    place.replay("-t memtrace -o again.db").passes().printed(&["REPLAY VERIFIED"]);
    report(&place, "again.db").printed(&findings);
}

#[test]
fn their_mended_twins_have_no_findings() {
    let place: Place = on_probed_gpu();
    record(&place, "-t memtrace", "mended").passes();
    assert_eq!(report(&place, "").stdout.matches("No findings.").count(), 3);
}

#[test]
fn stores_into_a_neighbour_and_after_a_free_are_found() {
    let place = Place::new();
    record(&place, "-t memtrace", "strays").passes();
    report(&place, "").printed(&[
        &at("OVERRUN", "store probably out of bounds, into the next allocation: 1 lane, at bytes 4096 to 4099 of 4096"),
        &at("OVERRUN", "store after free: 10 lanes, at bytes 0 to 39 of 1024 bytes"),
    ]);
}

#[test]
fn memory_from_malloc_in_a_kernel_is_live_until_a_kernel_frees_it() {
    let place = Place::new();
    record(&place, "-t memtrace", "heap").passes();
    let shown: Ended = report(&place, "").printed(&[&at("OVERRUN", "store after free: 3 lanes, at bytes 0 to 11 of")]);
    assert_eq!(shown.stdout.matches("after free").count(), 1, "{}", shown.stdout);
}

#[test]
fn the_access_that_faults_is_in_the_trace() {
    let place = Place::new();
    // Some releases abort, and others return an error.
    assert!(!record(&place, "-t memtrace", "fault").finish().said(&["lost (1): instrumented"]).status.success());
    report(&place, "").printed(&[&at("OVERRUN", "store that faulted: 5 lanes, at bytes 0 to 19 of unmapped memory")]);
}

#[test]
fn divergence_and_hot_instructions_are_shown_by_line() {
    let place: Place = on_probed_gpu();
    record(&place, "-m binint", "divergent").passes();
    let shown: String =
        report(&place, "--top 4").printed(&[&at("DIVERGENT", "divergence: 12.5% of lanes active")]).stdout;
    let is_hot = |line: &str| line.trim().starts_with("100 ") && line.contains("v_fma") && line.contains("12.5%");
    assert!(shown.lines().any(is_hot), "{shown}");
}

#[test]
fn a_trace_larger_than_its_buffers_is_whole_and_small() {
    let place: Place = on_probed_gpu();
    record(&place, "-t memtrace", "large").passes();
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.text("SELECT Tool, Waves, Complete FROM Instrumented"), "memtrace|8192|1\nmemtrace|8192|1");
    assert_eq!(db.text("SELECT sum(Lanes) FROM AccessSites WHERE Space = 'global'"), (3 << 19).to_string());
    assert!(fs::metadata(place.path(DEFAULT)).unwrap().len() < (3 << 19) / 4);
}

#[test]
fn workgroups_of_any_width_pass_their_barriers_in_several_queues() {
    repeat(2, |place| {
        record(place, "-t memtrace", "barriers").passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.text("SELECT count(*), sum(Complete) FROM Instrumented"), "4|4");
        let items: u32 = 32 * 1024 + 34 * 960 + 42 * 705 + 170 * 129;
        assert_eq!(db.text("SELECT sum(Lanes) FROM AccessSites WHERE Space = 'global'"), items.to_string());
    });
}

#[test]
fn a_program_can_end_while_a_probed_kernel_runs() {
    repeat(2, |place| {
        let ended: Ended = record(place, "-t memtrace", "unfinished").passes();
        let is_whole: bool = place.db(DEFAULT).text("SELECT Waves, Complete FROM Instrumented") == "2048|1";
        assert!(is_whole || ended.stderr.contains("lost (1): instrumented"), "{ended:#?}");
    });
}

#[test]
fn filters_choose_kernels_and_dispatches_and_a_replay_takes_the_captures_ids() {
    let place = Place::new();
    let probed =
        |name: &str| place.db(name).text("SELECT KernelName FROM Instrumented JOIN Dispatches ON Id = DispatchId");
    record(&place, "record -t instrcount --kernel gather|fill --drop-kernel gather", "mended")
        .passes()
        .said(&["skipped (2): dispatches ran without probes"]);
    assert_eq!(probed(DEFAULT), "fill(float*, int)");

    let id: String = place.db(DEFAULT).text("SELECT Id FROM Dispatches WHERE KernelName LIKE '%column%'");
    record(&place, &format!("-t instrtrace -o live.db --dispatch {id}"), "mended").passes();
    place.replay(&format!("-t instrtrace -o again.db --dispatch {id}")).passes();
    assert_eq!([probed("live.db"), probed("again.db")], ["void column<33>(float*)"; 2]);
    assert_eq!(place.db("again.db").text("SELECT ReplayedId FROM Instrumented"), id);

    place.hiptracer("--dispatch 3 -- true").fails(2, &["need -t memtrace"]);
    place.hiptracer("-t memtrace --dispatch 3..5 -- true").fails(2, &["such as 3,10-19,50-"]);
    place.hiptracer("report --kernel nothing").fails(1, &["no dispatch passes --kernel"]);
}

#[test]
fn what_was_not_probed_or_did_not_finish_is_said() {
    let place = Place::new();
    record(&place, "-t memtrace --virtual-gpu=gfx90a:null", "divergent")
        .fails(1, &["lost (1): instrumented dispatches"]);
    report(&place, "").printed(&["The figures lack events of 1 dispatch."]);

    let other = kit::link(&kit::compile(&source("probed.hip"), &["-fPIC", "-c", "--offload-arch=gfx1030"]), &[]);
    let run: Run = place.hiptracer("-t instrcount --virtual-gpu=gfx1030:null --").arg(other).arg("divergent");
    run.fails(1, &["few_lanes(float*, int) ran without probes: it is for gfx1030"]);
}

#[test]
fn probes_that_would_hang_a_chip_are_left_out() {
    let place = Place::new();
    record(&place, "-t memtrace", "cooperative")
        .passes()
        .said(&["(1): crowded() ran without probes: it is cooperative"]);
    assert_eq!(place.db(DEFAULT).text("SELECT Waves, Complete FROM Instrumented"), "224|1");

    record(&place, "-t memtrace", "fills_the_gpu")
        .passes()
        .said(&["(1): persistent(int*) ran without probes: its workgroups may wait for each other"]);
    assert_eq!(place.db(DEFAULT).text("SELECT Waves, Complete FROM Instrumented ORDER BY 1"), "224|1\n256|1");

    record(&place, "-t instrcount --virtual-gpu=gfx90a:no-atomics", "divergent")
        .passes()
        .said(&["few_lanes(float*, int) ran without probes: its GPU has no PCIe atomics"]);
    place.replay("-t instrcount -o again.db --virtual-gpu").passes().printed(&["REPLAY VERIFIED"]);
    assert_eq!(place.db("again.db").text("SELECT Waves, Complete FROM Instrumented"), "1|1");
}

#[test]
fn traces_are_exported_in_full_as_csv_and_parquet() {
    let place = Place::new();
    let lines = |name: &str| {
        Vec::from_iter(fs::read_to_string(place.path(name)).unwrap().lines().map(|row| row.replace('"', "")))
    };
    record(&place, "-t memtrace", "planted").passes();
    for format in ["csv", "parquet"] {
        place.hiptracer(&format!("export {DEFAULT} --format {format} -o out --kernel gather")).passes();
    }
    let db: Db = place.db(DEFAULT);
    let accesses: Vec<String> = lines("out/Accesses.csv");
    assert_eq!(
        accesses[0],
        "DispatchId,WorkgroupX,WorkgroupY,WorkgroupZ,Wave,Sequence,Pc,Space,Kind,Bytes,Lane,Address,Clipped"
    );
    let input: u64 = db.text("SELECT Address FROM Allocations WHERE Bytes = 32768").parse().unwrap();
    let last: String = format!(",global,load,4,63,{},0", input + 1023 * 32);
    assert!(accesses.iter().any(|row| row.contains(",3,0,0,3,") && row.ends_with(&last)));
    let lanes: &str =
        "SELECT sum(Lanes) + 1 FROM AccessSites WHERE DispatchId = (SELECT min(DispatchId) FROM AccessSites)";
    assert_eq!(accesses.len().to_string(), db.text(lanes));

    for name in ["Accesses", "AccessSites", "Instrumented", "Allocations", "Devices"] {
        let file =
            SerializedFileReader::new(fs::File::open(place.path(&format!("out/{name}.parquet"))).unwrap()).unwrap();
        let cell = |(_, field): (&String, &Field)| match field {
            Field::Null => String::new(),
            Field::Str(text) => text.clone(),
            number => number.to_string(),
        };
        let rows = file.get_row_iter(None).unwrap().map(|row| Vec::from_iter(row.unwrap().get_column_iter().map(cell)));
        let rows = Vec::from_iter(rows.map(|cells| cells.join(",")));
        let csv = lines(&format!("out/{name}.csv"));
        assert!(!rows.is_empty() && rows == csv[1..], "{name}");
    }

    place.replay("-t instrtrace -o paths.db").passes();
    place.hiptracer("export paths.db --format csv -o out").passes();
    assert!(lines("out/Paths.csv").iter().any(|row| row.ends_with(",0x000007ffffffffff")));
    place.hiptracer(&format!("export paths.db {DEFAULT} --format csv -o out")).passes().said(&["by itself"]);
}
