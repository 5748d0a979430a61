//! What a reader must know before any figure: lost events, work that never finished, and failed calls.

use hiptracer_analysis::run::{FailedCall, RunSummary, Unfinished};
use hiptracer_analysis::words::{clipped, plural, short_names, time};

/// How many lines of each kind are shown, at least.
pub const USUAL: usize = 5;

/// How many times something happened, and when it first did.
fn when(count: u64, first_ns: u64) -> String {
    match count {
        1 => format!("at {}", time(first_ns)),
        _ => format!("{}, first at {}", plural(count, "time", "times"), time(first_ns)),
    }
}

fn unfinished(Unfinished { name, label, count, first_ns, .. }: &Unfinished) -> String {
    let name: String = short_names(&[name]).concat();
    let place: String = if label.is_empty() { String::new() } else { format!(" on {label}") };
    format!("{name} never finished{place}; launched {}", when(*count, *first_ns))
}

fn failed(FailedCall { name, status, error, count, first_ns }: &FailedCall) -> String {
    let outcome: String = match (status, error) {
        (None, _) => "never returned; called".into(),
        (Some(status), Some(error)) => format!("failed with {error} ({status})"),
        (Some(status), None) => format!("failed with status {status}"),
    };
    format!("{} {outcome} {}", clipped(name, 60), when(*count, *first_ns))
}

/// Up to `top` lines of each kind, and what they mean for the figures.
pub fn lines(run: &RunSummary, top: usize) -> Vec<String> {
    let kinds: [(usize, Vec<String>, Option<&str>); 3] = [
        (
            run.lost.len(),
            run.lost.iter().take(top).cloned().collect(),
            Some("Events are missing. The GPU may have worked in what is shown as idle, so no gap is given a cause."),
        ),
        (
            run.unfinished.len(),
            run.unfinished.iter().take(top).map(unfinished).collect(),
            Some("The figures end at the last event, and leave out how long the run went on after it."),
        ),
        (run.failed_calls.len(), run.failed_calls.iter().take(top).map(failed).collect(), None),
    ];
    let mut lines: Vec<String> = Vec::new();
    for (count, shown, meaning) in kinds.into_iter().filter(|kind| kind.0 > 0) {
        lines.extend(shown);
        lines.extend((count > top).then(|| format!("and {} more; --top shows them", count - top)));
        lines.extend(meaning.map(String::from));
    }
    lines
}
