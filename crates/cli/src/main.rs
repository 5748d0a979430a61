//! The `hiptracer` command.

#![forbid(unsafe_code)]

mod args;
mod commands;
mod counters;
mod cut;
mod dataset;
mod diff;
mod doctor;
mod export;
mod gpu;
mod help;
mod inspect;
mod libraries;
mod links;
mod list;
mod outputs;
mod plain;
mod probing;
mod program;
mod record;
mod replay;
mod report;
mod rocprof;
mod rpt;
mod signals;
mod source;
mod timeline;
mod view;

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{CommandFactory, Parser};
use hiptracer_collect::say;

use commands::{Cli, Command};
use libraries::Library;

fn main() -> ExitCode {
    let cli: Cli = Cli::parse_from(links::arguments());
    let ended: Result<ExitCode> = match cli.command.unwrap_or(Command::Record(cli.record)) {
        Command::Record(args) => record::command(&args.variables(), args.library.as_deref(), &args.recording, None),
        Command::Trace(args) => record::command(&args.variables(), None, &args.recording, Some(&args.counters)),
        Command::Replay(args) => replay::command(&args),
        Command::List(args) => list::command(&args),
        Command::Extract(args) => replay::extract::command(&args),
        Command::Diff(args) => diff::command(&args),
        Command::Report(args) => report::command(&args),
        Command::Export(args) => export::command(&args),
        Command::View(args) => view::command(&args),
        Command::Timeline(args) => timeline::command(&args),
        Command::Rpt(args) => rpt::command(&args),
        Command::Rocprof { words } => rocprof::command(&words),
        Command::Counters(args) => counters::list::command(&args),
        Command::Inspect(args) => inspect::command(&args),
        Command::Doctor(args) => doctor::command(&args),
        Command::Recover { file } => recover(&file),
        Command::Run { gpu, program } => run(&gpu, &program),
        Command::InstallLinks(args) => links::install(&args),
        Command::InstallHelp(args) => help::install(&args, &Cli::command()),
        Command::LibPath { virtual_gpu } => lib_path(if virtual_gpu { Library::VirtualGpu } else { Library::Agent }),
    };
    ended.unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        if error.is::<hiptracer_model::settings::BadSetting>() { ExitCode::from(2) } else { ExitCode::FAILURE }
    })
}

fn run(gpu: &args::Gpu, program: &[std::ffi::OsString]) -> Result<ExitCode> {
    let mut command: std::process::Command = program::command(program)?;
    libraries::preload(&mut command, None, Some(&gpu.virtual_gpu.clone().unwrap_or_default()))?;
    Err(command.exec()).with_context(|| format!("cannot run {}", program[0].display()))
}

fn recover(file: &Path) -> Result<ExitCode> {
    if hiptracer_collect::recover(file)?.is_none() {
        if let Err(error) = hiptracer_store::Capture::open(file) {
            bail!("cannot recover {}: {error}", file.display());
        }
        say(format_args!("{} is complete, and no run has left anything to recover", file.display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn lib_path(library: Library) -> Result<ExitCode> {
    let path: PathBuf = library.path()?;
    std::io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}
