//! `export`: any traces into any format.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hiptracer_collect::say;
use hiptracer_formats::{Cut, Input, RelationWriter, Source, chrome, ctf, kineto, perfetto, rocprof, rtg};
use hiptracer_model::Numbers;
use hiptracer_model::timeline::Sink;
use hiptracer_store::Capture;

use crate::cut::CutArgs;
use crate::outputs::{self, Force, Outputs};
use crate::{dataset, source};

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
    force: Force,
    /// For CTF, whose events and files to write [default: rocprofv2]
    #[arg(long)]
    layout: Option<Layout>,
    /// For CSV and Parquet, write the traces and their sums only of these dispatches, such as 3,10-19,50-
    #[arg(long, value_name = "RANGE")]
    dispatch: Option<Numbers>,
    #[command(flatten)]
    cut: CutArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Perfetto's own format, for its UI and its trace processor
    Perfetto,
    /// Chrome's JSON trace events
    Chrome,
    /// PyTorch's JSON, for TraceLens and Holistic Trace Analysis; OUT is FILE.json[.gz], or a folder for several ranks
    Kineto,
    /// A folder in the Common Trace Format, for Trace Compass and babeltrace2
    Ctf,
    /// One capture that holds all the files
    Sqlite,
    /// The database of rocprofv3
    Rocpd,
    /// A folder with a file for each relation of a capture, and for its traces
    Csv,
    /// The same in Parquet; for captures with ranks, a dataset with a folder for each rank
    Parquet,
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

/// Has the traces written too, which only a capture by itself can give: a merge changes the ids of dispatches.
fn with_traces(writer: RelationWriter, args: &Export, source: &Source) -> Result<Box<dyn Sink>> {
    let inputs: Vec<&Input> = source.inputs().map(|(_, input)| input).collect();
    for input in inputs.iter().filter(|input| hiptracer_store::is_capture(input.head())) {
        let capture: Capture = Capture::open(input.path()).map_err(|error| input.error(error))?;
        if inputs.len() == 1 {
            return Ok(Box::new(writer.with_traces(capture, args.dispatch.clone())));
        } else if !capture.instrumented()?.is_empty() {
            say(format_args!("what probes found in {} is left out; export it by itself", input.name().display()));
        }
    }
    Ok(Box::new(writer))
}

fn writer(args: &Export, source: &Source) -> Result<Box<dyn Sink>> {
    let (format, layout, output): (Format, Option<Layout>, &Path) = (args.format, args.layout, &args.output);
    let layout: ctf::Layout =
        if let Some(Layout::Plugin) = layout { ctf::Layout::Plugin } else { ctf::Layout::Rocprofv2 };
    match format {
        Format::Perfetto => Ok(Box::new(perfetto::create(output)?)),
        Format::Chrome => Ok(Box::new(chrome::create(output)?)),
        Format::Kineto => Ok(Box::new(kineto::Writer::new(output, source::tell))),
        Format::Ctf => Ok(Box::new(ctf::Export::create(output, layout, source::tell)?)),
        Format::Sqlite => Ok(Box::new(hiptracer_formats::CaptureWriter::create(output)?)),
        Format::Rocpd => Ok(Box::new(hiptracer_formats::RocpdWriter::create(output, source::tell)?)),
        Format::Csv => with_traces(RelationWriter::create(output)?, args, source),
        Format::Parquet => with_traces(RelationWriter::create_parquet(output)?, args, source),
        Format::Rtg => Ok(Box::new(rtg::Export::create(output, rtg::Style::FULL, source::tell)?)),
        Format::Hcc => Ok(Box::new(rtg::Export::create(output, rtg::Style::HCC, source::tell)?)),
        Format::Rocprof => Ok(Box::new(crate::rocprof::exporter(output)?)),
    }
}

/// The files that the format writes.
fn outputs(&Export { format, ref output, force, .. }: &Export) -> Outputs {
    match format {
        Format::Perfetto => force.file(output, outputs::PERFETTO),
        Format::Chrome => force.file(output, outputs::CHROME),
        Format::Kineto if kineto::Writer::is_one_file(output) => force.file(output, outputs::KINETO),
        Format::Kineto => force.files(outputs::kineto_ranks(output)),
        // Its writer takes only a folder that holds nothing but a CTF trace, which no command reads.
        Format::Ctf => force.files(Vec::new()),
        Format::Sqlite => force.file(output, outputs::CAPTURE),
        Format::Rocpd => force.file(output, outputs::ROCPD),
        Format::Csv => force.files(outputs::relations(output, "csv", outputs::CSV)),
        Format::Parquet => force.files(outputs::relations(output, "parquet", outputs::PARQUET)),
        Format::Rtg | Format::Hcc => force.file(output, outputs::RTG),
        Format::Rocprof => {
            force.files(outputs::rocprof_results(&rocprof::base_of(output), &Default::default(), outputs::ROCPROF))
        }
    }
}

pub fn command(args: &Export) -> Result<ExitCode> {
    let cut: Cut = args.cut.cut();
    let has_traces: bool = matches!(args.format, Format::Csv | Format::Parquet);
    anyhow::ensure!(args.dispatch.is_none() || has_traces, "--dispatch needs --format csv or parquet");
    anyhow::ensure!(args.layout.is_none() || matches!(args.format, Format::Ctf), "--layout needs --format ctf");
    let source: Source = source::open(&args.files, Some(&outputs(args)))?;
    if matches!(args.format, Format::Parquet) && dataset::has_ranks(&source)? {
        dataset::write(source, &cut, args.dispatch.as_ref(), &args.output)?;
    } else {
        let source: Source = source.on_one_clock().cut(cut)?;
        let mut sink: Box<dyn Sink> = writer(args, &source)?;
        source::read(&source, &mut *sink)?;
        sink.finish()?;
    }
    Ok(ExitCode::SUCCESS)
}
