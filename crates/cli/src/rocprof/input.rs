//! rocprof's input files, `.txt` and `.xml`, and its defaults in `rpl_rc.xml`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use hiptracer_formats::rocprof::DispatchFilter;
use hiptracer_model::Device;
use hiptracer_model::timeline::text;

use super::flags::no_counters;

const MAX_BYTES: usize = 1 << 20;
const DEFAULTS: &str = "rpl_rc.xml";

/// What an input file chooses.
#[derive(Debug, Default, PartialEq)]
pub struct Input {
    /// The only HIP calls to show, if any are named.
    pub hip: Vec<String>,
    pub hsa: Vec<String>,
    pub filter: DispatchFilter,
    /// What to tell the user of lines that change nothing.
    pub notes: Vec<String>,
}

/// The lines of a file, without their comments.
fn uncommented(path: &Path) -> Result<String> {
    let (file, mut all): (hiptracer_formats::Input, String) = (hiptracer_formats::Input::open(path)?, String::new());
    let mut lines: hiptracer_formats::Lines = file.lines()?;
    while let Some(line) = lines.next_line()? {
        all.extend([text(line.bytes).split('#').next().unwrap_or(""), "\n"]);
        if all.len() > MAX_BYTES {
            bail!("{} has over 1 MiB; check that it is an input file of rocprof's", path.display());
        }
    }
    Ok(all)
}

/// The element, name and value of each attribute. This is not real XML: there is no root, and quotes are optional.
fn attributes(mut rest: &str) -> Vec<(&str, &str, &str)> {
    let (mut found, mut element): (Vec<(&str, &str, &str)>, &str) = Default::default();
    while let Some((before, after)) = rest.split_once('=') {
        element = before.rsplit_once('<').and_then(|(_, tag)| tag.split_whitespace().next()).unwrap_or(element);
        let value: &str;
        (value, rest) = match after.trim_start().split_at_checked(1) {
            Some((quote @ ("\"" | "'"), inside)) => inside.split_once(quote).unwrap_or((inside, "")),
            _ => after
                .split_at(after.find(|letter: char| letter.is_whitespace() || letter == '>').unwrap_or(after.len())),
        };
        found.push((element, before.split_whitespace().next_back().unwrap_or(""), value));
    }
    found
}

/// `3` is only 3, `3:` is from 3, and `3:9` is 3 to 8.
fn range(text: &str) -> Option<Range<u64>> {
    let (first, end): (&str, Option<&str>) = text.split_once(':').map_or((text, None), |(a, b)| (a, Some(b.trim())));
    let first: u64 = first.trim().parse().ok()?;
    match end {
        None => Some(first..first.checked_add(1)?),
        Some("") => Some(first..u64::MAX),
        Some(end) => Some(first..end.parse().ok()?),
    }
}

impl Input {
    pub fn read(path: &Path) -> Result<Input> {
        let parse = match path.extension().and_then(|end| end.to_str()) {
            Some("txt") => Input::from_text,
            Some("xml") => Input::from_xml,
            _ => bail!("the input file {} must end in .txt or .xml; rename it", path.display()),
        };
        parse(&uncommented(path)?).with_context(|| format!("cannot use {}", path.display()))
    }

    fn from_text(text: &str) -> Result<Input> {
        let mut input: Input = Input::default();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
            let (key, value): (&str, &str) = line.split_once(':').unwrap_or((line, ""));
            input.set(&key.trim().to_lowercase(), value.trim()).with_context(|| format!("line {number}"))?;
        }
        Ok(input)
    }

    fn from_xml(text: &str) -> Result<Input> {
        let (mut input, mut traced): (Input, String) = Default::default();
        for (element, name, value) in attributes(text) {
            match (element, name) {
                ("metric", "name") => input.set("pmc", value)?,
                ("metric", "gpu_index") => input.set("gpu", value)?,
                ("trace", "name") => traced = value.to_lowercase(),
                // rocprof's help says `list`, and its code reads `api`.
                ("parameters", "api" | "list") => input.set(&traced, value)?,
                _ => input.set(name, value.trim())?,
            }
        }
        Ok(input)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let words = || value.split([' ', '\t', '\n', ',']).filter(|word| !word.is_empty());
        match key {
            "pmc" if words().next().is_some() => bail!(no_counters(&format!("\"pmc: {value:.40}\""))),
            "pmc" => {}
            "hip" => self.hip.extend(words().map(String::from)),
            "hsa" => self.hsa.extend(words().map(String::from)),
            "kernel" => self.filter.kernels = words().map(String::from).collect(),
            "gpu" => {
                let devices: Result<Vec<Device>, _> = words().map(|word| word.parse().map(Device)).collect();
                self.filter.devices =
                    devices.map_err(|_| anyhow!("gpu cannot be \"{value}\"; use numbers, such as 0 1"))?;
            }
            "range" if value.is_empty() => self.filter.range = None,
            "range" => {
                let remedy = || format!("range cannot be \"{value}\"; use the form 3, 3: or 3:9");
                self.filter.range = Some(range(value).with_context(remedy)?);
            }
            _ => self.notes.push(format!("\"{key:.40}\" in the input file has no effect: it is not a known key")),
        }
        Ok(())
    }
}

/// What `rpl_rc.xml` sets.
#[derive(Default)]
pub struct Defaults {
    pub basenames: bool,
    pub timestamp: bool,
    pub notes: Vec<String>,
}

impl Defaults {
    /// Reads the first such file in the working folder, the home folder or ROCm's.
    pub fn find() -> Result<Defaults> {
        let folders: [Option<PathBuf>; 3] =
            [Some(".".into()), std::env::home_dir(), Some(super::system::rocm_folder())];
        let mut defaults: Defaults = Defaults::default();
        let Some(path) = folders.into_iter().flatten().map(|folder| folder.join(DEFAULTS)).find(|path| path.is_file())
        else {
            return Ok(defaults);
        };
        for (_, name, value) in attributes(&uncommented(&path)?) {
            match (name, value) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_choose_the_same() {
        let text: &str = "  pmc :\nrange: 0\n range : 3 : 9\ngpu: 0,2\nkernel: a  b<c>\nhsa: f\nhsa: g";
        let xml: &str = "<metric range=\"3:9\"\n gpu_index=0,2 kernel='a,b<c>'></metric>
            <trace name=HSA><parameters api=\"f, g\"></parameters></trace>";
        let filter = DispatchFilter {
            range: Some(3..9),
            devices: vec![Device(0), Device(2)],
            kernels: vec!["a".into(), "b<c>".into()],
        };
        let expected: Input = Input { hsa: vec!["f".into(), "g".into()], filter, ..Input::default() };
        assert_eq!(Input::from_text(text).unwrap(), expected);
        assert_eq!(Input::from_xml(xml).unwrap(), expected);
    }

    #[test]
    fn a_range_has_three_forms() {
        assert_eq!(
            ["3", "3:", "3:9", ":9", "1:2:3"].map(range),
            [Some(3..4), Some(3..u64::MAX), Some(3..9), None, None]
        );
    }
}
