//! The filters of rocprof's and rocprofv3's input files.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use crate::timeline::Kernel;
use crate::{CounterJob, Device};

/// The filters of an input file. A kernel must pass them all, and an empty one passes everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DispatchFilter {
    /// Numbers from 0: those of all dispatches, or with `kernels` those of each kernel's dispatches on `devices`.
    pub range: Option<Range<u64>>,
    /// GPUs.
    pub devices: Vec<Device>,
    /// Parts of names, mangled or not.
    pub kernels: Vec<String>,
    /// rocprofv3's jobs, of which one must want the dispatch.
    pub jobs: Vec<CounterJob>,
}

/// The numbers that a [`DispatchFilter`] has given out.
#[derive(Default)]
pub struct Numbering {
    all: u64,
    by_kernel: HashMap<String, u64>,
    iterations: HashMap<(Option<Device>, String), u64>,
}

impl Numbering {
    /// The number of the next dispatch of a kernel on a GPU, from 1.
    pub fn next_iteration(&mut self, device: Option<Device>, kernel: &str) -> u64 {
        *self.iterations.entry((device, kernel.into())).and_modify(|count| *count += 1).or_insert(1)
    }
}

impl DispatchFilter {
    /// Whether it needs kernels' demangled names.
    pub fn goes_by_name(&self) -> bool {
        !self.kernels.is_empty() || !self.jobs.is_empty()
    }

    /// Whether a dispatch that passes gets this counter: one of the jobs that name the counter must want it.
    pub fn wants_counter(&self, counter: &str, device: Option<Device>, kernel: &str, iteration: u64) -> bool {
        let mut jobs = self.jobs.iter().filter(|job| job.names(counter)).peekable();
        jobs.peek().is_none() || jobs.any(|job| job.wants(device, kernel, iteration))
    }

    /// Whether the next dispatch passes.
    pub fn keeps(&self, numbering: &mut Numbering, device: Option<Device>, kernel: &Kernel) -> bool {
        let is_wanted: bool = self.jobs.is_empty() || {
            let iteration: u64 = numbering.next_iteration(device, kernel.name);
            self.jobs.iter().any(|job| job.wants(device, kernel.name, iteration))
        };
        self.keeps_in_range(numbering, device, kernel) && is_wanted
    }

    fn keeps_in_range(&self, numbering: &mut Numbering, device: Option<Device>, kernel: &Kernel) -> bool {
        let passes: bool = self.keeps_at_any_place(device, kernel);
        let Some(range) = &self.range else { return passes };
        let next: &mut u64 = match self.kernels.is_empty() {
            true => &mut numbering.all,
            false if passes => numbering.by_kernel.entry(kernel.name.into()).or_default(),
            false => return false,
        };
        *next += 1;
        passes && range.contains(&(*next - 1))
    }

    /// Whether a kernel passes `devices` and `kernels`.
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
        f.write_str(&set.chain(self.jobs.iter().map(CounterJob::to_string)).collect::<Vec<String>>().join("; "))
    }
}
