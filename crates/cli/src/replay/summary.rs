//! The last lines of a replay: what was checked, and what came of it.

use hiptracer_analysis::words::{bytes, plural};
use hiptracer_collect::say;
use hiptracer_model::{Problem, ProblemKind};
use hiptracer_replay::{Tally, Tolerance, Verdict, is_interruption};

use super::args::Replay;
use super::show;
use crate::plain::Plain;

/// What follows the verdict on its line: how much was compared, and what was not.
fn extent(tally: &Tally, problems: &[Problem]) -> String {
    let Tally { assumed, unchecked, replaced, uncompared, samples, samples_differing, .. } = *tally;
    let is_saved: bool = problems.iter().any(|problem| problem.message == hiptracer_collect::SAVED);
    let is_killed: bool = !is_saved && problems.iter().any(is_interruption);
    let parts: [Option<String>; 8] = [
        (tally.bytes > 0).then(|| format!("{} compared", bytes(tally.bytes))),
        (tally.from_peers > 0)
            .then(|| format!("{} of collectives' results taken from the recording", bytes(tally.from_peers))),
        (replaced > 0).then(|| format!("{} compared with the original", plural(replaced, "launch", "launches"))),
        (uncompared > 0).then(|| format!("{} of a new build not compared", plural(uncompared, "launch", "launches"))),
        (assumed > 0)
            .then(|| format!("{} of unknown origin assumed to be the CPU's", plural(assumed, "write", "writes"))),
        (unchecked > 0).then(|| format!("{unchecked} not checked")),
        (samples > 0).then(|| {
            let all: String = plural(samples, "sample", "samples");
            format!("{} of {all} of device memory equal", samples - samples_differing)
        }),
        is_killed.then(|| "the run was killed, so this is up to its last whole event".into()),
    ];
    parts.into_iter().flatten().map(|part| format!("; {part}")).collect()
}

/// Says why results may differ although the program is right.
fn explain(tally: &Tally, problems: &[Problem], args: &Replay) {
    let tolerance: Tolerance = args.comparing.tolerance();
    let causes: Vec<&Problem> = problems.iter().filter(|it| it.kind == ProblemKind::Unfaithful).collect();
    for cause in &causes {
        show(format_args!("A likely cause, of which the recording warned: {}.", Plain(&cause.message)));
    }
    if !args.share.device.is_empty() || args.share.rank.is_some() {
        say(format_args!("a GPU that is replayed alone also diverges if another GPU of its process wrote its memory"));
    }
    if causes.is_empty() && tally.doubted + tally.unproven > 0 {
        show(format_args!("A likely cause: another thread wrote to memory while a kernel was using it."));
    } else if tolerance.is_loose() && tolerance.element.is_none() && tally.untyped > 0 {
        say(format_args!(
            "a tolerance applies only to data that a kernel's signature shows to be floating point; --type gives \
             the type of the rest"
        ));
    } else if causes.is_empty() && args.replace.is_empty() && !tolerance.is_loose() {
        say(format_args!(
            "results also differ if they depend on the order of floating-point atomics or on another GPU's \
             rounding, which --rtol allows for, or on what the CPU wrote straight to device memory; `record \
             --changes` stores those writes, and lets replay name the first dispatch that differs"
        ));
    }
}

/// Prints the verdict, given the capture's problems, and returns whether it is a success.
pub fn print(tally: &Tally, problems: &[Problem], args: &Replay) -> bool {
    let Tally { operations, launches, checked, diverged, tolerated, altered, .. } = *tally;
    let launches: String = plural(launches, "launch", "launches");
    show(format_args!("Replayed {}, with {launches}.", plural(operations, "event", "events")));
    if altered > 0 {
        let copies: String = plural(altered, "copy", "copies");
        show(format_args!("The stored data of {copies} has been changed since it was recorded."));
    }
    if tally.is_left_running {
        show(format_args!(
            "A kernel that was running when the run was killed has not ended here either; --timeout names it."
        ));
    }
    if let Some(stop) = &tally.stop {
        say(format_args!("cannot replay {} any further: {}", args.file.display(), Plain(stop)));
    }
    let verdict: Verdict = tally.verdict();
    if matches!(verdict, Verdict::Diverged | Verdict::SamplesDiverged | Verdict::Unproven) {
        explain(tally, problems, args);
    }
    let outcome: &str = match verdict {
        Verdict::Diverged => &format!("{diverged} different from the recording"),
        Verdict::SamplesDiverged => "and device memory is not as it was in the recording",
        Verdict::Altered => "but the capture is not what was recorded",
        Verdict::Uncompared => "but a kernel that waits for other work cannot run twice",
        Verdict::Stopped => "none different, before a call that cannot be replayed",
        Verdict::SamplesDiffer => "none different, but device memory that the CPU may have read directly differs",
        Verdict::Unproven => "none different, but a kernel wrote nothing where it or the CPU did before",
        Verdict::Finished => "since nothing was copied back from the GPU to compare",
        Verdict::Verified if tolerated > 0 => &format!("{tolerated} equal only within the tolerance"),
        Verdict::Verified => "all equal to the recording",
    };
    let results: String = plural(checked, "result", "results");
    show(format_args!("REPLAY {}: {results} checked, {outcome}{}", verdict.word(), extent(tally, problems)));
    verdict.is_success()
}
