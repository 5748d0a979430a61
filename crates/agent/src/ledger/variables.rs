//! The variables of each code object in which a kernel could keep a pointer.

use std::ops::Range;
use std::sync::Mutex;

use hiptracer_model::CodeId;
use rustc_hash::FxHashMap;

use crate::guest::lock;

/// No more than this many of one code object are kept.
const MOST: usize = 256;

#[derive(Default)]
pub struct Variables(Mutex<FxHashMap<CodeId, Vec<Range<u64>>>>);

impl Variables {
    pub fn loaded(&self, code: CodeId, variable: Range<u64>) {
        let mut all = lock(&self.0);
        let known: &mut Vec<Range<u64>> = all.entry(code).or_default();
        if variable.end - variable.start >= 8 && known.len() < MOST {
            known.push(variable);
        }
    }

    pub fn of(&self, code: CodeId) -> Vec<Range<u64>> {
        lock(&self.0).get(&code).cloned().unwrap_or_default()
    }
}
