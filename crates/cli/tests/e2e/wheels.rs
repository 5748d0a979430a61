//! A ROCm that pip installed. The wheels here are laid out as AMD's and PyTorch's are, around a copy of the runtime under
//! test that claims to be a later release.

use std::fs;
use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{HIPTRACER, Place, Run};

const AMDS: [&str; 4] =
    ["_rocm_sdk_core", "libamdhip64.so.7", "share/hip/version", "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=15\n"];
const PYTORCHS: [&str; 4] =
    ["torch", "libamdhip64.so", "version.py", "cuda = None\nhip: Optional[str] = '7.15.26-a1b2'\n"];

/// Makes the environment `venv` with one wheel in it, and gives the wheel's folder and its library.
fn install(place: &Place, [package, library, version_file, version]: [&str; 4]) -> (PathBuf, String) {
    let root: PathBuf = place.path("venv/lib/python3.12/site-packages").join(package);
    let [library, version_file] = [root.join("lib").join(library), root.join(version_file)];
    [&library, &version_file].into_iter().for_each(|file| fs::create_dir_all(file.parent().unwrap()).unwrap());
    fs::copy(kit::runtime_library("libamdhip64"), &library).unwrap();
    fs::write(version_file, version).unwrap();
    (root, library.canonicalize().unwrap().display().to_string())
}

fn record(place: &Place, file: &str) -> Run {
    let run: Run = place.on_gpu("record -o").args([file, "--"]).args(kit::loader());
    run.args([HIPTRACER, "doctor", "--part", "touch"])
}

#[test]
fn replay_takes_the_release_of_the_capture_from_wherever_it_is() {
    for wheel in [AMDS, PYTORCHS] {
        let place = Place::new();
        let (root, library) = install(&place, wheel);
        let runtime = |file: &str| place.db(file).text("SELECT HipVersion, Library FROM Runtimes");
        record(&place, "new.db").env("ROCM_PATH", &root).passes();
        assert_eq!(runtime("new.db"), format!("7.15|{library}"));
        record(&place, "old.db").passes();
        let (major, minor) = kit::rocm_version();
        assert_eq!(runtime("old.db"), format!("{major}.{minor}|{}", kit::runtime_library("libamdhip64").display()));

        place.replay("new.db -o again.db").env("PATH", place.path("venv/bin")).passes();
        assert_eq!(runtime("again.db"), runtime("new.db"));
        place.replay("old.db -o again.db").env("VIRTUAL_ENV", place.path("venv")).passes();
        assert_eq!(runtime("again.db"), runtime("old.db"));
        place.replay("old.db -o again.db").env("ROCM_PATH", &root).passes();
        assert_eq!(runtime("again.db"), runtime("old.db"));
        place.replay("old.db -o again.db").env("HIPTRACER_ROCM_PATH", &root).passes();
        assert_eq!(runtime("again.db"), runtime("new.db"));
        // A path in a capture is anybody's text, so it is shown and never loaded.
        place.replay("new.db -o again.db").passes().said(&["recorded on HIP 7.15", &library, "ROCM_PATH"]);
        assert_eq!(runtime("again.db"), runtime("old.db"));
    }
}

#[test]
fn doctor_checks_the_active_environments_rocm_and_lists_the_others() {
    let place = Place::new();
    let (_, library) = install(&place, AMDS);
    let doctor = || place.on_runtime("doctor", "--virtual-gpu");
    let system: String = format!("at {}; set ROCM_PATH", kit::runtime_library("libamdhip64").display());
    doctor().env("VIRTUAL_ENV", place.path("venv")).passes().printed(&[&format!(" {library}\n"), &system]);
    doctor().env("PATH", place.path("venv/bin")).passes().printed(&[&format!("also HIP 7.15 at {library}")]);
}
