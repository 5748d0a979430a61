//! The memory and the speed of `export`, in every format, on a long made-up trace.
//!
//! A writer is given a capture and a reader makes one, so each figure includes the capture's own reader or writer.

mod inputs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use tempfile::TempDir;

use crate::report::{Report, Target};
use crate::run::{Bench, Peaks};

const RESIDENT_MB: Target = Target::Under(300.0);
/// The unit of the times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

/// Each case's name, its flags, what it writes, and those of its files that are read back.
const WRITERS: [(&str, &[&str], &str, &[&str]); 10] = [
    ("sqlite", &["-f", "sqlite"], "out.db", &[]),
    ("cut", &["-f", "sqlite", "--marker", "[1-9]$", "--from", "1ms"], "out.db", &[]),
    ("rocpd", &["-f", "rocpd"], "out.db", &["out.db"]),
    ("csv", &["-f", "csv"], "out", &[]),
    ("perfetto", &["-f", "perfetto"], "out.pftrace", &[]),
    ("chrome", &["-f", "chrome"], "out.json", &[]),
    ("ctf", &["-f", "ctf"], "out", &[]),
    ("rtg", &["-f", "rtg"], "out.txt", &["out.txt"]),
    ("hcc", &["-f", "hcc"], "out.txt", &["out.txt"]),
    ("rocprof", &["-f", "rocprof"], "out.csv", &["out.db", "out.json", "out.csv"]),
];

#[derive(clap::Args)]
pub struct Options {
    /// How many events the parts `formats` and `report` take; they need 500 bytes of disk for each
    #[arg(long, value_name = "N", default_value_t = 20_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    events: u64,
    /// Convert only to and from these formats [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = names())]
    formats: Vec<String>,
}

fn names() -> clap::builder::PossibleValuesParser {
    clap::builder::PossibleValuesParser::new(
        WRITERS.map(|writer| writer.0).into_iter().chain(inputs::ALL.map(|input| input.0)),
    )
}

/// The processor time of the children that have been waited for. Unlike the clock, it does not need a quiet machine.
fn children_seconds() -> Result<f64> {
    let stat: String = fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit_once(')').context("/proc/self/stat has no name")?.1.split_whitespace();
    Ok(fields.skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

/// Runs a command, and gives its peak resident megabytes and its processor's seconds.
pub fn watch(bench: &Bench, command: &mut Command) -> Result<(f64, f64)> {
    let before = children_seconds()?;
    let mut peaks = Peaks::default();
    let log = bench.scratch.path().join("messages");
    command.env("TMPDIR", bench.scratch.path()).stdin(Stdio::null()).stderr(fs::File::create(&log)?);
    let mut child: Child = command.spawn()?;
    while child.try_wait()?.is_none() {
        peaks.look(&Path::new("/proc").join(child.id().to_string()));
        std::thread::sleep(Duration::from_millis(10));
    }
    ensure!(child.wait()?.success(), "{command:?} failed:\n{}", fs::read_to_string(log)?);
    Ok((peaks.resident_bytes.context("its memory was not seen")? as f64 / 1e6, children_seconds()? - before))
}

/// Makes a capture of the made-up trace.
pub fn long_capture(bench: &Bench, options: &Options, capture: &Path) -> Result<()> {
    let folder = TempDir::new_in(&bench.scratch)?;
    let rounds: u64 = options.events / inputs::ROUND;
    inputs::csv(folder.path(), rounds)?;
    Converter { bench, rounds }.export(folder.path(), &["-f", "sqlite"], capture).map(drop)
}

struct Converter<'a> {
    bench: &'a Bench,
    rounds: u64,
}

impl Converter<'_> {
    fn export(&self, input: &Path, flags: &[&str], output: &Path) -> Result<(f64, f64)> {
        watch(
            self.bench,
            Command::new(&self.bench.hiptracer).arg("export").arg(input).args(flags).arg("-o").arg(output),
        )
    }

    /// Makes a capture of a file, and checks that no kernel was lost, since a reader that loses events looks fast.
    fn read(&self, name: &str, input: &Path, capture: &Path, report: &mut Report) -> Result<()> {
        let used: (f64, f64) = self.export(input, &["-f", "sqlite"], capture)?;
        let connection = Connection::open(capture)?;
        let count =
            |relation: &str| connection.query_row(&format!("SELECT count(*) FROM {relation}"), [], |row| row.get(0));
        let [calls, kernels, copies, markers]: [Result<u64, _>; 4] =
            ["Events", "Dispatches", "Copies", "Markers"].map(count);
        let kernels: u64 = kernels?;
        let expected: u64 = inputs::kernels(self.rounds);
        ensure!(kernels == expected, "{name} gave {kernels} dispatches, not {expected}");
        show(&format!("read {name}"), used, calls? + kernels + copies? + markers?, report);
        Ok(())
    }
}

fn show(name: &str, (megabytes, seconds): (f64, f64), events: u64, report: &mut Report) {
    let rate: f64 = events as f64 / seconds / 1e6;
    let detail: String = format!("{rate:.2} million events a processor second ({events} in {seconds:.1} s)");
    report.figure(&format!("{name}, resident MB"), megabytes, Some(RESIDENT_MB), &detail);
}

pub fn measure(bench: &Bench, options: &Options, report: &mut Report) -> Result<()> {
    let is_wanted = |name: &str| options.formats.is_empty() || options.formats.iter().any(|wanted| wanted == name);
    let converter = Converter { bench, rounds: options.events / inputs::ROUND };
    let kept = TempDir::new_in(&bench.scratch)?;
    let new_folder = || TempDir::new_in(&bench.scratch);
    let capture: PathBuf = kept.path().join("capture.db");
    report.heading(&format!("`export` of {} events", converter.rounds * inputs::ROUND));
    // The first input also gives the writers their capture.
    for (index, (name, make)) in
        inputs::ALL.into_iter().enumerate().filter(|(index, input)| *index == 0 || is_wanted(input.0))
    {
        let folder: TempDir = new_folder()?;
        make(folder.path(), converter.rounds)?;
        converter.read(
            name,
            folder.path(),
            &if index == 0 { capture.clone() } else { kept.path().join("read.db") },
            report,
        )?;
    }
    for (name, flags, output, readable) in WRITERS.into_iter().filter(|writer| is_wanted(writer.0)) {
        let folder: TempDir = new_folder()?;
        let used: (f64, f64) = converter.export(&capture, flags, &folder.path().join(output))?;
        show(&format!("write {name}"), used, converter.rounds * inputs::ROUND, report);
        for file in readable {
            let name: String = format!("{name} {}", file.trim_start_matches("out"));
            converter.read(&name, &folder.path().join(file), &kept.path().join("read.db"), report)?;
        }
    }
    Ok(())
}
