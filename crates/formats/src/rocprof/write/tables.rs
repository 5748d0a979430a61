//! rocprof's tables, and the cells of their rows.

use std::fmt;

use serde::{Deserialize, Serialize};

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

impl Table {
    pub const ALL: [Table; 8] = {
        use Table::*;
        [Markers, Hip, Hsa, Kfd, Operations, Copies, HsaCopies, Kernels]
    };

    pub fn name(self) -> &'static str {
        ["rocTX", "HIP", "HSA", "KFD", "OPS", "COPY", "COPY", "KERN"][self as usize]
    }

    /// Its columns, with spaces between. Those of the kernel table depend on its counters.
    pub fn columns(self) -> Option<&'static str> {
        Some(match self {
            Table::Markers => "BeginNs EndNs pid tid Name Index __section __lane",
            Table::Hip | Table::Hsa | Table::Kfd => {
                "BeginNs EndNs pid tid Name args Index Data __section __lane DurationNs"
            }
            Table::Operations | Table::Copies => {
                "BeginNs EndNs dev-id queue-id Name pid tid roctx-range stream-id Index Data __section __lane DurationNs"
            }
            Table::HsaCopies => "BeginNs EndNs Name pid tid Index Data __section __lane DurationNs",
            Table::Kernels => return None,
        })
    }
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
