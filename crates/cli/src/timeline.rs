//! `timeline`: rocm-timeline-generator.py.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use hiptracer_formats::rtg::Traces;
use hiptracer_formats::rtg::timeline::{self, Options};

use crate::outputs::{CHROME, Force};
use crate::source;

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

/// Whether a file is this output as an earlier run left it, which a wildcard takes in.
fn is_older_output(file: &Path, output: &Path) -> bool {
    let mut start: [u8; timeline::START.len()] = [0; _];
    file.is_file()
        && fs::canonicalize(file).ok() == fs::canonicalize(output).ok()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == timeline::START.as_bytes()
}

pub fn command(args: &Args) -> Result<ExitCode> {
    let &Args { flows, gaps, kernel_names, by_process, verbose, workgroups, .. } = args;
    let output: &Path = args.output.as_deref().unwrap_or(Path::new(DEFAULT_OUTPUT));
    let mut log: BufWriter<Box<dyn Write>> =
        BufWriter::new(if output == Path::new("-") { Box::new(io::stderr()) } else { Box::new(io::stdout()) });
    let hint: &str = if args.output.is_none() { " (use -o to change name)" } else { "" };
    writeln!(log, "Writing chrome://tracing output to '{}'{hint}", output.display())?;

    let mut files: Vec<PathBuf> = Vec::new();
    for file in args.files.iter().filter(|file| !is_older_output(file, output)) {
        source::recover(file)?;
        match file.exists() || file == Path::new("-") || args.files.len() == 1 {
            true => files.push(file.clone()),
            false => writeln!(log, "Skipping '{}': not a file", file.display())?,
        }
    }
    log.flush()?;
    ensure!(!files.is_empty(), "no input is left; name a trace other than the output");
    let options: Options = Options { flows, gaps, kernel_names, by_process, verbose, workgroups };
    let traces: Traces = source::open_traces(&files, Some(&args.force.file(output, CHROME)))?;
    timeline::convert(&traces, options, output, &mut log, &source::tell)?;
    Ok(ExitCode::SUCCESS)
}
