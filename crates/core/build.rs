//! Finds or builds the agent's and the virtual GPU's libraries, which this crate carries inside it.
//!
//! Cargo cannot yet depend on a cdylib. `scripts/build` therefore builds the libraries first, and names their folder in
//! a variable. Under plain Cargo this runs Cargo again, in a target folder of its own since the outer one is locked,
//! and so compiles the crates that the libraries share with the command line twice.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const BUILT_LIBRARIES: &str = "HIPTRACER_BUILT_LIBRARIES";
const NAMES: [&str; 2] = ["libhiptracer.so", "libhiptracer_vgpu.so"];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-env-changed={BUILT_LIBRARIES}");
    let folder: PathBuf = env::var_os(BUILT_LIBRARIES).map_or_else(|| build(&out), |folder| Ok(folder.into()))?;
    let mut digest = DefaultHasher::new();
    for name in NAMES {
        let bytes: Vec<u8> = fs::read(folder.join(name))?;
        digest.write(&bytes);
        fs::write(out.join(name), bytes)?;
        if env::var_os(BUILT_LIBRARIES).is_some() {
            println!("cargo::rerun-if-changed={}", folder.join(name).display());
        }
    }
    println!("cargo::rustc-env=LIBRARIES_DIGEST={:016x}", digest.finish());
    Ok(())
}

/// Builds the libraries, always optimised, and returns their folder. `out` is TARGET_DIR/PROFILE/build/PACKAGE/out.
fn build(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let target: String = env::var("TARGET")?;
    let side: PathBuf = out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target folder")?.join("libraries");
    let profile: &str = if env::var("PROFILE")? == "release" { "release" } else { "embedded" };
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--profile", profile, "-p", "hiptracer-agent-so", "-p", "hiptracer-vgpu-so"]);
    cargo.args(["--target", &target, "--target-dir"]).arg(&side);
    // Otherwise `cargo clippy` would lint, and not build, the libraries.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("the embedded libraries did not build".into());
    }

    let folder: PathBuf = side.join(&target).join(profile);
    for name in NAMES {
        // This is a Makefile's rule, which lists the library's sources.
        let rule: String = fs::read_to_string(folder.join(name).with_extension("d"))?.replace("\\ ", "\0");
        let sources = rule.split_whitespace().skip(1).map(|word| word.replace('\0', " "));
        for source in sources.filter(|source| !Path::new(source).starts_with(&side)) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
    println!("cargo::rerun-if-changed=../../Cargo.toml\ncargo::rerun-if-changed=../../Cargo.lock");
    for entry in fs::read_dir("..")? {
        println!("cargo::rerun-if-changed={}", entry?.path().join("Cargo.toml").display());
    }
    Ok(folder)
}
