//! What users type: input files, metrics, formulas, and the values of flags and variables.

use std::hint::black_box;
use std::path::Path;

use hiptracer_counters::{Definitions, Input, MetricsFile, Request, Value, words};
use hiptracer_formats::jobs;
use hiptracer_model::Numbers;
use hiptracer_model::counting::{Chip, CounterSource};
use hiptracer_model::settings::{parse_duration, parse_period};
use hiptracer_vgpu_config::Config;

/// Plans and works out some names, with the definitions of a file, which is also any file that it includes.
fn count(file: &str, names: impl Iterator<Item = String>) -> Option<()> {
    let file = MetricsFile::read(Path::new("metrics.xml"), &mut |_| Ok(file.into())).ok()?;
    let definitions = Definitions::new("gfx90a", &file).ok()?;
    let mut request = Request::default();
    let added: usize = names.take(8).filter(|name| request.add(&definitions, name).is_ok()).count();
    let chip = Chip { compute_units: 104, simds: 416, engines: 8, xccs: 1, wave_size: 64 };
    let value = |index: usize| Value::known((index % 3) as f64, CounterSource::Hardware);
    let values: Vec<Value> = (0..request.events().len()).map(value).collect();
    black_box((request.passes(), request.evaluate(&values, Some(&chip))));
    (added > 0).then_some(())
}

pub fn inputs(bytes: &[u8]) -> Option<()> {
    let text: &str = str::from_utf8(bytes).ok()?;
    let taken: [bool; 9] = [
        Input::from_text(text).is_ok(),
        Input::from_xml(text).is_ok(),
        jobs::from_yaml(text).is_ok(),
        jobs::from_json(text).is_ok(),
        count(text, words(text.lines().next().unwrap_or_default())).is_some(),
        text.parse::<Config>().is_ok(),
        text.parse::<Numbers>().is_ok(),
        parse_duration(text).is_ok(),
        parse_period(text).is_ok(),
    ];
    taken.contains(&true).then_some(())
}

/// Each line is the formula of a metric `M0`, `M1` and so on.
pub fn expression(bytes: &[u8]) -> Option<()> {
    let formulas = str::from_utf8(bytes).ok()?.lines().enumerate();
    let metrics: String = formulas.map(|(at, formula)| format!("<metric name=M{at} expr=\"{formula}\"/>\n")).collect();
    count(&format!("<gfx90a>{metrics}</gfx90a>"), ["M0".into()].into_iter())
}
