//! `export`: any traces into any format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hiptracer_model::timeline::Sink;

use crate::cut::CutArgs;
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
    #[command(flatten)]
    cut: CutArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// One capture that holds all the files
    Sqlite,
    /// The database of rocprofv3
    Rocpd,
    /// A folder with a file for each relation of a capture
    Csv,
}

fn writer(format: Format, output: &Path) -> Result<Box<dyn Sink>> {
    match format {
        Format::Sqlite => Ok(Box::new(hiptracer_formats::CaptureWriter::create(output)?)),
        Format::Rocpd => Ok(Box::new(hiptracer_formats::RocpdWriter::create(output, source::tell)?)),
        Format::Csv => Ok(Box::new(hiptracer_formats::CsvWriter::create(output)?)),
    }
}

pub fn command(args: &Export) -> Result<ExitCode> {
    let cut = args.cut.cut();
    let source = source::open(&args.files, Some(&args.output))?.on_one_clock().cut(cut)?;
    let mut sink: Box<dyn Sink> = writer(args.format, &args.output)?;
    source::read(&source, &mut *sink)?;
    sink.finish()?;
    Ok(ExitCode::SUCCESS)
}
