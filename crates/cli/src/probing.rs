//! The flags that choose which dispatches get probes, for `record` and `replay`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::Args;
use clap::error::ErrorKind;
use hiptracer_model::settings::var;
use hiptracer_model::{Numbers, ProbeTool, ProcessId};
use hiptracer_store::Capture;

use crate::args::{self, Variables};

/// The values of `-t`.
pub const TOOLS: [&str; 5] = ["capture", "trace", "memtrace", "instrtrace", "instrcount"];

#[derive(Args)]
pub struct ProbeArgs {
    /// Probe only the kernels whose names, mangled or not, match
    #[arg(long, value_name = "REGEX", value_parser = args::pattern)]
    kernel: Option<String>,
    /// Probe none of the kernels whose names match
    #[arg(long, value_name = "REGEX", value_parser = args::pattern)]
    drop_kernel: Option<String>,
    /// Probe only the dispatches with these ids, such as 3,10-19,50-
    #[arg(long, value_name = "RANGE")]
    dispatch: Option<Numbers>,
}

impl ProbeArgs {
    /// Ends the command, as any wrong use does, if the tool has no probes to filter.
    pub fn variables(&self, tool: &str) -> Variables {
        let dispatch: Option<String> = self.dispatch.as_ref().map(Numbers::to_string);
        let flags = [(var::KERNEL, &self.kernel), (var::DROP_KERNEL, &self.drop_kernel), (var::DISPATCH, &dispatch)];
        let given: Variables =
            flags.into_iter().filter_map(|(name, value)| Some((name, value.clone()?.into()))).collect();
        if !given.is_empty() && ProbeTool::named(tool).is_none() {
            let message: &str = "--kernel, --drop-kernel and --dispatch need -t memtrace, instrtrace or instrcount\n";
            clap::Error::raw(ErrorKind::ArgumentConflict, message).exit();
        }
        given
    }

    /// `--dispatch` means the ids of the capture, and a replay's own differ. So the worker that repeats a process is
    /// told which of its launches are meant.
    pub fn choose(&self, capture: &Capture, process: ProcessId, mut worker: Command) -> Result<Command> {
        if let Some(ids) = &self.dispatch {
            let chosen =
                hiptracer_replay::launches(capture, process)?.into_iter().zip(0..).filter(|(id, _)| ids.contains(id.0));
            // An empty variable would count as unset.
            let launches: Numbers = chosen.map(|(_, launch)| launch).chain([u64::MAX]).collect();
            worker.env(var::LAUNCH, launches.to_string());
        }
        Ok(worker)
    }
}

/// Where a replay with probes is recorded if no file is named: `run.db` gives `run-memtrace.db`, in this folder.
pub fn replay_output(file: &Path, tool: &str) -> Option<PathBuf> {
    let mut name: OsString = file.file_stem()?.into();
    name.push(format!("-{}.db", ProbeTool::named(tool)?.name()));
    Some(name.into())
}
