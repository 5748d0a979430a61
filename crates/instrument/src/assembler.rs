//! Machine code with labels.
//!
//! A branch reaches 128 KiB, and probes push many targets beyond that. A longer jump needs two scalar registers and
//! changes SCC, so a far branch instead hops along *islands*: runs of `s_branch` that are let into the code.

use hiptracer_isa::{EncodeError, Form, Instruction, Op, Target, Words};
use rustc_hash::FxHashMap;

use crate::Refusal;

/// Words between islands. A branch reaches over two such stretches and an island of the same size.
const STRETCH: usize = 10_000;
const UNBOUND: usize = usize::MAX;

/// A place in the new code that can be branched to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label(pub(crate) usize);

pub(crate) struct Assembler {
    pub words: Vec<u32>,
    /// The position of each label.
    pub labels: Vec<usize>,
    /// The branches, in order. Each has its distance in the low half of its word.
    pub branches: Vec<(usize, Label)>,
    /// Where islands may go.
    gaps: Vec<usize>,
}

impl Assembler {
    /// The first `labels` labels exist already.
    pub fn new(labels: usize) -> Assembler {
        let words: Vec<u32> = Vec::with_capacity(4 * labels);
        Assembler { words, labels: vec![UNBOUND; labels], branches: Vec::new(), gaps: Vec::new() }
    }

    /// Adds an instruction of this many bytes.
    #[inline]
    pub fn add(&mut self, words: Words, size: usize) {
        self.words.push(words[0]);
        // For so few words, this is quicker than copying a slice.
        for &word in &words[1..size / 4] {
            self.words.push(word);
        }
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(UNBOUND);
        Label(self.labels.len() - 1)
    }

    pub fn bind(&mut self, label: Label) {
        self.labels[label.0] = self.words.len();
    }

    /// Makes the last word a branch to `label`.
    pub fn aim(&mut self, label: Label) {
        self.branches.push((self.words.len() - 1, label));
    }

    /// Allows an island here.
    pub fn gap(&mut self) {
        if self.words.len() >= self.gaps.last().unwrap_or(&0) + STRETCH {
            self.gaps.push(self.words.len());
        }
    }

    pub fn finish(mut self, target: Target) -> Result<Vec<u32>, Refusal> {
        if self.branches.iter().any(|(_, label)| self.labels[label.0] == UNBOUND) {
            return Err(Refusal::Probe("it branches to a label that it never binds".into()));
        }
        let mut jumps: Vec<(usize, usize)> = self.branches.iter().map(|&(at, to)| (at, self.labels[to.0])).collect();
        if jumps.iter().any(|&(from, to)| distance(from, to).is_none()) {
            self.add_islands(target, &mut jumps)?;
        }
        for (from, to) in jumps {
            self.words[from] = self.words[from] & !0xffff | distance(from, to).ok_or(Refusal::TooFar)?;
        }
        Ok(self.words)
    }

    /// Island `n` lies between stretches `n` and `n + 1`. Its first word leads over it.
    fn add_islands(&mut self, target: Target, jumps: &mut Vec<(usize, usize)>) -> Result<(), EncodeError> {
        let stretch = |position: usize| self.gaps.partition_point(|&gap| gap <= position);
        // The islands that lie between two stretches, in the order in which they are passed.
        let route = |from: usize, to: usize| {
            let from: usize = stretch(from);
            let to: usize = stretch(to);
            let count: usize = if from.abs_diff(to) > 1 { from.abs_diff(to) } else { 0 };
            (0..count).map(move |hop| if from < to { from + hop } else { from - 1 - hop })
        };
        // For each island: the targets that it leads on to, each with its place in the island.
        let mut islands: Vec<FxHashMap<usize, usize>> = vec![FxHashMap::default(); self.gaps.len()];
        for &(from, to) in jumps.iter() {
            for island in route(from, to) {
                let place: usize = islands[island].len() + 1;
                islands[island].entry(to).or_insert(place);
            }
        }
        let [branch, ..]: Words = Instruction::new(target, Op::SBranch, Form::Plain)?.words();
        let mut words: Vec<u32> = Vec::with_capacity(self.words.len());
        let mut copied: usize = 0;
        let mut starts: Vec<usize> = Vec::new();
        let mut shifts: Vec<usize> = vec![0];
        let mut hops: Vec<(usize, usize)> = Vec::new();
        for (&gap, island) in self.gaps.iter().zip(&islands) {
            words.extend(&self.words[std::mem::replace(&mut copied, gap)..gap]);
            let start: usize = words.len();
            if !island.is_empty() {
                words.resize(start + 1 + island.len(), branch);
                hops.push((start, words.len()));
            }
            starts.push(start);
            shifts.push(words.len() - gap);
        }
        words.extend(&self.words[copied..]);
        for &(from, to) in jumps.iter() {
            let mut at: usize = from + shifts[stretch(from)];
            for next in route(from, to).map(|island| starts[island] + islands[island][&to]) {
                hops.push((std::mem::replace(&mut at, next), next));
            }
            hops.push((at, to + shifts[stretch(to)]));
        }
        (self.words, *jumps) = (words, hops);
        Ok(())
    }
}

fn distance(from: usize, to: usize) -> Option<u32> {
    i16::try_from(to as i64 - from as i64 - 1).ok().map(|words| u32::from(words as u16))
}
