//! `diff --data`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use hiptracer_replay::{self as replay, Differences, Tolerance};

use super::{open, show};
use crate::plain::Plain;

pub fn command(files: [&Path; 2], tolerance: Tolerance) -> Result<ExitCode> {
    let open = |file: &Path| open(file).with_context(|| format!("cannot compare the data of {}", file.display()));
    let Differences { pairs, sees_kernels, stop, first } =
        replay::diff([&open(files[0])?, &open(files[1])?], tolerance)?;
    if !sees_kernels {
        show(format_args!(
            "What kernels left in device memory shows only where it was copied back. Record both with --changes to see \
             it all."
        ));
    }
    match (&first, &stop) {
        (Some(first), _) => show(format_args!("DATA DIFFERS first {first}")),
        (None, Some(stop)) => {
            show(format_args!("DATA UNKNOWN after {pairs} equal copies and launches, since {}", Plain(stop)))
        }
        (None, None) => show(format_args!("DATA EQUAL in {pairs} copies and launches")),
    }
    Ok(if first.or(stop).is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
