//! Tells which communicator a kernel of RCCL's is for, when several have work on its GPU and stream.
//!
//! The arguments of RCCL's kernels begin with the address of the communicator's state on the GPU. RCCL keeps that address
//! in the structure that a communicator's handle points to. The field's offset differs between builds, so it is searched
//! for once.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use hiptracer_model::bytes::aligned_words;
use hiptracer_rocm::calls::Param;

use crate::frame::Frame;
use crate::hip::raw::{self, PAGE};

/// More than the size of RCCL's structure.
const SEARCHED_BYTES: u64 = 16 << 20;
/// A search reads megabytes, so a library that is built otherwise is not searched at every launch.
const MOST_SEARCHES: u32 = 8;
/// `HIP_LAUNCH_PARAM_BUFFER_POINTER`.
const BUFFER_POINTER: u64 = 1;

#[derive(Default)]
pub struct Owners {
    offset: OnceLock<u64>,
    searches: AtomicU32,
}

/// The first word of the arguments that a launch call passes to its kernel.
fn first_argument(frame: &Frame) -> Option<u64> {
    let list = |names: &[&str]| {
        let param: &Param = frame.call.params.iter().find(|param| names.contains(&param.name))?;
        Some(frame.passed(param)).filter(|&address| address != 0)
    };
    let place: u64 = match list(&["args", "kernelParams"]) {
        Some(pointers) => pointers,
        None => list(&["extra"]).filter(|&extra| raw::word_at(extra) == Some(BUFFER_POINTER))? + 8,
    };
    raw::word_at(raw::word_at(place)?).filter(|&word| word != 0)
}

/// The lowest offset at which the structure behind one of the handles holds a word.
fn search(handles: &[u64], word: u64) -> Option<u64> {
    let mut page: [u8; PAGE as usize] = [0; PAGE as usize];
    let mut offset_in = |handle: u64, limit: u64| {
        let mut offset: u64 = 0;
        while offset < limit {
            let rest: &mut [u8] = &mut page[((handle + offset) % PAGE) as usize..];
            raw::peek(handle + offset, rest).then_some(())?;
            if let Some(index) = aligned_words(rest).position(|found| found == word) {
                return Some(offset + 8 * index as u64).filter(|&found| found < limit);
            }
            offset += rest.len() as u64;
        }
        None
    };
    // A search may run from one structure into the next, but then finds the word at a higher offset.
    handles.iter().fold(None, |best, &handle| offset_in(handle, best.unwrap_or(SEARCHED_BYTES)).or(best))
}

impl Owners {
    /// The handle of the communicator that a launch call is for, if it is one of these.
    pub fn of(&self, frame: &Frame, handles: &[u64]) -> Option<u64> {
        let state: u64 = first_argument(frame)?;
        if self.offset.get().is_none() {
            self.searches.fetch_update(Relaxed, Relaxed, |made| (made < MOST_SEARCHES).then_some(made + 1)).ok()?;
            let _ = self.offset.set(search(handles, state)?);
        }
        let offset: u64 = *self.offset.get()?;
        handles.iter().copied().find(|&handle| raw::word_at(handle + offset) == Some(state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_in_its_own_structure_and_not_through_the_one_before() {
        let mut memory = vec![0u64; 3000];
        memory[1000 + 700] = 0x1234;
        let handles = [0, 1000, 2000].map(|index| memory[index..].as_ptr() as u64);
        assert_eq!(search(&handles[..2], 0x1234), Some(5600));
        assert_eq!(search(&[handles[1], handles[0]], 0x1234), Some(5600));
        assert_eq!(search(&[8], 0x1234), None);
    }
}
