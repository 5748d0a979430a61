//! What the user sees while a capture is completed. All of it goes to stderr, since stdout is the program's.

use std::fmt::Arguments;
use std::io::{IsTerminal, Write, stderr};

/// Writes one line at once. Unlike `eprintln!`, it does not panic when stderr is closed.
fn line(text: Arguments) {
    let _ = stderr().write_all(format!("{text}\n").as_bytes());
}

/// Tells the user something.
pub fn say(message: Arguments) {
    line(format_args!("hiptracer: {message}"));
}

/// HIPTracer's closing lines, and the bar between them.
#[derive(Debug)]
pub struct Progress {
    lines: bool,
    bar: bool,
    total: u64,
    done: u64,
}

impl Progress {
    const BAR_WIDTH: u64 = 50;

    /// Shows the lines, and the bar too if it is wanted and stderr is a terminal.
    pub fn new(bar: bool) -> Progress {
        Progress { lines: true, bar: bar && stderr().is_terminal(), total: 0, done: 0 }
    }

    pub(crate) fn silent() -> Progress {
        Progress { lines: false, bar: false, total: 0, done: 0 }
    }

    pub(crate) fn begin(&mut self, remaining: u64) {
        self.total = remaining;
        if self.lines {
            line(format_args!("EVENTS REMAINING {remaining}"));
        }
        self.advance(0);
    }

    pub(crate) fn advance(&mut self, events: u64) {
        self.done = (self.done + events).min(self.total);
        if self.bar {
            let percent: u64 = (100 * self.done).checked_div(self.total).unwrap_or(100);
            let (filled, width) = ("#".repeat((Self::BAR_WIDTH * percent / 100) as usize), Self::BAR_WIDTH as usize);
            let _ = stderr().write_all(format!("\r[{filled:<width$}] {percent:3}%").as_bytes());
        }
    }

    pub(crate) fn end(&self, complete: bool) {
        if self.bar {
            line(format_args!(""));
        }
        if self.lines && complete {
            line(format_args!("CAPTURE COMPLETE"));
        }
    }
}
