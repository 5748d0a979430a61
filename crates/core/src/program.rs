//! Finds the user's program, says why it could not be hooked, and starts hiptracer itself again.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use hiptracer_collect::{Outcome, say};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

const SET_ID_BITS: u32 = 0o6000;

fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The file that a program's name stands for.
pub fn find(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(PathBuf::from(name)).filter(|path| is_executable(path));
    }
    let folders: OsString = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|path| is_executable(path))
}

/// A command for a program and its arguments, if there is such a program.
pub fn command(words: &[OsString]) -> Result<Command> {
    let name = Path::new(words.first().context("there is nothing to run")?);
    let shown = name.display();
    match find(name.as_os_str()) {
        Some(_) => {}
        None if is_executable(name) => bail!("cannot run {shown}: it is not on PATH; write ./{shown}"),
        None if name.is_dir() => bail!("cannot run {shown}: it is a folder; name the program itself"),
        None if name.exists() => bail!("cannot run {shown}: it is not executable; try `chmod +x`"),
        None => bail!(
            "cannot run {shown}: there is no such program; check its name, or see `hiptracer --help` for commands"
        ),
    }
    let mut command = Command::new(name);
    command.args(&words[1..]);
    Ok(command)
}

/// Waits for a child to end, and gives `None` if it has not within the limit.
pub fn wait(child: &mut Child, limit: Duration) -> Result<Option<ExitStatus>> {
    let began = Instant::now();
    while child.try_wait()?.is_none() && began.elapsed() < limit {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(child.try_wait()?)
}

/// This process's words as the kernel has them. Unlike its arguments, they include a dynamic linker that started it.
fn own_words() -> Result<Vec<OsString>> {
    let line: Vec<u8> = fs::read("/proc/self/cmdline").context("cannot read this command's arguments")?;
    let words = line.strip_suffix(b"\0").unwrap_or(&line).split(|&byte| byte == 0);
    Ok(words.map(|word| OsStr::from_bytes(word).into()).collect())
}

/// The `hiptracer` binary. Replay and doctor load ROCm only in child processes, which run it.
#[derive(Clone, Debug)]
pub enum Executable {
    /// This process is that binary.
    Current,
    /// It is this file, of the same release as this crate.
    At(PathBuf),
}

impl Executable {
    /// A command for a replay's worker, which takes its task from a variable and ignores its arguments.
    pub(crate) fn worker(&self) -> Result<Command> {
        if let Executable::At(path) = self {
            return Ok(Command::new(path));
        }
        // Going through `/proc` keeps this right in a process that was started through another dynamic linker.
        let mut words = own_words()?.into_iter();
        let mut command = Command::new("/proc/self/exe");
        command.arg0(words.next().unwrap_or_default()).args(words);
        Ok(command)
    }

    /// The words that start the binary from any folder.
    pub(crate) fn words(&self) -> Result<Vec<OsString>> {
        if let Executable::At(path) = self {
            return Ok(vec![std::path::absolute(path)?.into()]);
        }
        let mut words: Vec<OsString> = own_words()?;
        words.truncate(words.len().saturating_sub(std::env::args_os().len()) + 1);
        // If a dynamic linker started this process, the last word is the binary.
        if let [_, .., binary] = &mut words[..] {
            *binary = std::path::absolute(&binary)?.into();
        }
        words[0] = std::env::current_exe()?.into();
        Ok(words)
    }
}

fn is_static(path: &Path) -> Option<bool> {
    let image: Vec<u8> = fs::read(path).ok()?;
    let header = elf::FileHeader64::<Endianness>::parse(&*image).ok()?;
    let endian: Endianness = header.endian().ok()?;
    let segments = header.program_headers(endian, &*image).ok()?;
    // The dynamic linker, run as a program, has no interpreter either.
    let is_linker: bool = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
    Some(!is_linker && segments.iter().all(|segment| segment.p_type(endian) != elf::PT_INTERP))
}

/// If a run of this program recorded nothing, tells the user the likely cause.
pub fn warn_if_unhooked(name: &OsStr, outcome: &Outcome) {
    if outcome.summary.processes > 0 {
        return;
    }
    let cause: &str = match find(name) {
        Some(path) if fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & SET_ID_BITS != 0) => {
            "it is setuid or setgid, so the linker ignores LD_PRELOAD; run a copy without that bit"
        }
        Some(path) if is_static(&path) == Some(true) => {
            "it is statically linked, so nothing can be preloaded; link it dynamically"
        }
        _ => "it made no GPU calls, or has ROCm linked in statically, or cleared LD_PRELOAD for the process that did",
    };
    say(format_args!("no GPU runtime was hooked in {}: {cause}", name.display()));
}
