//! Runs `rocminfo`, for `sysinfo.txt`.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hiptracer_vgpu_config::Config;
use tempfile::NamedTempFile;

use crate::libraries;

/// A GPU that the program has hung can hang it too.
const ALLOWED: Duration = Duration::from_secs(30);

pub fn rocm_folder() -> PathBuf {
    std::env::var_os("ROCM_PATH").map_or_else(|| "/opt/rocm".into(), PathBuf::from)
}

fn spawn(program: PathBuf, virtual_gpu: Option<&Config>, output: &NamedTempFile) -> Result<Child> {
    let mut command = Command::new(program);
    // A tracer that is meant for the program would trace this too.
    command.env_remove("HSA_TOOLS_LIB");
    libraries::preload(&mut command, None, virtual_gpu)?;
    Ok(command.stdin(Stdio::null()).stdout(output.reopen()?).stderr(Stdio::null()).spawn()?)
}

/// What it prints of the GPUs that the program saw.
pub fn describe(virtual_gpu: Option<&Config>) -> Result<String> {
    let output = NamedTempFile::with_prefix("hiptracer-")?;
    let began = Instant::now();
    let child = spawn("rocminfo".into(), virtual_gpu, &output);
    let child = child.or_else(|_| spawn(rocm_folder().join("bin/rocminfo"), virtual_gpu, &output));
    let mut child: Child = child.context("rocminfo is neither on PATH nor in ROCM_PATH")?;
    while child.try_wait()?.is_none() {
        if began.elapsed() > ALLOWED {
            child.kill()?;
            bail!("rocminfo did not end");
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(hiptracer_model::timeline::text(&fs::read(output)?).into_owned())
}
