//! The hang report, in words.

use hiptracer_analysis::run::{AwaitedCollective, GpuState};
use hiptracer_analysis::words::{bytes, clipped, time};

/// How many runs of consecutive ranks are listed.
const MOST_RUNS: usize = 8;

/// Such as `rank 1` or `ranks 0, 2-7`.
fn ranks(sorted: &[u32]) -> String {
    let runs: Vec<&[u32]> = sorted.chunk_by(|one, next| one.checked_add(1) == Some(*next)).collect();
    let run = |run: &&[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        short => short.iter().map(u32::to_string).collect::<Vec<String>>().join(", "),
    };
    let mut parts: Vec<String> = runs.iter().take(MOST_RUNS).map(run).collect();
    parts.extend((runs.len() > MOST_RUNS).then(|| format!("and more, {} in all", sorted.len())));
    format!("{} {}", if sorted.len() == 1 { "rank" } else { "ranks" }, parts.join(", "))
}

/// Some ranks, with the form of a verb that agrees with them.
fn ranks_that(sorted: &[u32], one: &str, many: &str) -> String {
    format!("{} {}", ranks(sorted), if sorted.len() == 1 { one } else { many })
}

fn name(it: &AwaitedCollective) -> String {
    let what: String = it.bytes.map_or(it.operation.clone(), |size| format!("{} of {}", it.operation, bytes(size)));
    let is_transfer: bool = matches!(&*it.operation, "Send" | "Recv");
    let number: String = match it.sequence {
        Some(0) => "the creation".into(),
        Some(sequence) if is_transfer => format!("transfer {sequence}"),
        Some(sequence) => format!("collective {sequence}"),
        None => "a collective".into(),
    };
    let communicator: String =
        it.communicator.iter().map(|name| format!(" of communicator {}", clipped(name, 40))).collect();
    format!("{number}{communicator} ({what})")
}

pub fn collective(it: &AwaitedCollective) -> String {
    let has_waited: String = match it.waited_ns {
        Some(ns) if it.is_aborted => format!("{} aborted it after {}", ranks(&it.waiting), time(ns)),
        Some(ns) => format!("{} in it for {}", ranks_that(&it.waiting, "has waited", "have waited"), time(ns)),
        None => format!("{} in it", ranks_that(&it.waiting, "waits", "wait")),
    };
    let mut parts: Vec<String> = vec![match (&it.missing[..], it.is_stuck) {
        ([], true) => format!("Hang: {} never finished", name(it)),
        ([], false) => format!("Under way: {}", name(it)),
        (missing, true) => format!("Hang: {} never joined {}", ranks(missing), name(it)),
        (missing, false) => format!("Under way: {} not joined {} yet", ranks_that(missing, "has", "have"), name(it)),
    }];
    parts.push(has_waited);
    if !it.queued.is_empty() {
        parts.push(format!("{} it queued behind other work", ranks_that(&it.queued, "has", "have")));
    }
    if !it.untraced.is_empty() {
        parts.push(format!("{} not being traced", ranks_that(&it.untraced, "is", "are")));
    }
    parts.extend(it.differing.iter().take(3).map(|(rank, what)| format!("rank {rank} issued {what} in its place")));
    match (&it.unseen[..], it.sequence) {
        ([], _) => {}
        (unseen, Some(0)) => parts.push(format!("its {} never joined, as far as these files show", ranks(unseen))),
        (unseen, _) => parts.push(format!("its {} not in this report", ranks_that(unseen, "is", "are"))),
    }
    parts.join("; ")
}

pub fn gpu(it: &GpuState) -> String {
    let label: &str = if it.label.is_empty() { "the process" } else { &it.label };
    if it.is_untraced && it.running.is_empty() && it.queued == 0 {
        return format!("{label} is not being traced");
    }
    let state: String = match (&it.running[..], it.queued) {
        ([], 0) => "idle".into(),
        ([], _) => "waiting for an event".into(),
        (running, _) => format!("{} {}", if it.is_stuck { "stuck in" } else { "in" }, running.join(" and ")),
    };
    let mut line: String = match it.still_ns {
        _ if let Some(ns) = it.ended_early_ns => {
            format!("{label} was {state} when its capture ended, {} before the job's last", time(ns))
        }
        Some(ns) => format!("{label} has been {state} for {}", time(ns)),
        None => format!("{label} is {state}"),
    };
    line.extend((it.queued > 0).then(|| format!(", with {} more queued", it.queued)));
    let verb: &str = if it.ended_early_ns.is_some() { "was" } else { "is" };
    let place: Vec<String> = it
        .calls
        .iter()
        .cloned()
        .chain(it.range.iter().map(|range| format!("the range \"{}\"", clipped(range, 60))))
        .collect();
    line.extend((!place.is_empty()).then(|| format!("; its host {verb} in {}", place.join(", in "))));
    line
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_are_listed_in_runs() {
        assert_eq!([&[1][..], &[0, 1, 3, 4, 5, 9]].map(super::ranks), ["rank 1", "ranks 0, 1, 3-5, 9"]);
    }
}
