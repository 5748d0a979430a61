//! The kinds of GPU that a program will find, known before it starts.

use std::path::Path;

use hiptracer_vgpu_config::Config;

use crate::gpu::{self, NODES};

/// Makes the runtime take a GPU for another kind, and with `_NODE` after it only that one.
const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// The target of each GPU, in the driver's order.
pub fn of_gpus(virtual_gpu: Option<&Config>) -> Vec<String> {
    match virtual_gpu {
        Some(config) => vec![config.arch.to_string(); config.devices as usize],
        None => of_nodes().into_iter().map(|(_, target)| target).collect(),
    }
}

/// The same, with each target once.
pub fn distinct(virtual_gpu: Option<&Config>) -> Vec<String> {
    let all: Vec<String> = of_gpus(virtual_gpu);
    all.iter().enumerate().filter(|(at, target)| !all[..*at].contains(target)).map(|(_, it)| it.clone()).collect()
}

/// The files that set the power level of those real GPUs of a target whose counters [rest](gpu::resting).
pub fn resting(target: &str) -> Vec<String> {
    let nodes: Vec<(u32, String)> = of_nodes();
    let own = gpu::resting().into_iter().filter(|&(node, _)| nodes.contains(&(node, target.into())));
    own.map(|(_, file)| file.display().to_string()).collect()
}

fn of_nodes() -> Vec<(u32, String)> {
    read(Path::new(NODES), |name| std::env::var(name).ok())
}

fn read(nodes: &Path, variable: impl Fn(&str) -> Option<String>) -> Vec<(u32, String)> {
    let target = |(node, version): (u32, u32)| {
        let wanted: Option<String> = variable(&format!("{OVERRIDE}_{node}")).or_else(|| variable(OVERRIDE));
        let parts: Vec<u32> =
            wanted.unwrap_or_default().split('.').map_while(|part| part.trim().parse().ok()).collect();
        let [major, minor, stepping] =
            parts.try_into().unwrap_or([version / 10_000, version / 100 % 100, version % 100]);
        (node, format!("gfx{major}{minor:x}{stepping:x}"))
    };
    gpu::property(nodes, "gfx_target_version").into_iter().map(target).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_topology_gives_each_gpu_unless_a_variable_renames_it() {
        let nodes = tempfile::tempdir().unwrap();
        for (node, version) in [Some(0), Some(90010), None, Some(100306)].into_iter().enumerate() {
            let folder = nodes.path().join(node.to_string());
            fs::create_dir(&folder).unwrap();
            version
                .inspect(|it| fs::write(folder.join("properties"), format!("a 1\ngfx_target_version {it}\n")).unwrap());
        }
        assert_eq!(read(nodes.path(), |_| None), [(1, "gfx90a".into()), (3, "gfx1036".into())]);
        let renamed = |name: &str| (name == "HSA_OVERRIDE_GFX_VERSION_3").then(|| "10.3.0".into());
        assert_eq!(read(nodes.path(), renamed), [(1, "gfx90a".into()), (3, "gfx1030".into())]);
    }
}
