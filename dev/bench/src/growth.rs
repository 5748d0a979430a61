//! Whether the cost of recording, replaying and comparing follows the work that a program does.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::report::{Report, Target};
use crate::run::{Bench, CAPTURE, Ran};
use crate::stats::medians;
use crate::workload;

const GROWTH: Target = Target::AtMost(12.0);
const UNREACHED_RATIO: Target = Target::AtMost(2.0);
const UNTOUCHED_MB: Target = Target::Under(100.0);

/// Each case of `growth.hip`, and the smaller of its two sizes.
const CASES: [(&str, u64); 18] = [
    ("launches", 3000),
    ("allocations", 5000),
    ("churn", 200),
    ("pins", 300),
    ("pin-churn", 200),
    ("pinned-mib", 25),
    ("managed-mib", 5),
    ("device-mib", 100),
    ("uploads", 100),
    ("streams", 30),
    ("events", 1000),
    ("threads", 10),
    ("short-threads", 300),
    ("processes", 1),
    ("graph-nodes", 300),
    ("kernels", 300),
    ("modules", 30),
    ("reloads", 30),
];

struct Growth<'a> {
    bench: &'a Bench,
    program: Vec<OsString>,
}

impl Growth<'_> {
    /// A bundle of this many kernels.
    fn module(&self, kernels: u64) -> Result<PathBuf> {
        let [source, bundle] =
            ["hip", "co"].map(|end| self.bench.scratch.path().join(format!("kernels-{kernels}.{end}")));
        let kernel =
            |index: u64| format!("extern \"C\" __global__ void k{index}(int *values) {{ *values = {index}; }}\n");
        if !bundle.exists() {
            let definitions: String = (0..kernels).map(kernel).collect();
            fs::write(&source, format!("#include <hip/hip_runtime.h>\n{definitions}"))?;
            let mut hipcc = Command::new("hipcc");
            workload::succeed(hipcc.args(["--genco", "--offload-arch=gfx90a"]).arg(source).arg("-o").arg(&bundle))?;
        }
        Ok(bundle)
    }

    fn run(&self, command: &[&str], case: &str, size: u64) -> Result<Ran> {
        let module: PathBuf = self.module(if case == "kernels" { size } else { 1 })?;
        let arguments: [OsString; 3] = [case.into(), size.to_string().into(), module.into()];
        self.bench.under(command, "gfx90a", &self.program, &arguments)
    }

    fn record(&self, case: &str, size: u64) -> Result<Ran> {
        self.run(&["record", "-o", CAPTURE], case, size)
    }

    /// The seconds of CPU time that `record`, `replay` and `diff --data` take.
    fn times(&self, case: &str, size: u64) -> Result<[f64; 3]> {
        let recorded: Ran = self.record(case, size)?;
        let capture: PathBuf = recorded.folder.path().join(CAPTURE);
        let replayed: Ran = self.bench.hiptracer(|it| it.args(["replay", "--virtual-gpu=gfx90a"]).arg(&capture))?;
        let compared: Ran = self.bench.hiptracer(|it| it.args(["diff", "--data"]).args([&capture; 2]))?;
        // It is too quick for hundredths of a second, and has only one thread, whose time is known more finely.
        let comparing: Duration = compared.usage.busy.context("the time of diff was not seen")?;
        Ok([recorded.usage.cpu_seconds, replayed.usage.cpu_seconds, comparing.as_secs_f64()])
    }

    /// The CPU time of a recording over that of the untraced run, and the megabytes that it adds.
    fn overhead(&self, case: &str, size: u64) -> Result<[f64; 2]> {
        let untraced: Ran = self.run(&["run"], case, size)?;
        let recorded: Ran = self.record(case, size)?;
        Ok([recorded.usage.cpu_seconds / untraced.usage.cpu_seconds, recorded.added_mb(&untraced)?])
    }
}

pub fn measure(bench: &Bench, rounds: u32, report: &mut Report) -> Result<()> {
    let growth = Growth { bench, program: bench.build("growth", include_str!("../growth.hip"), &[])? };

    report.heading("Recording what a program holds and does not use, on the virtual gfx90a, in CPU time");
    let [ratio, _] = medians(rounds, || growth.overhead("pinned-mib", 256))?;
    report.figure("256 MiB pinned, over untraced", ratio, Some(UNREACHED_RATIO), "1,000 launches");
    let [ratio, added] = medians(rounds, || growth.overhead("device-mib", 1024))?;
    report.figure("1 GiB on the device, added MB", added, Some(UNTOUCHED_MB), &format!("{ratio:.2} times the time"));
    let [ratio, _] = medians(rounds, || growth.overhead("allocations", 100_000))?;
    report.figure("100,000 allocations, over untraced", ratio, None, "");

    report.heading("CPU time at ten times the size, over that at the size given");
    for (case, size) in CASES {
        let small: [f64; 3] = medians(rounds, || growth.times(case, size))?;
        let large: [f64; 3] = medians(rounds, || growth.times(case, 10 * size))?;
        for ((command, small), large) in ["record", "replay", "diff"].into_iter().zip(small).zip(large) {
            let detail: String = format!("{small:.3} s and {large:.3} s");
            report.figure(&format!("{command} {case} {size}"), large / small, Some(GROWTH), &detail);
        }
    }
    Ok(())
}
