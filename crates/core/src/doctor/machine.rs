//! The checks that need no ROCm: this build, its files, the driver and permissions.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hiptracer_model::settings::{Settings, Tool};
use hiptracer_vgpu_config::Config;
use rustix::io::Errno;

use super::findings::{Finding, Findings};
use crate::gpu;
use crate::libraries::Library;

/// `cargo install --git` does not read `.cargo/config.toml`, which sets this and says why.
const SQLITE_FLAG: &str = "-USQLITE_ENABLE_MEMORY_MANAGEMENT";

pub fn describe(findings: &mut Findings) {
    let release: String = format!("{} (libraries {})", env!("CARGO_PKG_VERSION"), env!("LIBRARIES_DIGEST"));
    let build: Finding = match option_env!("LIBSQLITE3_FLAGS").is_some_and(|flags| flags.contains(SQLITE_FLAG)) {
        true => Finding::ok(release),
        false => Finding::limited(
            format!("{release}, built so that reading other tools' large databases is slow"),
            format!("install it again with LIBSQLITE3_FLAGS={SQLITE_FLAG} set"),
        ),
    };
    findings.add("hiptracer", build);
    let facts: String = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name: &str = facts.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux");
    let kernel: String = rustix::system::uname().release().to_string_lossy().into();
    findings.add("System", Finding::ok(format!("{}, kernel {kernel}", name.trim_matches('"'))));
}

pub fn libraries() -> Finding {
    match Library::VirtualGpu.path().and_then(|_| Library::Agent.path()) {
        Ok(agent) => Finding::ok(agent.display()),
        Err(error) => Finding::of_error(error),
    }
}

pub fn spool() -> Finding {
    let attempt = || -> Result<PathBuf> {
        let (spool, _lock) = hiptracer_collect::new_spool(&Settings::read(|it| std::env::var_os(it), Tool::Trace)?)?;
        fs::remove_file(spool.path())?;
        Ok(spool.path().with_file_name(""))
    };
    attempt().map_or_else(Finding::of_error, |folder| Finding::ok(format!("in {}", folder.display())))
}

/// Each GPU has a render node, through which the runtime maps its memory. It passes over those that a container lacks
/// or a cgroup denies, but any other error makes it give up on all GPUs.
fn render_nodes(devices: &Path, minors: impl Iterator<Item = u32>) -> Finding {
    let (mut opened, mut refused): (Vec<String>, Vec<String>) = Default::default();
    for path in minors.map(|minor| devices.join(format!("renderD{minor}"))) {
        match File::options().read(true).write(true).open(&path) {
            Ok(_) => opened.push(path.display().to_string()),
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::PERM)) => {}
            Err(error) => refused.push(format!("cannot open {}: {error}", path.display())),
        }
    }
    let join: &str = "join the group that owns it (render or video) and log in again";
    match (&opened[..], &refused[..]) {
        ([], []) => Finding::failed(
            format!("the driver has no GPU with a render node in {}", devices.display()),
            "look for amdgpu in dmesg; give a container --device /dev/dri; in a job, ask for a GPU",
        ),
        (_, []) => Finding::ok(format!("/dev/kfd and {} can be opened", opened.join(", "))),
        _ => Finding::failed(refused.join("\n"), join),
    }
}

pub fn driver(virtual_gpu: Option<&Config>) -> Finding {
    if let Some(config) = virtual_gpu {
        return Finding::ok(format!("the virtual GPU, {config}"));
    }
    match gpu::is_present() {
        Ok(true) => {
            let minors: Vec<(u32, u32)> = gpu::property(Path::new(gpu::NODES), "drm_render_minor");
            render_nodes(Path::new("/dev/dri"), minors.into_iter().map(|(_, minor)| minor))
        }
        Ok(false) => Finding::failed(
            "there is no AMD GPU here (/dev/kfd is missing)",
            "load amdgpu, give a container --device /dev/kfd --device /dev/dri, or add --virtual-gpu",
        ),
        Err(error) => Finding::of_error(error),
    }
}

#[cfg(test)]
mod tests {
    use super::super::findings::Grade;
    use super::*;

    #[test]
    fn one_render_node_must_open_and_missing_ones_are_no_fault() {
        let devices = tempfile::tempdir().unwrap();
        fs::write(devices.path().join("renderD128"), "").unwrap();
        // Not even root can open a folder for writing.
        fs::create_dir(devices.path().join("renderD129")).unwrap();
        for (minors, grade, part) in [
            (&[130][..], Grade::Failed, "no GPU with a render node"),
            (&[129, 130], Grade::Failed, "renderD129: "),
            (&[128, 129], Grade::Failed, "renderD129: "),
            (&[128, 130], Grade::Ok, "renderD128 can be opened"),
        ] {
            let found: Finding = render_nodes(devices.path(), minors.iter().copied());
            assert!(found.grade == grade && found.text.contains(part), "{found:?}");
        }
    }
}
