//! The names of the tools that this one replaces.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;

use crate::libraries::Library;

/// Each name that the binary answers to, and its command.
const COMMANDS: [(&str, &str); 3] =
    [("rocprof", "rocprof"), ("rpt", "rpt"), ("rocm-timeline-generator.py", "timeline")];
const RTG_LIBRARY: &str = "rtg_tracer.so";

#[derive(Args)]
pub struct InstallLinks {
    /// The folder, which is made if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Replace other programs' files of these names
    #[arg(long)]
    force: bool,
}

/// This process's arguments, with a command put in if it was started through one of the links.
pub fn arguments() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let name: Option<&OsStr> = words.first().and_then(|first| Path::new(first).file_name());
    if let Some((_, command)) = COMMANDS.iter().find(|(link, _)| name == Some(link.as_ref())) {
        words.splice(..1, ["hiptracer".into(), command.into()]);
    }
    words
}

/// Whether a link can take this name without anything of another's being lost.
fn is_free(name: &Path, target: &Path) -> bool {
    fs::read_link(name).map_or_else(|_| !name.exists(), |old| old.file_name() == target.file_name() || !name.exists())
}

pub fn install(InstallLinks { folder, force }: &InstallLinks) -> Result<ExitCode> {
    let (binary, (library, bytes)) = (std::env::current_exe()?, Library::Agent.file());
    let commands = COMMANDS.iter().map(|(name, _)| (folder.join(name), binary.as_path()));
    let links: Vec<(PathBuf, &Path)> = commands.chain([(folder.join(RTG_LIBRARY), Path::new(library))]).collect();
    if let Some((name, _)) = links.iter().find(|(name, target)| !force && !is_free(name, target)) {
        bail!("{} is another program's; name another folder, or add --force to replace it", name.display());
    }
    let write = || -> std::io::Result<()> {
        fs::create_dir_all(folder)?;
        // A running program may have the old library mapped, so it is not written in place.
        let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        draft.write_all(bytes)?;
        draft.persist(folder.join(library))?;
        for (name, target) in &links {
            tempfile::Builder::new().make_in(folder, |draft| symlink(target, draft))?.persist(name)?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write in {}; name a folder of your own", folder.display()))?;
    for name in [folder.join(library)].iter().chain(links.iter().map(|link| &link.0)) {
        writeln!(std::io::stdout(), "{}", name.display())?;
    }
    Ok(ExitCode::SUCCESS)
}
