//! Gives each test a folder of its own to run the binary in, and reads captures with SQL.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use hiptracer_testkit as kit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use rustix::process::{Pid, Signal};
use signal_hook::flag::register_conditional_default;

pub const HIPTRACER: &str = env!("CARGO_BIN_EXE_hiptracer");
/// The file that a run records into unless it names another.
pub const DEFAULT: &str = "tracer-default.db";
/// Turns a hang into a failure.
pub const ALLOWED: Duration = Duration::from_secs(120);

pub fn source(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs").join(file)
}

pub fn program(file: &str) -> PathBuf {
    kit::build(&source(file), &[])
}

/// `module.hip` as a bundle, with these flags.
pub fn module(flags: &[&str]) -> PathBuf {
    kit::compile(&source("module.hip"), &[&["--genco"], flags].concat())
}

/// Runs a scenario that depends on how threads meet: this often, or `HIPTRACER_TEST_REPEAT` times.
pub fn repeat(usually: u32, scenario: impl Fn(&Place)) {
    let times: u32 = std::env::var("HIPTRACER_TEST_REPEAT").map_or(usually, |times| times.parse().unwrap());
    (0..times).for_each(|_| scenario(&Place::new()));
}

pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) -> Result<(), String> {
    let began = Instant::now();
    while !done() {
        if began.elapsed() > ALLOWED {
            return Err(format!("gave up waiting for {what}"));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// A test's folder.
pub struct Place {
    folder: tempfile::TempDir,
    /// Holds what the harness itself needs: output, the device's log, and spools.
    aside: tempfile::TempDir,
    runs: AtomicU32,
    /// The architecture of the real GPU that its cases and replays run on, if they do.
    real: Option<String>,
    /// The architecture of its virtual GPU otherwise.
    simulated: String,
}

impl Place {
    pub fn new() -> Place {
        // A background job ignores SIGINT, and so would the programs. A handler is not inherited.
        static HEEDS_SIGINT: Once = Once::new();
        HEEDS_SIGINT
            .call_once(|| _ = register_conditional_default(Signal::INT.as_raw(), Arc::new(true.into())).unwrap());
        let folder = || tempfile::tempdir().unwrap();
        let simulated: String = std::env::var("HIPTRACER_TEST_TARGET").unwrap_or("gfx90a".into());
        let place = Place { folder: folder(), aside: folder(), runs: 0.into(), real: None, simulated };
        fs::create_dir(place.spools()).unwrap();
        place
    }

    /// A folder for a test that needs nothing of the virtual GPU. It takes the machine's own if `HIPTRACER_TEST_GPU`
    /// names that one's architecture.
    pub fn on_any_gpu() -> Place {
        Place { real: std::env::var("HIPTRACER_TEST_GPU").ok().filter(|arch| !arch.is_empty()), ..Place::new() }
    }

    /// A folder whose virtual GPU has this architecture.
    pub fn on(arch: &str) -> Place {
        Place { simulated: arch.into(), ..Place::new() }
    }

    /// A new folder with the same GPU.
    pub fn another(&self) -> Place {
        Place { real: self.real.clone(), ..Place::on(&self.simulated) }
    }

    pub fn is_real(&self) -> bool {
        self.real.is_some()
    }

    /// The architecture of its GPU, and of the code that is built for it.
    pub fn arch(&self) -> &str {
        self.real.as_deref().unwrap_or(&self.simulated)
    }

    /// Compiles a source for its GPU.
    pub fn compile(&self, source: &Path, flags: &[&str]) -> PathBuf {
        kit::compile_for(self.arch(), source, flags)
    }

    /// Compiles and links one.
    pub fn build(&self, source: &Path) -> PathBuf {
        kit::link(&self.compile(source, &["-fPIC", "-c"]), &[])
    }

    /// Prepares to run hiptracer with these words on its GPU, unless they name a virtual one.
    pub fn on_gpu(&self, words: &str) -> Run {
        if self.is_real() {
            self.hiptracer(words)
        } else {
            self.hiptracer(words).env("HIPTRACER_VIRTUAL_GPU", &self.simulated)
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn spools(&self) -> PathBuf {
        self.aside.path().join("spools")
    }

    /// The names in the folder, sorted.
    pub fn files(&self) -> Vec<String> {
        let mut names: Vec<String> = fs::read_dir(&self.folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// Prepares to run any program here, with none of the variables that would change what hiptracer does.
    pub fn run(&self, program: impl AsRef<OsStr>) -> Run {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if ["HIPTRACER_", "SLURM_", "PMI", "OMPI_", "RANK", "ROCM_PATH"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
            {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.folder).stdin(Stdio::null()).env("HSA_DISABLE_COREDUMP_ON_EXCEPTION", "1");
        command
            .env("XDG_CACHE_HOME", Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"))
            .env("HIPTRACER_SPOOL", self.spools());
        command.env("HIPTRACER_VIRTUAL_GPU_LOG", self.aside.path().join("log"));
        Run { command, output: self.aside.path().join(self.runs.fetch_add(1, Ordering::Relaxed).to_string()) }
    }

    /// Prepares to run hiptracer with these words.
    pub fn hiptracer(&self, words: &str) -> Run {
        self.run(HIPTRACER).args(words.split_whitespace())
    }

    /// Prepares to run hiptracer with these words on one case of a program, on its GPU unless they name a virtual one.
    pub fn case(&self, words: &str, file: &str, case: &str) -> Run {
        self.on_gpu(words).arg("--").arg(self.build(&source(file))).arg(case)
    }

    /// Runs a case that must pass, and opens its capture.
    #[track_caller]
    pub fn capture(&self, words: &str, file: &str, case: &str) -> Db {
        self.case(words, file, case).passes();
        self.db(DEFAULT)
    }

    /// The path that `lib-path` prints with these words.
    pub fn library(&self, words: &str) -> String {
        self.hiptracer("lib-path").args(words.split_whitespace()).passes().stdout.trim().into()
    }

    /// Prepares to run a case with the agent in `LD_PRELOAD`, and no command line.
    pub fn preloaded(&self, file: &str, case: &str) -> Run {
        self.run(program(file))
            .arg(case)
            .env("LD_PRELOAD", format!("{}:{}", self.library(""), self.library("--virtual-gpu")))
    }

    /// Prepares to run a case with the agent in `HSA_TOOLS_LIB` alone.
    pub fn as_tool(&self, file: &str, case: &str) -> Run {
        self.run(program(file))
            .arg(case)
            .env("LD_PRELOAD", self.library("--virtual-gpu"))
            .env("HSA_TOOLS_LIB", self.library(""))
    }

    /// Prepares a replay with these words.
    pub fn replay(&self, words: &str) -> Run {
        self.on_runtime("replay", words)
    }

    /// Prepares a command that replays, on the runtime under test, and on a real GPU only if that is its GPU.
    pub fn on_runtime(&self, command: &str, words: &str) -> Run {
        let start: Vec<OsString> = kit::loader().into_iter().chain([HIPTRACER.into()]).collect();
        let run: Run = self.run(&start[0]).args(&start[1..]).arg(command).args(words.split_whitespace());
        let would_take_real: bool = !self.is_real() && Path::new("/dev/kfd").exists();
        if would_take_real { run.env("HIPTRACER_VIRTUAL_GPU", format!("{}:devices=2", self.simulated)) } else { run }
    }

    pub fn db(&self, name: &str) -> Db {
        let db = Db(Connection::open_with_flags(self.path(name), OpenFlags::SQLITE_OPEN_READ_WRITE).unwrap());
        assert_eq!(db.text("PRAGMA integrity_check"), "ok");
        db
    }

    /// How many kernels the virtual GPU has run, apart from ROCr's nameless ones, which are on queues of its own.
    pub fn device_dispatches(&self) -> i64 {
        self.ended_kernels().iter().filter(|name| *name != "-").count() as i64
    }

    /// How many of those nameless ones it has run.
    pub fn runtime_dispatches(&self) -> usize {
        self.ended_kernels().iter().filter(|name| *name == "-").count()
    }

    /// The names of the kernels that the virtual GPU has run, in the order in which they ended. ROCr's own are `-`.
    pub fn ended_kernels(&self) -> Vec<String> {
        let log: String = fs::read_to_string(self.aside.path().join("log")).unwrap_or_default();
        // An exit cuts short a line that is being written. That dispatch has not signalled its end.
        let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        lines.map(|line| line.split_once(" name=").unwrap().1.to_owned()).collect()
    }

    /// Waits until a program makes this file.
    pub fn wait_for(&self, name: &str) {
        wait_until(name, || self.path(name).exists()).unwrap();
    }

    /// Makes a file that a program waits for.
    pub fn tell(&self, name: &str) {
        File::create(self.path(name)).unwrap();
    }
}

/// A run that has not started.
pub struct Run {
    command: Command,
    output: PathBuf,
}

impl Run {
    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Run {
        self.command.arg(word);
        self
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        self.command.args(words);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Run {
        self.command.env(name, value);
        self
    }

    pub fn within(mut self, folder: &Path) -> Run {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, path: &Path) -> Run {
        self.command.stdin(File::open(path).unwrap());
        self
    }

    /// Output goes to files, since a pipe would stay open as long as any descendant lives.
    pub fn start(mut self) -> Running {
        let [stdout, stderr] = ["out", "err"].map(|end| File::create(self.output.with_extension(end)).unwrap());
        Running { child: self.command.stdout(stdout).stderr(stderr).spawn().unwrap(), output: self.output }
    }

    pub fn finish(self) -> Ended {
        self.start().finish()
    }

    #[track_caller]
    pub fn passes(self) -> Ended {
        self.finish().with_code(0)
    }

    /// Runs, and requires this status and a message on stderr with all of `parts`.
    #[track_caller]
    pub fn fails(self, code: i32, parts: &[&str]) -> Ended {
        self.finish().with_code(code).said(parts)
    }
}

pub struct Running {
    child: Child,
    output: PathBuf,
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the first line of its standard output.
    pub fn first_line(&mut self) -> String {
        let read = |end: &str| fs::read_to_string(self.output.with_extension(end)).unwrap();
        wait_until("a line", || read("out").contains('\n') || self.child.try_wait().unwrap().is_some()).unwrap();
        read("out").lines().next().unwrap_or_else(|| panic!("it printed nothing: {}", read("err"))).into()
    }

    /// Gives a run that is known to be long this many times the usual time.
    pub fn finish_slowly(mut self, times: u32) -> Ended {
        (1..times).for_each(|_| _ = wait_until("the end of the run", || self.child.try_wait().unwrap().is_some()));
        self.finish()
    }

    pub fn finish(mut self) -> Ended {
        let waited = wait_until("the end of the run", || self.child.try_wait().unwrap().is_some());
        let _ = self.child.kill();
        let read = |end: &str| String::from_utf8_lossy(&fs::read(self.output.with_extension(end)).unwrap()).into();
        let ended = Ended { stdout: read("out"), stderr: read("err"), status: self.child.wait().unwrap() };
        assert!(waited.is_ok() && !ended.stderr.contains("panicked at"), "{waited:?} {ended:#?}");
        ended
    }
}

impl Drop for Running {
    /// A test that fails would otherwise leave its program spinning. hiptracer passes the signal on.
    fn drop(&mut self) {
        if std::thread::panicking() && matches!(self.child.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
    }
}

#[derive(Debug)]
pub struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn with_code(self, code: i32) -> Ended {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn by_signal(self, signal: Signal) -> Ended {
        assert_eq!(self.status.signal(), Some(signal.as_raw()), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn said(self, parts: &[&str]) -> Ended {
        assert!(parts.iter().all(|part| self.stderr.contains(part)), "expected {parts:?} on stderr: {self:#?}");
        self
    }

    #[track_caller]
    pub fn printed(self, parts: &[&str]) -> Ended {
        assert!(parts.iter().all(|part| self.stdout.contains(part)), "expected {parts:?} on stdout: {self:#?}");
        self
    }
}

/// A capture.
pub struct Db(pub Connection);

impl Db {
    /// The rows of a query, with `|` between columns and a new line between rows, as the `sqlite3` shell has them.
    #[track_caller]
    pub fn text(&self, sql: &str) -> String {
        let mut query = self.0.prepare(sql).unwrap();
        let columns: usize = query.column_count();
        let cell = |value: ValueRef| match value {
            ValueRef::Null => "NULL".into(),
            ValueRef::Integer(number) => number.to_string(),
            ValueRef::Real(number) => number.to_string(),
            ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8(bytes.into()).unwrap(),
        };
        let rows = query.query_map([], |row| {
            Ok((0..columns).map(|index| cell(row.get_ref_unwrap(index))).collect::<Vec<String>>().join("|"))
        });
        rows.unwrap().map(Result::unwrap).collect::<Vec<String>>().join("\n")
    }

    /// The number of rows in `SELECT * FROM` this.
    #[track_caller]
    pub fn count(&self, from: &str) -> i64 {
        self.text(&format!("SELECT count(*) FROM {from}")).parse().unwrap()
    }

    /// Requires this many dispatches of the empty kernel, each with times and with a launch call of its own.
    #[track_caller]
    pub fn has_whole_launches(&self, launches: i64) {
        let whole: &str = "SELECT count(*), count(d.EndNs), count(DISTINCT e.Id) FROM Dispatches d
            LEFT JOIN Events e ON e.Id = EventId AND Name = 'hipLaunchKernel' AND e.Pid = d.Pid WHERE KernelName = 'nothing'";
        assert_eq!(self.text(whole), format!("{launches}|{launches}|{launches}"));
        assert_eq!(self.count("Events WHERE Name = 'hipLaunchKernel'"), launches);
    }

    #[track_caller]
    pub fn has_no_problems(&self) {
        assert_eq!(self.text("SELECT * FROM Problems"), "");
    }
}
