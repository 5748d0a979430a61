//! Stays alive through the signals that end a program, passes them on, and then ends as the program did.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Resource, Rlimit, Signal};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

pub struct Signals(SignalsInfo<WithOrigin>);

/// The signals that this process was started ignoring, as under `nohup`. Catching one would undo that for the program.
fn ignored() -> u64 {
    let status: String = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok()).unwrap_or(0)
}

impl Signals {
    /// SIGXFSZ is caught so that a limit on file sizes is an error to report.
    pub fn catch() -> Result<Signals> {
        let (all, ignored) = ([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ], ignored());
        Ok(Signals(SignalsInfo::new(all.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0))?))
    }

    /// Passes on what other processes have sent. What the terminal sends reaches the program by itself.
    pub fn forward(&mut self, child: &Child) {
        let sent = self.0.pending().filter(|origin| origin.signal != SIGXFSZ && origin.process.is_some());
        for signal in sent.filter_map(|origin| Signal::from_named_raw(origin.signal)) {
            let _ = rustix::process::kill_process(Pid::from_child(child), signal);
        }
    }
}

/// Dies by the signal that the program died by, or else gives its status.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // The program's core file is the one that is wanted.
    let _ = rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = signal_hook::low_level::emulate_default_handler(signal);
    let _ = signal_hook::low_level::raise(signal);
    ExitCode::from(128 + signal as u8)
}
