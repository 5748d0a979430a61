//! What a reader must know before any figure: a hang, lost events, work that never finished, and failed calls.

use hiptracer_analysis::run::{FailedCall, LineShare, RunSummary, Unfinished, describe_lines};
use hiptracer_analysis::words::{clipped, plural, short_names, time};

use super::hang;

/// How many lines of each kind are shown, at least.
pub const USUAL: usize = 5;
const LOST: &str = "Events are missing. The GPU may have worked in what is shown as idle, so no gap is given a cause.";
const UNFINISHED: &str = "The figures end at the last event, and leave out how long the run went on after it.";

/// How many times something happened, and when it first did.
fn when(count: u64, first_ns: u64) -> String {
    match count {
        1 => format!("at {}", time(first_ns)),
        _ => format!("{}, first at {}", plural(count, "time", "times"), time(first_ns)),
    }
}

/// The lines that something came from, to follow its sentence.
fn from(lines: &[LineShare]) -> String {
    match lines {
        [] => String::new(),
        [only] if only.share == 1.0 => format!(", from {}", only.line.short_name),
        _ => format!(", from {}", describe_lines(lines, 3)),
    }
}

fn unfinished(Unfinished { name, label, count, first_ns, lines, .. }: &Unfinished) -> String {
    let name: String = short_names(&[name]).concat();
    let place: String = if label.is_empty() { String::new() } else { format!(" on {label}") };
    format!("{name} had not finished{place}; launched {}{}", when(*count, *first_ns), from(lines))
}

fn failed(FailedCall { name, status, error, count, first_ns, lines }: &FailedCall) -> String {
    let outcome: String = match (status, error) {
        (None, _) => "had not returned; called".into(),
        (Some(status), Some(error)) => format!("failed with {error} ({status})"),
        (Some(status), None) => format!("failed with status {status}"),
    };
    format!("{} {outcome} {}{}", clipped(name, 60), when(*count, *first_ns), from(lines))
}

/// Up to `top` lines of each kind, and what they mean for the figures.
pub fn lines(run: &RunSummary, top: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    let mut add = |all: &mut dyn ExactSizeIterator<Item = String>, meaning: Option<&str>| {
        let count: usize = all.len();
        lines.extend(all.take(top));
        lines.extend((count > top).then(|| format!("and {} more; --top shows them", count - top)));
        lines.extend(meaning.filter(|_| count > 0).map(String::from));
    };
    add(&mut run.lost.iter().cloned(), Some(LOST));
    if let Some(found) = &run.hang {
        add(&mut found.collectives.iter().map(hang::collective), None);
        add(&mut found.gpus.iter().map(hang::gpu), None);
    }
    add(&mut run.unfinished.iter().map(unfinished), Some(UNFINISHED));
    add(&mut run.failed_calls.iter().map(failed), None);
    lines
}
