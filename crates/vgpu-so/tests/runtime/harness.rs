//! Builds the programs of `tests/programs`, and runs them under the library on a real ROCm runtime.
//!
//! That is the host's, or the one whose root `HIPTRACER_TEST_STACK` names. The host's compilers are used for all.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// Turns a hang into a failure.
const SECONDS_ALLOWED: &str = "120";

static STACK: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("HIPTRACER_TEST_STACK").filter(|root| !root.is_empty()).map(PathBuf::from));

/// Cargo does not build a `cdylib` for its package's tests, so this does.
pub static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--message-format=json", "--package", env!("CARGO_PKG_NAME")]);
    let messages = succeed(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
    messages.split('"').find(|word| word.ends_with("/libhiptracer_vgpu.so")).expect("cargo names the library").into()
});

/// Runs a tool, and returns its standard output.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// The file of a ROCm library, by its full version.
fn runtime_library(name: &str) -> PathBuf {
    let folders = match &*STACK {
        Some(root) => vec![root.join(LIBRARIES)],
        None => vec!["/opt/rocm/lib".into(), Path::new("/").join(LIBRARIES)],
    };
    let files = folders.iter().flat_map(fs::read_dir).flatten().flatten();
    let mut files = files.filter(|file| file.file_name().to_string_lossy().starts_with(&format!("{name}.so.")));
    let file = files.next().unwrap_or_else(|| panic!("there is no {name} in {folders:?}; install ROCm"));
    file.path().canonicalize().unwrap()
}

/// The major and minor version of the HIP runtime.
pub fn rocm_version() -> (u32, u32) {
    let file = runtime_library("libamdhip64");
    let mut numbers = file.file_name().unwrap().to_str().unwrap().split('.').flat_map(str::parse);
    (numbers.next().unwrap(), numbers.next().unwrap())
}

/// A program of the runtime's own, if it is installed.
pub fn runtime_program(name: &str) -> Option<PathBuf> {
    let root = STACK.as_deref().unwrap_or(Path::new("/"));
    ["opt/rocm/bin", "usr/bin"].into_iter().map(|folder| root.join(folder).join(name)).find(|path| path.exists())
}

fn scratch_path(name: &str) -> PathBuf {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let unique = format!("{}-{}-{name}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(unique)
}

/// Runs `command` with an output file, unless an earlier run did so with the same `inputs`.
fn cached(name: &str, inputs: impl Hash, command: &mut Command) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (inputs, format!("{command:?}")).hash(&mut hasher);
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:016x}-{name}", hasher.finish()));
    if !output.exists() {
        let partial = scratch_path(name);
        succeed(command.arg("-o").arg(&partial));
        fs::rename(partial, &output).unwrap();
    }
    output
}

/// Builds a program, or with `-shared` among the `flags` a library.
pub fn build(file: &'static str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<&str, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let slot = BUILT.lock().unwrap().entry(file).or_default().clone();
    let path = slot.get_or_init(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let sources = [file, "check.h"].map(|name| fs::read(folder.join(name)).unwrap());
        let (compiler, options) = match file.ends_with(".hip") {
            true => ("hipcc", ["-O2", "--offload-arch=gfx90a"]),
            false => ("c++", ["-D__HIP_PLATFORM_AMD__", "-I/opt/rocm/include"]),
        };
        let mut compile = Command::new(compiler);
        let object = cached("object.o", sources, compile.args(options).args(["-fPIC", "-c"]).arg(folder.join(file)));
        let mut link = Command::new("c++");
        link.arg(object).args(flags).args(["-pthread", "-Wl,--as-needed,--allow-shlib-undefined"]);
        cached(file, (), link.args(["libamdhip64", "libhsa-runtime64"].map(runtime_library)))
    });
    path.clone()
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
        if let Some(root) = &*STACK {
            let libraries = root.join(LIBRARIES);
            command.arg(libraries.join("ld-linux-x86-64.so.2")).arg("--library-path").arg(libraries).arg("--preload");
            command.arg(&*LIBRARY);
        } else {
            command.arg("env").arg(format!("LD_PRELOAD={}", LIBRARY.display()));
        }
        let log = scratch_path("log");
        command.arg(program).env("HIPTRACER_VIRTUAL_GPU", gpu).env("HIPTRACER_VIRTUAL_GPU_LOG", &log);
        // Some cases end in a crash, and some runtimes then write a dump into the current folder.
        command.current_dir(env!("CARGO_TARGET_TMPDIR")).env("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
        Run { command, log }
    }

    /// Prepares to run one case of a test program.
    pub fn case(file: &'static str, case: &str, gpu: &str) -> Run {
        let mut run = Run::program(&build(file, &[]), gpu);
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
