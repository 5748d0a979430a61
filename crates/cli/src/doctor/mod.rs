//! `doctor`. It never loads ROCm itself: each check that needs it runs this binary again, as a user would.

mod checks;
mod findings;
mod machine;
mod part;
mod runner;
mod runtime;
mod self_test;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use hiptracer_collect::say;
use hiptracer_model::settings::parse_duration;

use crate::args::Gpu;
use findings::{Finding, Findings};
use runner::Runner;

const REPORT: &str = "hiptracer-doctor.txt";

#[derive(Args)]
pub struct Doctor {
    /// Also run built-in kernels through trace, record, replay, memtrace and counters on GPU 0, and write a report
    #[arg(long)]
    self_test: bool,
    /// The report, to attach to a bug [default with --self-test: hiptracer-doctor.txt]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    force: crate::outputs::Force,
    /// Give up on a step that runs this long
    #[arg(long, value_name = "TIME", default_value = "2min", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    gpu: Gpu,
    /// Be the program that the checks run
    #[arg(long, hide = true)]
    part: Option<part::Part>,
}

fn examine(args: &Doctor, findings: &mut Findings) -> Result<String> {
    let virtual_gpu = args.gpu.virtual_gpu.as_ref();
    machine::describe(findings);
    let has_files: bool = findings.add("Libraries", machine::libraries()) & findings.add("Spool", machine::spool());
    let has_driver: bool = findings.add("Driver", machine::driver(virtual_gpu));
    let mut runner: Runner = Runner::new(virtual_gpu, args.timeout)?;
    let setup = has_files.then(|| runtime::examine(&mut runner, has_driver, findings)).flatten();
    match setup.filter(|_| args.self_test) {
        Some(setup) => self_test::run(&mut runner, &setup, findings),
        None if args.self_test => _ = findings.add("Self-test", Finding::failed("it cannot run", "mend the above")),
        None => {}
    }
    Ok(runner.into_log())
}

pub fn command(args: &Doctor) -> Result<ExitCode> {
    if let Some(part) = args.part {
        return part.play();
    }
    // A name that cannot be written is better found before the work than after it.
    let path: Option<PathBuf> = args.output.clone().or_else(|| args.self_test.then(|| REPORT.into()));
    path.iter().try_for_each(|path| args.force.guard().check(path, crate::outputs::DOCTOR_REPORT))?;
    let unwritable = |path: &PathBuf| format!("cannot write {}; name another file with -o", path.display());
    let file: Option<File> = path.as_ref().map(|it| File::create(it).with_context(|| unwritable(it))).transpose()?;

    let mut findings: Findings = Findings::default();
    let log: String = examine(args, &mut findings)?;
    let passed: bool = findings.conclude(if args.self_test { "SELF-TEST" } else { "CHECKS" });
    if let Some((mut file, path)) = file.zip(path) {
        file.write_all(findings.report(&log).as_bytes()).with_context(|| unwritable(&path))?;
        say(format_args!("the report is {}", path.display()));
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
