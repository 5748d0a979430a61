//! Running the compilers that the tests are judged by.

use std::path::{Path, PathBuf};
use std::process::Command;

use hiptracer_exec::Target;
use tempfile::TempDir;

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

/// The name by which an LLVM of the given `--version` knows `target`. Before 17, gfx942 goes by its prototype's.
fn processor(target: Target, version: &mut Command) -> &'static str {
    let is_old = |text: String| [" version 15.", " version 16."].iter().any(|old| text.contains(old));
    if target == Target::Gfx942 && is_old(String::from_utf8(output(version)).unwrap()) {
        "gfx940"
    } else {
        target.name()
    }
}

/// Prepares to run hipcc in `folder`: that of `HIPTRACER_TEST_STACK` if it has one, and otherwise the host's.
fn hipcc(folder: &Path) -> Command {
    let stack: Option<PathBuf> = std::env::var_os("HIPTRACER_TEST_STACK").map(PathBuf::from);
    let mut command = Command::new("hipcc");
    if let Some(root) = stack.filter(|root| root.is_absolute() && root.join("usr/bin/hipcc").exists()) {
        // The mounts are private to the namespace, and end with it.
        let script: &str = r#"mount --rbind /proc "$0/proc"; mount --rbind /dev "$0/dev"; mount --bind . "$0/mnt"
            exec unshare --root="$0" --wd=/mnt env TMPDIR=/mnt hipcc "$@""#;
        command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec", script]).arg(root);
    }
    command.current_dir(folder);
    command
}

/// A folder that holds `text` as `source.hip`, beside the prelude.
pub fn source_folder(text: &str) -> TempDir {
    let folder: TempDir = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("source.hip"), text).unwrap();
    std::fs::write(folder.path().join("prelude.h"), include_str!("../kernels/prelude.h")).unwrap();
    folder
}

/// Compiles the source in a [`source_folder`] to a code object.
pub fn compile(folder: &Path, target: Target, options: &[&str]) -> Vec<u8> {
    let processor: &str = processor(target, hipcc(folder).args(["--offload-arch=gfx90a", "--version"]));
    let fixed = ["--cuda-device-only", "--no-gpu-bundle-output", "-std=c++17", "-c", "source.hip", "-o", "object"];
    output(hipcc(folder).arg(format!("--offload-arch={processor}")).args(options).args(fixed));
    std::fs::read(folder.join("object")).unwrap()
}

/// Assembles instructions to bare machine code.
pub fn assemble(target: Target, text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let [source, object, code] = ["source.s", "object.o", "code"].map(|name| folder.path().join(name));
    std::fs::write(&source, text).unwrap();
    let processor: &str = processor(target, Command::new(llvm("llvm-mc")).arg("--version"));
    let options = ["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={processor}"), "-filetype=obj"];
    output(Command::new(llvm("llvm-mc")).args(options).arg(&source).arg("-o").arg(&object));
    output(Command::new(llvm("llvm-objcopy")).args(["-O", "binary", "-j", ".text"]).arg(&object).arg(&code));
    std::fs::read(code).unwrap()
}
