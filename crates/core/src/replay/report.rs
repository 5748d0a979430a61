//! What workers tell the command that started them.

use std::collections::HashMap;
use std::time::Duration;

use hiptracer_replay::Tally;
use serde::{Deserialize, Serialize};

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

/// What the workers of one replay did and found.
#[derive(Default)]
pub struct Report {
    /// The counts of events and results.
    pub tally: Tally,
    /// The dispatch that was running alone when a worker died.
    pub running: Option<String>,
    /// The first NaN that a dispatch was given, if none made one.
    pub passed_on: Option<String>,
    /// Each kernel's times, as replayed and as recorded, each in rising order.
    pub kernels: HashMap<String, [Vec<Duration>; 2]>,
}

impl Report {
    pub(super) fn read(notes: &str) -> Report {
        let mut report = Report::default();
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
}
