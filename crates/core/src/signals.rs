//! Stays alive through the signals that end a program, and passes them on to it.

use std::process::Child;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

static FORWARDS: AtomicBool = AtomicBool::new(false);

/// Has this process catch SIGINT, SIGTERM and their like from the moment it first starts a program, and pass them on to
/// that program, so that an interrupted run still ends in a whole capture. They stay caught until the process ends.
pub fn forward_signals() {
    FORWARDS.store(true, Ordering::Relaxed);
}

pub struct Signals(SignalsInfo<WithOrigin>);

/// The signals that this process was started ignoring, as under `nohup`. Catching one would undo that for the program.
fn ignored() -> u64 {
    let status: String = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0)
}

impl Signals {
    /// SIGXFSZ is caught so that a limit on file sizes is an error to report.
    pub fn catch() -> Result<Signals> {
        let all = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ];
        let left_alone: u64 = if FORWARDS.load(Ordering::Relaxed) { ignored() } else { u64::MAX };
        Ok(Signals(SignalsInfo::new(all.into_iter().filter(|signal| left_alone >> (signal - 1) & 1 == 0))?))
    }

    /// Passes on what other processes have sent. What the terminal sends reaches the program by itself.
    pub fn forward(&mut self, child: &Child) {
        let sent = self.0.pending().filter(|origin| origin.signal != SIGXFSZ && origin.process.is_some());
        for signal in sent.filter_map(|origin| Signal::from_named_raw(origin.signal)) {
            let _ = rustix::process::kill_process(Pid::from_child(child), signal);
        }
    }
}
