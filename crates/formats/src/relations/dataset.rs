//! A dataset: Parquet files in folders by relation and rank, as in `Dispatches/Rank=3/RUN.parquet`.
//!
//! Each run has files of its own, whose name and rows depend on nothing but that run. So hosts need not agree on
//! anything to write into one folder at once, and a run that is written again replaces itself.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use hiptracer_store::{Capture, Header};

use crate::capture;
use crate::error::Result;
use crate::input::Input;
use crate::source::Source;

/// How the readers of such folders spell NULL.
const NO_RANK: &str = "__HIVE_DEFAULT_PARTITION__";

/// One run's share of a dataset.
#[derive(Clone)]
pub struct Share {
    /// The name of its files, and its value in the column `Run`.
    pub(super) run: String,
    /// Its partitions, in order. The first also takes the rows that have no process.
    pub(super) ranks: Vec<Option<u32>>,
    owners: BTreeMap<u32, Option<u32>>,
}

/// Spark passes over a file whose name begins with a dot or an underscore.
fn name(host: &str, facts: &str) -> String {
    let host = host.chars().take(64).map(|it| if it.is_ascii_alphanumeric() { it } else { '-' });
    format!("{}-{}", host.collect::<String>(), &blake3::hash(facts.as_bytes()).to_hex()[..16])
}

impl Share {
    /// That of a capture, wherever its file lies and however it is cut.
    pub fn of_capture(input: &Input) -> Result<Share> {
        let read = || -> hiptracer_store::Result<Share> {
            let capture = Capture::open(input.path())?;
            let mut query = capture.sql().prepare("SELECT coalesce(Pid, 0), Host, Rank FROM Processes")?;
            let processes: Vec<(u32, Option<String>, Option<u32>)> =
                query.query_map([], |row| row.try_into())?.collect::<rusqlite::Result<_>>()?;
            let Header { run, origin_ns, origin_wall_ns, .. } = capture.header();
            let mut facts: String = format!("{run} {origin_ns} {origin_wall_ns}");
            let mut owners: BTreeMap<u32, Option<u32>> = BTreeMap::new();
            for (pid, host, rank) in &processes {
                facts += &format!(" {pid} {} {}", host.as_deref().unwrap_or_default(), rank.map_or(-1, i64::from));
                let owner: &mut Option<u32> = owners.entry(*pid).or_default();
                *owner = rank.or(*owner);
            }
            let ranks: BTreeSet<Option<u32>> = owners.values().copied().collect();
            let ranks: Vec<Option<u32>> = if ranks.is_empty() { vec![None] } else { ranks.into_iter().collect() };
            let host: &str = processes.iter().find_map(|process| process.1.as_deref()).unwrap_or("run");
            Ok(Share { run: name(host, &facts), ranks, owners })
        };
        read().map_err(|error| input.error(error))
    }

    /// That of other tools' files, which know no ranks. Their paths tell them from others.
    pub fn of_files(source: &Source) -> Share {
        let path = |input: &Input| fs::canonicalize(input.name()).unwrap_or_else(|_| input.name().into());
        let paths: String = source.inputs().map(|(_, input)| format!("{}\n", path(input).display())).collect();
        Share { run: name("import", &paths), ranks: vec![None], owners: BTreeMap::new() }
    }

    /// Whether any of its processes has a rank.
    pub fn has_ranks(&self) -> bool {
        self.ranks.iter().any(Option::is_some)
    }

    /// SQL for the number of the partition that a row belongs to, given SQL for its pid.
    pub(super) fn partition_of(&self, pid: &str) -> String {
        let case = |(pid, rank)| format!(" WHEN {pid} THEN {}", self.ranks.partition_point(|other| other < rank));
        format!("CASE {pid}{} ELSE 0 END", self.owners.iter().map(case).collect::<String>())
    }

    /// Its file of a relation in a partition, without the extension.
    pub(super) fn path(&self, folder: &Path, relation: &str, partition: usize) -> PathBuf {
        let rank: String = self.ranks[partition].map_or(NO_RANK.into(), |rank| rank.to_string());
        folder.join(relation).join(format!("Rank={rank}")).join(&self.run)
    }

    /// Every file in a dataset that writing this share may replace or remove.
    pub fn files(&self, folder: &Path) -> Vec<PathBuf> {
        let of_relation = |relation| (0..self.ranks.len()).map(move |partition| self.path(folder, relation, partition));
        let own = super::RelationWriter::names().flat_map(of_relation);
        own.chain([folder.join("EventTypes/all")]).map(|path| path.with_extension("parquet")).collect()
    }

    /// The runs, other than those of `shares`, that a dataset holds for their ranks.
    pub fn strangers(shares: &[Share], folder: &Path) -> BTreeSet<(u32, String)> {
        let own: BTreeSet<&str> = shares.iter().map(|share| &*share.run).collect();
        let mut found: BTreeSet<(u32, String)> = BTreeSet::new();
        for share in shares {
            for (partition, rank) in share.ranks.iter().enumerate().filter_map(|(at, rank)| Some((at, (*rank)?))) {
                let path: PathBuf = share.path(folder, "Processes", partition);
                let files = path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
                let runs = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".parquet")?.into()));
                found.extend(runs.filter(|run: &String| !own.contains(&**run)).map(|run| (rank, run)));
            }
        }
        found
    }
}

/// Removes the captures from a source, so that each can be written by itself.
pub fn take_captures(source: &mut Source) -> Vec<Input> {
    source.take(&capture::FORMAT)
}
