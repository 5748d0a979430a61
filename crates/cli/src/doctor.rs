//! `doctor`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use hiptracer_collect::say;
use hiptracer_core::Executable;
use hiptracer_core::doctor::{self, Finding, Findings, Grade, Options, Part};
use hiptracer_model::settings::parse_duration;

use crate::args::{Force, Gpu};
use crate::print::show;

const REPORT: &str = "hiptracer-doctor.txt";

#[derive(Args)]
pub struct Doctor {
    /// Also run built-in kernels through trace, record, replay, memtrace and counters on GPU 0, and write a report
    #[arg(long)]
    self_test: bool,
    /// The report, to attach to a bug [default with --self-test: hiptracer-doctor.txt]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// Give up on a step that runs this long
    #[arg(long, value_name = "TIME", default_value = "2min", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    gpu: Gpu,
    /// Be the program that the checks run
    #[arg(long, hide = true)]
    part: Option<Part>,
}

pub fn command(args: Doctor) -> Result<ExitCode> {
    if let Some(part) = args.part {
        return part.run().map(ExitCode::from);
    }
    let options = Options {
        self_test: args.self_test,
        output: args.output.or_else(|| args.self_test.then(|| REPORT.into())),
        force: args.force.force,
        timeout: args.timeout,
        virtual_gpu: args.gpu.virtual_gpu,
    };
    let on_finding = |subject: &str, finding: &Finding| show(format_args!("{}", finding.row(subject)));
    let findings: Findings = doctor::run(&Executable::Current, &options, &on_finding)?;
    show(format_args!("{findings}"));
    if let Some(path) = options.output {
        say(format_args!("the report is {}", path.display()));
    }
    Ok(crate::status(findings.subjects(Grade::Failed).is_empty()))
}
