//! `export`: any traces into any format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hiptracer_model::timeline::Sink;

use crate::source;

#[derive(Args)]
pub struct Export {
    /// Captures, other tools' traces, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What to write
    #[arg(short, long)]
    format: Format,
    /// The file or folder to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One capture that holds all the files
    Sqlite,
}

fn writer(format: Format, output: &Path) -> Result<Box<dyn Sink>> {
    match format {
        Format::Sqlite => Ok(Box::new(hiptracer_formats::CaptureWriter::create(output)?)),
    }
}

pub fn command(args: &Export) -> Result<ExitCode> {
    let source = source::open(&args.files, Some(&args.output))?;
    let mut sink: Box<dyn Sink> = writer(args.format, &args.output)?;
    source::read(&source, &mut *sink)?;
    sink.finish()?;
    Ok(ExitCode::SUCCESS)
}
