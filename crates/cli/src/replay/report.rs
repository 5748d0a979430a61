//! What workers tell the command that started them.

use std::collections::HashMap;
use std::time::Duration;

use hiptracer_replay::Tally;
use serde::{Deserialize, Serialize};

use super::show;

/// One line of JSON in the workers' file.
#[derive(Serialize, Deserialize)]
pub enum Note {
    /// The dispatch that is running alone, if any.
    Running(Option<String>),
    Kernel {
        kernel: String,
        time: Duration,
        recorded: Option<Duration>,
    },
    /// The first NaN that a dispatch only passed on.
    PassedOn(String),
    Done(Tally),
}

#[derive(Default)]
pub struct Report {
    pub tally: Tally,
    pub running: Option<String>,
    pub passed_on: Option<String>,
    /// Each kernel's times, as replayed and as recorded.
    kernels: HashMap<String, [Vec<Duration>; 2]>,
}

impl Report {
    pub fn read(notes: &str) -> Report {
        let mut report: Report = Report::default();
        for note in notes.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            match note {
                Note::Running(dispatch) => report.running = dispatch,
                Note::Kernel { kernel, time, recorded } => {
                    let [now, then] = report.kernels.entry(kernel).or_default();
                    now.push(time);
                    then.extend(recorded);
                }
                Note::PassedOn(text) => _ = report.passed_on.get_or_insert(text),
                Note::Done(tally) => report.tally.add(tally),
            }
        }
        report.kernels.values_mut().flatten().for_each(|times| times.sort());
        report
    }

    pub fn show_kernel_times(&self) {
        let mut kernels: Vec<(Duration, &String, &[Vec<Duration>; 2])> =
            self.kernels.iter().map(|(kernel, times)| (times[0].iter().sum(), kernel, times)).collect();
        kernels.sort_by(|a, b| b.0.cmp(&a.0).then(a.1.cmp(b.1)));
        let text = |time: Option<&Duration>| time.map_or("-".into(), |time| format!("{:.1}", time.as_secs_f64() * 1e6));
        show(format_args!(
            "{:>8} {:>12} {:>11} {:>11} {:>11} {:>11}  Kernel",
            "Launches", "Total us", "Least", "Median", "Most", "Recorded"
        ));
        for (total, kernel, [now, then]) in kernels {
            let [total, least, median, most, recorded]: [String; 5] =
                [Some(&total), now.first(), now.get(now.len() / 2), now.last(), then.get(then.len() / 2)].map(text);
            let name = hiptracer_codeobj::demangle(kernel);
            show(format_args!(
                "{:>8} {total:>12} {least:>11} {median:>11} {most:>11} {recorded:>11}  {name}",
                now.len()
            ));
        }
    }
}
