//! A job of rocprofv3's input files: some counters, and the dispatches that get them.

use std::fmt;

use regex_lite::Regex;

use crate::{Device, Numbers};

/// A regular expression that can be compared with another.
#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}

/// Some counters, and the dispatches that get them. A filter that is not set passes every dispatch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterJob {
    /// The counters and metrics.
    pub counters: Vec<String>,
    /// What a kernel's demangled name must match.
    pub include: Option<Pattern>,
    /// What it must not match.
    pub exclude: Option<Pattern>,
    /// Which dispatches of each kernel on each GPU, from 1.
    pub iterations: Option<Numbers>,
    /// The only GPU.
    pub device: Option<Device>,
}

impl CounterJob {
    /// Whether it can leave a dispatch out.
    pub fn has_filter(&self) -> bool {
        self.include.is_some() || self.exclude.is_some() || self.iterations.is_some() || self.device.is_some()
    }

    /// Whether it wants the dispatch of this number.
    pub fn wants(&self, device: Option<Device>, kernel: &str, iteration: u64) -> bool {
        self.device.is_none_or(|only| device == Some(only))
            && self.iterations.as_ref().is_none_or(|iterations| iterations.contains(iteration))
            && self.include.as_ref().is_none_or(|pattern| pattern.0.is_match(kernel))
            && self.exclude.as_ref().is_none_or(|pattern| !pattern.0.is_match(kernel))
    }

    /// Whether it asks for this counter. `TCC_HIT` asks for `TCC_HIT[3]`.
    pub fn names(&self, counter: &str) -> bool {
        let all_instances: &str = counter.split('[').next().unwrap_or(counter);
        self.counters.iter().any(|name| name.eq_ignore_ascii_case(counter) || name.eq_ignore_ascii_case(all_instances))
    }

    /// Each filter that is set: its key in an input file, and its value.
    pub fn filters(&self) -> impl Iterator<Item = (&'static str, String)> {
        let filters: [(&str, Option<String>); 4] = [
            ("kernel_include_regex", self.include.as_ref().map(|pattern| pattern.0.to_string())),
            ("kernel_exclude_regex", self.exclude.as_ref().map(|pattern| pattern.0.to_string())),
            ("kernel_iteration_range", self.iterations.as_ref().map(Numbers::to_string)),
            ("device", self.device.as_ref().map(Device::to_string)),
        ];
        filters.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// Sets one of [`filters`](Self::filters), or gives the cause and the remedy.
    pub fn set_filter(&mut self, key: &str, value: &str) -> Result<(), String> {
        match key {
            "kernel_include_regex" => self.include = Some(Pattern(crate::settings::parse_pattern(value)?)),
            "kernel_exclude_regex" => self.exclude = Some(Pattern(crate::settings::parse_pattern(value)?)),
            "kernel_iteration_range" => self.iterations = Some(value.parse()?),
            "device" => self.device = Some(Device(value.parse().map_err(|_| "use a GPU's number, such as 0")?)),
            _ => return Err("it is not a filter".into()),
        }
        Ok(())
    }
}

impl fmt::Display for CounterJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let filters: Vec<String> = self.filters().map(|(key, value)| format!(", {key}: {value}")).collect();
        write!(f, "pmc: {}{}", self.counters.join(" "), filters.concat())
    }
}
