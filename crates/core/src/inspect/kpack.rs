//! Finds the code objects in `.kpack` archives, and the archives of a library whose code was moved there.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hiptracer_codeobj::{KPACK_TARGET_PLACEHOLDER, Kpack, KpackReference};

use super::objects::{Visit, read};

/// Visits the code objects of an archive: all, or those of one library. Says whether there were any.
pub fn in_archive(file: &File, library: Option<&str>, visit: Visit<'_>) -> Result<bool> {
    let bytes = |offset: u64, size: usize| read(file, offset..offset + size as u64).ok();
    let archive = Kpack::parse(file.metadata()?.len(), bytes)?;
    let mut has_any: bool = false;
    for entry in archive.entries.iter().filter(|entry| library.is_none_or(|library| entry.library == library)) {
        visit(&archive.code_object(entry, bytes)?)?;
        has_any = true;
    }
    Ok(has_any)
}

/// The files that a path stands for. Its last part may have a placeholder for any target's name.
fn matching(pattern: &Path) -> Vec<PathBuf> {
    let name: &str = pattern.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let Some((start, end)) = name.split_once(KPACK_TARGET_PLACEHOLDER) else { return vec![pattern.into()] };
    let fits = |name: &str| name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end));
    let mut found: Vec<PathBuf> = crate::outputs::named_in(&pattern.with_file_name(""), &fits);
    found.sort();
    found
}

/// Visits the code objects of the library at `path`, for every target whose archive is installed. The archives are
/// looked for as HIP looks for them.
pub fn of_library(path: &Path, reference: &[u8], visit: Visit<'_>) -> Result<()> {
    let reference = KpackReference::parse(reference).context("its .rocm_kpack_ref section")?;
    let listed = |name: &str| {
        let list = std::env::var_os(name).unwrap_or_default();
        std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect::<Vec<PathBuf>>()
    };
    let mut patterns: Vec<PathBuf> = listed("ROCM_KPACK_PATH");
    if patterns.is_empty() {
        let folder: PathBuf = path.canonicalize()?.with_file_name("");
        patterns = listed("ROCM_KPACK_PATH_PREFIX");
        patterns.extend(reference.archives.iter().map(|archive| folder.join(archive)));
    }
    let mut has_any: bool = false;
    for archive in patterns.iter().flat_map(|pattern| matching(pattern)).filter(|archive| archive.is_file()) {
        let mut search = || in_archive(&File::open(&archive)?, Some(&reference.library), visit);
        has_any |= search().with_context(|| format!("its archive {}", archive.display()))?;
    }
    let places: Vec<String> = patterns.iter().map(|pattern| pattern.display().to_string()).collect();
    ensure!(
        has_any,
        "its code was moved to .kpack archives, and there is none in {}; install ROCm's package for your GPU, or name \
         the archive in ROCM_KPACK_PATH",
        places.join(" or ")
    );
    Ok(())
}
