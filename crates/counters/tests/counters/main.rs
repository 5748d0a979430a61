//! The crate as its users meet it: names and files in, passes and values out.

mod files;
mod formulas;
mod planning;
mod samples;
mod tally;
mod wrapping;

use std::path::Path;

use hiptracer_counters::{Definitions, EventIndex, MetricsFile, Request, Result, Value, words};
use hiptracer_model::counting::{Chip, CounterSource};

const CHIP: Chip = Chip { compute_units: 104, simds: 416, engines: 8, xccs: 1, wave_size: 64 };

/// The definitions of a target, with `main.xml` among these files as the user's.
fn definitions(target: &str, files: &[(&str, &str)]) -> Result<Definitions> {
    let mut load = |path: &Path| {
        let found = files.iter().find(|file| Path::new(file.0) == path);
        found.map(|file| file.1.to_string()).ok_or(format!("there is no {}", path.display()))
    };
    Definitions::new(target, &MetricsFile::read(Path::new("main.xml"), &mut load)?)
}

fn request(definitions: &Definitions, names: &str) -> Result<Request> {
    let mut request = Request::default();
    words(names).try_for_each(|name| request.add(definitions, &name)).map(|()| request)
}

/// The columns' values, where `count` gives each event's by its name.
fn values(request: &Request, chip: &Chip, count: impl Fn(&str) -> f64) -> Vec<Value> {
    let value = |index: usize| Value::known(count(request.name_of(EventIndex(index))), CounterSource::Hardware);
    request.evaluate(&(0..request.events().len()).map(value).collect::<Vec<Value>>(), Some(chip))
}

fn names(request: &Request) -> String {
    request.columns().iter().map(|column| column.name.as_str()).collect::<Vec<&str>>().join(" ")
}

#[track_caller]
fn refused<T>(result: Result<T>, part: &str) {
    let message: String = result.err().expect("it was accepted").to_string();
    assert!(message.contains(part), "{message}");
}
