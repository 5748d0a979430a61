//! Runs the hiptracer binary for each step, in a folder of its own and under a time limit, and keeps what it printed.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hiptracer_model::settings::var;
use hiptracer_rocm::installs;
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::Options;
use crate::program::wait;
use crate::{Executable, libraries, outputs};

/// How long a step has to end once it is told to.
const GRACE: Duration = Duration::from_secs(10);
/// The log keeps this many of a step's last lines.
const KEPT_LINES: usize = 60;

pub struct Runner<'a> {
    /// The words that start the binary.
    hiptracer: Vec<OsString>,
    options: &'a Options,
    folder: TempDir,
    /// Each step's command, and the end of what it printed.
    pub log: String,
}

/// A step that has ended by itself.
pub struct Ran {
    pub status: ExitStatus,
    /// Both streams.
    pub output: String,
}

impl Ran {
    /// Fails with the step's last message, unless it ended with one of these codes.
    pub fn ended_with(self, codes: &[u8]) -> Result<Ran> {
        if codes.iter().any(|&code| self.status.code() == Some(code.into())) {
            return Ok(self);
        }
        let ours = self.output.lines().filter_map(|line| line.strip_prefix("hiptracer: ")).next_back();
        match (ours, self.output.lines().next_back()) {
            (Some(message), _) if self.status.code().is_some() => bail!("{message}"),
            (_, Some(line)) => bail!("it ended with {}, after printing: {line}", self.status),
            _ => bail!("it ended with {}", self.status),
        }
    }
}

impl<'a> Runner<'a> {
    pub fn new(hiptracer: &Executable, options: &'a Options) -> Result<Runner<'a>> {
        Ok(Runner { hiptracer: hiptracer.words()?, options, folder: outputs::temporary_folder()?, log: String::new() })
    }

    /// A file of the steps' folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs hiptracer with these words, in which `PART` stands for the command that runs the part named next.
    pub fn run(&mut self, words: &str) -> Result<Ran> {
        let mut command = Command::new(&self.hiptracer[0]);
        command.args(&self.hiptracer[1..]).current_dir(self.folder.path());
        for word in words.split(' ') {
            match word {
                "PART" => command.args(&self.hiptracer).args(["doctor", "--part"]),
                _ => command.arg(word),
            };
        }
        // The user's filters and outputs are for other runs.
        for (name, _) in std::env::vars_os() {
            let is_kept: bool = [var::SPOOL, var::SPOOL_MIB, installs::OVERRIDE].iter().any(|kept| name == *kept);
            if name.as_encoded_bytes().starts_with(b"HIPTRACER_") && !is_kept {
                command.env_remove(name);
            }
        }
        if let Some(folder) = std::env::var_os(var::SPOOL).filter(|folder| !folder.is_empty()) {
            command.env(var::SPOOL, std::path::absolute(folder)?);
        }
        if let Some(config) = &self.options.virtual_gpu {
            command = libraries::preloading(command, None, Some(config))?;
        }
        let path: PathBuf = self.path("output.txt");
        let began = Instant::now();
        let file = File::create(&path)?;
        let mut child: Child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn()?;
        let status: Option<ExitStatus> = wait(&mut child, self.options.timeout)?;
        if status.is_none() {
            // Unlike SIGKILL, this is passed on to the program. A process that is stuck in the driver heeds neither.
            rustix::process::kill_process(Pid::from_child(&child), Signal::TERM)?;
            if wait(&mut child, GRACE)?.is_none() {
                child.kill()?;
            }
        }

        let output: String = String::from_utf8_lossy(&fs::read(&path)?).into();
        let ending: String = status.map_or_else(|| "stopped".into(), |status| status.to_string());
        writeln!(self.log, "\n$ hiptracer {words}    # {ending}, after {:.1?}", began.elapsed())?;
        for line in output.lines().skip(output.lines().count().saturating_sub(KEPT_LINES)) {
            writeln!(self.log, "{line}")?;
        }
        let late = || format!("it had not ended after {:?} (--timeout), and was stopped", self.options.timeout);
        Ok(Ran { status: status.with_context(late)?, output })
    }
}
