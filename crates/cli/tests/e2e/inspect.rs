//! `inspect`, on each kind of file.

use std::fs;
use std::path::PathBuf;

use hiptracer_testkit as kit;
use serde_json::{Value, json};

use crate::harness::{DEFAULT, Place, module, source};

/// An object file with code for gfx90a and gfx1030.
fn object() -> PathBuf {
    kit::compile(&source("inspected.hip"), &["-fPIC", "-c", "-gline-tables-only", "--offload-arch=gfx1030"])
}

fn as_json(place: &Place, words: &str, file: impl Into<PathBuf>) -> Value {
    serde_json::from_str(&place.hiptracer(&format!("inspect --json {words}")).arg(file.into()).passes().stdout).unwrap()
}

fn each<'a>(array: &'a Value, field: &'a str) -> Vec<&'a Value> {
    array.as_array().unwrap().iter().map(|element| &element[field]).collect()
}

#[test]
fn a_program_shows_its_targets_kernels_arguments_and_limits() {
    let place = Place::new();
    let program: PathBuf = kit::link(&object(), &[]);
    let all: Value = as_json(&place, "", &program);
    assert_eq!(each(&all, "target"), ["gfx1030", "gfx90a"]);
    let [tiled, hungry] = [0, 1].map(|index| &all[1]["kernels"][index]);
    assert_eq!(tiled["name"], "tiled(float*, float const*, short)");
    assert_eq!(each(&tiled["arguments"], "bytes")[..3], [8, 8, 2]);
    assert_eq!((&tiled["lds_bytes"], &tiled["max_workgroup_size"]), (&json!(16000), &json!(128)));
    // Four workgroups of two waves fit in a compute unit's 64 KiB, and it has four SIMDs.
    assert_eq!(tiled["occupancy"], json!({"waves": 2, "slots": 8, "limited_by": "LDS"}));
    assert_eq!((&hungry["registers"]["vgprs"], &hungry["occupancy"]["limited_by"]), (&json!(100), &json!("VGPRs")));

    place.hiptracer("inspect --target gfx90a --kernel ^hun").arg(&program).passes().printed(&[
        "code object 2: gfx90a, version ",
        "  kernel hungry\n",
        "registers  100 VGPRs, 0 AGPRs, ",
        "occupancy  at most 4 of 8 waves for each SIMD, limited by VGPRs\n",
    ]);
}

#[test]
fn disassembly_has_functions_branch_targets_and_source_lines() {
    let place = Place::new();
    let all: Value = as_json(&place, "-d", object());
    assert_eq!(all[0]["kernels"][0]["instructions"], Value::Null);
    assert!(each(&all[1]["functions"], "name").contains(&&json!("halve(float)")));
    let lines: &Value = &all[1]["kernels"][0]["instructions"];
    assert_eq!(each(lines, "text").last().unwrap().as_str(), Some("s_endpgm"));
    let targets: Vec<&Value> = each(lines, "branch_target").into_iter().filter(|target| !target.is_null()).collect();
    assert!(!targets.is_empty() && targets.iter().all(|target| each(lines, "address").contains(target)));
    let printed = ["inspected.hip:4\n", "v_mul_f32_e32 v0, 0.5, v0\n", "  s_barrier\n", "can be disassembled\n"];
    place.hiptracer("inspect -d").arg(object()).passes().printed(&printed);
}

#[test]
fn a_library_a_bundle_and_what_is_extracted_from_it_agree() {
    let place = Place::new();
    let bundle: PathBuf = module(&[]);
    let from_bundle: Value = as_json(&place, "-d --extract out", &bundle);
    let extracted: PathBuf = place.path(&format!("out/{}.1.gfx90a", bundle.file_name().unwrap().display()));
    assert_eq!(as_json(&place, "-d", extracted), from_bundle);

    let second: PathBuf = kit::compile(&source("module.hip"), &["-fPIC", "-c"]);
    let library: PathBuf = kit::link(&object(), &["-shared", second.to_str().unwrap()]);
    let from_library: Value = as_json(&place, "--kernel biased", library);
    assert_eq!(each(&from_library, "number"), [3]);
    assert_eq!(from_library[0]["kernels"][0]["arguments"], from_bundle[0]["kernels"][0]["arguments"]);
}

#[test]
fn a_capture_shows_the_code_that_it_ran() {
    let place = Place::new();
    let db = place.capture("record", "replayed.hip", "simple");
    let kernel: String = db.text("SELECT KernelName FROM Dispatches WHERE KernelName NOT LIKE '__amd%' LIMIT 1");
    place.hiptracer("inspect -d").arg(DEFAULT).passes().printed(&[&format!("  kernel {kernel}\n"), "s_endpgm"]);
    place.capture("trace", "replayed.hip", "simple");
    place.hiptracer("inspect").arg(DEFAULT).fails(1, &["holds no code; `record` stores it"]);
}

#[test]
fn what_cannot_be_shown_is_explained() {
    let place = Place::new();
    let bundle: Vec<u8> = fs::read(module(&[])).unwrap();
    let fails = |words: &str, file: PathBuf, part: &str| place.hiptracer(words).arg(file).fails(1, &[part]);
    fails("inspect --target gfx90", object(), "only for gfx1030, gfx90a");
    fails("inspect --json --kernel none", object(), "no kernel matches --kernel none");
    fails("inspect", "/bin/sh".into(), "no .hip_fatbin section");
    fails("inspect", source("module.hip"), "it is not a program, a library");
    fails("inspect", place.path(""), "not a regular file");
    place.hiptracer("inspect --kernel ( file").fails(2, &["not a regular expression"]);
    for size in [10, 40, bundle.len() / 2, bundle.len() - 2] {
        fs::write(place.path("cut"), &bundle[..size]).unwrap();
        fails("inspect -d", "cut".into(), "cannot inspect cut: ");
    }
}
