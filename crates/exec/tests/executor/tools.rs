//! Running the compilers that the tests are judged by.

use std::path::{Path, PathBuf};
use std::process::Command;

use hiptracer_exec::Target;

/// Finds an LLVM tool on PATH, under its plain or a versioned name, or else in ROCm's own copy of LLVM.
pub fn llvm(name: &str) -> PathBuf {
    let rocm = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into())).join("llvm/bin");
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).chain([rocm]).collect();
    let names = (15..40).rev().map(|version| format!("{name}-{version}")).chain([name.to_owned()]);
    let mut candidates = names.flat_map(|name| folders.iter().map(move |folder| folder.join(&name)));
    candidates.find(|path| path.is_file()).unwrap_or_else(|| panic!("these tests need {name}: install hipcc and llvm"))
}

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}; is it installed? {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn kernel_source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernels").join(name)
}

/// Whether hipcc is new enough for `target`.
pub fn hipcc_knows(target: Target) -> bool {
    let version =
        String::from_utf8(output(Command::new("hipcc").args(["--offload-arch=gfx90a", "--version"]))).unwrap();
    let clang = version.split("clang version ").nth(1).and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    target != Target::Gfx942 || clang >= Some(17)
}

/// Compiles HIP source to a bundle of device code.
pub fn compile(source: &Path, target: Target, options: &[&str]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let bundle = folder.path().join("bundle");
    let mut hipcc = Command::new("hipcc");
    hipcc.args(["--genco", "-std=c++17", &format!("--offload-arch={target}")]).args(options);
    output(hipcc.arg(source).arg("-o").arg(&bundle));
    std::fs::read(bundle).unwrap()
}

/// Assembles instructions to bare machine code.
pub fn assemble(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let [source, object, code] = ["source.s", "object.o", "code"].map(|name| folder.path().join(name));
    std::fs::write(&source, text).unwrap();
    let options = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx90a", "-filetype=obj"];
    output(Command::new(llvm("llvm-mc")).args(options).arg(&source).arg("-o").arg(&object));
    output(Command::new(llvm("llvm-objcopy")).args(["-O", "binary", "-j", ".text"]).arg(&object).arg(&code));
    std::fs::read(code).unwrap()
}
