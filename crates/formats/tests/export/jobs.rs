//! rocprofv3's input files.

use hiptracer_counters::{Definitions, Input, Request};
use hiptracer_formats::jobs::{from_json, from_yaml};
use hiptracer_model::Device;

#[test]
fn yaml_json_and_text_say_the_same() {
    let text = Input::from_text("pmc: A B\npmc: C:device=1").unwrap();
    let yaml = from_yaml(
        "jobs:\n- pmc:\n  - A\n  - B\n  kernel_exclude_regex: ''\n- pmc: C:device=1\n  kernel_iteration_range:\n",
    );
    let json = from_json(r#"{"jobs": [{"pmc_groups": [["A"], ["B"]]}, {"pmc": ["C:device=1"]}]}"#);
    assert_eq!([&yaml.unwrap(), &json.unwrap()], [&text; 2]);
    assert_eq!(text.counters, ["A", "B", "C"]);
    let wanted = |device| ["A", "C"].map(|name| text.filter.wants_counter(name, Some(Device(device)), "k", 1));
    assert_eq!([wanted(0), wanted(1)], [[true, false], [true, true]]);
    assert_eq!(from_yaml("jobs: [{pmc: [A]}, {pmc: [B]}]").unwrap().filter, Default::default());
}

#[test]
fn every_form_of_iteration_range_is_taken() {
    for range in ["'[1-2], 5'", "['[1-2]', '[5]']", "[1, 2, 5]", "[[1-2], [5]]", "1-2 5"] {
        let input =
            from_yaml(&format!("a: &a {{pmc: A}}\njobs:\n- <<: *a\n  kernel_iteration_range: {range}")).unwrap();
        let wanted: Vec<u64> = (0..9).filter(|&number| input.filter.wants_counter("a[3]", None, "k", number)).collect();
        assert_eq!(wanted, [1, 2, 5], "{range}");
    }
}

#[test]
fn a_fault_is_named_with_its_place() {
    for (yaml, fault) in [
        ("pmc: [A]", "no list named jobs"),
        ("jobs: [A]", "job 1 has no keys"),
        ("jobs:\n- pmc: [A\n- pmc: B", "line 2"),
        ("jobs: [{pmc: A}, {pmc: A, kernel_include_regex: '*('}]", "job 2: kernel_include_regex cannot be"),
        ("jobs: [{pmc: A, kernel_iteration_range: 3-1}]", "rising ranges"),
        ("jobs: [{pmc: 'A:device=x'}]", "names no GPU"),
        ("jobs: [{pmc: {A: 1}}]", "job 1: pmc: it must be a text"),
        (&"[".repeat(100_000), "brackets over 64 deep"),
        (&"- ".repeat(100_000), "not valid YAML"),
    ] {
        let error: String = from_yaml(yaml).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
    assert!(from_json("{\"jobs\": [\n{},]}").unwrap_err().contains("line 2"));
}

#[test]
#[ignore = "needs HIPTRACER_SAMPLES"]
fn sample_input_files_are_accepted() {
    let folder = std::path::PathBuf::from(std::env::var_os("HIPTRACER_SAMPLES").unwrap()).join("rocprofv3/inputs");
    let text = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    for (input, counters, jobs) in [
        (from_json(&text("counter-collection/input3/input.json")).unwrap(), 3, 0),
        (from_yaml(&text("counter-collection/input3/input.yml")).unwrap(), 3, 0),
        (from_yaml(&text("counter-collection/kernel_filtering/input.yml")).unwrap(), 4, 4),
        (Input::from_text(&text("counter-collection/input2/input.txt")).unwrap(), 2, 0),
        (Input::from_text(&text("tracing-plus-counter-collection/input.txt")).unwrap(), 6, 3),
    ] {
        assert_eq!((input.counters.len(), input.filter.jobs.len(), input.notes.len()), (counters, jobs, 0));
        input.counters.iter().for_each(|name| Request::default().add(&Definitions::built_in("gfx90a"), name).unwrap());
    }
}
