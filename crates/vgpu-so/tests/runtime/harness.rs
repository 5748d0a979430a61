//! Runs the programs of `tests/programs` under the library, on a real ROCm runtime.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use hiptracer_testkit::{newer_families, rocm_version, runtime_program, succeed};

/// Turns a hang into a failure.
const SECONDS_ALLOWED: &str = "120";

/// Cargo does not build a `cdylib` for its package's tests, so this does.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    // These targets have the features of `make test`, so the executor is not compiled again.
    cargo.args(["build", "--message-format=json", "--workspace", "--lib", "--test", "runtime"]);
    let messages = succeed(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
    messages.split('"').find(|word| word.ends_with("/libhiptracer_vgpu.so")).expect("cargo names the library").into()
});

pub fn scratch_path(name: &str) -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let unique = format!("{}-{}-{name}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique)
}

/// Builds a program, or with `-shared` among the `flags` a library.
pub fn build(file: &str, flags: &[&str]) -> PathBuf {
    build_for("gfx90a", file, flags)
}

fn build_for(arch: &str, file: &str, flags: &[&str]) -> PathBuf {
    let source: PathBuf = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(file);
    hiptracer_testkit::link(&hiptracer_testkit::compile_for(arch, &source, &["-fPIC", "-c", "-g1"]), flags)
}

/// A run that has not started.
pub struct Run {
    command: Command,
    log: PathBuf,
}

impl Run {
    /// Prepares to run `program` on the virtual GPU that `gpu` specifies.
    pub fn program(program: &Path, gpu: &str) -> Run {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", SECONDS_ALLOWED]);
        command.arg("env").arg(format!("LD_PRELOAD={}", LIBRARY.display())).args(hiptracer_testkit::loader());
        let log = scratch_path("log");
        command.arg(program).env("HIPTRACER_VIRTUAL_GPU", gpu).env("HIPTRACER_VIRTUAL_GPU_LOG", &log);
        // Some cases end in a crash, and some runtimes then write a dump into the current folder.
        command.current_dir(env!("CARGO_TARGET_TMPDIR")).env("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
        // Otherwise ROCr says that a stack's program has its code in /proc/self/exe, which is the stack's loader.
        command.envs(hiptracer_testkit::loader().first().map(|_| ("HSA_LOADER_ENABLE_MMAP_URI", "1")));
        Run { command, log }
    }

    /// Prepares to run one case of a test program.
    pub fn case(file: &'static str, case: &str, gpu: &str) -> Run {
        let newer: Option<&&str> = newer_families().iter().find(|&arch| gpu.starts_with(arch));
        let mut run = Run::program(&build_for(newer.unwrap_or(&"gfx90a"), file, &[]), gpu);
        run.command.arg(case);
        run
    }

    pub fn env(mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    /// Runs to the end, whatever that is.
    pub fn finish(mut self) -> Outcome {
        let output = self.command.output().unwrap();
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let _ = fs::remove_file(&self.log);
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        let status = output.status.code().or(output.status.signal().map(|signal| 128 + signal)).unwrap();
        Outcome { status, stdout, stderr, log: Log(log) }
    }

    /// Runs, and requires success and no complaint from the driver.
    #[track_caller]
    pub fn passes(self) -> Outcome {
        let outcome = self.finish();
        assert!(outcome.status == 0 && outcome.complaints().is_empty(), "{outcome:#?}");
        outcome
    }
}

/// How a run ended.
#[derive(Debug)]
pub struct Outcome {
    /// As a shell gives it: 128 and the signal's number for a death by signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    pub log: Log,
}

impl Outcome {
    /// The driver's messages.
    pub fn complaints(&self) -> Vec<&str> {
        self.stderr.lines().filter_map(|line| line.strip_prefix("hiptracer virtual GPU: ")).collect()
    }

    /// Requires that the driver printed one message, which holds all of `parts`.
    #[track_caller]
    pub fn complained_of(&self, parts: &[&str]) {
        let matches = matches!(self.complaints()[..], [message] if parts.iter().all(|part| message.contains(part)));
        assert!(matches, "expected one message with {parts:?}: {self:#?}");
    }
}

/// The device's log of dispatches.
pub struct Log(String);

impl Log {
    /// The number of dispatches that have all of `fields`, such as `name=step`.
    pub fn count(&self, fields: &[&str]) -> usize {
        self.0.lines().filter(|line| fields.iter().all(|field| line.split(' ').any(|word| word == *field))).count()
    }
}

impl std::fmt::Debug for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} dispatches, the last being {:?}", self.count(&[]), self.0.lines().last())
    }
}
