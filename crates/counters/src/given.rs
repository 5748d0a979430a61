//! Derived metrics from the values that a file already has.
//!
//! A file may not say which GPU it is from, and rocprof adds clocks up over a number of XCCs that it does not record.
//! So each metric is worked out in every way that fits the file, and is given only if all of them agree.

use std::collections::{BTreeMap, HashMap};

use hiptracer_model::counting::CounterSource;
use hiptracer_target::{Feature, Target};

use crate::{Block, Definitions, Meaning, Request, TARGETS, Value};

/// One reading of a file.
struct Guess {
    request: Request,
    /// For a step that the file has, the position of its name and what to divide its value by.
    given: HashMap<usize, (usize, f64)>,
}

/// Works out the built-in metrics that follow from some named values.
pub struct Deriver {
    names: Vec<String>,
    guesses: Vec<Guess>,
}

impl Guess {
    fn new(target: &str, names: &[String], xccs: f64) -> Guess {
        let definitions = Definitions::built_in(target);
        let mut request = Request::default();
        let is_plain_sum = |formula: &str| formula.starts_with("sum(");
        for definition in definitions.all() {
            if matches!(&definition.meaning, Meaning::Derived(formula) if !is_plain_sum(formula)) {
                let _ = request.add(&definitions, &definition.name);
            }
        }
        let metrics: usize = request.columns.len();
        // Which level an accumulator added up is not in its name.
        let is_usable = |name: &str| !name.starts_with("SQ_ACCUM_PREV") && definitions.has_built_in(name);
        for name in names.iter().filter(|name| name.split('[').next().is_some_and(is_usable)) {
            let _ = request.add(&definitions, name);
        }
        let mut given: HashMap<usize, (usize, f64)> = HashMap::new();
        for column in &request.columns {
            let Some(position) = names.iter().position(|name| *name == column.name) else { continue };
            let is_clock: bool = column.name.starts_with(Block::Grbm.name());
            given.insert(column.step.0, (position, if is_clock { xccs } else { 1.0 }));
        }
        request.columns.truncate(metrics);
        Guess { request, given }
    }
}

impl Deriver {
    /// Prepares for values of these names, from a target if that is known.
    pub fn new(names: Vec<String>, target: Option<&str>) -> Deriver {
        let guesses = |target: &str| {
            let has_dies: bool = Target::from_name(target).is_some_and(|target| target.has(Feature::MultipleDies));
            let xccs: &[f64] = if has_dies { &[1.0, 8.0] } else { &[1.0] };
            xccs.iter().map(|&xccs| Guess::new(target, &names, xccs)).collect::<Vec<Guess>>()
        };
        let mut guesses: Vec<Guess> = target.map_or_else(|| TARGETS.into_iter().flat_map(guesses).collect(), guesses);
        let most: Option<usize> = guesses.iter().map(|guess| guess.given.len()).max();
        guesses.retain(|guess| Some(guess.given.len()) == most);
        Deriver { names, guesses }
    }

    /// The metrics that follow from a value for each name, and are not among them, by name.
    pub fn derive(&self, values: &[Option<f64>]) -> Vec<(&str, f64)> {
        let mut found: BTreeMap<&str, Option<f64>> = BTreeMap::new();
        for Guess { request, given } in &self.guesses {
            let results: Vec<Value> = request.evaluate_with(None, |step, _| {
                let (position, divisor): (usize, f64) = *given.get(&step)?;
                Some(Value::known(values.get(position).copied()?? / divisor, CounterSource::Imported))
            });
            for (column, result) in request.columns.iter().zip(results) {
                let number: Option<f64> = result.number.ok();
                let agreed: &mut Option<f64> = found.entry(&column.name).or_insert(number);
                *agreed = agreed.filter(|&agreed| Some(agreed) == number);
            }
        }
        let is_new = |name: &str| self.names.iter().all(|given| given != name);
        found.into_iter().filter(|(name, _)| is_new(name)).filter_map(|(name, number)| Some((name, number?))).collect()
    }
}
