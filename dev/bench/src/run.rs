//! Runs the workload once, under one tracer or none, in a folder of its own.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::capture::{self, Contents};
use crate::peer::Peer;
use crate::workload::{self, Job, Operation, Results};

const DEVICE: &str = "gfx90a:null";
pub const CAPTURE: &str = "capture.db";

pub struct Bench {
    pub hiptracer: PathBuf,
    virtual_gpu: String,
    workload: Vec<OsString>,
    pub scratch: TempDir,
    pub stack: Option<PathBuf>,
}

/// A run under `hiptracer trace`.
pub struct Traced {
    pub results: Results,
    pub contents: Contents,
    /// From the command's start to its end, when the capture is complete.
    pub time: Duration,
    pub peaks: Peaks,
}

/// A run under any of hiptracer's commands.
pub struct Ran {
    pub folder: TempDir,
    pub time: Duration,
    /// That of all its processes.
    pub cpu_time: Duration,
    pub peaks: Peaks,
    /// The end of what it said.
    messages: String,
}

/// The most that the collector's process was seen to use.
#[derive(Default)]
pub struct Peaks {
    pub resident_bytes: Option<u64>,
    pub spool_bytes: Option<u64>,
    /// Its time on a processor.
    pub busy: Option<Duration>,
}

impl Peaks {
    /// These figures only grow, so looking now and then misses no more than the last moment.
    pub fn look(&mut self, process: &Path) {
        let status: String = fs::read_to_string(process.join("status")).unwrap_or_default();
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
        self.resident_bytes = self.resident_bytes.max(kib.map(|kib: u64| kib * 1024));
        let times: String = fs::read_to_string(process.join("schedstat")).unwrap_or_default();
        self.busy = self.busy.max(times.split(' ').next().and_then(|ns| ns.parse().ok()).map(Duration::from_nanos));
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        let spool: Option<PathBuf> = files.find(|file| file.extension().is_some_and(|end| end == "spool"));
        self.spool_bytes = self.spool_bytes.max(spool.and_then(|spool| Some(spool.metadata().ok()?.len())));
    }
}

impl Bench {
    pub fn new(hiptracer: &Path, stack: Option<&Path>, scratch: &Path) -> Result<Bench> {
        let hiptracer: PathBuf = std::path::absolute(hiptracer)?;
        let virtual_gpu: String = workload::succeed(Command::new(&hiptracer).args(["lib-path", "--virtual-gpu"]))?;
        let scratch = TempDir::with_prefix_in("bench-", std::path::absolute(scratch)?)?;
        let workload: Vec<OsString> =
            workload::build(&scratch.path().join("workload"), include_str!("../workload.hip"), &[], stack)?;
        Ok(Bench {
            hiptracer,
            virtual_gpu: virtual_gpu.trim_end().into(),
            workload,
            scratch,
            stack: stack.map(Into::into),
        })
    }

    /// Runs a program untraced on a virtual GPU, and returns what it printed and the device's log.
    pub fn on_device(&self, program: &[OsString], arguments: &[&str], device: &str) -> Result<(String, String)> {
        let (mut command, folder) = self.command(Path::new(&program[0]))?;
        command.env("LD_PRELOAD", &self.virtual_gpu).env("HIPTRACER_VIRTUAL_GPU", device);
        command.env("HIPTRACER_VIRTUAL_GPU_LOG", "log").args(&program[1..]).args(arguments);
        check_status(command.status()?, folder.path())?;
        Ok((fs::read_to_string(folder.path().join("stdout"))?, fs::read_to_string(folder.path().join("log"))?))
    }

    /// The major and minor version of the HIP that the workload gets.
    pub fn hip_release(&self) -> Result<(u32, u32)> {
        Ok(self.untraced(&Job::unbroken(Operation::Calls, 1))?.release)
    }

    pub fn untraced(&self, job: &Job) -> Result<Results> {
        Results::read(self.direct(job, &[])?.path())
    }

    pub fn under_peer(&self, job: &Job, peer: &Peer) -> Result<Results> {
        let folder: TempDir = self.direct(job, &peer.variables).with_context(|| format!("under {}", peer.name))?;
        peer.check(folder.path(), job)?;
        Results::read(folder.path())
    }

