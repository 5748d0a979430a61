//! Chooses the dispatches that are traced, probed or counted.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use hiptracer_model::settings::var;
use hiptracer_model::{Numbers, ProbeTool, ProcessId};
use hiptracer_store::Capture;

use crate::Variables;

/// Which dispatches the agent traces, probes or counts. The default is all.
#[derive(Clone, Debug, Default)]
pub struct DispatchChoice {
    /// A regular expression that a kernel's name, mangled or not, must match.
    pub kernel: Option<String>,
    /// A regular expression that the name must not match.
    pub drop_kernel: Option<String>,
    /// The ids of the dispatches.
    pub ids: Option<Numbers>,
}

impl DispatchChoice {
    /// The settings that tell the agent of this choice.
    pub fn variables(&self) -> Variables {
        let ids: Option<String> = self.ids.as_ref().map(Numbers::to_string);
        let all = [(var::KERNEL, &self.kernel), (var::DROP_KERNEL, &self.drop_kernel), (var::DISPATCH, &ids)];
        all.into_iter().filter_map(|(name, value)| Some((name, value.clone()?.into()))).collect()
    }

    /// The ids are those of the capture, and a replay's own differ. So the worker that repeats a process is
    /// told which of its launches are meant.
    pub(crate) fn tell_worker(&self, capture: &Capture, process: ProcessId, mut worker: Command) -> Result<Command> {
        if let Some(ids) = &self.ids {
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
