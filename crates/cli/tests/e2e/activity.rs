//! Kernels, copies and markers on the timeline.

use std::path::Path;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Place, module, repeat};

const EARLY: &str = "Dispatches d JOIN Events e ON e.Id = EventId WHERE d.StartNs < e.StartNs OR d.EnqueuedNs NOT BETWEEN e.StartNs AND e.EndNs";

#[test]
fn a_dispatch_is_described_and_on_the_programs_clock() {
    let place = Place::new();
    let stdout: String = place.case("trace", "traced.hip", "one_of_each").passes().stdout;
    let [before, after, measured] = stdout.split_whitespace().flat_map(str::parse).collect::<Vec<i64>>()[..] else {
        panic!("{stdout}")
    };
    let db: Db = place.db(DEFAULT);
    let described: String = db.text(&format!(
        "SELECT KernelName, MangledName, GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, LdsBytes, ScratchBytes >= 400,
            Vgprs > 0 AND Sgprs > 0, Stream != 0, {before} < EnqueuedNs AND EnqueuedNs <= StartNs AND StartNs < EndNs AND EndNs < {after}
         FROM Dispatches WHERE NOT Runtime LIMIT 1"
    ));
    assert_eq!(
        described,
        "void shapes::spilling<32>(unsigned int*, int)|_ZN6shapes8spillingILi32EEEvPji|16|6|4|8|2|1|384|1|1|1|1"
    );
    // The program's events bracket the kernel.
    let traced: i64 = db.text("SELECT EndNs - StartNs FROM Dispatches WHERE KernelName = 'step'").parse().unwrap();
    assert!(traced > 0 && traced <= measured + measured / 100, "{traced} {measured}");
    assert_eq!(db.count("Dispatches"), place.device_dispatches());
}

#[test]
fn every_copy_is_one_row_however_it_is_done() {
    let expected = [24, 4096, 65536, 8 << 20].map(|size| {
        ["Fill", "DeviceToDevice", "DeviceToHost", "HostToHost", "HostToDevice"]
            .map(|direction| format!("{direction}|{size}"))
            .join("\n")
    });
    for (gpu, sdma) in [("gfx90a", "1"), ("gfx90a:small-bar", "1"), ("gfx90a", "0")] {
        let place = Place::new();
        place.case(&format!("trace --virtual-gpu={gpu}"), "traced.hip", "copies").env("HSA_ENABLE_SDMA", sdma).passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.text("SELECT Direction, Bytes FROM Copies ORDER BY Id"), expected.join("\n"));
        assert_eq!(
            db.count("Copies c JOIN Events e ON e.Id = EventId WHERE c.EndNs > c.StartNs AND c.StartNs >= e.StartNs"),
            20
        );
        assert_eq!(db.count("Copies WHERE Engine = 'kernel' AND Direction = 'Fill'"), 4);
        assert_eq!(db.count("Dispatches"), place.device_dispatches());
        db.has_no_problems();
    }
}

#[test]
fn a_graphs_kernels_are_tied_to_its_launches() {
    let place = Place::new();
    let db: Db = place.capture("trace", "traced.hip", "graph");
    let each: &str = "SELECT Name, count(d.EndNs) FROM Dispatches d JOIN Events e ON e.Id = EventId WHERE NOT Runtime GROUP BY EventId";
    assert_eq!(db.text(each), ["hipGraphLaunch|64"; 8].join("\n"));
    assert_eq!(db.count("Dispatches"), place.device_dispatches());
}

#[test]
fn a_graphs_copies_count_when_it_runs_and_not_when_it_is_captured() {
    let db: Db = Place::new().capture("trace", "traced.hip", "graph_copies");
    let sums: String =
        db.text("SELECT Name, Direction, sum(Bytes) FROM Copies LEFT JOIN Events e ON e.Id = EventId GROUP BY 1, 2");
    assert_eq!(
        sums,
        "hipGraphLaunch|DeviceToDevice|2000006\nhipGraphLaunch|DeviceToHost|2000000\nhipGraphLaunch|Fill|2097152"
    );
    db.has_no_problems();
}

