//! `doctor`. It never loads ROCm itself: each check that needs it runs the binary, as a user would.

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
use std::time::Duration;

use anyhow::{Context, Result};
use hiptracer_vgpu_config::Config;

use crate::Executable;
use crate::outputs::{DOCTOR_REPORT, Guard};
pub use findings::{Finding, Findings, Grade, OnFinding};
pub use part::Part;
use runner::Runner;

/// What to check.
#[derive(Clone)]
pub struct Options {
    /// Whether to run the built-in kernels through each tool too.
    pub self_test: bool,
    /// Where to write the findings, with what each step printed.
    pub output: Option<PathBuf>,
    /// Whether that may replace a file of another kind.
    pub force: bool,
    /// A step is stopped after this long.
    pub timeout: Duration,
    /// The virtual GPU to check, in place of the machine's GPUs.
    pub virtual_gpu: Option<Config>,
}

/// Runs the checks, and returns what their steps printed.
fn examine(hiptracer: &Executable, options: &Options, findings: &mut Findings) -> Result<String> {
    machine::describe(findings);
    let has_files: bool = findings.add("Libraries", machine::libraries()) & findings.add("Spool", machine::spool());
    let has_driver: bool = findings.add("Driver", machine::driver(options.virtual_gpu.as_ref()));
    let mut runner = Runner::new(hiptracer, options)?;
    let setup = has_files.then(|| runtime::examine(&mut runner, has_driver, findings)).flatten();
    match setup.filter(|_| options.self_test) {
        Some(setup) => self_test::run(&mut runner, &setup, findings),
        None if options.self_test => _ = findings.add("Self-test", Finding::failed("it cannot run", "fix the above")),
        None => {}
    }
    Ok(runner.log)
}

/// Checks this machine.
pub fn run<'a>(hiptracer: &Executable, options: &Options, on_finding: OnFinding<'a>) -> Result<Findings<'a>> {
    // A name that cannot be written is better found before the work than after it.
    let path: Option<&PathBuf> = options.output.as_ref();
    path.iter().try_for_each(|path| Guard::new(options.force).check(path, DOCTOR_REPORT))?;
    let unwritable = |path: &PathBuf| format!("cannot write {}; name another file with -o", path.display());
    let file: Option<File> = path.map(|it| File::create(it).with_context(|| unwritable(it))).transpose()?;

    let mut findings = Findings { all: Vec::new(), is_self_test: options.self_test, on_finding };
    let log: String = examine(hiptracer, options, &mut findings)?;
    if let Some((mut file, path)) = file.zip(path) {
        file.write_all(findings.report(&log).as_bytes()).with_context(|| unwritable(path))?;
    }
    Ok(findings)
}
