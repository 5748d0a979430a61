//! `rpt`: the hcc runtime's summary of kernels, copies and gaps.

use std::path::PathBuf;

use anyhow::Result;
use hiptracer_formats::rtg::rpt::{Options, Point};

use crate::args::Force;
use crate::print;

#[derive(clap::Args)]
#[command(args_override_self = true, infer_long_args = true, rename_all = "snake_case")]
pub struct Args {
    /// HCC_PROFILE text, a capture, another tool's trace, or a folder of them; - for standard input
    file: PathBuf,
    /// List the records and gaps in the order of their starts
    #[arg(short, long)]
    text_trace: bool,
    /// Also write the records as Chrome's JSON
    #[arg(short, long, value_name = "JSON_FILE")]
    gui_trace: Option<PathBuf>,
    #[command(flatten)]
    force: Force,
    /// The first record of the region of interest: @LINE, ^MILLISECONDS, or [COUNT]%REGEX for the one after a text
    #[arg(short = 'r', long, value_name = "POINT")]
    roi_start: Option<Point>,
    /// The record that ends the region, which is left out of the tables [default: the last]
    #[arg(short = 'R', long, value_name = "POINT")]
    roi_stop: Option<Point>,
    /// Explain the columns of the list
    #[arg(long)]
    info: bool,
    /// Leave the program's own output out of the list
    #[arg(long)]
    hide_app_text: bool,
    /// Hide the gaps, and give shares of the busy time
    #[arg(long)]
    no_gaps: bool,
    /// Take barriers for plain text
    #[arg(long)]
    ignore_barriers: bool,
    /// The edges of the gaps' bins, in microseconds
    #[arg(long, value_name = "GAP", num_args = 1.., action = clap::ArgAction::Set)]
    #[arg(default_values_t = Options::default().gaps)]
    gaps: Vec<u64>,
    /// How many rows each resource shows; -1 for all
    #[arg(long, value_name = "N", allow_negative_numbers = true, default_value_t = Options::default().rows as i64)]
    topn: i64,
    /// Print each `profile:` line as it is read
    #[arg(long)]
    db: bool,
}

pub fn command(args: Args) -> Result<()> {
    let mut options = Options {
        region: [args.roi_start, args.roi_stop],
        text_trace: args.text_trace,
        gui_trace: args.gui_trace,
        info: args.info,
        hide_text: args.hide_app_text,
        no_gaps: args.no_gaps,
        ignore_barriers: args.ignore_barriers,
        gaps: args.gaps,
        rows: args.topn.try_into().unwrap_or(usize::MAX),
        echo: args.db,
    };
    options.gaps.sort_unstable();
    print::buffered(&mut |out| hiptracer_core::rtg::rpt(&args.file, &options, args.force.force, out))
}
