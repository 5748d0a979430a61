//! The copies of ROCm on this machine, whether a package manager or pip installed them, and the choice among them.

use std::ffi::CString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::dl::{self, Library};

/// The names of the HIP runtime's file, newest first. PyTorch's own wheels have only the last.
const NAMES: [&str; 4] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"];
/// The Python packages that carry the runtime in their `lib` folder: AMD's, and PyTorch's own.
const PACKAGES: [&str; 2] = ["_rocm_sdk_core", "torch"];

/// The variable that chooses a ROCm whatever a capture was made with. `ROCM_PATH` cannot, since containers always set it.
pub const OVERRIDE: &str = "HIPTRACER_ROCM_PATH";

/// Whether the user has set [`OVERRIDE`].
pub fn is_overridden() -> bool {
    std::env::var_os(OVERRIDE).is_some_and(|root| !root.is_empty())
}

/// HIP's major and minor version. From ROCm 10 on these are not ROCm's: 10.0 has HIP 7.15.
pub type Release = (u32, u32);

/// A copy of the HIP runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Install {
    /// Its library, with links followed.
    pub library: PathBuf,
    /// Its release, if its files tell.
    pub release: Option<Release>,
}

fn parse_release(version: &str) -> Option<Release> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The value in a line of the form `NAME=VALUE` or `NAME: TYPE = 'VALUE'`.
fn assigned(file: &Path, name: &str) -> Option<String> {
    let text: String = fs::read_to_string(file).ok()?;
    let mut lines = text.lines().filter_map(|line| line.split_once('='));
    let (_, value) = lines.find(|(left, _)| left.split(':').next().is_some_and(|word| word.trim() == name))?;
    Some(value.trim_matches([' ', '\'', '"']).into())
}

impl Install {
    /// The copy whose library this is. It is not loaded, since a process can hold only one.
    pub fn at(library: &Path) -> Option<Install> {
        let library: PathBuf = library.canonicalize().ok()?;
        let root: &Path = library.ancestors().nth(2)?;
        let of_name = || parse_release(library.file_name()?.to_str()?.split_once(".so.")?.1);
        // A wheel holds no links, so its library's name lacks the full version.
        let of_amds_wheel = || {
            let part = |name: &str| assigned(&root.join("share/hip/version"), name)?.parse::<u32>().ok();
            part("HIP_VERSION_MAJOR").zip(part("HIP_VERSION_MINOR"))
        };
        let of_pytorch = || parse_release(&assigned(&root.join("version.py"), "hip")?);
        let release: Option<Release> = of_name().or_else(of_amds_wheel).or_else(of_pytorch);
        Some(Install { library, release })
    }

    /// The copy that this process has loaded.
    pub fn loaded() -> Option<Install> {
        let is_hip = |file: &Path| file.file_name().is_some_and(|name| name.as_bytes().starts_with(b"libamdhip64"));
        Install::at(dl::objects().iter().map(dl::Object::file).find(|file| is_hip(file))?)
    }
}

fn variable(name: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(name).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// The entries of a folder whose names begin like this, with the last in the alphabet first.
fn entries(folder: &Path, start: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> =
        all.filter(|entry| entry.file_name().as_bytes().starts_with(start.as_bytes())).map(|it| it.path()).collect();
    found.sort_by(|a, b| b.cmp(a));
    found
}

/// The copies in these folders, each once.
fn in_folders(folders: impl Iterator<Item = PathBuf>) -> Vec<Install> {
    let mut found: Vec<Install> = Vec::new();
    for folder in folders {
        for install in NAMES.iter().filter_map(|name| Install::at(&folder.join(name))) {
            if !found.contains(&install) {
                found.push(install);
            }
        }
    }
    found
}

fn in_packages(site: PathBuf) -> [PathBuf; 2] {
    PACKAGES.map(|package| site.join(package).join("lib"))
}

/// The folders in which pip would put ROCm for the Pythons that are installed under a prefix.
fn under_prefix(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let pythons = ["lib", "lib64"].map(|lib| entries(&prefix.join(lib), "python3")).into_iter().flatten();
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|site| python.join(site))).flat_map(in_packages)
}

/// The folders of the Python environment that is active.
fn of_active_environment() -> impl Iterator<Item = PathBuf> {
    ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().flat_map(variable).flat_map(under_prefix)
}

/// The package folders of `PYTHONPATH`, of the Pythons beside this program and on `PATH`, and of `pip install --user`.
fn of_other_pythons() -> impl Iterator<Item = PathBuf> {
    let own: Option<PathBuf> = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.into()));
    let prefixes = own.into_iter().chain(variable("PATH")).filter_map(|bin| Some(bin.parent()?.to_path_buf()));
    let prefixes = prefixes.chain(variable("HOME").into_iter().map(|home| home.join(".local")));
    variable("PYTHONPATH").into_iter().flat_map(in_packages).chain(prefixes.flat_map(under_prefix))
}

/// Every copy that can be found: in the active Python environment, on the library path, in `/opt/rocm`, in other
/// Pythons' packages, and in `/opt/rocm-*`.
pub fn all() -> Vec<Install> {
    let usual = of_active_environment().chain(dl::search_path()).chain(["/opt/rocm/lib".into()]);
    let versioned = entries(Path::new("/opt"), "rocm-").into_iter().map(|root| root.join("lib"));
    in_folders(usual.chain(of_other_pythons()).chain(versioned))
}

/// The copy in the `lib` folder of the prefix that a variable names.
fn named_by(variable: &str) -> Vec<Install> {
    let root = std::env::var_os(variable).filter(|root| !root.is_empty());
    in_folders(root.into_iter().map(|root| Path::new(&root).join("lib")))
}

/// The copies of a release.
pub fn of_release(release: Release) -> Vec<Install> {
    named_by("ROCM_PATH").into_iter().chain(all()).filter(|install| install.release == Some(release)).collect()
}

/// Loads a HIP runtime, or says why it cannot. It takes the first that loads of: the one that [`OVERRIDE`] names, one of
/// the `preferred` release, the one in `ROCM_PATH`, that of the active Python environment, the one that the linker finds
/// by name, and the rest.
pub fn open(preferred: Option<Release>) -> Result<Library, String> {
    let chosen: Vec<Install> = named_by(OVERRIDE);
    if chosen.is_empty() && is_overridden() {
        return Err(format!("there is no lib/libamdhip64.so in the folder that {OVERRIDE} names"));
    }
    let alike: Vec<Install> = preferred.map(of_release).unwrap_or_default();
    let first = [chosen, alike, named_by("ROCM_PATH"), in_folders(of_active_environment())].into_iter().flatten();
    let library = |install: Install| install.library;
    let paths = first.map(library).chain(NAMES.map(PathBuf::from)).chain(all().into_iter().map(library));
    let mut reason: Option<String> = None;
    for path in paths.filter_map(|path| CString::new(path.as_os_str().as_bytes()).ok()) {
        match Library::open(&path) {
            Ok(library) => return Ok(library),
            Err(error) if error.starts_with(&*path.to_string_lossy()) && error.contains("No such file") => {}
            Err(error) => reason = reason.or(Some(error)),
        }
    }
    let missing: &str = "libamdhip64.so is not on the library path, in /opt/rocm or in Python's packages";
    Err(reason.unwrap_or_else(|| missing.into()))
}
