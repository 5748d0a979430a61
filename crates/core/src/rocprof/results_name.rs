//! Keeps the results of a job's ranks apart when no `-o` names them.
//!
//! rocprof names results after the input file, so ranks that share one overwrite each other. Scripts avoid that by
//! giving each rank a file such as `profile-3.txt`, and then read `profile-3.csv`. So for any name, exactly one rank
//! keeps it as it is, and each other rank adds its number.

use std::ffi::{OsStr, OsString};

use hiptracer_collect::identity;

/// Where launchers put the number of ranks, innermost launcher first.
const SIZE_VARIABLES: [&str; 5] =
    ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"];

/// What this process's results start with, given the stem of the input file or `results`.
pub fn for_this_rank(stem: &OsStr) -> OsString {
    let size: Option<u32> = SIZE_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.trim().parse().ok());
    identity::rank().map_or(stem.into(), |rank| for_rank(stem, rank, size.unwrap_or(0).max(rank.saturating_add(1))))
}

/// The name belongs to the last of its numbers that is a rank of the job, or else to rank 0.
fn for_rank(stem: &OsStr, rank: u32, ranks: u32) -> OsString {
    let text = stem.to_string_lossy();
    let mut numbers = text.rsplit(|letter: char| !letter.is_ascii_digit()).flat_map(str::parse::<u32>);
    let mut name: OsString = stem.into();
    if numbers.find(|&number| number < ranks).unwrap_or(0) != rank {
        name.push(format!(".{rank}"));
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(stem: &str, ranks: u32) -> Vec<OsString> {
        (0..ranks).map(|rank| for_rank(stem.as_ref(), rank, ranks)).collect()
    }

    #[test]
    fn a_file_for_one_rank_keeps_its_name() {
        for (stem, rank) in [("profile-3", 3), ("profile-0", 0), ("mi300_rank002_job81234", 2), ("1", 1)] {
            assert_eq!(for_rank(stem.as_ref(), rank, 4), stem);
        }
    }

    #[test]
    fn ranks_that_share_a_file_get_different_names() {
        assert_eq!(names("results", 3), ["results", "results.1", "results.2"]);
        assert_eq!(names("pass1", 3), ["pass1.0", "pass1", "pass1.2"]);
        assert_eq!(names("pass1", 1), ["pass1"]);
        assert_eq!(names("mi300", 2), ["mi300", "mi300.1"]);
    }
}
