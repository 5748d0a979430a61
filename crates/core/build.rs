//! Builds the agent's and the virtual GPU's libraries, which this crate carries inside it.
//!
//! Cargo cannot yet depend on a cdylib, so this runs Cargo again. That needs a target folder of its own, since the outer
//! one is locked. The libraries are always optimised, and for a release across their crates too.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let target = env::var("TARGET")?;
    // OUT_DIR is TARGET_DIR/PROFILE/build/PACKAGE/out.
    let side: PathBuf = out.ancestors().nth(4).ok_or("OUT_DIR is not inside a target folder")?.join("libraries");
    let profile: &str = if env::var("PROFILE")? == "release" { "embedded-release" } else { "embedded" };
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--profile", profile, "-p", "hiptracer-agent-so", "-p", "hiptracer-vgpu-so"]);
    cargo.args(["--target", &target, "--target-dir"]).arg(&side);
    // Otherwise `cargo clippy` would lint, and not build, the libraries.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        return Err("the embedded libraries did not build".into());
    }

    let mut digest = DefaultHasher::new();
    for name in ["libhiptracer.so", "libhiptracer_vgpu.so"] {
        let built: PathBuf = side.join(&target).join(profile).join(name);
        let bytes: Vec<u8> = fs::read(&built)?;
        digest.write(&bytes);
        fs::write(out.join(name), bytes)?;
        watch_sources(&built.with_extension("d"), &side)?;
    }
    println!("cargo::rustc-env=LIBRARIES_DIGEST={:016x}", digest.finish());
    println!("cargo::rerun-if-changed=../../Cargo.toml\ncargo::rerun-if-changed=../../Cargo.lock");
    for entry in fs::read_dir("..")? {
        println!("cargo::rerun-if-changed={}", entry?.path().join("Cargo.toml").display());
    }
    Ok(())
}

/// Has this script run again when any source in a Makefile-style list of dependencies changes.
fn watch_sources(list: &Path, side: &Path) -> Result<(), Box<dyn Error>> {
    let text: String = fs::read_to_string(list)?.replace("\\ ", "\0");
    for source in text.split_whitespace().skip(1).map(|word| word.replace('\0', " ")) {
        if !Path::new(&source).starts_with(side) {
            println!("cargo::rerun-if-changed={source}");
        }
    }
    Ok(())
}
