//! Runs programs in turn, and passes signals on to them.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use signal_hook::consts::{SIGKILL, SIGTERM};

use crate::signals::Signals;

/// The programs of a run, which go one after another until one fails.
pub struct Programs<'a> {
    waiting: std::vec::IntoIter<Command>,
    child: Child,
    signals: Signals,
    /// Is called after each look at the programs, including the one that finds them ended.
    on_poll: &'a dyn Fn(),
    ended: Option<Result<ExitStatus>>,
}

impl<'a> Programs<'a> {
    pub fn start(commands: Vec<Command>, on_poll: &'a dyn Fn()) -> Result<Programs<'a>> {
        let signals = Signals::catch()?;
        let mut waiting = commands.into_iter();
        let child: Child = Self::spawn(waiting.next().context("there is nothing to run")?)?;
        Ok(Programs { waiting, child, signals, on_poll, ended: None })
    }

    fn spawn(mut command: Command) -> Result<Child> {
        command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
    }

    /// The pid of the program that runs, or ran last.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns whether a program is still running, after sleeping for `time` if one is.
    pub fn poll(&mut self, time: Duration) -> bool {
        while self.ended.is_none() {
            // Until it is waited for, the child's pid cannot be another's.
            self.signals.forward(&self.child);
            let status = self.child.try_wait();
            (self.on_poll)();
            match status {
                Ok(None) => {
                    std::thread::sleep(time);
                    return true;
                }
                Ok(Some(status)) => match self.waiting.next().filter(|_| status.success()).map(Self::spawn) {
                    Some(Ok(child)) => self.child = child,
                    Some(Err(error)) => self.ended = Some(Err(error)),
                    None => self.ended = Some(Ok(status)),
                },
                Err(error) => self.ended = Some(Err(error.into())),
            }
        }
        false
    }

    /// The signal that has ended the last program, if any.
    pub fn signal(&self) -> Option<i32> {
        let status: &ExitStatus = self.ended.as_ref()?.as_ref().ok()?;
        // A shell or a launcher whose child was killed exits with 128 and the signal's number.
        status.signal().or(status.code().map(|code| code - 128).filter(|signal| [SIGKILL, SIGTERM].contains(signal)))
    }

    /// Waits for the last program to end. Signals are still caught afterwards, so that the capture gets finished.
    pub fn wait(&mut self) -> Result<ExitStatus> {
        while self.poll(Duration::from_millis(5)) {}
        self.ended.take().context("the program has been waited for")?
    }
}
