//! `diff`: which kernels and calls changed between two runs, or with `--data` which bytes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use hiptracer_analysis::diff::{self, Change, Differences, Measure, Thresholds, Verdict};
use hiptracer_analysis::run::{Answers, DeviceTime, Named, Times};
use hiptracer_analysis::words::{plural, time};
use hiptracer_collect::say;
use hiptracer_model::settings::parse_duration;
use serde::Serialize;

use crate::args::percent;
use crate::cut::CutArgs;
use crate::plain::Plain;
use crate::replay::args::Comparing;
use crate::report::{Question, failures, show, table};

#[derive(Args)]
pub struct Diff {
    /// The earlier or good run: a capture, another tool's trace, or a folder of them
    first: PathBuf,
    /// The later or bad one
    second: PathBuf,
    /// Compare the contents of two captures' buffers instead of times
    #[arg(long, conflicts_with_all = ["CutArgs", "threshold", "least", "by", "only", "top", "json"])]
    data: bool,
    /// A change must be larger than this share of the first run's time
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = percent)]
    threshold: f64,
    /// And come to this much in all [default: 1% of the first run's kernels, or calls]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    least: Option<Duration>,
    /// Which time of a kernel or a call to compare
    #[arg(long, default_value = "total")]
    by: By,
    /// Compare only these
    #[arg(long, value_delimiter = ',', default_value = "kernels,copies,calls,span")]
    only: Vec<Part>,
    /// The most rows for each kind of change
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,
    /// Print every change as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cut: CutArgs,
    #[command(flatten, next_help_heading = "With --data")]
    comparing: Comparing,
}

#[derive(Clone, Copy, ValueEnum)]
enum By {
    /// That of all its runs, so that running more often counts too
    Total,
    /// Their mean
    Mean,
    /// Their median, which a few slow runs do not move
    Median,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Kernels,
    Copies,
    Calls,
    /// The time from the first GPU work to the last
    Span,
}

#[derive(Serialize)]
struct Outcome {
    regressions: usize,
    /// Whether each run has all its events, and finished all its work.
    is_whole: [bool; 2],
    wall_ns: [u64; 2],
    kernels: Option<Differences>,
    copies: Option<Differences>,
    calls: Option<Differences>,
    span: Option<Differences>,
}

fn both([first, second]: [u64; 2]) -> String {
    format!("{} to {}", time(first), time(second))
}

impl Part {
    fn rows(self, run: &Answers) -> Vec<Named> {
        let named = |name: &str, times: Times| Named {
            name: name.into(),
            short_name: name.into(),
            mangled: None,
            waits: false,
            times,
        };
        match self {
            Part::Kernels => run.kernels.clone(),
            Part::Copies => run.copies.iter().map(|it| named(it.direction, it.times)).collect(),
            Part::Calls => run.calls.clone(),
            Part::Span => {
                let times = run.devices.iter().map(DeviceTime::active_ns).max().map(|total_ns| Times {
                    count: 1,
                    total_ns,
                    ..Times::default()
                });
                times.map(|times| named("from the first GPU work to the last", times)).into_iter().collect()
            }
        }
    }
}

impl Diff {
    fn measure(&self) -> Measure {
        [Measure::Total, Measure::Mean, Measure::Median][self.by as usize]
    }

    fn answers(&self, file: &Path) -> Result<Answers> {
        let question: Question = Question {
            cut: &self.cut,
            dispatches: None,
            compute_units: None,
            target: None,
            least_share: None,
            wants_overview: false,
        };
        let answers: Answers =
            question.ask(&[file.into()], None).with_context(|| format!("in {}", file.display()))?.answers;
        let others = answers.problems.iter().filter(|problem| !answers.lost.contains(problem)).cloned();
        for line in failures::lines(&answers, self.top.max(failures::USUAL)).into_iter().chain(others) {
            say(format_args!("{}: {}", file.display(), Plain(&line)));
        }
        Ok(answers)
    }

