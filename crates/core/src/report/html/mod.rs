//! `report --html`: one file that needs no network. It holds the report as JSON, and scripts that draw them.
//!
//! Users' text stays text for three reasons, any of which should do: the JSON has no `<`, the scripts set only
//! `textContent`, and the page's policy runs no script but its own.

mod overview;
mod tables;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use hiptracer_formats::Output;
use serde::Serialize;

use super::Report;

/// With the scripts, these two keep the file under 5 MB.
const TABLE_BYTES: usize = 2_000_000;
const OVERVIEW_BYTES: usize = 2_700_000;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = concat!(include_str!("parts.js"), include_str!("timeline.js"), include_str!("page.js"));

/// JSON that cannot end the element that holds it.
fn embedded(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', r"\u003c"))
}

pub fn write(report: &Report, path: &Path) -> Result<()> {
    let tables = tables::json(report, TABLE_BYTES)?;
    let overview = overview::json(&report.run, OVERVIEW_BYTES)?;
    // No text in a run can hold the hash of all of them.
    let nonce: u64 = BuildHasherDefault::<DefaultHasher>::default().hash_one(&tables);
    let mut out = Output::create(path)?;
    write!(
        out,
        include_str!("page.html"),
        nonce = nonce,
        style = STYLE,
        tables = tables,
        overview = overview,
        script = SCRIPT
    )?;
    Ok(out.commit()?)
}