#[test]
fn launches_just_before_exit_are_all_there() {
    repeat(20, |place| {
        let db: Db = place.capture("trace", "traced.hip", "exit_at_once");
        assert_eq!(db.count("Dispatches WHERE KernelName = 'nothing' AND (EndNs IS NULL) = (Note IS NOT NULL)"), 400);
        let unfinished: i64 = db.count("Dispatches WHERE EndNs IS NULL");
        assert_eq!(
            db.text("SELECT total(Count) FROM Problems WHERE Message LIKE 'dispatches were not seen%'"),
            unfinished.to_string()
        );
        assert!(db.count("Dispatches") - unfinished <= place.device_dispatches());
    });
}

#[test]
fn a_full_queue_holds_the_program_back() {
    repeat(1, |place| {
        place.case("trace", "traced.hip", "deep_queue").env("ROC_AQL_QUEUE_SIZE", "128").passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.count("Dispatches WHERE NOT Runtime AND EndNs IS NOT NULL"), 3001);
        assert_eq!((db.count(EARLY), db.count("Dispatches")), (0, place.device_dispatches()));
    });
}

#[test]
fn dispatches_find_their_calls_when_threads_share_queues() {
    repeat(1, |place| {
        let db: Db = place.capture("trace", "traced.hip", "shared_queues");
        db.has_whole_launches(2400);
        let own: &str = "Dispatches d JOIN Events e ON e.Id = EventId WHERE e.Stream = d.Stream AND Args LIKE '%numBlocks={' || GridX || ',%'";
        assert_eq!((db.count(own), db.count("Dispatches")), (2400, place.device_dispatches()));
    });
}

#[test]
fn four_threads_first_launch_on_four_devices() {
    repeat(1, |place| {
        let db: Db = place.capture("--virtual-gpu=gfx90a:devices=4", "traced.hip", "four_devices");
        assert_eq!(
            db.text("SELECT Device, GridX FROM Dispatches WHERE NOT Runtime ORDER BY 1"),
            "0|64\n1|128\n2|192\n3|256"
        );
        assert_eq!(db.count("Copies WHERE Bytes = 256 * (Device + 1)"), 8);
        assert_eq!(db.count("Dispatches"), place.device_dispatches());
    });
}

#[test]
fn devices_are_numbered_as_hip_numbers_them() {
    let place = Place::new();
    place
        .case("trace --virtual-gpu=gfx90a:devices=3", "traced.hip", "last_visible_device")
        .env("HIP_VISIBLE_DEVICES", "2,0")
        .passes();
    assert_eq!(place.db(DEFAULT).text("SELECT Device FROM Dispatches WHERE NOT Runtime"), "1");
}

#[test]
fn cooperative_launches_are_traced() {
    let place = Place::new();
    let db: Db = place.capture("trace", "traced.hip", "cooperative");
    assert_eq!(
        db.count("Dispatches d JOIN Events e ON e.Id = EventId WHERE KernelName = 'step' AND d.EndNs IS NOT NULL"),
        2
    );
    assert_eq!(db.count("Dispatches"), place.device_dispatches());
}

#[test]
fn a_gpu_clock_with_offset_and_drift_is_converted() {
    for clock in ["clock-offset=987654321000,clock-drift=500", "clock-offset=-5000000,clock-drift=-500"] {
        let db: Db =
            Place::new().capture(&format!("trace --virtual-gpu=gfx90a:{clock}"), "traced.hip", "spread_over_time");
        db.has_whole_launches(30);
        assert_eq!(db.count(EARLY), 0);
        // Nor is one still running when the wait after it has returned.
        assert_eq!(
            db.count("Dispatches d JOIN Events e ON e.Id = EventId + 1 WHERE NOT Runtime AND d.EndNs <= e.EndNs"),
            30
        );
    }
}

