//! Whether there is an AMD GPU, and which virtual one would stand in for a recorded one.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hiptracer_model::Gpu;
use hiptracer_vgpu_config::{Config, MAX_DEVICES, NULL_PRODUCT_NAME, PRODUCT_NAME};

const DRIVER: &str = "/dev/kfd";
/// The driver's topology.
pub const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";

/// The number of each node, in order, with a property that is 0 for CPUs. In a container, the nodes of GPUs that it was
/// not given cannot be read, and are left out.
pub fn property(nodes: &Path, name: &str) -> Vec<(u32, u32)> {
    let read = |entry: fs::DirEntry| {
        let properties: String = fs::read_to_string(entry.path().join("properties")).ok()?;
        let value: &str = properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
        Some((entry.file_name().to_str()?.parse().ok()?, value.trim().parse().ok().filter(|&value| value != 0)?))
    };
    let mut found: Vec<(u32, u32)> = fs::read_dir(nodes).into_iter().flatten().flatten().filter_map(read).collect();
    found.sort_unstable();
    found
}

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

/// The processor of a target id, such as `gfx90a` of `gfx90a:xnack-`.
pub fn processor(target: &str) -> &str {
    target.split(':').next().unwrap_or_default()
}

/// Whether a recorded GPU was a chip, and not the virtual GPU.
pub fn is_real(gpu: &Gpu) -> bool {
    gpu.name != PRODUCT_NAME && gpu.name != NULL_PRODUCT_NAME
}

/// A virtual GPU like the recorded ones.
pub fn like(recorded: &[Gpu]) -> Result<Config> {
    let Some(first) = recorded.first() else { return Ok(Config::default()) };
    let arch: &str = processor(&first.target);
    let config: Option<Config> = arch.parse().ok().filter(Config::executes);
    let config: Config = config.with_context(|| {
        format!("there is no AMD GPU here, and the virtual GPU cannot run code for {arch}; replay it on such a GPU")
    })?;
    let devices: u32 = recorded.iter().map(|gpu| gpu.device.0.saturating_add(1)).max().unwrap_or(1);
    Ok(Config { devices: devices.min(MAX_DEVICES), ..config })
}

/// The power levels that keep most counters at 0: on gfx10 and later, any but those for profiling. Gives each GPU's
/// node, and the file of its level.
pub fn resting() -> Vec<(u32, PathBuf)> {
    resting_in(Path::new(NODES), Path::new("/sys/class/drm"))
}

fn resting_in(nodes: &Path, drm: &Path) -> Vec<(u32, PathBuf)> {
    let versions: Vec<(u32, u32)> = property(nodes, "gfx_target_version");
    let is_rdna = |&(node, _): &(u32, u32)| versions.iter().any(|it| it.0 == node && it.1 >= 100_000);
    let file = |(node, minor): (u32, u32)| {
        (node, drm.join(format!("renderD{minor}/device/power_dpm_force_performance_level")))
    };
    let rests = |(_, file): &(u32, PathBuf)| fs::read_to_string(file).is_ok_and(|level| !level.starts_with("profile_"));
    property(nodes, "drm_render_minor").into_iter().filter(is_rdna).map(file).filter(rests).collect()
}

/// What to tell a user who counts, if any GPU has its peak TOPS limiter on. rocprofv3 turns the limiter off while it
/// counts. That changes how the whole GPU is throttled and outlives the process, so it is left to the user.
pub fn limiter_warning() -> Option<String> {
    limiter_warning_in(Path::new(NODES), Path::new("/sys/class/drm"))
}

fn limiter_warning_in(nodes: &Path, drm: &Path) -> Option<String> {
    let file = |(_, minor): (u32, u32)| drm.join(format!("renderD{minor}/device/ptl/ptl_enable"));
    let is_on = |file: &PathBuf| fs::read_to_string(file).is_ok_and(|state| state.trim() == "enabled");
    let files = property(nodes, "drm_render_minor").into_iter().map(file).filter(is_on);
    let files: Vec<String> = files.map(|file| file.display().to_string()).collect();
    let cause: &str = "the GPU's peak TOPS limiter is on, and some counters do not count while it is";
    (!files.is_empty()).then(|| format!("{cause}; to turn it off, write 0 as root to {}", files.join(" and ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_limiter_that_is_on_gets_a_warning() {
        let folder = tempfile::tempdir().unwrap();
        let node = folder.path().join("1");
        let limiter = folder.path().join("renderD128/device/ptl");
        [&node, &limiter].into_iter().for_each(|it| fs::create_dir_all(it).unwrap());
        fs::write(node.join("properties"), "drm_render_minor 128\n").unwrap();
        let warning = || limiter_warning_in(folder.path(), folder.path());
        assert_eq!(warning(), None);
        fs::write(limiter.join("ptl_enable"), "disabled\n").unwrap();
        assert_eq!(warning(), None);
        fs::write(limiter.join("ptl_enable"), "enabled\n").unwrap();
        assert!(warning().unwrap().ends_with("renderD128/device/ptl/ptl_enable"));
    }

    #[test]
    fn only_rdna_at_a_usual_power_level_rests() {
        let folder = tempfile::tempdir().unwrap();
        let gpus = [(90010, "auto\n"), (110000, "profile_standard\n"), (100300, "auto\n")];
        for (node, (version, level)) in gpus.into_iter().enumerate() {
            let [own, device] = [node.to_string(), format!("renderD13{node}/device")].map(|it| folder.path().join(it));
            [&own, &device].into_iter().for_each(|it| fs::create_dir_all(it).unwrap());
            fs::write(own.join("properties"), format!("gfx_target_version {version}\ndrm_render_minor 13{node}\n"))
                .unwrap();
            fs::write(device.join("power_dpm_force_performance_level"), level).unwrap();
        }
        let file: PathBuf = folder.path().join("renderD132/device/power_dpm_force_performance_level");
        assert_eq!(resting_in(folder.path(), folder.path()), [(2, file)]);
    }
}
