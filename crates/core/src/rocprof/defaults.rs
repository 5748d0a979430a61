//! rocprof's defaults, in `rpl_rc.xml`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use hiptracer_counters::markup::{self, Item};

use crate::counters::files;

const DEFAULTS: &str = "rpl_rc.xml";

/// What `rpl_rc.xml` sets.
#[derive(Default)]
pub struct Defaults {
    /// Whether kernels' names are cut down to the bare function.
    pub basenames: bool,
    /// Whether the kernel table has times.
    pub timestamp: bool,
    /// A remark for each setting that has no effect.
    pub notes: Vec<String>,
}

impl Defaults {
    /// Reads the first such file in the working folder, the home folder or ROCm's.
    pub fn find() -> Result<Defaults> {
        let folders: [Option<PathBuf>; 3] =
            [Some(".".into()), std::env::home_dir(), Some(super::system::rocm_folder())];
        let mut defaults = Defaults::default();
        let Some(path) = folders.into_iter().flatten().map(|folder| folder.join(DEFAULTS)).find(|path| path.is_file())
        else {
            return Ok(defaults);
        };
        let text: String = files::text(&path)?;
        let items: Vec<(usize, Item)> =
            markup::parse(&text).with_context(|| format!("cannot use {}", path.display()))?;
        let attributes = items.iter().flat_map(|(_, item)| if let Item::Open(_, all) = item { &all[..] } else { &[] });
        for (name, value) in attributes {
            match (name.as_str(), value.as_str()) {
                ("basenames", "on" | "off") => defaults.basenames = value == "on",
                ("timestamp", "on" | "off") => defaults.timestamp = value == "on",
                ("basenames" | "timestamp", _) => {
                    bail!("{name} cannot be \"{value}\" in {}; use on or off", path.display())
                }
                _ => defaults.notes.push(format!("{name} in {} has no effect", path.display())),
            }
        }
        Ok(defaults)
    }
}