#[test]
fn markers_work_with_or_without_a_roctx_library() {
    for library in [None].into_iter().chain(kit::find_runtime_library("libroctx64").map(Some)) {
        let place = Place::new();
        library.iter().fold(place.case("trace", "traced.hip", "markers"), |run, path| run.env("ROCTX", path)).passes();
        let db: Db = place.db(DEFAULT);
        let listed: String = db.text("SELECT Message, sign(EndNs - StartNs) FROM Markers ORDER BY Id");
        assert_eq!(
            listed,
            "outer \"quoted\", </script>\n%s \\xff|1\ninner|1\nacross threads|1\nleft open|NULL\ninstant|0"
        );
        assert_eq!(db.text("SELECT hex(substr(Bytes, -2)) FROM Markers WHERE Id = 1"), "20FF");
        assert_eq!(
            db.count("Markers m JOIN Dispatches d ON d.StartNs > m.StartNs AND d.EndNs < m.EndNs WHERE NOT Runtime"),
            2
        );
        assert_eq!(db.text("SELECT Kind, Count FROM Problems"), "unmeasured|1");
    }
}

#[test]
fn code_objects_of_each_version_are_named_and_replayed() {
    let place = Place::new();
    let old = kit::rocm_version() < (6, 0);
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../codeobj/tests/fixtures");
    for version in ["-mcode-object-version=4", "-mcode-object-version=5"].into_iter().take(if old { 1 } else { 2 }) {
        place.case("", "replayed.hip", "modules_and_launch_forms").env("MODULE", module(&[version])).passes();
        assert_eq!(place.db(DEFAULT).count("Dispatches WHERE KernelName = 'biased'"), 2);
        place.replay("").passes().printed(&["REPLAY VERIFIED"]);
    }
    // Version 6, plain and compressed, from a newer compiler than the host's.
    let bundles = [("v6.bundle", (6, 4)), ("v6.ccob2", (6, 4)), ("v6.ccob3", (7, 0))];
    for (bundle, _) in bundles.into_iter().filter(|bundle| kit::rocm_version() >= bundle.1) {
        place.case("", "traced.hip", "named_kernel").env("MODULE", fixtures.join(bundle)).passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.text("SELECT KernelName FROM Dispatches WHERE NOT Runtime"), "spill");
        assert!(db.text("SELECT Args FROM Events WHERE Rc != 0").ends_with(r#"kname="100% \"odd\"\n\xff""#));
        place.replay("").passes().printed(&["REPLAY VERIFIED"]);
    }
}

#[test]
fn null_devices_of_other_targets_are_traced_and_recorded() {
    let targets = [("gfx1030", (5, 2)), ("gfx1100", (6, 4)), ("gfx1201", (6, 4)), ("gfx950", (7, 0))];
    for (target, _) in targets.into_iter().filter(|target| kit::rocm_version() >= target.1) {
        let Some(compiler) = kit::find_runtime_library("libhiprtc")
            .or_else(|| (kit::rocm_version() < (5, 3)).then(|| kit::runtime_library("libamdhip64")))
        else {
            continue;
        };
        for command in ["trace", "record"] {
            let place = Place::new();
            let run = place.case(&format!("{command} --virtual-gpu={target}:null"), "bystander.cpp", "compiled");
            run.env("RUNTIME", kit::runtime_library("libamdhip64")).env("COMPILER", &compiler).passes();
            let db: Db = place.db(DEFAULT);
            assert_eq!(
                db.text("SELECT KernelName, GridX, EndNs >= StartNs, Vgprs > 0 FROM Dispatches WHERE NOT Runtime"),
                "compiled|96|1|1"
            );
            assert_eq!(db.text("SELECT Direction, Bytes FROM Copies"), "HostToDevice|1048576");
            assert_eq!(db.count("Dispatches"), place.device_dispatches());
            db.has_no_problems();
            if command == "record" {
                place
                    .replay(&format!("--virtual-gpu={target}:null"))
                    .passes()
                    .printed(&["1 launch", "0 results checked"]);
                assert!(db.text("SELECT Target FROM Code").starts_with(target));
            }
        }
    }
}
