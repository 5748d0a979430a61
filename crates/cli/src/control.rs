//! `control`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use hiptracer_collect::say;
use hiptracer_core::control::{self, Saved};

use crate::args::{Force, refuse};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Action {
    /// Begin to trace or record; a recording first stores the memory that its replay needs
    Start,
    /// Pause until the next start
    Stop,
    /// Write a complete capture of what has been stored so far, while the job goes on
    Save,
}

#[derive(Args)]
pub struct Control {
    /// The captures that running jobs are writing, as given to -o, or the folders that hold them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the jobs are to do
    #[arg(required = true)]
    action: Action,
    /// Where save writes: a capture, or a folder for several
    #[arg(short, long, value_name = "OUT", required_if_eq("action", "save"))]
    output: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
}

fn report(saved: Saved) {
    match saved {
        Saved::Running(outcome) => outcome.report(),
        Saved::Finished(path) => say(format_args!("{}: copied whole, since its run has ended", path.display())),
    }
}

pub fn command(args: &Control) -> Result<()> {
    match (args.action, &args.output) {
        (Action::Save, Some(output)) => control::save(&args.files, output, args.force.force, &report),
        (_, Some(_)) => refuse("-o goes with save; start and stop write no file"),
        (action, None) => control::switch(&args.files, action == Action::Start),
    }
}
