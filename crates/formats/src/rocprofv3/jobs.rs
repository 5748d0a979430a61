//! rocprofv3's input files, `.yaml` and `.json`: a list of jobs, each with its counters and its filters.

use hiptracer_counters::{Input, words};
use hiptracer_model::CounterJob;
use serde_yaml_ng::{Mapping, Value};

/// A value, or the cause and the remedy.
type Result<T> = std::result::Result<T, String>;

/// The YAML parser takes time in proportion to the square of how deep brackets nest.
const MAX_NESTING: usize = 64;
const MAX_YAML_BYTES: usize = 256 << 10;
const FILTERS: [&str; 3] = ["kernel_include_regex", "kernel_exclude_regex", "kernel_iteration_range"];

/// The texts and numbers of a value, however its lists nest.
fn scalars(value: &Value, found: &mut Vec<String>) -> Result<()> {
    match value {
        Value::Null => {}
        Value::String(text) => found.push(text.clone()),
        Value::Number(number) => found.push(number.to_string()),
        Value::Sequence(items) => items.iter().try_for_each(|item| scalars(item, found))?,
        _ => return Err("it must be a text or a list of texts; put quotes around a text that has a colon".into()),
    }
    Ok(())
}

/// A filter's value, as [`CounterJob::set_filter`] takes it. An empty one filters nothing.
fn filter_text(key: &str, texts: Vec<String>) -> Result<String> {
    if key == "kernel_iteration_range" {
        // rocprofv3 takes `[1-2]`, `1, 3-4` and lists of those.
        let plain: String = texts.join(",").replace(['[', ']', ','], " ").replace(" - ", "-");
        return Ok(plain.split_whitespace().collect::<Vec<&str>>().join(","));
    }
    match &texts[..] {
        [] => Ok(String::new()),
        [pattern] if !pattern.trim_end_matches('\n').contains(['\n', '\0']) => {
            Ok(pattern.trim_end_matches('\n').into())
        }
        _ => Err("it must be one regular expression, on one line; join several with |".into()),
    }
}

/// Reads a `.yaml` or `.yml` file.
pub fn from_yaml(text: &str) -> Result<Input> {
    let mut depth: usize = 0;
    let is_too_deep = |byte: u8| {
        depth = (depth + usize::from(b"[{".contains(&byte))).saturating_sub(usize::from(b"]}".contains(&byte)));
        depth > MAX_NESTING
    };
    if text.len() > MAX_YAML_BYTES || text.bytes().any(is_too_deep) {
        return Err(format!(
            "it has over 256 KiB, or brackets over {MAX_NESTING} deep; check that it is an input file of rocprofv3's"
        ));
    }
    let invalid = |error: serde_yaml_ng::Error| format!("it is not valid YAML: {error}");
    let mut file: Value = serde_yaml_ng::from_str(text).map_err(invalid)?;
    file.apply_merge().map_err(invalid)?;
    from_jobs(&file)
}

/// Reads a `.json` file.
pub fn from_json(text: &str) -> Result<Input> {
    from_jobs(&serde_json::from_str(text).map_err(|error| format!("it is not valid JSON: {error}"))?)
}

fn from_jobs(file: &Value) -> Result<Input> {
    let Some(jobs) = file.get("jobs").and_then(Value::as_sequence) else {
        return Err("it has no list named jobs; write it as {\"jobs\": [{\"pmc\": [\"SQ_WAVES\"]}]}".into());
    };
    let mut input = Input::default();
    let mut unused: Vec<String> = Vec::new();
    for (job, number) in jobs.iter().zip(1..) {
        let Some(job) = job.as_mapping() else { return Err(format!("job {number} has no keys; begin it with pmc:")) };
        add_job(&mut input, job, &mut unused).map_err(|error| format!("job {number}: {error}"))?;
    }
    unused.sort();
    unused.dedup();
    let note = |key: String| {
        format!("\"{key:.40}\" in the input file has no effect: only counters and their filters are used")
    };
    input.notes.extend(unused.into_iter().map(note));
    Ok(input)
}

fn add_job(input: &mut Input, keys: &Mapping, unused: &mut Vec<String>) -> Result<()> {
    let mut job = CounterJob::default();
    let mut counters: Vec<String> = Vec::new();
    for (key, value) in keys {
        let key: String = key.as_str().unwrap_or_default().trim().to_lowercase().replace('-', "_");
        let within = |error: String| format!("{key}: {error}");
        // rocprofv3 gives each of the groups to some of the dispatches. Here all dispatches get all of them.
        if key == "pmc" || key == "pmc_groups" {
            scalars(value, &mut counters).map_err(within)?;
        } else if FILTERS.contains(&&*key) {
            let mut texts: Vec<String> = Vec::new();
            scalars(value, &mut texts).map_err(within)?;
            let text: String = filter_text(&key, texts).map_err(within)?;
            if let Some(Err(remedy)) = (!text.is_empty()).then(|| job.set_filter(&key, &text)) {
                return Err(format!("{key} cannot be \"{text:.60}\": {remedy}"));
            }
        } else if !value.is_null() {
            unused.push(key);
        }
    }
    input.add_counters(counters.iter().flat_map(|list| words(list)), &job).map_err(|error| error.to_string())
}
