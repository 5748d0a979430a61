//! rocprof's input files, `.txt` and `.xml`. rocprofv3 takes the first kind too.

use std::ops::Range;

use hiptracer_model::{CounterJob, Device, DispatchFilter};

use crate::Result;
use crate::error::fail;
use crate::markup::{self, Item};

const KEYS: [&str; 6] = ["pmc", "hip", "hsa", "kernel", "gpu", "range"];
const MAX_JOBS: usize = 256;

/// What an input file chooses.
#[derive(Debug, Default, PartialEq)]
pub struct Input {
    /// The counters and metrics of all `pmc` lines, in order.
    pub counters: Vec<String>,
    /// The only HIP calls to show, if any are named.
    pub hip: Vec<String>,
    /// The only HSA calls to show, if any are named.
    pub hsa: Vec<String>,
    /// The dispatches to keep.
    pub filter: DispatchFilter,
    /// What to tell the user of lines that change nothing.
    pub notes: Vec<String>,
}

/// The items of a list as people type it: with spaces, commas or semicolons between, and perhaps in quotes.
pub fn words(list: &str) -> impl Iterator<Item = String> {
    let parts = list.split(|letter: char| letter.is_whitespace() || ",;\"'“”‘’".contains(letter));
    parts.filter(|word| !word.is_empty()).map(String::from)
}

/// `3` is only 3, `3:` is from 3, and `3:9` is 3 to 8.
fn range(text: &str) -> Option<Range<u64>> {
    let (first, end): (&str, Option<&str>) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b.trim())));
    let first: u64 = first.trim().parse().ok()?;
    match end {
        None => Some(first..first.checked_add(1)?),
        Some("") => Some(first..u64::MAX),
        Some(end) => Some(first..end.parse().ok()?),
    }
}

impl Input {
    /// Reads the lines of a `.txt` file.
    pub fn from_text(text: &str) -> Result<Input> {
        let mut input = Input::default();
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
        for (line, number) in lines.zip(1..).filter(|(line, _)| !line.is_empty()) {
            let (key, value): (&str, &str) = line.split_once(':').unwrap_or((line, ""));
            let key: String = key.trim().to_lowercase();
            let first: &str = key.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or("");
            if first != key && KEYS.contains(&first) {
                fail!("line {number}: a colon must follow {first}; write \"{first}: ...\"");
            }
            input.set(&key, value).map_err(|error| error.within(format!("line {number}")))?;
        }
        Ok(input)
    }

    /// Reads the elements of an `.xml` file.
    pub fn from_xml(text: &str) -> Result<Input> {
        let (mut input, mut traced): (Input, String) = Default::default();
        for (line, item) in markup::parse(text)? {
            let Item::Open(element, attributes) = item else { continue };
            for (name, value) in &attributes {
                let key: &str = match (element.as_str(), name.as_str()) {
                    ("metric", "name") => "pmc",
                    ("metric", "gpu_index") => "gpu",
                    ("trace", "name") => {
                        traced = value.to_lowercase();
                        continue;
                    }
                    // rocprof's help says `list`, and its code reads `api`.
                    ("parameters", "api" | "list") => &traced,
                    (_, name) => name,
                };
                input.set(key, value).map_err(|error| error.within(format!("line {line}")))?;
            }
        }
        Ok(input)
    }

    /// Adds counters for the dispatches that pass a job's filters. `NAME:device=N` is only for that GPU.
    pub fn add_counters(&mut self, names: impl Iterator<Item = String>, filters: &CounterJob) -> Result<()> {
        for word in names {
            let mut job: CounterJob = filters.clone();
            let (name, device) =
                word.split_once(":device=").map_or((&*word, None), |(name, number)| (name, Some(number)));
            if let Some(Err(remedy)) = device.map(|number| job.set_filter("device", number)) {
                fail!("{word:.80} names no GPU; {remedy}");
            }
            let jobs: &mut Vec<CounterJob> = &mut self.filter.jobs;
            // Until a job has a filter, there is no need of any.
            if jobs.is_empty() && job.has_filter() && !self.counters.is_empty() {
                jobs.push(CounterJob { counters: self.counters.clone(), ..CounterJob::default() });
            }
            if let Some(same) = jobs.iter_mut().find(|other| other.filters().eq(job.filters())) {
                same.counters.push(name.into());
            } else if jobs.len() == MAX_JOBS {
                fail!("over {MAX_JOBS} jobs have different filters; split the file");
            } else if job.has_filter() || !jobs.is_empty() {
                jobs.push(CounterJob { counters: vec![name.into()], ..job });
            }
            self.counters.push(name.into());
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let value: &str = value.trim().trim_matches('"');
        match key {
            "pmc" => self.add_counters(words(value), &CounterJob::default())?,
            "hip" => self.hip.extend(words(value)),
            "hsa" => self.hsa.extend(words(value)),
            "kernel" => self.filter.kernels = words(value).collect(),
            "gpu" => match words(value).map(|word| word.parse().map(Device)).collect() {
                Ok(devices) => self.filter.devices = devices,
                Err(_) => fail!("gpu cannot be \"{value:.40}\"; use numbers, such as 0 1"),
            },
            "range" if value.is_empty() => self.filter.range = None,
            "range" => match range(value) {
                Some(range) => self.filter.range = Some(range),
                None => fail!("range cannot be \"{value:.40}\"; use the form 3, 3: or 3:9"),
            },
            _ => self.notes.push(format!("\"{key:.40}\" in the input file has no effect: it is not a known key")),
        }
        Ok(())
    }
}
