//! `timeline` and `rpt`, which stand in for rtg_tracer's rocm-timeline-generator.py and for the hcc runtime's rpt.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hiptracer_formats::rtg::timeline::{self, Options};
use hiptracer_formats::rtg::{Traces, rpt};

use crate::outputs::{CHROME, Outputs};
use crate::source;

/// Writes rpt's summary of the kernels, copies and gaps of a trace to `out`.
pub fn rpt(file: &Path, options: &rpt::Options, force: bool, out: &mut dyn Write) -> Result<()> {
    let json: Option<Outputs> = options.gui_trace.as_deref().map(|path| Outputs::file(path, CHROME, force));
    let traces: Traces = source::open_traces(&[file.into()], json.as_ref())?;
    Ok(rpt::report(&traces, options, out, &source::tell)?)
}

/// Whether a file is this output as an earlier run left it, which a wildcard takes in.
fn is_older_output(file: &Path, output: &Path) -> bool {
    let mut start: [u8; timeline::START.len()] = [0; _];
    file.is_file()
        && fs::canonicalize(file).ok() == fs::canonicalize(output).ok()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == timeline::START.as_bytes()
}

/// Converts traces to Chrome's JSON. `log` gets the lines that rocm-timeline-generator.py prints.
pub fn timeline(given: &[PathBuf], output: &Path, options: Options, force: bool, log: &mut dyn Write) -> Result<()> {
    let mut files: Vec<PathBuf> = Vec::new();
    for file in given.iter().filter(|file| !is_older_output(file, output)) {
        source::recover(file)?;
        match file.exists() || file == Path::new("-") || given.len() == 1 {
            true => files.push(file.clone()),
            false => writeln!(log, "Skipping '{}': not a file", file.display())?,
        }
    }
    log.flush()?;
    ensure!(!files.is_empty(), "no input is left; name a trace other than the output");
    let traces: Traces = source::open_traces(&files, Some(&Outputs::file(output, CHROME, force)))?;
    Ok(timeline::convert(&traces, options, output, log, &source::tell)?)
}
