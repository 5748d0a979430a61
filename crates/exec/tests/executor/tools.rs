//! Running the compilers that the tests are judged by.

use std::path::Path;
use std::process::Command;

use hiptracer_isa::{Feature, Isa};
use hiptracer_testkit as kit;
use tempfile::TempDir;

/// Runs a command that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}; is it installed? {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Each processor that LLVM can judge, with each size of wave that it has.
pub fn judged_isas() -> Vec<Isa> {
    let both = kit::judged_targets().into_iter().flat_map(|target| [true, false].map(|wave32| Isa { target, wave32 }));
    both.filter(|isa| !isa.wave32 || isa.target.has(Feature::Wave32)).collect()
}

/// A folder that holds `text` as `source.hip`, beside the prelude.
pub fn source_folder(text: &str) -> TempDir {
    let folder: TempDir = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("source.hip"), text).unwrap();
    std::fs::write(folder.path().join("prelude.h"), include_str!("../kernels/prelude.h")).unwrap();
    folder
}

/// Compiles the source in a [`source_folder`] to a code object.
pub fn compile(folder: &Path, isa: impl Into<Isa>, options: &[&str]) -> Vec<u8> {
    let isa: Isa = isa.into();
    let lanes: String = format!("-DWAVE={}", isa.lanes());
    let options: Vec<&str> = [options, &[&lanes]].concat();
    std::fs::read(kit::code_object(folder, kit::processor(isa.target), isa.wave32, &options)).unwrap()
}

/// Assembles instructions to bare machine code.
pub fn assemble(isa: impl Into<Isa>, text: &str) -> Vec<u8> {
    let isa: Isa = isa.into();
    let folder = tempfile::tempdir().unwrap();
    let [source, object, code] = ["source.s", "object.o", "code"].map(|name| folder.path().join(name));
    std::fs::write(&source, text).unwrap();
    let processor: String = format!("-mcpu={}", kit::processor(isa.target));
    let options = ["-triple=amdgcn-amd-amdhsa", &processor, kit::wave_option(isa.wave32), "-filetype=obj"];
    output(kit::llvm("llvm-mc").args(options).arg(&source).arg("-o").arg(&object));
    output(kit::llvm("llvm-objcopy").args(["-O", "binary", "-j", ".text"]).arg(&object).arg(&code));
    std::fs::read(code).unwrap()
}
