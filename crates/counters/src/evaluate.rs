//! Works out a request's columns from the values of its events.

use std::rc::Rc;

use hiptracer_model::counting::{Chip, CounterSource};

use crate::Request;
use crate::expression::{Operator, Reduction};
use crate::request::{Step, StepIndex};

/// A counter's or a metric's value for one dispatch.
#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// The number, or why there is none.
    pub number: Result<f64, Rc<str>>,
    /// Where it came from, or was to. For a metric, this is the source of its counters that is least like a chip.
    pub source: CounterSource,
}

impl Value {
    /// One that has a number.
    pub fn known(number: f64, source: CounterSource) -> Value {
        Value { number: Ok(number), source }
    }

    /// One that has none, for this reason.
    pub fn missing(reason: impl Into<Rc<str>>, source: CounterSource) -> Value {
        Value { number: Err(reason.into()), source }
    }

    fn combine(&self, other: &Value, how: impl FnOnce(f64, f64) -> Result<f64, &'static str>) -> Value {
        let number: Result<f64, Rc<str>> = match (&self.number, &other.number) {
            (Ok(left), Ok(right)) => how(*left, *right).map_err(Rc::from),
            (Err(reason), _) | (_, Err(reason)) => Err(reason.clone()),
        };
        Value { number, source: self.source.max(other.source) }
    }
}

fn apply(operator: Operator, left: f64, right: f64) -> Result<f64, &'static str> {
    let number: f64 = match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::Divide if right == 0.0 => return Err("its formula divides by zero"),
        Operator::Divide => left / right,
    };
    if number.is_finite() { Ok(number) } else { Err("its formula overflows") }
}

fn reduce(reduction: Reduction, parts: &[StepIndex], values: &[Value]) -> Value {
    let how: fn(f64, f64) -> f64 = match reduction {
        Reduction::Sum | Reduction::Mean => |left, right| left + right,
        Reduction::Least => f64::min,
        Reduction::Greatest => f64::max,
    };
    let next = |all: Value, part: &StepIndex| all.combine(&values[part.0], |left, right| Ok(how(left, right)));
    let all: Value = parts[1..].iter().fold(values[parts[0].0].clone(), next);
    let count: f64 = if reduction == Reduction::Mean { parts.len() as f64 } else { 1.0 };
    Value { number: all.number.map(|number| number / count), ..all }
}

impl Request {
    /// The value of each column, given that of each event.
    pub fn evaluate(&self, events: &[Value], chip: Option<&Chip>) -> Vec<Value> {
        self.evaluate_with(
            chip,
            |_, step| if let Step::Event(event) = step { events.get(event.0).cloned() } else { None },
        )
    }

    /// Like [`evaluate`](Self::evaluate), but `given` may know the value of any step.
    pub(crate) fn evaluate_with(
        &self,
        chip: Option<&Chip>,
        given: impl Fn(usize, &Step) -> Option<Value>,
    ) -> Vec<Value> {
        let exact = |number: f64| Value::known(number, CounterSource::Hardware);
        let unknown = Value::missing("a counter or a size of the chip is not known", CounterSource::Hardware);
        let mut values: Vec<Value> = Vec::with_capacity(self.steps.len());
        for (index, step) in self.steps.iter().enumerate() {
            values.push(given(index, step).unwrap_or_else(|| match step {
                Step::Number(number) => exact(*number),
                Step::Constant(size_of) => match chip.map(size_of) {
                    Some(size @ 1..) => exact(size.into()),
                    _ => unknown.clone(),
                },
                Step::Event(_) => unknown.clone(),
                Step::Apply(operator, [left, right]) => {
                    values[left.0].combine(&values[right.0], |left, right| apply(*operator, left, right))
                }
                Step::Reduce(reduction, parts) => reduce(*reduction, parts, &values),
                Step::Undefined(error) => Value::missing(error.to_string(), CounterSource::Hardware),
            }));
        }
        self.columns.iter().map(|column| values[column.step.0].clone()).collect()
    }
}
