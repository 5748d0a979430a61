//! Runs programs beside the stand-ins in `programs/stand_ins`, for software that cannot be installed here.

use std::ffi::OsString;
use std::path::PathBuf;

use hiptracer_testkit as kit;

use crate::harness::{Place, Run, source};

/// A stand-in's library. It needs only the host's own libraries, so that any process can preload it.
pub fn stand_in(name: &str) -> PathBuf {
    kit::compile(&source(&format!("stand_ins/{name}.cpp")), &["-std=c++17", "-O1", "-shared", "-fPIC"])
}

/// These libraries as a value of `HSA_TOOLS_LIB`.
pub fn tools(libraries: &[PathBuf]) -> OsString {
    libraries.iter().map(|library| library.as_os_str()).collect::<Vec<_>>().join(" ".as_ref())
}

/// The stand-in for ROCm 10 builds on ROCm 7.2.
pub fn has_rocm10() -> bool {
    kit::rocm_version() == (7, 2)
}

impl Place {
    /// Prepares to run hiptracer with these words on one case of a program, on the stand-in for ROCm 10.
    pub fn on_rocm10(&self, words: &str, file: &str, case: &str) -> Run {
        let library: PathBuf = stand_in("rocm10");
        let object: PathBuf = self.compile(&source(file), &["-fPIC", "-c"]);
        let program: PathBuf = kit::link(&object, &["-Wl,--no-as-needed", library.to_str().unwrap()]);
        self.on_gpu(words).arg("--").arg(program).arg(case).env("HSA_TOOLS_LIB", library)
    }
}
