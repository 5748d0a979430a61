//! Which results are written, and under which names.

use std::ffi::OsString;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use hiptracer_model::Device;
use hiptracer_model::timeline::{Call, Domain, Kernel};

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

/// The filters of an input file. A kernel must pass all three, and an empty one passes everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DispatchFilter {
    /// Dispatch numbers, counted from 0 before any filtering.
    pub range: Option<Range<u64>>,
    /// GPUs.
    pub devices: Vec<Device>,
    /// Parts of names, mangled or not.
    pub kernels: Vec<String>,
}

impl DispatchFilter {
    pub(super) fn keeps(&self, index: u64, device: Option<Device>, kernel: &Kernel) -> bool {
        self.range.as_ref().is_none_or(|range| range.contains(&index)) && self.keeps_at_any_place(device, kernel)
    }

    /// Whether a kernel passes all but the range.
    pub fn keeps_at_any_place(&self, device: Option<Device>, kernel: &Kernel) -> bool {
        let is_part =
            |part: &String| kernel.name.contains(part) || kernel.mangled.is_some_and(|name| name.contains(part));
        (self.devices.is_empty() || device.is_some_and(|device| self.devices.contains(&device)))
            && (self.kernels.is_empty() || self.kernels.iter().any(is_part))
    }
}

/// Shows the filters that are set, as an input file has them.
impl fmt::Display for DispatchFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = |end: u64| if end == u64::MAX { String::new() } else { end.to_string() };
        let range: Vec<String> = self.range.iter().map(|range| format!("{}:{}", range.start, end(range.end))).collect();
        let devices: Vec<String> = self.devices.iter().map(Device::to_string).collect();
        let all = [("range", &range), ("gpu", &devices), ("kernel", &self.kernels)];
        let set = all
            .iter()
            .filter(|filter| !filter.1.is_empty())
            .map(|(key, values)| format!("{key}: {}", values.join(" ")));
        f.write_str(&set.collect::<Vec<String>>().join("; "))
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

/// The results with this base that hold events, and could thus be inputs too.
pub fn result_files(base: &Path) -> [PathBuf; 3] {
    ["csv", "json", "db"].map(|ending| named(base, ending))
}
