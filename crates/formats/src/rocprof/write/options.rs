//! Which results are written, and under which names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use hiptracer_model::DispatchFilter;
use hiptracer_model::timeline::{Call, Domain};

use crate::rocprof::names;

/// What rocprof's flags choose. The default writes everything.
#[derive(Clone, Debug)]
pub struct Options {
    /// The domains whose calls are shown, each with the only functions to show, if any are named.
    pub calls: Vec<(Domain, Vec<String>)>,
    /// Whether marks and ranges are shown.
    pub markers: bool,
    /// Whether the GPU's work is shown as HIP sees it, in `OPS` and `COPY`. Otherwise it is shown as HSA sees it: the
    /// kernel table has the kernels that do copies too, and with HSA's calls come its own copies.
    pub operations: bool,
    /// Whether the kernel table is written.
    pub kernel_table: bool,
    /// Whether the database, the JSON and the statistics are written.
    pub statistics: bool,
    /// Whether the kernel table has times even without statistics.
    pub timestamps: bool,
    /// Whether kernels go by their bare names.
    pub basenames: bool,
    /// Whether the names in the kernel table are those of the kernels' descriptors, which end in `.kd`.
    pub descriptor_names: bool,
    /// Whether the JSON names each kernel after the range around its launch.
    pub rename_by_range: bool,
    /// The kernels to keep.
    pub filter: DispatchFilter,
    /// Whether the kernels to keep are, in place of those, the ones that have counters.
    pub counted_only: bool,
    /// What `rocminfo` printed.
    pub system: Option<String>,
    /// Where the raw text files are written, if anywhere.
    pub raw_folder: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            calls: Domain::ALL.map(|domain| (domain, Vec::new())).into(),
            markers: true,
            operations: true,
            kernel_table: true,
            statistics: true,
            timestamps: true,
            basenames: false,
            descriptor_names: false,
            rename_by_range: false,
            filter: DispatchFilter::default(),
            counted_only: false,
            system: None,
            raw_folder: None,
        }
    }
}

impl Options {
    /// Whether any calls of a domain are shown.
    pub fn has(&self, domain: Domain) -> bool {
        self.calls.iter().any(|shown| shown.0 == domain)
    }

    /// Whether a call is shown.
    pub fn shows(&self, call: &Call) -> bool {
        // ROCm 6 renamed some functions, as `hipGetDevicePropertiesR0600`.
        let is_named = |name: &String| call.name.strip_prefix(name).is_some_and(|rest| ["", "R0600"].contains(&rest));
        self.calls.iter().any(|(domain, only)| *domain == call.domain && (only.is_empty() || only.iter().any(is_named)))
    }

    pub(super) fn has_hsa_copies(&self) -> bool {
        !self.operations && self.has(Domain::Hsa)
    }

    /// What a kernel is called.
    pub fn kernel_name<'a>(&self, name: &'a str) -> &'a str {
        if self.basenames { names::basename(name) } else { name }
    }
}

/// What the names of all results start with, given one of them or their folder.
pub fn base_of(output: &Path) -> PathBuf {
    let is_result: bool = output.extension().is_some_and(|end| ["csv", "json", "db"].iter().any(|known| end == *known));
    if is_result && !output.is_dir() { output.with_extension("") } else { output.join("results") }
}

pub(super) fn named(base: &Path, ending: &str) -> PathBuf {
    OsString::from_iter([base.as_os_str(), ".".as_ref(), ending.as_ref()]).into()
}

/// The results with this base that these options may write.
pub fn result_files(base: &Path, options: &Options) -> Vec<PathBuf> {
    const WITH_STATISTICS: [&str; 8] =
        ["db", "json", "sysinfo.txt", "stats.csv", "copy_stats.csv", "hip_stats.csv", "hsa_stats.csv", "kfd_stats.csv"];
    let endings = WITH_STATISTICS.into_iter().filter(|_| options.statistics);
    options.kernel_table.then_some("csv").into_iter().chain(endings).map(|ending| named(base, ending)).collect()
}
