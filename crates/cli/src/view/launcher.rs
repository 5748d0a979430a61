//! Opens a secret link in the user's browser without showing it to other users.
//!
//! Every user of a machine can list every command line. So the browser is given a page that only its owner can read,
//! and that page leads to the link.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::thread;

use hiptracer_collect::say;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::NamedTempFile;

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// A temporary page, with mode 600, that leads to the link.
fn redirect_to(link: &str) -> io::Result<NamedTempFile> {
    let link: String = link.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
    let mut page: NamedTempFile = tempfile::Builder::new().prefix("hiptracer-view-").suffix(".html").tempfile()?;
    writeln!(page, "<!doctype html>\n<meta http-equiv=\"refresh\" content=\"0;url={link}\">")?;
    writeln!(page, "<a href=\"{link}\">Open the trace in Perfetto</a>")?;
    Ok(page)
}

fn start(browser: &OsString, link: &str) -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGHUP])?;
    let page: io::Result<NamedTempFile> = redirect_to(link);
    let mut command = Command::new(browser);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let started: io::Result<Child> = match &page {
        Ok(page) => command.arg(page.path()).spawn(),
        Err(error) => Err(io::Error::other(format!("no page can be written in TMPDIR: {error}"))),
    };
    // The server runs until a signal ends it, and the page must go then.
    thread::spawn(move || {
        let signal: i32 = signals.forever().next().unwrap_or(SIGTERM);
        drop(page);
        signal_hook::low_level::emulate_default_handler(signal)
    });
    started.map(|mut child| drop(thread::spawn(move || child.wait())))
}

/// Starts the user's browser, if one is named or there is a screen here to show it on.
pub fn open(link: &str) {
    let has_screen: bool =
        variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some() && variable("SSH_CONNECTION").is_none();
    let Some(browser) = variable("BROWSER").or(has_screen.then(|| "xdg-open".into())) else { return };
    if let Err(error) = start(&browser, link) {
        say(format_args!("cannot start {}: {error}; open the link yourself", browser.display()));
    }
}
