//! Runs `rocminfo`, for `sysinfo.txt`.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hiptracer_vgpu_config::Config;
use tempfile::NamedTempFile;

use crate::{libraries, program};

/// A GPU that the program has hung can hang it too.
const ALLOWED: Duration = Duration::from_secs(30);

pub fn rocm_folder() -> PathBuf {
    std::env::var_os("ROCM_PATH").map_or_else(|| "/opt/rocm".into(), PathBuf::from)
}

fn spawn(program: PathBuf, virtual_gpu: Option<&Config>, output: &NamedTempFile) -> Result<Child> {
    let mut command: Command = libraries::preloading(Command::new(program), None, virtual_gpu)?;
    // A tracer that is meant for the program would trace this too.
    command.env_remove("HSA_TOOLS_LIB");
    Ok(command.stdin(Stdio::null()).stdout(output.reopen()?).stderr(Stdio::null()).spawn()?)
}

/// What it prints of the GPUs that the program saw.
pub fn describe(virtual_gpu: Option<&Config>) -> Result<String> {
    let output = NamedTempFile::with_prefix("hiptracer-")?;
    let child = spawn("rocminfo".into(), virtual_gpu, &output);
    let child = child.or_else(|_| spawn(rocm_folder().join("bin/rocminfo"), virtual_gpu, &output));
    let mut child: Child = child.context("rocminfo is neither on PATH nor in ROCM_PATH")?;
    if program::wait(&mut child, ALLOWED)?.is_none() {
        child.kill()?;
        bail!("rocminfo did not end");
    }
    Ok(hiptracer_model::timeline::text(&fs::read(output)?).into_owned())
}
