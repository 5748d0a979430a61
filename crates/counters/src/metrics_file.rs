//! A user's definitions, in the form of rocprof's `metrics.xml`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::error::fail;
use crate::markup::{self, Item};
use crate::{Definition, Error, Meaning, Result};

/// How many files one may include, directly or not.
const MAX_FILES: usize = 64;
/// How long a chain of `base` attributes may be.
const MAX_BASES: usize = 32;
const GLOBAL: &str = "global";

/// Gives the text of a file.
type Load<'a> = &'a mut dyn FnMut(&Path) -> std::result::Result<String, String>;

#[derive(Default)]
struct Section {
    bases: Vec<String>,
    definitions: Vec<Definition>,
}

/// Definitions in sections, each for a target, a family of them, or all.
#[derive(Default)]
pub struct MetricsFile {
    sections: BTreeMap<String, Section>,
    files: usize,
}

fn definition(attributes: &[(String, String)]) -> Result<Definition> {
    let get = |wanted: &str| attributes.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.trim());
    let is_name = |name: &&str| {
        name.starts_with(|letter: char| !letter.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
    };
    let Some(name) = get("name").filter(is_name) else {
        fail!("a metric cannot be named \"{:.40}\"; use letters, digits and _", get("name").unwrap_or_default());
    };
    let meaning: Meaning = match (get("expr"), get("block"), get("event").map(str::parse)) {
        (Some(formula), None, None) => Meaning::Derived(formula.into()),
        (None, Some(block), Some(Ok(event))) => Meaning::Basic { block: block.into(), event },
        _ => fail!("{name} needs either expr=FORMULA, or block=NAME and event=NUMBER"),
    };
    let description: Vec<&str> = get("descr").unwrap_or_default().split_whitespace().collect();
    Ok(Definition { name: name.into(), meaning, description: description.join(" ") })
}

impl MetricsFile {
    /// Reads a file and those that it includes, each through `load`.
    pub fn read(path: &Path, load: Load) -> Result<MetricsFile> {
        let mut file = MetricsFile::default();
        file.include(path, load, &mut Vec::new(), &mut Vec::new())?;
        if file.sections.values().all(|section| section.definitions.is_empty()) {
            fail!("{} defines nothing; write <metric name=NAME expr=FORMULA></metric> in it", path.display());
        }
        Ok(file)
    }

    fn include(&mut self, path: &Path, load: Load, chain: &mut Vec<PathBuf>, open: &mut Vec<String>) -> Result<()> {
        self.files += 1;
        if chain.iter().any(|outer| outer == path) {
            fail!("{} includes itself; remove that #include", path.display());
        } else if self.files > MAX_FILES {
            fail!("over {MAX_FILES} files are included; check that none includes itself");
        }
        let text: String = load(path).map_err(Error)?;
        chain.push(path.into());
        for (line, item) in markup::parse(&text).map_err(|error| error.within(path.display()))? {
            let place = |error: Error| error.within(format!("{}: line {line}", path.display()));
            match item {
                Item::Include(name) => self.include(&path.with_file_name("").join(name), load, chain, open)?,
                Item::Open(name, attributes) if name == "metric" => {
                    // A root such as <metrics>, which real XML needs, is no section.
                    let section: Option<&String> = open.last().filter(|name| *name != "metrics");
                    let section: &mut Section =
                        self.sections.entry(section.map_or(GLOBAL, |name| name).into()).or_default();
                    section.definitions.push(definition(&attributes).map_err(place)?);
                }
                Item::Open(name, attributes) => {
                    let bases = attributes.into_iter().filter(|(name, _)| name == "base");
                    let section: &mut Section = self.sections.entry(name.clone()).or_default();
                    section.bases.extend(bases.map(|(_, base)| base.to_lowercase()));
                    open.push(name);
                }
                Item::Close(name) => drop(open.pop_if(|last| *last == name)),
            }
        }
        chain.pop();
        Ok(())
    }

    /// The definitions for a target: its section's or else its family's, and the global ones. The first of a name holds.
    pub(crate) fn definitions(&self, target: &str) -> Result<Vec<Definition>> {
        let family: &str = target.get(..target.len().saturating_sub(2)).unwrap_or_default();
        let own: Option<&str> = [target, family].into_iter().find(|&name| self.sections.contains_key(name));
        let (mut all, mut seen): (Vec<Definition>, BTreeSet<&str>) = Default::default();
        for name in own.into_iter().chain(self.sections.contains_key(GLOBAL).then_some(GLOBAL)) {
            self.gather(name, &mut Vec::new(), &mut seen, &mut all)?;
        }
        Ok(all)
    }

    fn gather<'a>(
        &'a self,
        name: &'a str,
        chain: &mut Vec<&'a str>,
        seen: &mut BTreeSet<&'a str>,
        all: &mut Vec<Definition>,
    ) -> Result<()> {
        let Some(section) = self.sections.get(name) else {
            fail!("the base of <{}> is {name:.40}, and there is no such section; check its name", chain.join("> <"));
        };
        if chain.contains(&name) {
            fail!("the section <{name}> is its own base ({} -> {name}); remove one of those", chain.join(" -> "));
        } else if chain.len() > MAX_BASES {
            fail!("the section <{}> has a chain of over {MAX_BASES} bases; merge some", chain[0]);
        }
        if seen.insert(name) {
            // Within a section, a later definition replaces an earlier one.
            all.extend(section.definitions.iter().rev().cloned());
            chain.push(name);
            section.bases.iter().try_for_each(|base| self.gather(base, chain, seen, all))?;
            chain.pop();
        }
        Ok(())
    }
}
