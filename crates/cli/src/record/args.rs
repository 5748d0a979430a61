//! The flags of `record` and `trace`. Those that the agent acts on become the variables of `hiptracer_model::settings`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use hiptracer_model::settings::{self, var};

use crate::args::{Gpu, Variables, pattern};
use crate::outputs::Force;

/// What `record` and `trace` share.
#[derive(Args)]
pub struct Recording {
    /// The capture; %p, %h and %r stand for the pid, the host and the rank [default: tracer-default.db]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Trace calls of the HSA runtime
    #[arg(long)]
    hsa: bool,
    /// Trace calls of the kernel driver and its thunk
    #[arg(long)]
    kfd: bool,
    /// Print each call as it is stored
    #[arg(short, long)]
    debug: bool,
    /// Show no progress bar
    #[arg(short = 'p', long)]
    pub no_progress: bool,
    #[command(flatten)]
    pub gpu: Gpu,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub program: Vec<OsString>,
}

#[derive(Args)]
pub struct Record {
    /// What to record
    #[arg(short, long, default_value = "capture", value_parser = crate::probing::TOOLS)]
    tool: String,
    #[command(flatten)]
    probes: crate::probing::ProbeArgs,
    /// HIPTracer's mode
    #[arg(short, hide = true, value_parser = ["capture", "binint"])]
    mode: Option<String>,
    /// Preload this copy of libhiptracer.so instead of the built-in one
    #[arg(short, long, value_name = "LIB")]
    pub library: Option<PathBuf>,
    /// Leave host buffers out; the capture then cannot be replayed
    #[arg(short, long)]
    skip_host_data: bool,
    /// Store what each kernel changed, so that replay and diff can name the first that differs; this is slow
    #[arg(long, conflicts_with = "skip_host_data")]
    changes: bool,
    /// Do not look for what the CPU writes to pinned, registered and managed memory
    #[arg(long)]
    ignore_cpu_writes: bool,
    #[command(flatten)]
    pub recording: Recording,
}

#[derive(Args)]
pub struct Trace {
    /// Trace HIP calls; the default, unless --hsa or --kfd is given
    #[arg(long)]
    hip: bool,
    /// Keep only the calls whose names match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    call: Option<String>,
    /// Drop the calls whose names match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    drop_call: Option<String>,
    /// Keep only the kernels whose names, mangled or not, match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    kernel: Option<String>,
    /// Drop the kernels whose names match
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    drop_kernel: Option<String>,
    /// Trace nothing until this long after the start, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<String>,
    /// Trace nothing from this long after the start
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<String>,
    /// Trace for LENGTH in every EVERY, counted from --from, such as 10ms:1s
    #[arg(long, value_name = "LENGTH:EVERY", value_parser = period)]
    period: Option<String>,
    /// Trace nothing until the program calls roctxProfilerResume or roctracer_start
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    pub counters: crate::counters::CounterArgs,
    #[command(flatten)]
    pub recording: Recording,
}

fn time(text: &str) -> Result<String, String> {
    settings::parse_duration(text).map(|_| text.into())
}

fn period(text: &str) -> Result<String, String> {
    settings::parse_period(text).map(|_| text.into())
}

/// The variables of the flags that were given. The others keep what the environment has.
fn given<const N: usize>(
    flags: [(&'static str, Option<OsString>); N],
) -> impl Iterator<Item = (&'static str, OsString)> {
    flags.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

fn switch(on: bool) -> Option<OsString> {
    on.then(|| "1".into())
}

impl Recording {
    fn variables(&self, tool: &str, hip: bool) -> Variables {
        let domains = [("hip", hip), ("hsa", self.hsa), ("kfd", self.kfd)].into_iter().filter(|domain| domain.1);
        let domains: String = domains.map(|domain| domain.0).collect::<Vec<&str>>().join(",");
        let flags = [
            (var::TOOL, Some(tool.into())),
            (var::OUTPUT, self.output.clone().map(OsString::from)),
            (var::FORCE, switch(self.force.force)),
            (var::DOMAINS, (!domains.is_empty()).then(|| domains.into())),
            (var::DEBUG, switch(self.debug)),
        ];
        given(flags).collect()
    }
}

impl Record {
    pub fn variables(&self) -> Variables {
        let own = given([
            (var::SKIP_HOST_DATA, switch(self.skip_host_data)),
            (var::CHANGES, switch(self.changes)),
            (var::IGNORE_CPU_WRITES, switch(self.ignore_cpu_writes)),
        ]);
        let counts: bool = self.mode.as_deref() == Some("binint") && self.tool == "capture";
        let tool: &str = if counts { "instrcount" } else { &self.tool };
        self.recording.variables(tool, false).into_iter().chain(own).chain(self.probes.variables(tool)).collect()
    }
}

impl Trace {
    pub fn variables(&self) -> Variables {
        let text = |value: &Option<String>| value.clone().map(OsString::from);
        let own = given([
            (var::CALL, text(&self.call)),
            (var::DROP_CALL, text(&self.drop_call)),
            (var::KERNEL, text(&self.kernel)),
            (var::DROP_KERNEL, text(&self.drop_kernel)),
            (var::FROM, text(&self.from)),
            (var::TO, text(&self.to)),
            (var::PERIOD, text(&self.period)),
            (var::PAUSED, switch(self.paused)),
        ]);
        self.recording.variables("trace", self.hip).into_iter().chain(own).collect()
    }
}
