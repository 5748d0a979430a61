//! The process that writes rtg_tracer's text. It outlives the program, so a crash loses nothing that is in the spool.
//!
//! This library is no program, so the process is a shell with the library preloaded. The library's constructor takes it
//! over. Unlike a fork of the program, it holds none of the program's memory.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use hiptracer_collect::Relay;
use hiptracer_live::rtg::{Layout, Style};
use hiptracer_spool::{Seat, Spool};

use crate::rtg::TextFormat;
use crate::{library, orphan};

/// The variables that give the process its job.
const SPOOL: &str = "HIPTRACER_TEXT_SPOOL";
const PATH: &str = "HIPTRACER_TEXT_PATH";
const SWITCHES: &str = "HIPTRACER_TEXT_SWITCHES";

fn encode(format: &TextFormat) -> String {
    let Style { hcc, hip_arguments, host_lines, packets, copies } = format.style;
    let is_folder: bool = matches!(format.layout, Layout::Threads(_));
    let switches: [bool; 7] = [hcc, hip_arguments, host_lines, packets, copies, is_folder, format.demangles];
    switches.map(|is_on| if is_on { '1' } else { '0' }).iter().collect()
}

fn decode(switches: &OsStr, path: OsString) -> Option<TextFormat> {
    let switches: [u8; 7] = switches.as_bytes().try_into().ok()?;
    let [hcc, hip_arguments, host_lines, packets, copies, is_folder, demangles] = switches.map(|digit| digit == b'1');
    let layout: Layout = if is_folder { Layout::Threads(path.into()) } else { Layout::File(path.into()) };
    Some(TextFormat { style: Style { hcc, hip_arguments, host_lines, packets, copies }, layout, demangles })
}

/// Starts the writer of a spool that this process has joined, and returns whether it runs.
pub fn start(spool: &Spool, format: &TextFormat) -> bool {
    let library: Option<File> =
        library::own_path().and_then(|path| File::open(OsStr::from_bytes(path.to_bytes())).ok());
    let Some(library) = library.filter(|_| !orphan::are_adopted_here()) else { return false };
    let mut shell = Command::new("/bin/sh");
    shell.arg0("hiptracer-text-writer").args(["-c", ":"]).stdout(Stdio::null()).env_clear();
    // `LD_PRELOAD` cannot hold a path with a space or a colon.
    shell.stdin(library).env("LD_PRELOAD", "/proc/self/fd/0");
    shell.env(SPOOL, spool.path()).env(PATH, format.layout.path()).env(SWITCHES, encode(format));
    orphan::run(&mut shell);
    spool.is_taken(Seat::Collector)
}

/// Does the writer's job and never returns, if this process was started for that.
pub fn serve_if_asked() {
    let Some(spool) = env::var_os(SPOOL) else { return };
    // SAFETY: nothing in this new process owns those descriptors. They are the program's, and would keep its pipes open.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    if let Ok((mut until_ready, ready)) = io::pipe() {
        // SAFETY: the process has one thread. A session of its own keeps the child from a kill of the program's group.
        if unsafe { libc::fork() == 0 && libc::setsid() > 0 } {
            write(Path::new(&spool), ready);
        } else {
            drop(ready);
            let _ = io::copy(&mut until_ready, &mut io::sink());
        }
    }
    std::process::exit(0);
}

/// Closes `ready` once it collects, and goes on until the program has closed the spool or has ended.
fn write(spool: &Path, ready: io::PipeWriter) -> Option<()> {
    let format: TextFormat = decode(&env::var_os(SWITCHES)?, env::var_os(PATH)?)?;
    let spool: Spool = Spool::open(spool).ok()?;
    let relay = Relay::new(&spool, format.sink().ok()?, format.demangles).ok()?;
    drop(ready);
    relay.run(|time: Duration| {
        std::thread::sleep(time);
        !spool.is_closed() && spool.has_writers()
    });
    Some(())
}
