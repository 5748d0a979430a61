//! The commands. Each one's flags are beside its code.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Parser, Subcommand};
use hiptracer_model::settings::{DEFAULT_OUTPUT, var};

use crate::args::Gpu;
use crate::record::args::{Record, Trace};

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
    Replay(crate::replay::args::Replay),
    /// List dispatches with their ids, times and ranges
    List(crate::list::List),
    /// Cut one dispatch out of a capture, with the memory that it needs, as a capture of its own
    Extract(crate::replay::args::Extract),
    /// Show which kernels and calls got slower or faster between two runs, or where their data first differs
    Diff(crate::diff::Diff),
    /// Show where the time went and what to change, and what counters and probes found
    Report(crate::report::Report),
    /// Write captures, or other tools' traces, in another format
    Export(crate::export::Export),
    /// Open captures, or other tools' traces, in the Perfetto UI
    View(crate::view::View),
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
    /// List performance counters and metrics, or with --pmc or -i the passes that some need
    Counters(crate::counters::list::List),
    /// Show the GPU code in a program, a library, a code object or a capture
    Inspect(crate::inspect::Inspect),
    /// Check ROCm, the GPUs, permissions, hooks and counters, and say how to mend what is lacking
    Doctor(crate::doctor::Doctor),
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
    /// Put man pages, and completions for bash, zsh and fish, under PREFIX/share
    InstallHelp(crate::help::InstallHelp),
    /// Print the path of libhiptracer.so, for LD_PRELOAD and HSA_TOOLS_LIB
    LibPath {
        /// Print that of the virtual GPU's library instead
        #[arg(long)]
        virtual_gpu: bool,
    },
}
