//! The command line. Flags that the agent acts on become the variables of `hiptracer_model::settings`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use hiptracer_model::settings::{self, DEFAULT_OUTPUT, var};
use hiptracer_vgpu_config::{self as vgpu, Config};

/// Names and values of environment variables.
pub type Variables = Vec<(&'static str, OsString)>;

/// Record, replay and trace programs on AMD GPUs. With no command, it records.
#[derive(Parser)]
#[command(name = "hiptracer", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub record: Record,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program, and store all that is needed to replay it, with its timeline
    Record(Record),
    /// Run a program, and store only its timeline
    Trace(Trace),
    /// Repeat a capture without its program, and check every result against the recording
    Replay(Replay),
    /// Write captures, or other tools' traces, in another format
    Export(crate::export::Export),
    /// Convert traces to Chrome's JSON, as rocm-timeline-generator.py does
    Timeline(crate::timeline::Args),
    /// Sum up kernels, copies and gaps, as rpt does
    Rpt(crate::rpt::Args),
    /// Trace a program with rocprof's flags, into rocprof's files
    #[command(disable_help_flag = true)]
    Rocprof {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Show the GPU code in a program, a library, a code object or a capture
    Inspect(crate::inspect::Inspect),
    /// Complete a capture whose run was killed
    Recover {
        /// The name that the capture was to have
        #[arg(default_value = DEFAULT_OUTPUT, env = var::OUTPUT)]
        file: PathBuf,
    },
    /// Run a program on the virtual GPU, recording nothing
    Run {
        #[command(flatten)]
        gpu: Gpu,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        program: Vec<OsString>,
    },
    /// Put libhiptracer.so, rtg_tracer.so, rocprof, rpt and rocm-timeline-generator.py in a folder
    InstallLinks(crate::links::InstallLinks),
    /// Print the path of libhiptracer.so, for LD_PRELOAD and HSA_TOOLS_LIB
    LibPath {
        /// Print that of the virtual GPU's library instead
        #[arg(long)]
        virtual_gpu: bool,
    },
}

#[derive(Args)]
pub struct Gpu {
    /// Use a virtual GPU: ARCH[:OPTION,...], such as gfx90a:devices=2 or gfx1100:null
    #[arg(long, value_name = "ARCH", env = vgpu::VARIABLE, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "gfx90a", value_parser = |text: &str| text.parse::<Config>())]
    pub virtual_gpu: Option<Config>,
}

/// What `record` and `trace` share.
#[derive(Args)]
pub struct Recording {
    /// The capture; %p, %h and %r stand for the pid, the host and the rank [default: tracer-default.db]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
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
    #[arg(short, long, default_value = "capture", value_parser = ["capture", "trace"])]
    tool: String,
    /// HIPTracer's mode
    #[arg(short, hide = true, value_parser = ["capture"])]
    mode: Option<String>,
    /// Preload this copy of libhiptracer.so instead of the built-in one
    #[arg(short, long, value_name = "LIB")]
    pub library: Option<PathBuf>,
    /// Leave host buffers out; the capture then cannot be replayed
    #[arg(short, long)]
    skip_host_data: bool,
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
    pub recording: Recording,
}

#[derive(Args)]
pub struct Replay {
    /// The capture
    #[arg(default_value = DEFAULT_OUTPUT, env = var::OUTPUT)]
    pub file: PathBuf,
    /// Wait for each event, and print its time in milliseconds
    #[arg(long)]
    pub times: bool,
    /// Record the replay into this capture
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// What to record of it
    #[arg(short, long, default_value = "capture", value_parser = ["capture", "trace"])]
    pub tool: String,
    #[command(flatten)]
    pub gpu: Gpu,
}

fn pattern(text: &str) -> Result<String, String> {
    settings::parse_pattern(text).map(|_| text.into())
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
            (var::DOMAINS, (!domains.is_empty()).then(|| domains.into())),
            (var::DEBUG, switch(self.debug)),
        ];
        given(flags).collect()
    }
}

impl Record {
    pub fn variables(&self) -> Variables {
        let own = given([(var::SKIP_HOST_DATA, switch(self.skip_host_data))]);
        self.recording.variables(&self.tool, false).into_iter().chain(own).collect()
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
