//! The README's commands, and the manual's links.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::harness::{Ended, HIPTRACER, Place};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The README's blocks of commands.
fn blocks() -> Vec<String> {
    let text: String = fs::read_to_string(root().join("README.md")).unwrap();
    text.split("```sh\n").skip(1).map(|block| block.split_once("```").unwrap().0.into()).collect()
}

/// A folder in which the binary under test stands for a release build.
fn with_release() -> Place {
    let place = Place::on_any_gpu();
    fs::create_dir(place.path("release")).unwrap();
    symlink(HIPTRACER, place.path("release/hiptracer")).unwrap();
    place
}

/// Runs a script on that folder's GPU, with the binary on its path.
fn shell(place: &Place, script: &str) -> Ended {
    let gpu: &str = if place.is_real() { "" } else { "export HIPTRACER_VIRTUAL_GPU=gfx90a" };
    let script: String = format!("PATH=$PWD/release:$PATH; export CARGO_TARGET_DIR=$PWD; {gpu}\n{script}");
    place.run("bash").args(["-exc", &script]).env("CHECKOUT", root()).start().finish_slowly(3).with_code(0)
}

/// Building and testing are how this test came to run, so `make` is only asked what it would do, and the rest is done.
#[test]
fn the_first_commands_lead_to_a_replay() {
    let place: Place = with_release();
    let ask: String = format!("make() {{ command make -n -C \"$CHECKOUT\" \"$@\"; }}\n{}", blocks()[0]);
    shell(&place, &ask).printed(&["scripts/demo", "cargo test"]);
    shell(&place, "\"$CHECKOUT\"/scripts/demo").printed(&["REPLAY VERIFIED"]);
}

#[test]
fn the_other_commands_work_on_an_example() {
    let place: Place = with_release();
    symlink(place.build(&root().join("examples/vector_add.hip")), place.path("program")).unwrap();
    shell(&place, &blocks()[1..].concat()).printed(&["REPLAY VERIFIED", "VALUInsts", "int)|"]);
    assert!(fs::read_to_string(place.path("run.html")).unwrap().contains("hipLaunchKernel"));
    assert_eq!(place.db("memory.db").count("Instrumented WHERE Complete"), 1);
}

/// The anchors that GitHub gives to a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        heading
            .trim()
            .to_lowercase()
            .replace(' ', "-")
            .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    };
    page.lines().filter(|line| line.starts_with('#')).map(|line| anchor(line.trim_start_matches('#'))).collect()
}

#[test]
fn every_link_of_the_manual_leads_somewhere() {
    let files = [root(), root().join("docs")].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let pages = files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md"));
    let mut checked: usize = 0;
    let mut broken: Vec<String> = Vec::new();
    for page in pages {
        let text: String = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target: PathBuf = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).iter().any(|found| found == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.display()));
            }
            checked += 1;
        }
    }
    assert!(checked > 100 && broken.is_empty(), "{checked} {broken:#?}");
}
