//! Performance counters: lists them, and plans the passes that collect them before a program starts.

pub(crate) mod files;
pub mod list;
mod passes;
pub(crate) mod targets;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use hiptracer_analysis::counters::Plan;
use hiptracer_collect::say;
use hiptracer_counters::{Definitions, Error, Input, MetricsFile, Request, words};
use hiptracer_model::counting::PATIENCE_VARIABLE;
use hiptracer_model::settings::{BadSetting, parse_duration};
use hiptracer_model::{CounterJob, DispatchFilter};
use hiptracer_vgpu_config::Config;

const PATIENCE: Duration = Duration::from_secs(10);

/// Which counters to collect. The default is none.
#[derive(Clone, Default)]
pub struct Options {
    /// Names of counters and metrics. An element may be a list, with commas or spaces.
    pub names: Vec<String>,
    /// An input file of rocprof's or rocprofv3's, with more names and with filters.
    pub input: Option<PathBuf>,
    /// A file of further definitions, like rocprof's `metrics.xml`.
    pub metrics: Option<PathBuf>,
}

/// A collection of counters that is ready to run.
pub(crate) struct Job {
    plans: Vec<Plan>,
    filter: DispatchFilter,
    /// Whether the kernels with which HIP copies and fills are counted too.
    pub runtime_kernels: bool,
    /// Where the captures of the later passes are kept for a while.
    pub temporary: PathBuf,
    patience: Duration,
    believes_all: bool,
}

impl Options {
    /// Whether any counters are asked for.
    pub fn is_given(&self) -> bool {
        !self.names.is_empty() || self.input.is_some()
    }

    fn input(&self) -> Result<Input> {
        let mut input: Input = self.input.as_deref().map(files::input).transpose()?.unwrap_or_default();
        input.add_counters(self.names.iter().flat_map(|list| words(list)), &CounterJob::default())?;
        input.notes.iter().for_each(|note| say(format_args!("{note}")));
        if !input.hip.is_empty() || !input.hsa.is_empty() {
            say(format_args!("hip and hsa in the input file have no effect here; use --call"));
        }
        if input.counters.is_empty() {
            bail!("no counter is named; give some after --pmc, or in a pmc line of an input file");
        }
        Ok(input)
    }

    /// Plans the passes, if any counters are asked for.
    pub(crate) fn job(&self, virtual_gpu: Option<&Config>) -> Result<Option<Job>> {
        let is_wanted: bool = self.is_given() || self.metrics.is_some();
        is_wanted.then(|| Job::new(&self.input()?, self.metrics.as_deref(), false, virtual_gpu)).transpose()
    }
}

/// Compiles names for each target. A machine may have several kinds of GPU, so a name need suit only one.
fn requests(names: &[String], file: &MetricsFile, targets: &[String]) -> Result<Vec<Request>> {
    let all: Vec<Definitions> = targets.iter().map(|it| Definitions::new(it, file)).collect::<Result<_, Error>>()?;
    let mut requests: Vec<Request> = all.iter().map(|_| Request::default()).collect();
    for name in names {
        let mut errors: Vec<String> = Vec::new();
        for (request, definitions) in requests.iter_mut().zip(&all) {
            if let Err(error) = request.add(definitions, name) {
                errors.push(error.to_string());
                request.add_undefined(name, error);
            }
        }
        if errors.len() == all.len() {
            errors.dedup();
            bail!("{}", errors.join("\n"));
        }
    }
    Ok(requests)
}

fn patience() -> Result<Duration, BadSetting> {
    let Some(value) = std::env::var(PATIENCE_VARIABLE).ok().filter(|value| !value.is_empty()) else {
        return Ok(PATIENCE);
    };
    parse_duration(&value).map_err(|remedy| BadSetting { variable: PATIENCE_VARIABLE, value, remedy })
}

impl Job {
    /// With `verbose`, the counters behind each metric get columns too.
    pub fn new(input: &Input, metrics: Option<&Path>, verbose: bool, virtual_gpu: Option<&Config>) -> Result<Job> {
        crate::gpu::require(virtual_gpu)?;
        let targets: Vec<String> = targets::distinct(virtual_gpu);
        if targets.is_empty() {
            bail!("the driver's topology in /sys/class/kfd names no GPU, so counters cannot be chosen; check rocminfo");
        }
        if let Some(warning) = virtual_gpu.is_none().then(crate::gpu::limiter_warning).flatten() {
            say(format_args!("{warning}"));
        }
        let mut requests: Vec<Request> = requests(&input.counters, &files::metrics(metrics)?, &targets)?;
        requests.iter_mut().filter(|_| verbose).for_each(Request::add_events_as_columns);
        let believes_all: bool = virtual_gpu.is_some_and(|config| config.planted);
        let plan = |(target, request): (String, Request)| {
            let rests: bool = virtual_gpu.is_none() && !targets::resting(&target).is_empty();
            Plan::new(target, request, believes_all).resting(rests)
        };
        Ok(Job {
            plans: targets.into_iter().zip(requests).map(plan).collect(),
            filter: input.filter.clone(),
            runtime_kernels: false,
            temporary: std::env::temp_dir(),
            patience: patience()?,
            believes_all,
        })
    }
}
