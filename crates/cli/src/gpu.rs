//! Whether there is an AMD GPU, and which virtual one would stand in for a recorded one.

use std::fs::File;
use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use hiptracer_model::Gpu;
use hiptracer_vgpu_config::{Config, MAX_DEVICES};

const DRIVER: &str = "/dev/kfd";

/// Whether the kernel driver is there. It is an error if it is, but cannot be used.
pub fn is_present() -> Result<bool> {
    match File::options().read(true).write(true).open(DRIVER) {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("cannot open {DRIVER}: {error}; join the group that owns it (render or video), or add --virtual-gpu")
        }
        Err(error) => bail!("cannot open {DRIVER}: {error}; check the amdgpu driver, or add --virtual-gpu"),
    }
}

/// Fails unless a program would find a GPU.
pub fn require(virtual_gpu: Option<&Config>) -> Result<()> {
    if virtual_gpu.is_none() && !is_present()? {
        bail!("there is no AMD GPU here ({DRIVER} is missing); add --virtual-gpu to run on a virtual one");
    }
    Ok(())
}

/// A virtual GPU like the recorded ones.
pub fn like(recorded: &[Gpu]) -> Result<Config> {
    let Some(first) = recorded.first() else { return Ok(Config::default()) };
    let arch: &str = first.target.split(':').next().unwrap_or_default();
    let config: Option<Config> = arch.parse().ok().filter(Config::executes);
    let config: Config = config.with_context(|| {
        format!("there is no AMD GPU here, and the virtual GPU cannot run code for {arch}; replay it on such a GPU")
    })?;
    let devices: u32 = recorded.iter().map(|gpu| gpu.device.0.saturating_add(1)).max().unwrap_or(1);
    Ok(Config { devices: devices.min(MAX_DEVICES), ..config })
}
