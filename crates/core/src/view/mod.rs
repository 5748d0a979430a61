//! `view`: hands a trace to the Perfetto UI, which runs in the browser and fetches it from this machine.

mod server;

use std::fs::{File, Permissions};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use hiptracer_collect::say;
use hiptracer_formats::{Cut, Source, perfetto};
use hiptracer_model::timeline::Sink;

use crate::source;
use server::Server;

/// The only port that the UI's content security policy lets it fetch from, unless one of its flags is set.
pub const UI_PORT: u16 = 9001;
/// A browser's tab has a few gigabytes, and a trace takes several times its size there.
const LARGE_MIB: u64 = 1024;

/// Where the Perfetto UI is, parsed from a URL such as `https://ui.perfetto.dev`.
#[derive(Clone)]
pub struct Ui {
    /// As a browser spells it in a request.
    origin: String,
    page: String,
}

impl FromStr for Ui {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Ui, &'static str> {
        let is_plain: bool = url.chars().all(|it| it.is_ascii_graphic() && !"#?@".contains(it));
        let (scheme, rest): (&str, &str) = url.split_once("://").unwrap_or_default();
        let (host, page): (&str, &str) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_plain || host.is_empty() || !["http", "https"].contains(&scheme) {
            return Err("give an address such as https://ui.perfetto.dev or http://localhost:10000");
        }
        let host: &str = host.strip_suffix(if scheme == "http" { ":80" } else { ":443" }).unwrap_or(host);
        Ok(Ui { origin: format!("{scheme}://{}", host.to_ascii_lowercase()), page: page.into() })
    }
}

fn listen(port: u16) -> Result<TcpListener> {
    match TcpListener::bind((Ipv4Addr::LOCALHOST, port)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => bail!(
            "port {port} is in use, perhaps by another `hiptracer view` or by Perfetto's trace processor; \
             end that, or take a free port with --port 0"
        ),
        bound => bound.with_context(|| format!("cannot listen on port {port}; name another with --port")),
    }
}

/// The trace, in a file that has no name, so that nothing is left however the server ends.
fn convert(source: &Source) -> Result<File> {
    let folder = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary folder; set TMPDIR to one with room")?;
    let path: PathBuf = folder.path().join("trace");
    let mut sink = perfetto::create(&path)?;
    source::read(source, &mut sink)?;
    sink.finish()?;
    Ok(File::open(path)?)
}

/// A path that cannot be guessed. The UI takes its last part for a title.
fn secret_path(file: &Path) -> Result<String> {
    let mut secret: [u8; 16] = [0; 16];
    getrandom::fill(&mut secret).map_err(|error| anyhow::anyhow!("cannot draw a random name: {error}"))?;
    let plain = |it: char| if it.is_ascii_alphanumeric() || it == '.' || it == '-' { it } else { '_' };
    let title: String = file.file_stem().unwrap_or("trace".as_ref()).to_string_lossy().chars().map(plain).collect();
    Ok(format!("/{:032x}/{title}.pftrace", u128::from_le_bytes(secret)))
}

/// A converted trace, and the port on which the UI can fetch it.
pub struct View {
    ui: Ui,
    /// The port that it listens on, which is a free one if 0 was asked for.
    pub port: u16,
    listener: TcpListener,
    server: Server,
}

impl View {
    /// Converts captures, other tools' traces, or folders of them, and listens on a port of 127.0.0.1.
    pub fn open(files: &[PathBuf], cut: Cut, ui: Ui, port: u16) -> Result<View> {
        let source: Source = source::open(files, None)?;
        let listener: TcpListener = listen(port)?;
        let file: File = convert(&source.on_one_clock().cut(cut)?)?;
        let mib: u64 = file.metadata()?.len() >> 20;
        if mib >= LARGE_MIB {
            say(format_args!("{mib} MiB may be too much for a browser; --from, --to or --marker cut it down"));
        }
        let path: String = secret_path(files.first().context("there is nothing to view")?)?;
        let server = Server { file, path, origin: ui.origin.clone() };
        Ok(View { ui, port: listener.local_addr()?.port(), listener, server })
    }

    /// The link for a browser that finds the server at this port of its own machine. Keep it from other users.
    pub fn link(&self, port: u16) -> String {
        let Ui { origin, page } = &self.ui;
        let other_port: String = if port == UI_PORT { String::new() } else { format!("&rpc_port={port}") };
        format!("{origin}/{page}#!/?url=http://127.0.0.1:{port}{}{other_port}", self.server.path)
    }

    /// Serves the trace for as long as the process lives.
    pub fn serve(&self) -> ! {
        self.server.run(&self.listener)
    }
}
