//! `counters`, and rocprof's `--list-basic` and `--list-derived`.

use std::path::Path;

use anyhow::{Result, bail};
use hiptracer_counters::{
    Block, Definition, Definitions, Meaning, MetricsFile, Request, TARGETS, why_virtual_gpu_lacks,
};
use hiptracer_vgpu_config::Config;

use super::{Options, files, requests, targets};

/// A counter or a metric of one kind of GPU.
pub struct Counter {
    /// The kind of GPU, such as `gfx90a`.
    pub target: String,
    /// The name, the description, and the event or the formula.
    pub definition: Definition,
    /// How many instances of its block the GPU has, or 1 for a metric.
    pub instances: u32,
    /// Why the virtual GPU has no value for it, if a virtual GPU was asked about and has none.
    pub unavailable: Option<&'static str>,
}

/// Why the virtual GPU has no value for a counter or a metric.
fn why_unavailable(definitions: &Definitions, name: &str) -> Option<&'static str> {
    let mut request = Request::default();
    // An accumulator needs a counter before it.
    ["SQ:4", name].iter().try_for_each(|name| request.add(definitions, name)).ok()?;
    request.events().iter().find_map(|event| why_virtual_gpu_lacks(definitions.target(), event.block, event.id))
}

fn of_target(target: &str, file: &MetricsFile, is_virtual: bool) -> Result<Vec<Counter>> {
    let definitions = Definitions::new(target, file)?;
    let describe = |definition: &Definition| Counter {
        target: target.into(),
        definition: definition.clone(),
        instances: match &definition.meaning {
            Meaning::Basic { block, .. } => Block::named(block).map_or(1, |block| block.instances(target)),
            Meaning::Derived(_) => 1,
        },
        unavailable: is_virtual.then(|| why_unavailable(&definitions, &definition.name)).flatten(),
    };
    Ok(definitions.all().map(describe).collect())
}

/// The kinds of GPU to ask about: the one that is named, or else each kind that a program would find.
pub fn choose_targets(named: Option<&str>, virtual_gpu: Option<&Config>) -> Result<Vec<String>> {
    let targets: Vec<String> = match named.map(crate::gpu::processor) {
        Some(target) => vec![target.to_lowercase()],
        None => targets::distinct(virtual_gpu),
    };
    if targets.is_empty() {
        bail!("there is no AMD GPU here; name one of {} with --target", TARGETS.join(", "));
    }
    Ok(targets)
}

/// The counters and metrics whose names or descriptions contain `text`, in any letter case. Fails if there are none.
pub fn search(targets: &[String], text: Option<&str>, options: &Options, is_virtual: bool) -> Result<Vec<Counter>> {
    let file: MetricsFile = files::metrics(options.metrics.as_deref())?;
    let wanted: String = text.unwrap_or_default().to_lowercase();
    let mut found: Vec<Counter> = Vec::new();
    for target in targets {
        found.extend(of_target(target, &file, is_virtual)?);
    }
    found.retain(|Counter { definition, .. }| {
        [&definition.name, &definition.description].iter().any(|it| it.to_lowercase().contains(&wanted))
    });
    match text {
        _ if !found.is_empty() => Ok(found),
        Some(text) => bail!("no counter of {} has \"{text}\" in it; leave that out to see all", targets.join(" or ")),
        None => bail!("only {} have built-in counters; give a file of them with -m", TARGETS.join(", ")),
    }
}

/// All counters and metrics of each GPU that a program would find, in the driver's order.
pub fn by_gpu(metrics: Option<&Path>, virtual_gpu: Option<&Config>) -> Result<Vec<Vec<Counter>>> {
    crate::gpu::require(virtual_gpu)?;
    let file: MetricsFile = files::metrics(metrics)?;
    targets::of_gpus(virtual_gpu).iter().map(|target| of_target(target, &file, false)).collect()
}

/// The names of the basic counters that one run collects, each once.
pub type Pass = Vec<String>;

/// For each target, the passes that it needs for these counters.
pub fn passes(targets: &[String], options: &Options) -> Result<Vec<Vec<Pass>>> {
    let file: MetricsFile = files::metrics(options.metrics.as_deref())?;
    let plan = |request: &Request| {
        let mut passes: Vec<Pass> = Vec::new();
        for slots in request.passes() {
            let mut names: Pass = Vec::new();
            for name in slots.iter().filter_map(|slot| request.name_of(slot.event?).split('[').next()) {
                names.extend(names.iter().all(|known| known != name).then(|| name.into()));
            }
            passes.push(names);
        }
        passes
    };
    Ok(requests(&options.input()?.counters, &file, targets)?.iter().map(plan).collect())
}
