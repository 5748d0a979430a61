//! Follows the file to which workers append their events, as lines of JSON, and sums them up.

use std::collections::HashMap;
use std::io::{self, Read};
use std::time::Duration;

use hiptracer_collect::say;
use hiptracer_replay::{Event, Tally};
use tempfile::NamedTempFile;

/// What the workers of one replay did and found.
#[derive(Default)]
pub struct Report {
    /// The counts of events and results.
    pub tally: Tally,
    /// The dispatch that was running alone when a worker died.
    pub running: Option<String>,
    /// Each kernel's times, as replayed and as recorded.
    pub kernels: HashMap<String, [Vec<Duration>; 2]>,
}

/// The file of events. Unlike a pipe, it never makes a worker wait, and it outlasts a worker that restarts itself.
pub struct Journal {
    pub file: NamedTempFile,
    /// The start of a line that a worker is still writing.
    pub partial: Vec<u8>,
    pub report: Report,
}

impl Journal {
    /// Adds the new events to the report. If there is an `on_event`, it gets them too, and messages are said.
    pub fn follow(&mut self, on_event: Option<&dyn Fn(&Event)>) -> io::Result<()> {
        self.file.read_to_end(&mut self.partial)?;
        let whole: usize = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        for line in self.partial.drain(..whole).as_slice().split_inclusive(|&byte| byte == b'\n') {
            let Ok(event) = serde_json::from_str(&String::from_utf8_lossy(line)) else { continue };
            on_event.inspect(|on_event| on_event(&event));
            match event {
                Event::Message(text) if on_event.is_some() => say(format_args!("{text}")),
                Event::Running(dispatch) => self.report.running = dispatch,
                Event::KernelTimed { kernel, time, recorded } => {
                    let [now, then] = self.report.kernels.entry(kernel).or_default();
                    now.push(time);
                    then.extend(recorded);
                }
                Event::Done(tally) => self.report.tally.add(*tally),
                _ => {}
            }
        }
        Ok(())
    }
}
