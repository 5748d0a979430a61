//! `--merge-traces`: the raw files of several runs into one set of results.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hiptracer_formats::Source;
use hiptracer_formats::rocprof::{Options, RAW_FILES, Writer, result_files};
use hiptracer_model::timeline::Domain;

use crate::outputs::{self, Outputs};
use crate::source;

const MAX_DEPTH: usize = 16;

/// The kind of a file that is named `PID_KIND.txt`.
fn kind(path: &Path) -> Option<&'static str> {
    let (pid, kind): (&str, &str) = path.file_name()?.to_str()?.strip_suffix(".txt")?.split_once('_')?;
    RAW_FILES.into_iter().find(|known| *known == kind && pid.parse::<u32>().is_ok())
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> Result<()> {
    for entry in fs::read_dir(folder).with_context(|| format!("cannot search the folder {}", folder.display()))? {
        let entry: fs::DirEntry = entry?;
        if entry.file_type()?.is_dir() && depth < MAX_DEPTH {
            search(&entry.path(), depth + 1, found)?;
        } else if kind(&entry.path()).is_some() && entry.metadata()?.len() > 0 {
            found.push(fs::canonicalize(entry.path())?);
        }
    }
    Ok(())
}

/// Joins the raw files below some folders into one set of results in the folder `output`. The files that are found
/// decide which results there are.
pub fn merge(folders: &[PathBuf], output: &Path, options: Options, force: bool) -> Result<()> {
    let mut files: Vec<PathBuf> = Vec::new();
    folders.iter().try_for_each(|folder| search(folder, 0, &mut files))?;
    files.sort();
    files.dedup();
    if files.is_empty() {
        bail!("those folders hold no raw files such as PID_hip_api_trace.txt; name the ones that -d was given");
    }
    let has = |wanted: &str| files.iter().any(|file| kind(file) == Some(wanted));
    let domains = Domain::ALL.into_iter().filter(|domain| has(&format!("{}_api_trace", domain.name())));
    let options = Options {
        calls: domains.map(|domain| (domain, Vec::new())).collect(),
        markers: has("roctx_trace"),
        operations: has("hcc_ops_trace"),
        kernel_table: has("results"),
        statistics: true,
        filter: Default::default(),
        ..options
    };
    let base: PathBuf = output.join("results");
    Outputs { files: result_files(&base, &options), kind: outputs::ROCPROF, force }.check(&files)?;
    super::make_folder(output)?;
    let mut writer = Writer::create(&base, options)?;
    source::read(&Source::open(&files)?, &mut writer)?;
    super::write(writer)
}
