//! Turns the time that the rules found into advice.

mod find;
mod rules;

use std::cmp::Reverse;

pub use find::{Chip, Coverage, Finder};
use rules::{RULES, RuleSpec};

use super::calls::{Class, Functions};
use super::costs::{Amount, Cost, Costs, Rule, Subject};
use super::summary::{Advice, Gap, RunSummary};
use super::work::direction_name;
use crate::words::{clipped, plural, time};

/// The most subjects that one piece of advice names.
const SUBJECTS: usize = 3;

/// What advice is worded from.
pub struct Wording<'a> {
    /// The summary, which has no advice yet.
    pub summary: &'a RunSummary,
    pub functions: &'a Functions,
    /// The short name of each kernel, by its index.
    pub kernels: &'a [String],
    /// Whether GPU work was left out of the trace on request.
    pub has_holes: bool,
}

/// Adds the usual time of the frees that went with the allocations of a loop. The longest only wait for kernels.
pub fn add_cost_of_frees(costs: &mut Costs, functions: &Functions) {
    let mut left: u64 = costs.total(Rule::AllocationLoop).count;
    for (index, (_, function)) in functions.all.iter().enumerate().filter(|it| it.1.1.class == Class::Free) {
        if let Some(times) = function.times.times().filter(|_| left >= spec(Rule::AllocationLoop).least_count) {
            let count: u64 = left.min(times.count);
            costs.add(Rule::AllocationLoop, Subject::Function(index), count, times.p50_ns.saturating_mul(count));
            left -= count;
        }
    }
}

fn spec(rule: Rule) -> &'static RuleSpec {
    &RULES[rule as usize]
}

/// The rules that could not be applied, and why.
pub fn unchecked(coverage: &Coverage) -> Vec<String> {
    let reason = |rule: Rule| match rule {
        Rule::HostBusy => "the causes of gaps: no GPU work has its call, or the filters left those out".into(),
        rule => format!(
            "{}: {}",
            spec(rule).name,
            match rule {
                Rule::TinyCopies => "no copy has a size",
                Rule::PageableCopies => "the trace does not say which memory is pinned",
                Rule::RepeatedUploads => "only `hiptracer record` stores the data",
                Rule::SmallGrid => "no grids, or no size of the chip (--compute-units gives it)",
                Rule::Occupancy => "no registers, or no known target (--target gives it)",
                _ => "no kernel has a size of scratch",
            }
        ),
    };
    coverage.lacking().map(reason).collect()
}

impl Wording<'_> {
    fn line(&self, spec: &RuleSpec, subject: Subject, Cost { amount, detail }: &Cost) -> String {
        let counted: String = plural(amount.count, spec.unit[0], spec.unit[1]);
        let ns: String = time(amount.ns);
        let mean: String = time(amount.ns / amount.count.max(1));
        let name: String = match (subject, detail) {
            (Subject::Rank(rank), Some((_, detail))) => return format!("rank {rank} {detail}: {ns} of waiting"),
            (Subject::Ranks, Some((_, detail))) => return detail.clone(),
            (Subject::Function(index), _) => clipped(&self.functions.all[index].0, 60),
            (Subject::Kernel(index), _) => self.kernels[index].clone(),
            (Subject::Direction(index), _) => direction_name(index).into(),
            _ if amount.count == 1 => return format!("{ns} in {counted}"),
            _ => return format!("{ns} in {counted}, of {mean} on average"),
        };
        let detail: String = detail.as_ref().map(|detail| format!("{}; ", detail.1)).unwrap_or_default();
        let is_tiny: bool = matches!(spec.rule, Rule::TinyCopies | Rule::TinyKernels);
        format!("{name}: {detail}{ns} in {counted}{}", if is_tiny { " and the gaps before them" } else { "" })
    }

    /// The longest gaps of a rule's cause, on any GPU.
    fn gaps(&self, rule: Rule) -> Vec<String> {
        let cause: &str = match rule {
            Rule::HostBusy => "host",
            Rule::SlowCalls => "runtime",
            Rule::Queued => "queued",
            _ => return Vec::new(),
        };
        let devices = self.summary.devices.iter();
        let all = devices.flat_map(|device| device.longest_gaps.iter().map(move |gap| (&device.label, gap)));
        let mut gaps: Vec<(&String, &Gap)> = all.filter(|(_, gap)| gap.cause == cause).collect();
        gaps.sort_by_key(|(_, gap)| Reverse(gap.ns));
        let line = |(label, Gap { start_ns, ns, before, range, .. }): (&String, &Gap)| {
            let range: String = range.as_ref().map(|it| format!(", in \"{}\"", clipped(it, 40))).unwrap_or_default();
            format!("{label} idle for {} from {}, until {before}{range}", time(*ns), time(*start_ns))
        };
        gaps.into_iter().take(2).map(line).collect()
    }

    pub fn advice(&self, costs: &Costs, least_share: Option<f64>) -> Vec<Advice> {
        let active: u64 = self.summary.devices.iter().map(|device| device.active_ns()).fold(0, u64::saturating_add);
        let found = RULES.iter().map(|spec| (spec, costs.total(spec.rule)));
        let found = found.filter(|(spec, Amount { count, ns })| active > 0 && *ns > 0 && *count >= spec.least_count);
        let found: Vec<(&RuleSpec, u64, f64)> =
            found.map(|(spec, it)| (spec, it.ns, it.ns as f64 / active as f64)).collect();
        // A rule below its threshold is still shown if it would save more than a rule that is shown.
        let is_enough = |it: &&(&RuleSpec, u64, f64)| it.2 >= least_share.unwrap_or(it.0.least_percent as f64 / 100.0);
        let least: Option<u64> = found.iter().filter(is_enough).map(|it| it.1).min();
        let advise = |&(spec, ns, share): &(&RuleSpec, u64, f64)| {
            least.filter(|&least| ns >= least)?;
            let subjects = costs.of(spec.rule).into_iter().take(SUBJECTS).filter(|it| it.1.amount.ns > ns / 100);
            let mut evidence: Vec<String> = subjects.map(|(subject, it)| self.line(spec, subject, it)).collect();
            if evidence.is_empty() {
                evidence.extend(costs.of(spec.rule).first().map(|(subject, it)| self.line(spec, *subject, it)));
            }
            evidence.extend(self.gaps(spec.rule));
            if self.has_holes && spec.rule <= Rule::Queued {
                evidence.push("the trace lacks events, which may have filled these gaps".into());
            }
            let RuleSpec { name: rule, finding, remedy, .. } = *spec;
            Some(Advice { rule, at_stake_ns: ns, share, finding, evidence, remedy })
        };
        let mut advice: Vec<Advice> = found.iter().filter_map(advise).collect();
        advice.sort_by_key(|advice| Reverse(advice.at_stake_ns));
        advice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_is_at_its_number_and_in_the_manual() {
        let manual: &str = include_str!("../../../../../docs/reports.md");
        for (number, spec) in RULES.iter().enumerate() {
            assert_eq!(spec.rule as usize, number);
            let row: String = format!("| `{}` | {} | {}% |", spec.name, spec.least_count, spec.least_percent);
            assert!(manual.contains(&row), "{row}");
        }
    }
}
