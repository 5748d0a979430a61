//! The memory and the speed of `report` on a PyTorch trace of 2 GB, against Python's parser on a smaller one.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::formats::inputs::create;
use crate::report::{Report, Target};
use crate::run::Bench;
use crate::stats::medians;
use crate::workload::succeed;

const LARGE_BYTES: u64 = 2_000_000_000;
/// Python takes several times a file's size in memory.
const SMALL_BYTES: u64 = 100_000_000;
const STEP_NS: u64 = 40_000;
const FIRST_NS: u64 = 2_204_338_329_788_649;
const KERNEL_NS: u64 = 3_086;
const KERNEL_NAMES: u64 = 200;

/// Prints the processor's seconds for the quicker of two parses. The garbage collector, which would slow them, is off.
const PARSE: &str = "import gc, json, sys, time
def parse() -> float:
    began = time.process_time()
    trace = json.load(open(sys.argv[1]))
    return time.process_time() - began
gc.disable()
print(min(parse(), parse()))";

fn microseconds(ns: u64) -> String {
    format!("{}.{:03}", ns / 1000, ns % 1000)
}

/// Writes a slice in the layout of PyTorch 2.
fn slice(out: &mut impl Write, category: &str, name: &str, start: u64, ns: u64, args: &str) -> io::Result<()> {
    let (pid, tid): (u32, u32) = if category == "kernel" { (2, 0) } else { (6240, 6240) };
    let [ts, dur]: [String; 2] = [start, ns].map(microseconds);
    write!(
        out,
        "  {{\n    \"ph\": \"X\", \"cat\": \"{category}\", \"name\": \"{name}\", \"pid\": {pid}, \"tid\": {tid},\n    \
         \"ts\": {ts}, \"dur\": {dur},\n    \"args\": {{\n      {args}\n    }}\n  }},\n"
    )
}

fn flow(out: &mut impl Write, phase: &str, id: u64, time: u64) -> io::Result<()> {
    let ts: String = microseconds(time);
    write!(
        out,
        "  {{\n    \"ph\": \"{phase}\", \"id\": {id}, \"pid\": 6240, \"tid\": 6240, \"ts\": {ts},\n    \
         \"cat\": \"ac2g\", \"name\": \"ac2g\"\n  }},\n"
    )
}

/// Writes a trace of at least this size, and gives its number of kernels. Each has a launch, two arrows, three
/// operators with shapes, and four Python frames.
fn write_trace(path: &Path, bytes: u64) -> io::Result<u64> {
    const SHAPES: &str = r#""Concrete Inputs": ["", "", "1"], "Input type": ["c10::BFloat16", "c10::BFloat16", "Scalar"], "Input Strides": [[512, 1], [1, 512], []], "Input Dims": [[141, 512], [512, 2048], []]"#;
    let mut out = create(path)?;
    writeln!(out, r#"{{"schemaVersion": 1, "deviceProperties": [], "traceEvents": ["#)?;
    let mut step: u64 = 0;
    while !step.is_multiple_of(1000) || out.stream_position()? < bytes {
        step += 1;
        let start: u64 = FIRST_NS + step * STEP_NS;
        for depth in 0..4 {
            let id: u64 = step * 4 + depth;
            let name: String = format!("torch/nn/modules/module.py({}): _call_impl", 1700 + id % 97);
            let args: String = format!(r#""Python parent id": {}, "Python id": {id}, "Ev Idx": {id}"#, id - 1);
            slice(&mut out, "python_function", &name, start + depth * 101, 30_000 - depth * 303, &args)?;
        }
        for (depth, name) in (0..).zip(["aten::linear", "aten::matmul", "aten::addmm"]) {
            let args: String = format!(r#""External id": {}, "Record function id": 0, {SHAPES}"#, step * 3 + depth);
            slice(&mut out, "cpu_op", name, start + 1000 + depth * 101, 20_000 - depth * 303, &args)?;
        }
        let name: String = format!(
            "void at::native::vectorized_elementwise_kernel<{}, at::native::CUDAFunctor_add<c10::BFloat16>, \
             std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)",
            step % KERNEL_NAMES
        );
        let shared: String = format!(
            r#""External id": {}, "correlation": {step}, "grid": [141, 1, 1], "block": [512, 1, 1]"#,
            step * 3 + 2
        );
        let args: String = format!(r#"{shared}, "kernel": "{name}""#);
        slice(&mut out, "cuda_runtime", "hipLaunchKernel", start + 5000, 6154, &args)?;
        flow(&mut out, "s", step, start + 5000)?;
        let args: String = format!(r#"{shared}, "device": 2, "stream": 0, "kind": "Dispatch Kernel""#);
        slice(&mut out, "kernel", &name, start + 15_000, KERNEL_NS, &args)?;
        flow(&mut out, "f", step, start + 15_000)?;
    }
    // As in PyTorch up to 2.4, the base time comes last, which costs the reader a second pass.
    writeln!(
        out,
        r#"{{"name": "Record Window End", "ph": "i", "ts": 0}}], "baseTimeNanoseconds": 1751410836000000000}}"#
    )?;
    out.flush().map(|()| step)
}

pub fn measure(bench: &Bench, rounds: u32, report: &mut Report) -> Result<()> {
    let folder = TempDir::new_in(&bench.scratch)?;
    let [large, small]: [PathBuf; 2] = ["large.json", "small.json"].map(|name| folder.path().join(name));
    let kernels: u64 = write_trace(&large, LARGE_BYTES)?;
    write_trace(&small, SMALL_BYTES)?;
    let megabytes = |path: &Path| path.metadata().map(|file| file.len() as f64 / 1e6);
    let mut resident: f64 = 0.0;
    let mut detail = String::new();
    let [ratio] = medians(rounds, || {
        let python_seconds: f64 = succeed(Command::new("python3").args(["-c", PARSE]).arg(&small))?.trim().parse()?;
        let (answers, usage) = bench.report(&large)?;
        let rows = answers["kernels"].as_array().into_iter().flatten();
        let ns: u64 = rows.filter_map(|row| row["total_ns"].as_u64()).sum();
        ensure!(ns == kernels * KERNEL_NS, "the report has {ns} ns of kernels, not {}", kernels * KERNEL_NS);
        let [ours, python]: [f64; 2] = [megabytes(&large)? / usage.cpu_seconds, megabytes(&small)? / python_seconds];
        resident = resident.max(usage.resident_mb()?);
        detail = format!("in the last round, {ours:.0} against {python:.0} MB for each second of a processor");
        Ok([ours / python])
    })?;

    report.heading(&format!("`report` on a PyTorch trace of {:.0} MB, with {kernels} kernels", megabytes(&large)?));
    report.figure("bytes a second, in those of json.load", ratio, Some(Target::AtLeast(1.0)), &detail);
    report.figure("resident MB", resident, Some(Target::Under(500.0)), "");
    Ok(())
}
