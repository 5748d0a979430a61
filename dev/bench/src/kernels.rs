//! How fast the virtual GPU runs kernels, against plain scalar C on one thread.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use crate::report::{Report, Target};
use crate::run::Bench;
use crate::stats::median;
use crate::workload::succeed;

pub const KERNELS: [&str; 5] = ["saxpy", "reduction", "product", "stencil", "mandelbrot"];
const DEVICES: [&str; 3] = ["gfx90a:lenient,threads=2", "gfx90a:lenient,threads=1", "gfx90a:threads=2"];

/// One run of all the kernels.
struct Round {
    /// For each kernel: its time over its C's, and the millions of wave instructions that it ran in a second.
    ratios: Vec<f64>,
    rates: Vec<f64>,
    /// The share of a core that the process took while it did nothing.
    idle: f64,
}

impl Round {
    fn run(bench: &Bench, program: &[OsString], device: &str) -> Result<Round> {
        let (printed, log): (String, String) = bench.on_device(program, &KERNELS, device)?;
        let figures = |name: &str| -> Result<[f64; 3]> {
            let line: Option<&str> = printed.lines().find_map(|line| line.strip_prefix(name));
            let numbers: Vec<f64> = line.into_iter().flat_map(str::split_whitespace).flat_map(str::parse).collect();
            numbers.try_into().ok().with_context(|| format!("no times came for {name}"))
        };
        let mut round = Round { ratios: Vec::new(), rates: Vec::new(), idle: figures("idle")?[2] };
        for name in KERNELS {
            let [repeats, scalar, kernel] = figures(name)?;
            let last: Option<&str> = log.lines().rfind(|line| line.ends_with(&format!(" name={name}")));
            let count =
                last.and_then(|line| line.split(' ').find_map(|it| it.strip_prefix("instructions=")?.parse().ok()));
            let count: f64 = count.with_context(|| format!("the device did not log {name}"))?;
            round.ratios.push(kernel / scalar);
            round.rates.push(count * repeats / kernel / 1e6);
        }
        Ok(round)
    }
}

fn geometric_mean(values: &[f64]) -> f64 {
    values.iter().product::<f64>().powf(1.0 / values.len() as f64)
}

pub fn build(bench: &Bench) -> Result<Vec<OsString>> {
    let [source, object]: [PathBuf; 2] = ["scalar.c", "scalar.o"].map(|name| bench.scratch.path().join(name));
    fs::write(&source, include_str!("../scalar.c"))?;
    let options = ["-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize", "-ffp-contract=off", "-fPIC", "-c"];
    succeed(Command::new("cc").args(options).arg(source).arg("-o").arg(&object))?;
    bench.build("kernels", include_str!("../kernels.hip"), &[object])
}

pub fn measure(bench: &Bench, rounds: u32, report: &mut Report) -> Result<()> {
    let program: Vec<OsString> = build(bench)?;
    let mut runs: [Vec<Round>; 3] = Default::default();
    for _ in 0..rounds {
        for (device, runs) in DEVICES.into_iter().zip(&mut runs) {
            runs.push(Round::run(bench, &program, device)?);
        }
    }
    let middle = |device: usize, figure: &dyn Fn(&Round) -> f64| median(runs[device].iter().map(figure));
    report.heading("Kernels on the virtual GPU: time over scalar C's, with two threads and no strict checks");
    for (index, name) in KERNELS.into_iter().enumerate() {
        let [two, one, strict] = [0, 1, 2].map(|device| middle(device, &|round| round.ratios[index]));
        let rate: f64 = middle(0, &|round| round.rates[index]);
        let detail: String = format!("{rate:.0} M wave instructions/s; one thread {one:.2}; strict {strict:.2}");
        report.figure(name, two, None, &detail);
    }
    let [two, one, strict] = [0, 1, 2].map(|device| middle(device, &|round| geometric_mean(&round.ratios)));
    report.figure("geometric mean", two, Some(Target::AtMost(3.0)), "");
    report.figure("geometric mean, one thread", one, None, "");
    report.figure("time with strict checks over without", strict / two, None, "");
    report.figure("M wave instructions a second", middle(0, &|round| geometric_mean(&round.rates)), None, "");
    report.figure("idle process, % of a core", 100.0 * middle(0, &|round| round.idle), None, "");
    Ok(())
}