    /// Runs a program on the null device, under hiptracer with these words.
    pub fn under(&self, words: &[&str], program: &[OsString], arguments: &[impl AsRef<OsStr>]) -> Result<Ran> {
        let device: String = format!("--virtual-gpu={DEVICE}");
        let start = words.iter().copied().chain([device.as_str(), "--"]).map(OsString::from);
        let arguments = arguments.iter().map(|argument| argument.as_ref().to_owned());
        self.hiptracer(&start.chain(program.iter().cloned()).chain(arguments).collect::<Vec<OsString>>())
    }

    /// Runs hiptracer with these words.
    pub fn hiptracer(&self, words: &[OsString]) -> Result<Ran> {
        let (mut command, folder) = self.command(&self.hiptracer)?;
        let began = Instant::now();
        let mut peaks = Peaks::default();
        let spent: Duration = children_cpu_time()?;
        let mut child: Child = command.args(words).spawn()?;
        let status: ExitStatus = loop {
            peaks.look(&Path::new("/proc").join(child.id().to_string()));
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        };
        let cpu_time: Duration = children_cpu_time()? - spent;
        Ok(Ran { time: began.elapsed(), cpu_time, messages: check_status(status, folder.path())?, folder, peaks })
    }

    pub fn traced(&self, job: &Job) -> Result<Traced> {
        let arguments: Vec<String> = job.arguments().collect();
        let Ran { folder, time, peaks, messages, .. } =
            self.under(&["trace", "-o", CAPTURE], &self.workload, &arguments)?;
        ensure!(messages.contains("CAPTURE COMPLETE"), "the capture was not completed:\n{messages}");
        let contents: Contents = capture::check(&folder.path().join(CAPTURE), job)?;
        Ok(Traced { results: Results::read(folder.path())?, contents, time, peaks })
    }

    /// Runs without the command line, into which a peer's libraries must not be loaded.
    fn direct(&self, job: &Job, variables: &[(String, String)]) -> Result<TempDir> {
        let (mut command, folder) = self.command(Path::new(&self.workload[0]))?;
        let theirs = variables.iter().filter(|(name, _)| name == "LD_PRELOAD").map(|(_, value)| value.as_str());
        let preload: Vec<&str> = theirs.chain([self.virtual_gpu.as_str()]).collect();
        command.envs(variables.iter().cloned()).env("LD_PRELOAD", preload.join(":"));
        command.env("HIPTRACER_VIRTUAL_GPU", DEVICE).args(&self.workload[1..]).args(job.arguments());
        check_status(command.status()?, folder.path())?;
        Ok(folder)
    }

    /// A command that inherits no tracer and no filter, with a new folder for all that it writes.
    fn command(&self, program: &Path) -> Result<(Command, TempDir)> {
        let mut command = Command::new(program);
        let folder = TempDir::new_in(&self.scratch)?;
        for (name, _) in std::env::vars_os() {
            if ["HIPTRACER_", "HSA_TOOLS_", "LD_PRELOAD"].iter().any(|start| name.to_string_lossy().starts_with(start))
            {
                command.env_remove(name);
            }
        }
        let file = |name: &str| File::create(folder.path().join(name));
        command.current_dir(&folder).stdin(Stdio::null()).stdout(file("stdout")?).stderr(file("stderr")?);
        Ok((command, folder))
    }
}

/// The time on a processor of all the processes that have been waited for.
fn children_cpu_time() -> Result<Duration> {
    let status: String = fs::read_to_string("/proc/self/stat")?;
    // After the program's name, `cutime` and `cstime` are the 14th and 15th fields. They count hundredths of a second.
    let fields = status.rsplit_once(") ").context("/proc/self/stat has no name")?.1.split(' ').skip(13).take(2);
    Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
}

/// Fails unless the run succeeded, and returns the last of its messages.
fn check_status(status: ExitStatus, folder: &Path) -> Result<String> {
    let all: Vec<u8> = fs::read(folder.join("stderr"))?;
    let last: String = String::from_utf8_lossy(&all[all.len().saturating_sub(2000)..]).into();
    ensure!(status.success(), "the workload ended with {status}:\n{last}");
    Ok(last)
}
