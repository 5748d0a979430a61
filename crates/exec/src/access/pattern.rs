//! Loads and stores through one window, as whole vectors wherever the lanes' offsets are regular.
//!
//! Each lane's bytes start at `origin` plus its offset, modulo 2⁶⁴. Either function gives `None` as soon as an active
//! lane lies outside the window, and may then be repeated in another way. A wave over a two-dimensional tile is seldom
//! regular as a whole, but its chunks are, so each is looked at alone.

use std::array::from_fn;

use crate::memory::{Plain, Window};
use crate::row::{ALL_LANES, CHUNK, LANES, Row, lanes};

#[inline(always)]
fn position(origin: u64, offset: u32) -> usize {
    origin.wrapping_add(offset.into()) as usize
}

/// Whether each offset is `step` more than the one before, without wrapping.
#[inline(always)]
fn has_step(offsets: &[u32; CHUNK], step: usize) -> bool {
    let expected: [u32; CHUNK] = from_fn(|lane| offsets[0].wrapping_add((lane * step) as u32));
    *offsets == expected && offsets[0] < u32::MAX - (CHUNK * step) as u32
}

#[inline(always)]
fn is_contiguous(offsets: &Row, mask: u64, step: usize) -> bool {
    mask == ALL_LANES
        && offsets[LANES - 1].checked_sub(offsets[0]) == Some(((LANES - 1) * step) as u32)
        && offsets.has_step(step as u32)
}

/// Loads `N` values of `T` in each lane of `mask`.
#[inline(always)]
pub(super) fn load<T: Plain + Into<u32>, const N: usize>(
    window: Window<'_>,
    origin: u64,
    offsets: &Row,
    mask: u64,
    results: &mut [Box<Row>],
) -> Option<()> {
    let size: usize = size_of::<T>();
    let results: [&mut Row; N] = results.first_chunk_mut::<N>()?.each_mut().map(|row| &mut **row);
    if N == 1 && is_contiguous(offsets, mask, size) {
        let values: [T; LANES] = window.get(position(origin, offsets[0]))?;
        *results[0] = Row::from_fn(|lane| values[lane].into());
        return Some(());
    }
    for (index, offsets) in offsets.as_chunks::<CHUNK>().0.iter().enumerate() {
        let (active, first): (u8, usize) = ((mask >> (index * CHUNK)) as u8, position(origin, offsets[0]));
        let mut words: [[u32; CHUNK]; N] = [[0; CHUNK]; N];
        if active == u8::MAX && has_step(offsets, size) {
            // With several values each, the lanes overlap, as where a stencil reads its neighbours.
            for (word, chunk) in words.iter_mut().enumerate() {
                let values: [T; CHUNK] = window.get(first.wrapping_add(word * size))?;
                *chunk = from_fn(|lane| values[lane].into());
            }
        } else if active == u8::MAX && has_step(offsets, 0) {
            let value: [T; N] = window.get(first)?;
            words = from_fn(|word| [value[word].into(); CHUNK]);
        } else if N > 1 && active == u8::MAX && has_step(offsets, N * size) {
            let values: [[T; N]; CHUNK] = window.get(first)?;
            for (word, chunk) in words.iter_mut().enumerate() {
                *chunk = from_fn(|lane| values[lane][word].into());
            }
        } else {
            for lane in lanes(active.into()) {
                let value: [T; N] = window.get(position(origin, offsets[lane % CHUNK]))?;
                for word in 0..N {
                    results[word][index * CHUNK + lane % CHUNK] = value[word].into();
                }
            }
            continue;
        }
        for word in 0..N {
            results[word].as_chunks_mut().0[index] = words[word];
        }
    }
    Some(())
}

/// Stores `N` values from each lane of `mask`, each narrowed by `narrow`. Where lanes overlap, the highest wins.
#[inline(always)]
pub(super) fn store<T: Plain, const N: usize>(
    window: Window<'_>,
    origin: u64,
    offsets: &Row,
    mask: u64,
    data: &[Box<Row>],
    narrow: impl Fn(u32) -> T,
) -> Option<()> {
    let data: [&Row; N] = data.first_chunk::<N>()?.each_ref().map(|row| &**row);
    if N == 1 && is_contiguous(offsets, mask, size_of::<T>()) {
        let mut values: [T; LANES] = [narrow(0); LANES];
        (0..LANES).for_each(|lane| values[lane] = narrow(data[0][lane]));
        return window.set(position(origin, offsets[0]), values);
    }
    for (index, offsets) in offsets.as_chunks::<CHUNK>().0.iter().enumerate() {
        let active: u8 = (mask >> (index * CHUNK)) as u8;
        let value = |lane: usize| from_fn::<T, N, _>(|word| narrow(data[word][index * CHUNK + lane % CHUNK]));
        if active == u8::MAX && has_step(offsets, N * size_of::<T>()) {
            window.set(position(origin, offsets[0]), from_fn::<_, CHUNK, _>(value))?;
        } else {
            for lane in lanes(active.into()) {
                window.set(position(origin, offsets[lane % CHUNK]), value(lane))?;
            }
        }
    }
    Some(())
}
