//! Who this process is: its host, rank, command and process tree, and the name of its capture.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use hiptracer_model::settings::var;
use hiptracer_model::{Process, ProcessId};

/// Where launchers put a rank, innermost launcher first: torchrun, the MPIs, then Slurm.
const RANK_VARIABLES: [&str; 6] =
    ["RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];

/// This machine's name.
pub fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The rank that a launcher gave this process.
pub fn rank() -> Option<u32> {
    let get = |name: &str| std::env::var(name).ok();
    let (name, rank) = RANK_VARIABLES.iter().find_map(|name| Some((*name, get(name)?.trim().parse::<u32>().ok()?)))?;
    // Slurm also gives rank 0 to a batch script, which is not one of many.
    let batch: bool =
        name == "SLURM_PROCID" && rank == 0 && get("SLURM_JOB_ID").is_some() && get("SLURM_STEP_ID").is_none();
    (!batch).then_some(rank)
}

/// This process, as a capture describes it.
pub fn process(id: ProcessId) -> Process {
    let line: Vec<u8> = fs::read("/proc/self/cmdline").unwrap_or_default();
    let line: &[u8] = &line[..line.len().min(hiptracer_spool::MAX_TEXT)];
    let words: Vec<String> = line.strip_suffix(b"\0").unwrap_or(line).split(|&byte| byte == 0).map(quote).collect();
    Process { id, pid: std::process::id(), host: host(), rank: rank(), command: words.join(" ") }
}

fn quote(word: &[u8]) -> String {
    let word = String::from_utf8_lossy(word);
    let plain: bool = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=.,:/@%".contains(c));
    if plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// A name that only this process has, before and after an `exec`, and its parent's pid.
fn lineage(pid: &str) -> Option<(String, String)> {
    let stat: Vec<u8> = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The fields after the command's name, which may itself hold spaces and brackets.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    Some((format!("{}:{pid}:{}", host(), fields.get(19)?), (*fields.get(1)?).into()))
}

/// The name of a process tree whose root is this process.
pub fn new_run() -> String {
    let pid: String = std::process::id().to_string();
    lineage(&pid).map_or_else(|| format!("{}:{pid}:{}", host(), hiptracer_spool::clock::wall_ns()), |found| found.0)
}

/// The name of the process tree that this process belongs to.
pub fn run() -> String {
    std::env::var(var::RUN).unwrap_or_else(|_| new_run())
}

/// Whether this process is in the named tree. With `HSA_TOOLS_LIB` alone no variable says so, but ancestry does.
pub(crate) fn belongs_to(name: &str) -> bool {
    match std::env::var(var::RUN) {
        Ok(own) => own == name,
        Err(_) => {
            let first = lineage(&std::process::id().to_string());
            std::iter::successors(first, |(_, parent)| lineage(parent)).take(256).any(|(ancestor, _)| ancestor == name)
        }
    }
}

/// Fills in `%p` (the pid), `%h` (the host), `%r` (the rank, or 0) and `%%`. Under a launcher, a name that has
/// neither `%r` nor `%p` gets the rank, so that no two ranks share a file.
pub fn output_name(pattern: &Path, pid: u32, rank: Option<u32>) -> PathBuf {
    let mut name = Vec::new();
    let mut rest = pattern.as_os_str().as_bytes();
    let mut distinct = false;
    while let [first, tail @ ..] = rest {
        let filled: Option<String> = match (first, tail.first()) {
            (b'%', Some(b'p')) => Some(pid.to_string()),
            (b'%', Some(b'r')) => Some(rank.unwrap_or(0).to_string()),
            (b'%', Some(b'h')) => Some(host()),
            (b'%', Some(b'%')) => Some("%".into()),
            _ => None,
        };
        distinct |= matches!(rest, [b'%', b'p' | b'r', ..]);
        name.extend(filled.as_ref().map_or(&rest[..1], String::as_bytes));
        rest = if filled.is_some() { &tail[1..] } else { tail };
    }
    let name: PathBuf = OsString::from_vec(name).into();
    rank.filter(|_| !distinct).map_or_else(|| name.clone(), |rank| with_tag(&name, &format!("rank{rank}")))
}

/// `trace.db` with the tag `x` is `trace.x.db`.
pub fn with_tag(name: &Path, tag: &str) -> PathBuf {
    let parts = [name.file_stem(), Some(OsStr::new(tag)), name.extension()];
    name.with_file_name(parts.into_iter().flatten().collect::<Vec<&OsStr>>().join(OsStr::new(".")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_filled_in_and_ranks_kept_apart() {
        let name = |pattern: &str, rank: Option<u32>| output_name(Path::new(pattern), 42, rank).display().to_string();
        assert_eq!(name("out/t.db", None), "out/t.db");
        assert_eq!(name("out/t.db", Some(3)), "out/t.rank3.db");
        assert_eq!(name("t", Some(3)), "t.rank3");
        assert_eq!(name("%r/t-%p.db", Some(3)), "3/t-42.db");
        assert_eq!(name("%h.db", Some(0)), format!("{}.rank0.db", host()));
        assert_eq!(name("100%%r-%x%", None), "100%r-%x%");
    }

    #[test]
    fn words_are_quoted_for_a_shell() {
        assert_eq!([&b"./a.out"[..], b"", b"it's so"].map(quote), ["./a.out", "''", r"'it'\''s so'"]);
    }
}
