//! Finds the dispatches of one run in another.
//!
//! Ids and order change with the timing of threads. What does not change is that a dispatch is the Nth of its kernel on its GPU
//! in its process. If two such dispatches differ in shape, the runs have diverged, and none of that kernel's later
//! dispatches is trusted either.

use std::collections::BTreeMap;
use std::time::Duration;

use hiptracer_model::{Device, DispatchId, Process, ProcessId};
use hiptracer_store::{Capture, Result, Submitted};
use rustc_hash::FxHashMap;

/// A process's rank and command, and how many with the same came before it.
type Role = (Option<u32>, String, usize);
type Sequences<'a> = BTreeMap<(Option<&'a Role>, Device, &'a str), Vec<&'a Submitted>>;

/// The dispatches of a run.
pub struct PassRun {
    roles: FxHashMap<ProcessId, Role>,
    pub dispatches: Vec<Submitted>,
}

/// How a later run compares with the first.
#[derive(Default)]
pub struct Matches {
    /// For a dispatch of the first run, the id and the duration of the same dispatch in the later run.
    pub counterparts: FxHashMap<DispatchId, (DispatchId, Option<Duration>)>,
    /// For each kernel that differs, how many chosen dispatches of either have no counterpart.
    pub unmatched: BTreeMap<String, u64>,
}

impl PassRun {
    pub fn read(capture: &Capture) -> Result<PassRun> {
        let (mut roles, mut seen): (FxHashMap<ProcessId, Role>, BTreeMap<_, usize>) = Default::default();
        for Process { id, rank, command, .. } in capture.processes()? {
            let earlier: &mut usize = seen.entry((rank, command.clone())).or_default();
            roles.insert(id, (rank, command, *earlier));
            *earlier += 1;
        }
        Ok(PassRun { roles, dispatches: capture.submitted()? })
    }

    fn sequences(&self) -> Sequences<'_> {
        let mut sequences: Sequences = BTreeMap::new();
        for it in &self.dispatches {
            sequences.entry((self.roles.get(&it.process), it.device, &it.kernel)).or_default().push(it);
        }
        sequences
    }

    pub fn match_with(&self, later: &PassRun) -> Matches {
        let ours = self.sequences();
        let theirs = later.sequences();
        let mut matches = Matches::default();
        let shape = |it: &Submitted| (it.grid, it.workgroup, it.lds);
        for key in ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(key))) {
            let [ours, theirs] = [&ours, &theirs].map(|all| all.get(key).map_or(&[][..], Vec::as_slice));
            let alike: usize = ours.iter().zip(theirs).take_while(|(a, b)| shape(a) == shape(b)).count();
            let pairs = ours.iter().zip(theirs).take(alike).filter(|(it, _)| it.is_chosen);
            matches.counterparts.extend(pairs.map(|(a, b)| (a.id, (b.id, b.duration))));
            let [lost, new] = [ours, theirs].map(|all| all[alike..].iter().filter(|it| it.is_chosen).count());
            if lost.max(new) > 0 {
                *matches.unmatched.entry(key.2.into()).or_default() += lost.max(new) as u64;
            }
        }
        matches
    }
}
