//! `view`.

mod launcher;

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::Args;
use hiptracer_collect::{identity, say};
use hiptracer_core::view::{self, UI_PORT, Ui};

use crate::args::{CutArgs, Traces};

#[derive(Args)]
pub struct View {
    #[command(flatten)]
    traces: Traces,
    /// Listen on this port of 127.0.0.1; 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = UI_PORT)]
    port: u16,
    /// Where the Perfetto UI is
    #[arg(long, value_name = "URL", default_value = "https://ui.perfetto.dev")]
    ui: Ui,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    cut: CutArgs,
}

/// Says how to reach the server from another machine.
fn explain(view: &view::View) {
    let port: u16 = view.port;
    let tunnel: String = format!("ssh -N -L {UI_PORT}:127.0.0.1:{port} {}", identity::host());
    if port == UI_PORT {
        say(format_args!("open the link in a browser; over SSH, first run this on your own machine:\n  {tunnel}"));
    } else {
        say(format_args!(
            "for a port other than {UI_PORT}, the link needs the UI's flag \"Relax Content Security Policy\""
        ));
        let link: String = view.link(UI_PORT);
        say(format_args!("over SSH it needs none; run this on your own machine, and open:\n  {tunnel}\n  {link}"));
    }
    say(format_args!("serving until Ctrl-C; the browser reads the trace, and uploads nothing"));
}

pub fn command(args: View) -> Result<()> {
    let view = view::View::open(&args.traces.files, args.cut.cut(), args.ui, args.port)?;
    let link: String = view.link(view.port);
    explain(&view);
    writeln!(io::stdout(), "{link}").context("cannot print the link")?;
    if !args.no_open {
        launcher::open(&link);
    }
    view.serve()
}
