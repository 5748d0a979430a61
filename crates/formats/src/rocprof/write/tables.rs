//! rocprof's tables, and the cells of their rows.

use std::fmt;

use hiptracer_model::timeline::Domain;
use serde::{Deserialize, Serialize};

use super::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Markers,
    Hip,
    Hsa,
    Kfd,
    Operations,
    Copies,
    /// `COPY` as `--hsa-trace` has it.
    HsaCopies,
    Kernels,
}

/// The columns of the kernel table that come before its counters.
pub const KERNEL_COLUMNS: &str =
    "Index KernelName gpu-id queue-id queue-index pid tid grd wgr lds scr arch_vgpr accum_vgpr sgpr wave_size sig obj";
pub const TEXT_COLUMNS: [&str; 5] = ["Name", "KernelName", "args", "Data", "roctx-range"];

/// What a table is called, and what is written of it.
pub struct Layout {
    pub name: &'static str,
    /// With spaces between. Those of the kernel table depend on its counters.
    pub columns: Option<&'static str>,
    /// How the name of its file of statistics ends.
    pub statistics: Option<&'static str>,
}

/// The layout of each [`Table`] that these options write.
pub fn layouts(options: &Options) -> [Option<Layout>; 8] {
    const MARKERS: &str = "BeginNs EndNs pid tid Name Index __section __lane";
    const CALLS: &str = "BeginNs EndNs pid tid Name args Index Data __section __lane DurationNs";
    const WORK: &str =
        "BeginNs EndNs dev-id queue-id Name pid tid roctx-range stream-id Index Data __section __lane DurationNs";
    const HSA_COPIES: &str = "BeginNs EndNs Name pid tid Index Data __section __lane DurationNs";
    [
        (options.markers, "rocTX", Some(MARKERS), None),
        (options.has(Domain::Hip), "HIP", Some(CALLS), Some("hip_stats.csv")),
        (options.has(Domain::Hsa), "HSA", Some(CALLS), Some("hsa_stats.csv")),
        (options.has(Domain::Kfd), "KFD", Some(CALLS), Some("kfd_stats.csv")),
        (options.operations, "OPS", Some(WORK), Some("stats.csv")),
        (options.operations, "COPY", Some(WORK), Some("copy_stats.csv")),
        (options.has_hsa_copies(), "COPY", Some(HSA_COPIES), Some("copy_stats.csv")),
        (true, "KERN", None, (options.kernel_table && !options.operations).then_some("stats.csv")),
    ]
    .map(|(is_written, name, columns, statistics)| is_written.then_some(Layout { name, columns, statistics }))
}

/// One value. It shows as the JSON and the CSV have it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cell<'a> {
    Missing,
    Number(u64),
    Real(f64),
    Hex(u64),
    Text(&'a str),
    /// A text that the database has in quotes.
    Quoted(&'a str),
}

impl<T: Into<u64>> From<Option<T>> for Cell<'_> {
    fn from(number: Option<T>) -> Self {
        number.map_or(Cell::Missing, |number| Cell::Number(number.into()))
    }
}

impl fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cell::Missing => f.write_str("None"),
            Cell::Number(number) => write!(f, "{number}"),
            Cell::Real(number) => write!(f, "{number:.10}"),
            Cell::Hex(number) => write!(f, "{number:#x}"),
            Cell::Text(text) | Cell::Quoted(text) => f.write_str(text),
        }
    }
}
