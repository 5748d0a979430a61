//! `export`: any traces into any format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hiptracer_formats::{Source, chrome, ctf, perfetto, rtg};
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
    /// For CTF, whose events and files to write [default: rocprofv2]
    #[arg(long)]
    layout: Option<Layout>,
    #[command(flatten)]
    cut: CutArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Perfetto's own format, for its UI and its trace processor
    Perfetto,
    /// Chrome's JSON trace events
    Chrome,
    /// A folder in the Common Trace Format, for Trace Compass and babeltrace2
    Ctf,
    /// One capture that holds all the files
    Sqlite,
    /// The database of rocprofv3
    Rocpd,
    /// A folder with a file for each relation of a capture
    Csv,
    /// rtg_tracer's lines
    Rtg,
    /// The `profile:` lines of HCC_PROFILE=2, for rpt
    Hcc,
    /// rocprof's results.json, results.db, results.csv and statistics; OUT is BASE.csv or a folder
    Rocprof,
}

#[derive(Clone, Copy, ValueEnum)]
enum Layout {
    /// Those of rocprofv2, which Trace Compass analyses
    #[value(alias = "c", alias = "C")]
    Rocprofv2,
    /// Those of the CTF plugin for rocprof v1, with no markers
    #[value(alias = "a", alias = "A")]
    Plugin,
}

fn writer(format: Format, layout: Option<Layout>, output: &Path, source: &Source) -> Result<Box<dyn Sink>> {
    anyhow::ensure!(layout.is_none() || matches!(format, Format::Ctf), "--layout needs --format ctf");
    let layout: ctf::Layout =
        if let Some(Layout::Plugin) = layout { ctf::Layout::Plugin } else { ctf::Layout::Rocprofv2 };
    match format {
        Format::Perfetto => Ok(Box::new(perfetto::create(output)?)),
        Format::Chrome => Ok(Box::new(chrome::create(output)?)),
        Format::Ctf => Ok(Box::new(ctf::Export::create(output, layout, source::tell)?)),
        Format::Sqlite => Ok(Box::new(hiptracer_formats::CaptureWriter::create(output)?)),
        Format::Rocpd => Ok(Box::new(hiptracer_formats::RocpdWriter::create(output, source::tell)?)),
        Format::Csv => Ok(Box::new(hiptracer_formats::CsvWriter::create(output)?)),
        Format::Rtg => Ok(Box::new(rtg::Export::create(output, rtg::Style::FULL, source::tell)?)),
        Format::Hcc => Ok(Box::new(rtg::Export::create(output, rtg::Style::HCC, source::tell)?)),
        Format::Rocprof => Ok(Box::new(crate::rocprof::exporter(output, source)?)),
    }
}

pub fn command(args: &Export) -> Result<ExitCode> {
    let cut = args.cut.cut();
    let source = source::open(&args.files, Some(&args.output))?.on_one_clock().cut(cut)?;
    let mut sink: Box<dyn Sink> = writer(args.format, args.layout, &args.output, &source)?;
    source::read(&source, &mut *sink)?;
    sink.finish()?;
    Ok(ExitCode::SUCCESS)
}
