//! `timeline` and `rpt` beside the Python scripts that they replace, and their memory on a long trace.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::formats::inputs::{self, KERNELS};
use crate::report::{Report, Target};
use crate::run::Bench;
use crate::stats::median;
use crate::usage::Usage;

const SHORT: u64 = 1_000_000;
const LONG: u64 = 20_000_000;
const TIMES_AS_FAST: Target = Target::AtLeast(20.0);
const RESIDENT_MB: Target = Target::Under(300.0);

/// The commands of the original scripts.
#[derive(clap::Args)]
pub struct Originals {
    /// Compare `timeline` with this command, such as "python3 /some/rocm-timeline-generator.py"
    #[arg(long, value_name = "COMMAND")]
    original_timeline: Option<String>,
    /// Compare `rpt` with this command, such as "python2 /some/rpt"
    #[arg(long, value_name = "COMMAND")]
    original_rpt: Option<String>,
}

/// Writes a trace in which every tenth piece of work is a copy, and kernels' names have 20 to 250 bytes. Without `hcc`,
/// each piece comes with three HIP calls.
fn generate(path: &Path, lines: u64, hcc: bool) -> io::Result<()> {
    const HOST: &str = "pid:4905 tid:140302773952640";
    const GPU: &str = "HSA: pid:4905 tid:140302773000960";
    let names: Vec<String> = (0..KERNELS).map(inputs::name).collect();
    let mut out = inputs::create(path)?;
    let mut now = 1_811_961_275_577_532u64;
    for n in 0..if hcc { lines } else { lines / 4 } {
        let noise: u64 = n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20;
        let name = &names[(noise % KERNELS) as usize];
        let queue = n % 3;
        let ns = 2000 + noise % 50_021;
        let start = now + 9000;
        let stop = now + 9000 + ns;
        let signal = 139_000_000_000_000 + n % 4096 * 128;
        if hcc {
            let (kind, name): (&str, &str) = if n % 10 == 0 { ("copy", "HostToDevice") } else { ("kernel", name) };
            write!(
                out,
                "profile: {kind:>7};\t{name:>40};\t{:4}.{} us;\t{start};\t{stop};\t#0.{queue}.{n};",
                ns / 1000,
                ns / 100 % 10
            )?;
            writeln!(out, "{}", if n % 10 == 0 { "\t4194304 bytes;\t4 MB;\t5.2433 GB/s;" } else { "" })?;
        } else {
            writeln!(out, "HIP: {HOST} hipGetDevice ret=0 @{now} +{}", 100 + noise % 311)?;
            let call = now + 500;
            let place = format_args!("agent:94179622800240 signal:{signal}");
            if n % 10 == 0 {
                writeln!(out, "HIP: {HOST} hipMemcpyAsync ret=0 @{call} +{}", 4000 + noise % 2003)?;
                writeln!(out, "{GPU} copy {place} start:{start} stop:{stop} dep1:0 dep2:0 dep3:0 dep4:0 dep5:0")?;
            } else {
                writeln!(out, "HIP: {HOST} hipLaunchKernel [{name}] ret=0 @{call} +{}", 4000 + noise % 2003)?;
                writeln!(out, "{GPU} dispatch queue:{queue} {place} name:'{name}' start:{start} stop:{stop} id:{n}")?;
            }
            writeln!(out, "HIP: {HOST} hipGetLastError ret=0 @{} +{}", now + 7000, 100 + noise % 211)?;
        }
        now = stop + (noise >> 8) % (1 << (n % 18));
    }
    out.flush()
}

/// A command that reads the folder's trace.
fn command(folder: &Path, words: &[&str]) -> Result<Command> {
    let mut command = Command::new(words.first().context("a command is empty")?);
    command.args(&words[1..]).arg("trace").current_dir(folder);
    command.stdin(Stdio::null()).stdout(File::create(folder.join("stdout"))?);
    Ok(command)
}

/// How long a command takes, and all that it writes.
fn time(folder: &Path, words: &[&str]) -> Result<(f64, Vec<Vec<u8>>)> {
    let began = Instant::now();
    let status = command(folder, words)?.status().with_context(|| format!("cannot run {}", words[0]))?;
    ensure!(status.success(), "{words:?} failed");
    let seconds: f64 = began.elapsed().as_secs_f64();
    let take = |path: PathBuf| fs::read(&path).inspect(|_| _ = fs::remove_file(&path)).ok();
    Ok((seconds, ["stdout", "out.json"].into_iter().filter_map(|name| take(folder.join(name))).collect()))
}

/// The order of rpt's tables depends on the version of Python, so only their lines are compared.
fn lines(bytes: &[u8]) -> BTreeSet<String> {
    String::from_utf8_lossy(bytes).lines().map(String::from).collect()
}

/// The original ends its events with an empty one.
fn is_same_json(ours: Option<&Vec<u8>>, theirs: Option<&Vec<u8>>) -> bool {
    ours.map(|json| json.strip_suffix(b"\n]\n}\n")) == theirs.map(|json| json.strip_suffix(b",\n{}\n]\n}\n"))
}

/// Each takes its turn in each round, and must write the same bytes.
pub fn speed(bench: &Bench, originals: &Originals, rounds: u32, report: &mut Report) -> Result<()> {
    let folder = TempDir::new_in(&bench.scratch)?;
    let hiptracer: &str = &bench.hiptracer.to_string_lossy();
    report.heading("A million lines of rtg_tracer's text");
    for (command, original) in [("timeline", &originals.original_timeline), ("rpt", &originals.original_rpt)] {
        generate(&folder.path().join("trace"), SHORT, command == "rpt")?;
        let (mut ours, mut theirs): (Vec<f64>, Vec<f64>) = Default::default();
        for _ in 0..rounds {
            let (seconds, written) = time(folder.path(), &[hiptracer, command])?;
            ours.push(seconds);
            if let Some(original) = original {
                let (seconds, expected) = time(folder.path(), &original.split_whitespace().collect::<Vec<&str>>())?;
                let same = is_same_json(written.get(1), expected.get(1)) && lines(&written[0]) == lines(&expected[0]);
                ensure!(same, "{original} wrote something else");
                theirs.push(seconds);
            }
        }
        let ours: f64 = median(ours);
        report.figure(&format!("{command}: seconds"), ours, None, "");
        if original.is_some() {
            let theirs: f64 = median(theirs);
            let detail: String = format!("{theirs:.2} s against {ours:.3} s, with the same output");
            report.figure(&format!("{command}: times as fast as Python"), theirs / ours, Some(TIMES_AS_FAST), &detail);
        }
    }
    Ok(())
}

pub fn memory(bench: &Bench, report: &mut Report) -> Result<()> {
    let folder = TempDir::new_in(&bench.scratch)?;
    let hiptracer: &str = &bench.hiptracer.to_string_lossy();
    report.heading(&format!("{} million lines of rtg_tracer's text", LONG / 1_000_000));
    for words in [&[hiptracer, "timeline", "-g", "-o", "/dev/null"][..], &[hiptracer, "rpt"]] {
        generate(&folder.path().join("trace"), LONG, words[1] == "rpt")?;
        let usage = Usage::of(&mut command(folder.path(), words)?, Duration::from_millis(5))?;
        ensure!(usage.status.success(), "{words:?} failed");
        let detail: String = format!("{:.1} s", usage.seconds);
        report.figure(&format!("{}: resident MB", words[1]), usage.resident_mb()?, Some(RESIDENT_MB), &detail);
    }
    Ok(())
}
