//! Builds workload.hip, tells it what to do and reads its results.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};

/// What the workload does again and again.
#[derive(Clone, Copy, PartialEq)]
pub struct Operation {
    /// The workload's name for it.
    name: &'static str,
    /// The function that each operation of the first thread calls once.
    function: &'static str,
    /// The kernel that each operation dispatches once.
    pub kernel: Option<&'static str>,
}

impl Operation {
    pub const CALLS: Self = Self { name: "calls", function: "hipGetDevice", kernel: None };
    pub const LAUNCHES: Self = Self { name: "launches", function: "hipLaunchKernel", kernel: Some("bench_kernel") };
    /// Calls with two arguments that vary.
    pub const LOOKUPS: Self = Self { name: "lookups", function: "hipHostGetDevicePointer", kernel: None };
}

/// One run's work.
#[derive(Clone, Copy)]
pub struct Job {
    pub operation: Operation,
    pub threads: u64,
    pub bursts: u64,
    /// Each thread's operations in a burst.
    pub count: u64,
    /// The rest before each burst, in which a tracer can catch up.
    pub pause_ms: u64,
}

impl Job {
    pub fn unbroken(operation: Operation, count: u64) -> Job {
        Job { operation, threads: 1, bursts: 1, count, pause_ms: 0 }
    }

    /// The function that each thread calls.
    pub fn functions(&self) -> impl Iterator<Item = &'static str> {
        [self.operation.function, "hipDriverGetVersion"].into_iter().take(self.threads as usize)
    }

    /// How many operations each thread makes, with the launch that warms up.
    pub fn operations(&self) -> u64 {
        self.bursts * self.count + u64::from(self.operation.kernel.is_some())
    }

    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let numbers = [self.threads, self.bursts, self.count, self.pause_ms].map(|number| number.to_string());
        std::iter::once(self.operation.name.into()).chain(numbers)
    }
}

/// What the program measured.
pub struct Results {
    /// HIP's major and minor version.
    pub release: (u32, u32),
    pub peak_bytes: f64,
    /// For each burst, the time of one operation.
    pub operation_ns: Vec<f64>,
    /// For each burst, the time of two `rdtsc` just before it.
    pub clock_ns: Vec<f64>,
}

/// The figures of one name that a workload left in its folder.
pub fn figures(folder: &Path, name: &str) -> Result<Vec<f64>> {
    let text: String = fs::read_to_string(folder.join("results")).context("the workload left no results")?;
    let values = text.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse().ok());
    Some(values.collect::<Vec<f64>>()).filter(|values| !values.is_empty()).context(format!("no {name} came"))
}

impl Results {
    pub fn read(folder: &Path) -> Result<Results> {
        let all = |name: &str| figures(folder, name);
        let version = all("version")?[0] as u32;
        Ok(Results {
            release: (version / 10_000_000, version / 100_000 % 100),
            peak_bytes: all("peak_kib")?[0] * 1024.0,
            operation_ns: all("operation_ns")?,
            clock_ns: all("clock_ns")?,
        })
    }
}

/// Runs a tool, and returns its standard output.
pub fn succeed(command: &mut Command) -> Result<String> {
    let output: Output = command.output().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Compiles HIP source for some targets, with a stack's hipcc or the host's, to an object in `folder`.
pub fn compile(folder: &Path, name: &str, text: &str, targets: &[&str], stack: Option<&Path>) -> Result<PathBuf> {
    let [source, object]: [String; 2] = ["hip", "o"].map(|end| format!("{name}.{end}"));
    fs::write(folder.join(&source), text)?;
    let mut hipcc: Command = hiptracer_testkit::hipcc_of(stack, folder);
    hipcc.args(targets.iter().map(|target| format!("--offload-arch={target}")));
    succeed(hipcc.args(["-O2", "-std=c++17", "-fPIC", "-pthread", &source, "-c", "-o", &object]))?;
    Ok(folder.join(object))
}

/// Links that object and others for a stack's runtime or the host's, and returns the words that start the program.
pub fn link(object: PathBuf, objects: &[PathBuf], stack: Option<&Path>) -> Result<Vec<OsString>> {
    let program: PathBuf = object.with_extension("");
    let Some((libraries, runtime)) = stack.map(find_runtime).transpose()? else {
        let mut link = Command::new("hipcc");
        succeed(link.args(["-pthread", "--offload-arch=gfx90a"]).arg(object).args(objects).arg("-o").arg(&program))?;
        return Ok(vec![program.into()]);
    };
    let mut link = Command::new("c++");
    // The stack's compiler may have named functions that only its own C library has.
    link.args(objects).arg(libraries.join("libc.so.6"));
    succeed(link.args([&object, &runtime]).args(["-pthread", "-Wl,--allow-shlib-undefined", "-o"]).arg(&program))?;
    Ok([libraries.join("ld-linux-x86-64.so.2"), "--library-path".into(), libraries, program].map(Into::into).into())
}

/// A stack's folder of libraries, and HIP's among them.
fn find_runtime(root: &Path) -> Result<(PathBuf, PathBuf)> {
    let libraries: PathBuf = std::path::absolute(root)?.join("usr/lib/x86_64-linux-gnu");
    let mut files = fs::read_dir(&libraries).into_iter().flatten().flatten();
    let runtime = files.find(|file| file.file_name().to_string_lossy().starts_with("libamdhip64.so."));
    let runtime = runtime.with_context(|| format!("{} has no HIP; scripts/stacks makes stacks", root.display()))?;
    Ok((libraries, runtime.path()))
}
