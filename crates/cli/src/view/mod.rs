//! `view`: hands a trace to the Perfetto UI, which runs in the browser and fetches it from this machine.

mod launcher;
mod server;

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Args;
use hiptracer_collect::{identity, say};
use hiptracer_formats::{Source, perfetto};
use hiptracer_model::settings::DEFAULT_OUTPUT;
use hiptracer_model::timeline::Sink;

use crate::cut::CutArgs;
use crate::source;
use server::Server;

/// The only port that the UI's content security policy lets it fetch from, unless one of its flags is set.
const UI_PORT: u16 = 9001;
/// A browser's tab has a few gigabytes, and a trace takes several times its size there.
const LARGE_BYTES: u64 = 1 << 30;

#[derive(Args)]
pub struct View {
    /// Captures, other tools' traces, or folders of them
    #[arg(default_value = DEFAULT_OUTPUT, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Listen on this port of 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = UI_PORT)]
    port: u16,
    /// Where the Perfetto UI is
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev", value_parser = Ui::parse)]
    ui: Ui,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    cut: CutArgs,
}

#[derive(Clone)]
struct Ui {
    /// As a browser spells it in a request.
    origin: String,
    page: String,
}

impl Ui {
    fn parse(url: &str) -> Result<Ui, &'static str> {
        let is_plain: bool = url.chars().all(|it| it.is_ascii_graphic() && !"#?@".contains(it));
        let (scheme, rest): (&str, &str) = url.split_once("://").unwrap_or_default();
        let (host, page): (&str, &str) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_plain || host.is_empty() || !["http", "https"].contains(&scheme) {
            return Err("give an address such as https://ui.perfetto.dev or http://localhost:10000");
        }
        let host: &str = host.strip_suffix(if scheme == "http" { ":80" } else { ":443" }).unwrap_or(host);
        Ok(Ui { origin: format!("{scheme}://{}", host.to_ascii_lowercase()), page: page.into() })
    }

    /// The link for a browser that finds the server at this port of its own machine.
    fn link(&self, port: u16, path: &str) -> String {
        let other_port: String = if port == UI_PORT { String::new() } else { format!("&rpc_port={port}") };
        format!("{}/{}#!/?url=http://127.0.0.1:{port}{path}{other_port}", self.origin, self.page)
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

fn explain(ui: &Ui, port: u16, path: &str) {
    let tunnel: String = format!("ssh -N -L {UI_PORT}:127.0.0.1:{port} {}", identity::host());
    if port == UI_PORT {
        say(format_args!("open the link in a browser; over SSH, first run this on your own machine:\n  {tunnel}"));
    } else {
        say(format_args!(
            "for a port other than {UI_PORT}, the link needs the UI's flag \"Relax Content Security Policy\""
        ));
        let link: String = ui.link(UI_PORT, path);
        say(format_args!("over SSH it needs none; run this on your own machine, and open:\n  {tunnel}\n  {link}"));
    }
    say(format_args!("serving until Ctrl-C; the browser reads the trace, and uploads nothing"));
}

pub fn command(args: &View) -> Result<ExitCode> {
    let cut = args.cut.cut();
    let (source, listener): (Source, TcpListener) = (source::open(&args.files, None)?, listen(args.port)?);
    let file: File = convert(&source.on_one_clock().cut(cut)?)?;
    let (port, path): (u16, String) = (listener.local_addr()?.port(), secret_path(&args.files[0])?);
    if let bytes @ LARGE_BYTES.. = file.metadata()?.len() {
        say(format_args!("{} MiB may be too much for a browser; --from, --to or --marker cut it down", bytes >> 20));
    }
    let link: String = args.ui.link(port, &path);
    explain(&args.ui, port, &path);
    writeln!(io::stdout(), "{link}").context("cannot print the link")?;
    if !args.no_open {
        launcher::open(&link);
    }
    Server { file, path, origin: args.ui.origin.clone() }.run(&listener)
}
