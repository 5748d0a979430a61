//! The names of the tools that hiptracer replaces.

use std::fs;

use crate::harness::{Place, program};

#[test]
fn each_installed_name_acts_as_the_tool_that_it_replaces() {
    let place = Place::new();
    // The second time, it replaces its own files.
    for _ in 0..2 {
        assert_eq!(place.hiptracer("install-links bin").passes().stdout.lines().count(), 5);
    }
    let tool = |name: &str| place.run(place.path("bin").join(name)).env("HIPTRACER_VIRTUAL_GPU", "gfx90a");
    let read = |name: &str| fs::read_to_string(place.path(name)).unwrap();

    tool("rocprof").arg("--hip-trace").arg(program("endings.hip")).arg("plain").passes();
    assert!(read("results.hip_stats.csv").contains("\"hipLaunchKernel\",10,"));

    // With a second copy of the library left in the environment, the command's own copy traces.
    let rocprof =
        tool("rocprof").env("HSA_TOOLS_LIB", place.path("bin/rtg_tracer.so")).args(["--hip-trace", "-d", "raw"]);
    rocprof.arg(program("endings.hip")).arg("plain").passes().said(&["rtg_tracer.so writes no text"]);
    fs::write(place.path("results.1.db"), &fs::read(place.path("results.db")).unwrap()[..300]).unwrap();
    place.hiptracer("export . -f sqlite -o all.db").passes().said(&["repeat the results above it", "results.1.db"]);
    assert_eq!(place.db("all.db").count("Dispatches"), 10);

    let traced = place.as_tool("endings.hip", "plain").env("HSA_TOOLS_LIB", place.path("bin/rtg_tracer.so"));
    traced.env("HCC_PROFILE", "2").passes();
    let trace: String = place.files().into_iter().find(|name| name.starts_with("rtg_trace.txt.")).unwrap();
    tool("rpt").arg(&trace).passes().printed(&["Resource=GPU0", "nothing"]);
    tool("rocm-timeline-generator.py").arg(&trace).passes();
    assert_eq!(read("out.json").matches("\"nothing").count(), 10);
}

#[test]
fn another_programs_file_is_replaced_only_by_force() {
    let place = Place::new();
    fs::write(place.path("rocprof"), "AMD's").unwrap();
    place.hiptracer("install-links .").fails(1, &["rocprof is another program's", "--force"]);
    assert_eq!(place.files(), ["rocprof"]);
    place.hiptracer("install-links --force .").passes();
    assert!(place.path("rocprof").is_symlink());
}
