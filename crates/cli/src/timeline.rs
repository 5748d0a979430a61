//! `timeline`: rocm-timeline-generator.py.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use hiptracer_formats::rtg::timeline::Options;

use crate::args::Force;

const DEFAULT_OUTPUT: &str = "out.json";

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// rtg_tracer's text, strace's, captures, other tools' traces, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Draw an arrow from where each packet was enqueued to where it ran
    #[arg(short)]
    flows: bool,
    /// Draw the gaps in each GPU's work
    #[arg(short)]
    gaps: bool,
    /// Name each launch after its kernel
    #[arg(short)]
    kernel_names: bool,
    /// The JSON file [default: out.json]
    #[arg(short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Group the rows by process, not by domain
    #[arg(short = 'p')]
    by_process: bool,
    /// Print each line that is not understood
    #[arg(short)]
    verbose: bool,
    /// Print each kernel's workgroup sizes, from the smallest
    #[arg(short)]
    workgroups: bool,
}

pub fn command(args: &Args) -> Result<()> {
    let &Args { flows, gaps, kernel_names, by_process, verbose, workgroups, .. } = args;
    let output: &Path = args.output.as_deref().unwrap_or(Path::new(DEFAULT_OUTPUT));
    let mut log: BufWriter<Box<dyn Write>> =
        BufWriter::new(if output == Path::new("-") { Box::new(io::stderr()) } else { Box::new(io::stdout()) });
    let hint: &str = if args.output.is_none() { " (use -o to change name)" } else { "" };
    writeln!(log, "Writing chrome://tracing output to '{}'{hint}", output.display())?;
    let options = Options { flows, gaps, kernel_names, by_process, verbose, workgroups };
    hiptracer_core::rtg::timeline(&args.files, output, options, args.force.force, &mut log)
}