    fn write_part(&self, title: &str, found: &Differences, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{title}: {}, {} unchanged", both(found.total_ns), found.unchanged)?;
        let cells = |change: &Change| {
            let side = |times: Option<Times>| times.map_or("-".into(), |times| time(self.measure().of(times)));
            let count = |times: Option<Times>| times.map_or(0, |times| times.count).to_string();
            let ratio: String = change.ratio.map_or("-".into(), |ratio| format!("{:+.1}%", 100.0 * (ratio - 1.0)));
            let name: String = format!("{}{}", change.short_name, if change.waits { " (waits)" } else { "" });
            let mark: String = if change.is_regression { "!" } else { "" }.into();
            [mark, side(change.first), side(change.second), ratio, count(change.first), count(change.second), name]
        };
        for (verdict, title) in [
            (Verdict::Slower, "Slower"),
            (Verdict::Appeared, "Appeared"),
            (Verdict::Faster, "Faster"),
            (Verdict::Went, "Went"),
        ] {
            let rows: Vec<_> = found.changes.iter().filter(|change| change.verdict == verdict).map(cells).collect();
            let names = ["", ">first", ">second", ">change", ">runs", ">then", "name"];
            table::write(title, names, rows.into_iter(), self.top, out)?;
        }
        Ok(())
    }

    fn write(&self, outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
        if self.json {
            serde_json::to_writer(&mut *out, outcome)?;
            return writeln!(out);
        }
        writeln!(out, "Wall time: {}", both(outcome.wall_ns))?;
        for (title, part) in [
            ("Kernels", &outcome.kernels),
            ("Copies", &outcome.copies),
            ("Calls that do not wait", &outcome.calls),
            ("Span", &outcome.span),
        ] {
            part.iter().try_for_each(|found| self.write_part(title, found, out))?;
        }
        match outcome.regressions as u64 {
            0 if outcome.is_whole.contains(&false) => {
                writeln!(out, "\nINCONCLUSIVE: a run has lost events or unfinished work, which may hide a regression")
            }
            0 => writeln!(out, "\nNO REGRESSION beyond {}%", self.threshold),
            count => writeln!(
                out,
                "\nSLOWER: {} beyond {}%, marked !",
                plural(count, "regression", "regressions"),
                self.threshold
            ),
        }
    }
}

pub fn command(args: &Diff) -> Result<ExitCode> {
    if args.data {
        return crate::replay::diff::command([&args.first, &args.second], args.comparing.tolerance());
    }
    if args.comparing.is_given() {
        clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, "--type, --rtol and --atol need --data\n")
            .exit();
    }
    let runs: [Answers; 2] = [args.answers(&args.first)?, args.answers(&args.second)?];
    let least_ns: Option<u64> = args.least.map(|time| time.as_nanos().try_into().unwrap_or(u64::MAX));
    let thresholds: Thresholds = Thresholds { measure: args.measure(), share: args.threshold / 100.0, least_ns };
    let compare = |part: Part| {
        let rows: [Vec<Named>; 2] = runs.each_ref().map(|run| part.rows(run));
        let is_wanted: bool = args.only.contains(&part) && (part != Part::Span || thresholds.measure == Measure::Total);
        (is_wanted && rows.iter().all(|rows| !rows.is_empty())).then(|| diff::compare([&rows[0], &rows[1]], thresholds))
    };
    let [kernels, copies, calls, span] = [Part::Kernels, Part::Copies, Part::Calls, Part::Span].map(compare);
    let dispatches: [u64; 2] = runs.each_ref().map(|run| run.kernels.iter().map(|it| it.times.count).sum());
    if dispatches[1] < dispatches[0] / 2 {
        say(format_args!("the second run has {} of {} dispatches; check that it ended", dispatches[1], dispatches[0]));
    }
    let lacks_kernels: bool = args.only.contains(&Part::Kernels) && kernels.is_none() && dispatches != [0, 0];
    // A run that died before its first kernel must not pass as a fast one.
    anyhow::ensure!(
        !lacks_kernels && [&kernels, &copies, &calls, &span].iter().any(|part| part.is_some()),
        "the runs cannot be compared: {} has {} kernels and {} functions with times, and {} has {} and {}; trace both alike",
        args.first.display(),
        runs[0].kernels.len(),
        runs[0].calls.len(),
        args.second.display(),
        runs[1].kernels.len(),
        runs[1].calls.len(),
    );
    let changes = [&kernels, &copies, &calls, &span].into_iter().flatten().flat_map(|found| &found.changes);
    let regressions: usize = changes.filter(|change| change.is_regression).count();
    let is_whole: [bool; 2] = runs.each_ref().map(|run| run.lost.is_empty() && run.unfinished.is_empty());
    let outcome: Outcome = Outcome {
        regressions,
        is_whole,
        wall_ns: runs.each_ref().map(|run| run.wall_ns),
        kernels,
        copies,
        calls,
        span,
    };
    show(|out| args.write(&outcome, out))?;
    Ok(if regressions > 0 || is_whole.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
