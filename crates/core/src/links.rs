//! `install-links`: files with the names of the tools that hiptracer replaces.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::libraries::Library;

/// Each name that the binary answers to, and its command.
pub const COMMANDS: [(&str, &str); 3] =
    [("rocprof", "rocprof"), ("rpt", "rpt"), ("rocm-timeline-generator.py", "timeline")];
const RTG_LIBRARY: &str = "rtg_tracer.so";

/// Whether a link can take this name without replacing another program's file.
fn is_free(name: &Path, target: &Path) -> bool {
    fs::read_link(name).map_or_else(|_| !name.exists(), |old| old.file_name() == target.file_name() || !name.exists())
}

/// Writes the agent and the links to `binary` into a folder, and returns their paths. With `force`, they replace other
/// programs' files.
pub fn install(folder: &Path, binary: &Path, force: bool) -> Result<Vec<PathBuf>> {
    let (library, bytes) = Library::Agent.file();
    let commands = COMMANDS.iter().map(|(name, _)| (folder.join(name), binary));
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
    Ok([folder.join(library)].into_iter().chain(links.into_iter().map(|(name, _)| name)).collect())
}
