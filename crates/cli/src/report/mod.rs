//! `report`: what some traces show. Each part of it is a field of [`Findings`], with a module that prints it.

mod advice;
pub mod counters;
pub mod failures;
mod html;
mod probed;
mod question;
mod ranks;
mod summary;
pub mod table;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use hiptracer_analysis as analysis;
use hiptracer_collect::say;
use hiptracer_formats::Cut;
use hiptracer_model::settings::DEFAULT_OUTPUT;
use hiptracer_model::{Numbers, Pid, Process, ProcessId};
use hiptracer_store::{Capture, Instrumented};
pub use question::Question;
use question::Reply;
use serde::Serialize;

use crate::cut::CutArgs;
use crate::outputs::{Force, Outputs, PAGE};
use crate::plain::Plain;

/// How many rows the tables of counters and probes have unless the user says.
const DETAILED_ROWS: usize = 20;

#[derive(Args)]
pub struct Report {
    /// Captures, other tools' traces, or folders of them; several are one run, such as the ranks of a job
    #[arg(default_value = DEFAULT_OUTPUT, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The most rows of each table, and pieces of advice [default: what fits a screen]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Write one page with charts and a timeline, which needs no network, in place of the text
    #[arg(long, value_name = "OUT")]
    html: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Give all advice that has this share of the GPUs' time at stake [default: 1% or 5%, by the rule]
    #[arg(long, value_name = "PERCENT", value_parser = crate::args::percent)]
    least: Option<f64>,
    /// How many compute units the GPUs have, for a trace that does not say
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=2048))]
    compute_units: Option<u32>,
    /// Their target, such as gfx942, likewise
    #[arg(long, value_name = "ARCH")]
    target: Option<hiptracer_codeobj::TargetId>,
    #[command(flatten)]
    cut: CutArgs,
    /// Keep only the dispatches with these ids, such as 3,10-19,50-
    #[arg(long, value_name = "RANGE")]
    dispatch: Option<Numbers>,
}

/// What the files show.
#[derive(Serialize)]
struct Findings {
    files: Vec<String>,
    #[serde(flatten)]
    run: analysis::run::Answers,
    instrumented: Vec<analysis::probed::Kernel>,
    counters: Vec<analysis::counters::Kernel>,
}

impl Report {
    fn findings(&self) -> Result<Findings> {
        let (dispatches, compute_units) = (self.dispatch.as_ref(), self.compute_units);
        let question: Question = Question {
            cut: &self.cut,
            dispatches,
            compute_units,
            target: self.target.as_ref(),
            least_share: self.least.map(|percent| percent / 100.0),
            wants_overview: self.html.is_some(),
        };
        let page: Option<Outputs> = self.html.as_deref().map(|path| self.force.file(path, PAGE));
        let Reply { answers: run, source, choice, has_counters } = question.ask(&self.files, page.as_ref())?;
        let mut instrumented: Vec<analysis::probed::Kernel> = Vec::new();
        let Cut { processes, ranks, .. } = self.cut.cut();
        let is_kept = |it: &Process| {
            (processes.is_empty() || processes.contains(&Pid(it.pid)))
                && ranks.as_ref().is_none_or(|ranks| it.rank.is_some_and(|rank| ranks.contains(rank.into())))
        };
        for (_, input) in source.inputs().filter(|(_, input)| hiptracer_store::is_capture(input.head())) {
            let kernels = Capture::open(input.path()).and_then(|capture| {
                let kept: Vec<ProcessId> =
                    capture.processes()?.iter().filter(|it| is_kept(it)).map(|it| it.id).collect();
                let is_chosen =
                    |it: &Instrumented| kept.contains(&it.process) && choice.has([&it.name, &it.mangled], it.dispatch);
                analysis::probed::kernels(&capture, is_chosen)
            });
            instrumented.extend(kernels.map_err(|error| input.error(error))?);
        }
        let counters = if has_counters { counters::read(&source, |it| choice.has_kernel(it))? } else { Vec::new() };
        let files: Vec<String> = source.inputs().map(|(_, input)| input.name().display().to_string()).collect();
        Ok(Findings { files, run, instrumented, counters })
    }

    fn write(&self, findings: &Findings, out: &mut dyn Write) -> io::Result<()> {
        if self.json {
            serde_json::to_writer(&mut *out, findings)?;
            return writeln!(out);
        }
        summary::write(findings, self.top, out)?;
        counters::write(&findings.counters, self.top.unwrap_or(DETAILED_ROWS), out)?;
        probed::write(&findings.instrumented, self.top.unwrap_or(DETAILED_ROWS), out)
    }
}

/// Prints something long. A reader that has seen enough is no error.
pub fn show(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out: BufWriter<io::Stdout> = BufWriter::new(io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}

pub fn command(args: &Report) -> Result<ExitCode> {
    let findings: Findings = args.findings()?;
    if let Some(path) = &args.html {
        html::write(&findings, path)?;
        failures::lines(&findings.run, failures::USUAL).iter().for_each(|line| say(format_args!("{}", Plain(line))));
    }
    if args.json || args.html.is_none() {
        show(|out| args.write(&findings, out))?;
    }
    Ok(ExitCode::SUCCESS)
}
