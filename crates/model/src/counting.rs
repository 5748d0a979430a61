//! What the command line and the agent tell each other about performance counters.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{CounterJob, Device, DispatchFilter, DispatchId};

/// Set by hiptracer: the [`Pass`] that this run of the program is.
pub const PASS_VARIABLE: &str = "HIPTRACER_PMC_PASS";
/// How long a dispatch waits to have the GPU to itself.
pub const PATIENCE_VARIABLE: &str = "HIPTRACER_PMC_PATIENCE";

named! {
    /// Where a counter's value came from.
    #[derive(Default)]
    CounterSource {
        /// A chip's registers.
        Hardware "hardware",
        /// Those of the virtual GPU.
        Virtual "virtual",
        /// Probes in the kernel's code.
        Instrumented "instrumented",
        /// A formula over other counters.
        Derived "derived",
        /// Another tool's file, which does not say.
        #[default]
        Imported "imported",
    }
}

/// One counter register, and the event that it is to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector {
    /// The block, by aqlprofile's number.
    pub block: u32,
    /// Which of the block's instances.
    pub instance: u32,
    /// The event's number in that block.
    pub event: u32,
    /// Whether its value is the greatest of those of the XCCs and shader engines. Otherwise it is their sum.
    pub is_greatest: bool,
}

/// The sizes of a GPU that formulas use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chip {
    /// Compute units in all.
    pub compute_units: u32,
    /// SIMDs in all.
    pub simds: u32,
    /// Shader engines in all.
    pub engines: u32,
    /// Compute dies.
    pub xccs: u32,
    /// Lanes in a wave.
    pub wave_size: u32,
}

/// What became of a dispatch that was chosen for counting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The dispatch.
    pub dispatch: DispatchId,
    /// Its GPU.
    pub chip: Chip,
    /// How far it has come.
    pub reading: Reading,
}

/// The state of a [`Sample`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reading {
    /// The dispatch has not finished.
    Awaited,
    /// A value for each selector of the pass, or `None` where the chip has no such event.
    Counts(Vec<Option<u64>>),
    /// Its GPU's counters cannot be used, for this reason.
    Refused(String),
    /// Other kernels ran at the same time.
    Shared,
}

/// What one run of the program counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pass {
    /// For each kind of GPU, such as `gfx90a`, the registers in the order that they are given out.
    pub selectors: Vec<(String, Vec<Selector>)>,
    /// The dispatches to count.
    pub filter: DispatchFilter,
    /// Whether the filter sees the kernels with which HIP copies, fills and sets things up.
    pub runtime_kernels: bool,
    /// How long a dispatch waits to have the GPU to itself.
    pub patience: Duration,
}

/// A line for each fact, which starts with a word for its kind.
impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "patience {}\nruntime {}", self.patience.as_millis(), self.runtime_kernels)?;
        self.filter.range.iter().try_for_each(|range| writeln!(f, "range {} {}", range.start, range.end))?;
        self.filter.devices.iter().try_for_each(|device| writeln!(f, "gpu {device}"))?;
        self.filter.kernels.iter().try_for_each(|kernel| writeln!(f, "kernel {kernel}"))?;
        for job in &self.filter.jobs {
            writeln!(f, "job {}", job.counters.join(" "))?;
            job.filters().try_for_each(|(key, value)| writeln!(f, "{key} {value}"))?;
        }
        for (target, selectors) in &self.selectors {
            writeln!(f, "target {target}")?;
            for Selector { block, instance, event, is_greatest } in selectors {
                writeln!(f, "{} {block} {instance} {event}", if *is_greatest { "max" } else { "sum" })?;
            }
        }
        Ok(())
    }
}

impl Pass {
    fn add(&mut self, line: &str) -> Option<()> {
        let (kind, rest): (&str, &str) = line.split_once(' ')?;
        let numbers: Vec<u64> = rest.split(' ').map_while(|word| word.parse().ok()).collect();
        match (kind, &numbers[..]) {
            ("patience", &[milliseconds]) => self.patience = Duration::from_millis(milliseconds),
            ("runtime", _) => self.runtime_kernels = rest.parse().ok()?,
            ("range", &[first, end]) => self.filter.range = Some(first..end),
            ("gpu", &[device]) => self.filter.devices.push(Device(device as u32)),
            ("kernel", _) => self.filter.kernels.push(rest.into()),
            ("job", _) => {
                let counters: Vec<String> = rest.split_whitespace().map(String::from).collect();
                self.filter.jobs.push(CounterJob { counters, ..CounterJob::default() });
            }
            ("target", _) => self.selectors.push((rest.into(), Vec::new())),
            ("max" | "sum", &[block, instance, event]) => {
                let [block, instance, event] = [block, instance, event].map(|number| number as u32);
                self.selectors.last_mut()?.1.push(Selector { block, instance, event, is_greatest: kind == "max" });
            }
            _ => self.filter.jobs.last_mut()?.set_filter(kind, rest).ok()?,
        }
        Some(())
    }
}

impl FromStr for Pass {
    type Err = String;

    fn from_str(text: &str) -> Result<Pass, String> {
        let mut pass = Pass::default();
        let read: Option<()> = text.lines().try_for_each(|line| pass.add(line));
        read.map(|()| pass).ok_or_else(|| format!("{PASS_VARIABLE} is hiptracer's own; unset it, and use --pmc"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_survives_printing() {
        let selector = |is_greatest: bool| Selector { block: 12, instance: 31, event: 17, is_greatest };
        let mut job = CounterJob { counters: vec!["A".into(), "B".into()], ..CounterJob::default() };
        job.set_filter("kernel_exclude_regex", "a b").unwrap();
        job.set_filter("kernel_iteration_range", "1,4-6").unwrap();
        let pass = Pass {
            selectors: vec![("gfx90a".into(), vec![selector(true), selector(false)]), ("gfx1036".into(), Vec::new())],
            filter: DispatchFilter {
                range: Some(3..u64::MAX),
                devices: vec![Device(1)],
                kernels: vec!["7".into()],
                jobs: vec![job, CounterJob::default()],
            },
            runtime_kernels: true,
            patience: Duration::from_millis(250),
        };
        assert_eq!(pass.to_string().parse(), Ok(pass));
        assert!("SQ_WAVES".parse::<Pass>().is_err() && "sum 1 2 3".parse::<Pass>().is_err());
    }
}
