//! Writes results to stdout.

use std::fmt::Arguments;
use std::io::{self, BufWriter, ErrorKind, Write};

use anyhow::Result;

/// Writes a line at once. A reader that has gone away does not stop the work that the line is about.
pub fn show(line: Arguments) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    match (error.downcast_ref::<io::Error>(), error.downcast_ref()) {
        (Some(error), _) | (_, Some(hiptracer_formats::Error::Output(error))) => error.kind() == ErrorKind::BrokenPipe,
        _ => false,
    }
}

/// Writes something long through a buffer. It is no error if a reader such as `head` has seen enough.
pub fn buffered(write: &mut dyn FnMut(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| Ok(out.flush()?)) {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        written => written,
    }
}

/// Writes a value as one line of JSON.
pub fn json(value: &impl serde::Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}
