//! What names mean on one target.

use std::collections::BTreeMap;

use crate::error::fail;
use crate::{MetricsFile, Result, TARGETS, built_in};

/// A name with a meaning.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// The name.
    pub name: String,
    /// How its value is got.
    pub meaning: Meaning,
    /// What that value says.
    pub description: String,
}

/// How a value is got.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The chip counts it.
    Basic {
        /// The name of the block that does, which a user's file may get wrong.
        block: String,
        /// The event's number there.
        event: u32,
    },
    /// This formula gives it.
    Derived(String),
}

/// Whose definitions a name is looked up in. A user's file sees the built-in ones, but cannot change them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    User,
    BuiltIn,
}

/// The counters and metrics of one target.
pub struct Definitions {
    target: String,
    user: BTreeMap<String, Definition>,
    built_in: BTreeMap<String, Definition>,
}

/// Of two definitions with one name, the first holds.
fn by_name(all: Vec<Definition>) -> BTreeMap<String, Definition> {
    all.into_iter().rev().map(|definition| (definition.name.clone(), definition)).collect()
}

impl Definitions {
    /// The built-in ones for a target such as `gfx90a`. An unknown target has none.
    pub fn built_in(target: &str) -> Definitions {
        Definitions { target: target.into(), user: BTreeMap::new(), built_in: by_name(built_in::definitions(target)) }
    }

    /// The built-in definitions, with those of a user's file taking precedence.
    pub fn new(target: &str, file: &MetricsFile) -> Result<Definitions> {
        Ok(Definitions { user: by_name(file.definitions(target)?), ..Definitions::built_in(target) })
    }

    /// The target that the definitions are for.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// All that can be asked for: the user's and then the built-in ones, each by name.
    pub fn all(&self) -> impl Iterator<Item = &Definition> {
        self.user.values().chain(self.built_in.values().filter(|known| !self.user.contains_key(&known.name)))
    }

    /// Unlike [`find`](Self::find), this spends no time on a suggestion.
    pub(crate) fn has_built_in(&self, name: &str) -> bool {
        self.built_in.contains_key(name)
    }

    /// The definition of a name, whose letter case matters only between two that differ in nothing else.
    pub(crate) fn find(&self, scope: Scope, name: &str) -> Result<(Scope, &Definition)> {
        let maps = [(Scope::User, &self.user), (Scope::BuiltIn, &self.built_in)];
        let maps = || maps.into_iter().skip(scope as usize);
        let exact = maps().find_map(|(scope, map)| Some((scope, map.get(name)?)));
        let is_like = |known: &&Definition| known.name.eq_ignore_ascii_case(name);
        let like = || maps().find_map(|(scope, map)| Some((scope, map.values().find(is_like)?)));
        exact.or_else(like).map_or_else(|| self.unknown(name), Ok)
    }

    fn unknown<T>(&self, name: &str) -> Result<T> {
        let target: &str = &self.target;
        let name: String = name.chars().take(80).collect();
        if self.all().next().is_none() {
            let known: String = TARGETS.join(", ");
            fail!(
                "{name} is not defined for {target}: only {known} have built-in counters; give a file of them with -m"
            );
        }
        let wanted: String = name.to_lowercase();
        let distance = |known: &Definition| strsim::osa_distance(&wanted, &known.name.to_lowercase());
        let nearest: Option<&Definition> = self.all().min_by_key(|known| distance(known));
        let has_it = |other: &&str| Definitions::built_in(other).all().any(|known| distance(known) == 0);
        let other: Option<&str> = TARGETS.into_iter().find(has_it);
        let elsewhere: String = other.map(|other| format!(", as {other} has")).unwrap_or_default();
        match nearest.filter(|known| distance(known) <= (name.chars().count() / 3).max(1)) {
            Some(known) => fail!("{target} has no counter {name}{elsewhere}; did you mean {}?", known.name),
            None => fail!("{target} has no counter {name}{elsewhere}; `hiptracer counters` lists those that it has"),
        }
    }
}
