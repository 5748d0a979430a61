//! The ways in which the agent and the runtimes get into a process.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{DEFAULT, Db, Place, module, program, repeat, source};

fn early_library() -> PathBuf {
    kit::build(&source("early.cpp"), &["-shared"])
}

#[test]
fn the_tools_variable_alone_traces_hip_calls_and_gpu_work() {
    let place = Place::new();
    let with_preload: Db = place.capture("trace", "replayed.hip", "simple");
    let summary: &str = "SELECT Name FROM Events WHERE Domain = 'hip' UNION ALL SELECT Direction || Bytes FROM Copies
        UNION ALL SELECT KernelName || Name FROM Dispatches JOIN Events e ON e.Id = EventId";
    let expected: String = with_preload.text(summary);
    let place = Place::new();
    place.as_tool("replayed.hip", "simple").env("HIPTRACER_DOMAINS", "hip,kfd").passes().said(&["CAPTURE COMPLETE"]);
    let db: Db = place.db(DEFAULT);
    assert_eq!(db.text(summary), expected);
    assert_eq!(db.text("SELECT Name FROM Events WHERE EndNs IS NULL"), "hipMalloc");
    assert!(db.count("Events WHERE Name = 'AMDKFD_IOC_CREATE_QUEUE' AND Rc = 0") > 0);
    assert_eq!(
        (db.text("SELECT Tool FROM Capture"), db.count("Dispatches")),
        ("trace".into(), place.device_dispatches())
    );
}

#[test]
fn the_tools_variable_alone_traces_an_hsa_program() {
    let place = Place::new();
    place.as_tool("hsa.cpp", "twice").env("HIPTRACER_DOMAINS", "hsa").passes();
    let db: Db = place.db(DEFAULT);
    assert_eq!(
        (db.count("Events WHERE Name = 'hsa_queue_create'"), db.count("Barriers WHERE EndNs IS NOT NULL")),
        (2, 6)
    );
}

#[test]
fn a_function_that_another_library_interposes_is_traced_through_dlsym() {
    let place = Place::new();
    place
        .case("trace", "bystander.cpp", "interposed_function")
        .env("RUNTIME", kit::runtime_library("libamdhip64"))
        .passes();
    let db: Db = place.db(DEFAULT);
    db.has_no_problems();
    assert_eq!(db.text("SELECT Name FROM Events"), "hipInit\nhipDeviceGetAttribute");
}

#[test]
fn a_private_copy_of_the_runtime_is_traced_through_dlsym() {
    for preloaded in [true, false] {
        let place = Place::new();
        fs::copy(kit::runtime_library("libamdhip64"), place.path("libamdhip64-1a2b3c.so")).unwrap();
        let file = "bystander.cpp";
        let case = "private_runtime";
        let run =
            if preloaded { place.case("trace", file, case).env("PRELOADED", "1") } else { place.as_tool(file, case) };
        run.env("RUNTIME", place.path("libamdhip64-1a2b3c.so")).passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(
            db.text("SELECT Name FROM Events"),
            format!("{}hipMalloc\nhipMemset\nhipFree", if preloaded { "hipInit\n" } else { "" })
        );
        assert_eq!(db.text("SELECT Direction, Bytes FROM Copies"), "Fill|777");
    }
}

#[test]
fn functions_from_hip_get_proc_address_are_traced() {
    if kit::rocm_version() >= (6, 2) {
        let place = Place::new();
        place
            .case("trace", "bystander.cpp", "proc_address")
            .env("RUNTIME", kit::runtime_library("libamdhip64"))
            .passes();
        assert_eq!(place.db(DEFAULT).text("SELECT Name FROM Events"), "hipGetProcAddress\nhipGetDeviceCount");
    }
}

#[test]
fn a_library_may_call_hip_before_main_and_after_it() {
    let library: PathBuf = early_library();
    let linked: PathBuf = kit::build(&source("bystander.cpp"), &["-Wl,--no-as-needed", library.to_str().unwrap()]);
    repeat(1, |place| {
        let preload: String = format!("{}:{}", place.library(""), place.library("--virtual-gpu"));
        for (program, case) in [(&linked, "idle"), (&program("bystander.cpp"), "plugin")] {
            place.run(program).arg(case).env("LIBRARY", &library).env("LD_PRELOAD", &preload).passes();
            let db: Db = place.db(DEFAULT);
            assert_eq!(
                (db.text("SELECT Name FROM Events"), db.count("Devices")),
                ("hipMalloc\nhipMemset\nhipDeviceSynchronize\nhipFree".into(), 1)
            );
        }
    });
}

#[test]
fn threads_load_modules_while_another_loops_dlopen() {
    repeat(1, |place| {
        let library: PathBuf = kit::build(&source("bystander.cpp"), &["-shared"]);
        place.case("", "traced.hip", "modules_and_dlopen").env("MODULE", module(&[])).env("LIBRARY", library).passes();
        let db: Db = place.db(DEFAULT);
        assert_eq!(db.count("Dispatches WHERE KernelName = 'biased' AND EndNs IS NOT NULL"), 24);
        assert_eq!(db.count("Dispatches"), place.device_dispatches());
    });
}

#[test]
fn tables_of_an_unknown_layout_get_a_message() {
    let place = Place::new();
    place.case("trace", "bystander.cpp", "future_tables").passes().said(&[
        "version 99",
        "does not know",
        "GPU activity are not traced",
    ]);
    assert_eq!(place.db(DEFAULT).text("SELECT Kind FROM Problems"), "lost");
}

#[test]
fn a_process_that_never_touches_the_gpu_writes_nothing() {
    let place = Place::new();
    assert_eq!(place.preloaded("bystander.cpp", "idle").passes().stderr, "");
    // This one registers its kernels, and stops at its arguments.
    place.preloaded("traced.hip", "no such case").finish().with_code(1);
    assert!(place.files().is_empty() && fs::read_dir(place.spools()).unwrap().count() == 0);
}

#[test]
fn when_nothing_was_hooked_the_reason_is_given() {
    let place = Place::new();
    place.case("", "bystander.cpp", "idle").passes().said(&["no GPU runtime was hooked", "made no GPU calls"]);
    assert_eq!(place.db(DEFAULT).count("Events"), 0);
    place.replay("").fails(1, &["it is empty"]);

    fs::write(place.path("static.c"), "int main(void) { return 0; }").unwrap();
    place.run("cc").args(["-static", "static.c", "-o", "static"]).passes();
    place.hiptracer("--virtual-gpu ./static").passes().said(&["statically linked"]);
    place.run("cp").arg(program("bystander.cpp")).arg("setuid").passes();
    fs::set_permissions(place.path("setuid"), fs::Permissions::from_mode(0o4700)).unwrap();
    place.hiptracer("--virtual-gpu ./setuid idle").passes().said(&["setuid"]);
}
