//! Counters in lists, reports and other tools' formats.

use std::fs;
use std::path::PathBuf;

use hiptracer_testkit::{CtfEvent, Perfetto, babeltrace};
use serde_json::Value;

use crate::harness::{Place, program};

const QUARTER: &str = "<metric name=Quarter expr=SQ_WAVES/4 descr=\"A quarter\"></metric>";

#[test]
fn every_format_has_the_values_with_their_fractions() {
    let place = Place::new();
    fs::write(place.path("m.xml"), QUARTER).unwrap();
    place.case("trace -m m.xml --pmc SQ_WAVES,Quarter,L2CacheHit -o run.db", "counted.hip", "after_uploads").passes();
    for format in ["perfetto", "chrome"] {
        place.hiptracer(&format!("export run.db --format {format} -o out --force")).passes();
        let track: &str = "SELECT CAST(value * 100 AS INT) FROM counter JOIN counter_track t ON t.id = track_id
            WHERE name GLOB 'GPU 0 Quarter*' AND value > 0 ORDER BY ts";
        assert_eq!(Perfetto::open(&place.path("out")).text(track), "75\n125\n175", "{format}");
    }
    place.hiptracer("export run.db --format rocpd -o rocpd.db").passes();
    let sql: &str = "SELECT value, is_derived FROM counters_collection WHERE counter_name = 'Quarter' ORDER BY 1";
    assert_eq!(place.db("rocpd.db").text(sql), "0.75|1\n1.25|1\n1.75|1");
    place.hiptracer("export run.db --format sqlite -o copy.db").passes();
    let [original, copy] =
        ["run.db", "copy.db"].map(|db| place.db(db).text("SELECT Name, Value, Source, Note FROM Counters"));
    assert!(original == copy && copy.ends_with("L2CacheHit|NULL|derived|the virtual GPU has no caches"), "{copy}");
    place.hiptracer("report run.db").passes().printed(&["copy: 3 counted", "1.250  0.750", "has no caches"]);

    fs::write(place.path("in.txt"), "pmc: Quarter\nkernel: copy\nrange: 1").unwrap();
    let run = place.hiptracer("rocprof --virtual-gpu -i in.txt -m m.xml --verbose --ctf-format -d data");
    run.arg(program("counted.hip")).arg("after_uploads").passes();
    let events: Vec<CtfEvent> = babeltrace(&place.path("data/CTF_trace"));
    let has = |name: &str, field: &str, text: &str| events.iter().any(|it| it.name == name && it.text(field) == text);
    assert!(has("metrics_table", "metrics_names", "[ [0] = Quarter, [1] = SQ_WAVES ]"));
    assert!(has("metrics_reals", "metrics", "[ [0] = 1.25, [1] = 5 ]"));
}

/// The means of the first kernel's metrics in a file.
fn derived(place: &Place, file: PathBuf) -> impl Fn(&str) -> Option<f64> {
    let report: Value = serde_json::from_str(&place.hiptracer("report --json").arg(file).passes().stdout).unwrap();
    move |name| {
        let rows: &Vec<Value> = report["counters"][0]["counters"].as_array().unwrap();
        rows.iter().find(|row| row["name"] == name && row["source"] == "derived")?["mean"].as_f64()
    }
}

#[test]
fn a_report_derives_metrics_from_an_imported_table() {
    let place = Place::new();
    let table: &str =
        "Index,KernelName,gpu-id,grd,wgr,SQ_WAVES,SQ_INSTS_VALU\n0,\"k\",0,128,64,2,20\n1,\"k\",0,256,64,4,80\n";
    fs::write(place.path("results.csv"), table).unwrap();
    assert_eq!(["VALUInsts", "SALUInsts"].map(derived(&place, "results.csv".into())), [Some(15.0), None]);
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_tables_give_their_metrics() {
    let place = Place::new();
    let samples: PathBuf = std::env::var_os("HIPTRACER_SAMPLES").unwrap().into();
    let mean = derived(&place, samples.join("rocprof/counters-vcopy-MI200/pmc_perf.csv"));
    // Its three dispatches made 131,072, 91,072 and 91,113 writes of 64 bytes.
    assert_eq!(["VALUInsts", "WriteSize", "VALUBusy"].map(mean), [Some(10.0), Some(313_257.0 / 48.0), None]);
}

#[test]
fn lists_and_plans_need_no_program() {
    let place = Place::new();
    let basic: [&str; 2] =
        ["\n  gpu-agent1 : TCC_HIT[0-31] : Hits in L2\n      block TCC has 4 counters\n", "gpu-agent0"];
    place.hiptracer("rocprof --virtual-gpu=:devices=2 --list-basic").passes().printed(&basic);
    place.hiptracer("rocprof --virtual-gpu --list-derived").passes().printed(&["\n      Wavefronts = SQ_WAVES\n"]);
    place
        .hiptracer("counters --virtual-gpu l2cache")
        .passes()
        .printed(&["L2CacheHit", "unavailable: the virtual GPU has no"]);
    let plan = place.hiptracer("counters --target gfx942 --pmc GRBM_CP_BUSY,GPUBusy,TCC_HIT").passes();
    assert_eq!(
        plan.stdout,
        "gfx942 pass 1 of 2: GRBM_GUI_ACTIVE GRBM_COUNT TCC_HIT\ngfx942 pass 2 of 2: GRBM_CP_BUSY\n"
    );
}

#[test]
fn files_are_read_however_they_were_saved_and_mistakes_stop_the_run_before_it_starts() {
    let place = Place::new();
    let text: &str = "\u{feff}PMC:\tsq_waves,\tgpubusy\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        fs::write(place.path("IN.TXT"), bytes).unwrap();
        let plan = place.hiptracer("counters --target gfx90a -i IN.TXT").passes();
        assert_eq!(plan.stdout, "gfx90a pass 1 of 1: GRBM_GUI_ACTIVE GRBM_COUNT SQ_WAVES\n");
    }
    fs::write(place.path("m.xml"), "<metric name=A expr=B+1/><metric name=B expr=A/>").unwrap();
    for (flags, cause) in [
        ("--pmc SQ_WAVS", "did you mean SQ_WAVES?"),
        ("--pmc A -m m.xml", "A is defined in terms of itself (A -> B -> A)"),
        ("-m m.xml", "no counter is named"),
        ("--pmc GPUBusy,GRBM_CP_BUSY --from 1s", "need several passes"),
    ] {
        place.hiptracer(&format!("trace --virtual-gpu {flags} -- touch ran")).fails(1, &[cause]);
    }
    assert_eq!(place.files(), ["IN.TXT", "m.xml"]);
}
