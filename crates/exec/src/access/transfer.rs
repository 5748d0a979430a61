//! Moving data between rows and one window on memory.

use std::convert::identity;

use super::{Action, Atomic};
use crate::interpreter::Machine;
use crate::memory::{Plain, Window};
use crate::row::{ALL_LANES, CHUNK, LANES, Row, first_lane, join, lanes};
use crate::wave::{Results, Wave};
use crate::{Access, Cause};

/// The offsets that a wave accesses, and their pattern.
pub(super) struct Offsets<'a> {
    row: &'a Row,
    /// The active lanes, of which there is at least one.
    mask: u64,
    bytes: usize,
    pub least: u32,
    pub greatest: u32,
    /// Whether all lanes are active and each one's bytes follow the previous one's.
    contiguous: bool,
}

impl<'a> Offsets<'a> {
    #[inline(always)]
    pub fn new(row: &'a Row, mask: u64, bytes: usize) -> Self {
        let mut filled;
        let mut active = row;
        if mask == ALL_LANES {
            if row.has_step(bytes as u32) && row[0] < row[LANES - 1] {
                return Offsets { row, mask, bytes, least: row[0], greatest: row[LANES - 1], contiguous: true };
            }
        } else {
            filled = Row([row[first_lane(mask)]; LANES]);
            filled.set_lanes(mask, |lane| row[lane]);
            active = &filled;
        }
        let (mut least, mut greatest) = (u32::MAX, 0);
        for &offset in active.iter() {
            (least, greatest) = (least.min(offset), greatest.max(offset));
        }
        Offsets { row, mask, bytes, least, greatest, contiguous: false }
    }

    /// How many bytes there are from the first that is accessed to the last.
    #[inline(always)]
    pub fn span(&self) -> usize {
        (self.greatest - self.least) as usize + self.bytes
    }

    /// The lanes whose bytes follow the previous lane's, and those whose bytes are the same. Only active lanes count,
    /// and the first of a chunk needs only to be active.
    #[inline(always)]
    fn neighbours(&self) -> (u64, u64) {
        const FIRSTS: u64 = u64::from_le_bytes([1; 8]);
        if self.contiguous {
            return (ALL_LANES, 0);
        }
        let mut previous = Row::default();
        previous[1..].copy_from_slice(&self.row[..LANES - 1]);
        let steps = Row::from_fn(|lane| self.row[lane].wrapping_sub(previous[lane]));
        let wraps = self.greatest.checked_add(self.bytes as u32).is_none();
        let following = if wraps { 0 } else { steps.mask_where(|step| step == self.bytes as u32) };
        (self.mask & (following | FIRSTS), self.mask & (steps.mask_where(|step| step == 0) | FIRSTS))
    }
}

/// The bits of `mask` for the `index`th chunk.
#[inline(always)]
fn chunk_of(mask: u64, index: usize) -> u8 {
    (mask >> (index * CHUNK)) as u8
}

/// One access by each lane.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub action: Action,
    pub bytes: usize,
    /// The first rows of the data, and of an atomic's second operand.
    pub data: [u16; 2],
    /// The first of the result rows that receive what is loaded.
    pub result: usize,
}

impl Transfer {
    /// The part of the access that moves its `index`th dword.
    #[inline(always)]
    pub fn dword(self, index: usize) -> Result<Transfer, Cause> {
        if matches!(self.action, Action::Atomic(Atomic { wide: true, .. })) {
            return Err(Cause::Unsupported("64-bit atomic on scratch"));
        }
        let data = [self.data[0] + index as u16, self.data[1]];
        Ok(Transfer { bytes: self.bytes.min(4), data, result: self.result + index, ..self })
    }

    /// Makes the access through `window`, which starts at the offset `origin` and holds every lane's bytes.
    /// Fails with the offset of a misaligned atomic.
    #[inline(always)]
    pub fn run(
        self,
        window: Window<'_>,
        origin: u32,
        offsets: &Offsets<'_>,
        wave: &Wave,
        results: &mut Results,
    ) -> Result<(), u32> {
        let results = &mut results[self.result..];
        let data = &wave.rows[self.data[0].into()..];
        match (self.action, self.bytes) {
            (Action::Load(_), 1) => load::<u8, 1>(window, origin, offsets, results),
            (Action::Load(_), 2) => load::<u16, 1>(window, origin, offsets, results),
            (Action::Load(_), 4) => load::<u32, 1>(window, origin, offsets, results),
            (Action::Load(_), 8) => load::<u32, 2>(window, origin, offsets, results),
            (Action::Load(_), 12) => load::<u32, 3>(window, origin, offsets, results),
            (Action::Load(_), _) => load::<u32, 4>(window, origin, offsets, results),
            (Action::Store { shift }, 1) => store::<_, 1>(window, origin, offsets, data, |word| (word >> shift) as u8),
            (Action::Store { shift }, 2) => store::<_, 1>(window, origin, offsets, data, |word| (word >> shift) as u16),
            (Action::Store { .. }, 4) => store::<_, 1>(window, origin, offsets, data, identity),
            (Action::Store { .. }, 8) => store::<_, 2>(window, origin, offsets, data, identity),
            (Action::Store { .. }, 12) => store::<_, 3>(window, origin, offsets, data, identity),
            (Action::Store { .. }, _) => store::<_, 4>(window, origin, offsets, data, identity),
            (Action::Atomic(atomic), _) => {
                for lane in lanes(offsets.mask) {
                    let offset = offsets.row[lane];
                    let old = window.update((offset - origin) as usize, atomic.wide, self.change(atomic, wave, lane));
                    set_old(results, atomic, lane, old.ok_or(offset)?);
                }
            }
        }
        Ok(())
    }

    /// Makes one lane's access, whose bytes lie in the given runs of device memory, each an address and a length.
    #[cold]
    pub fn run_lane(
        self,
        machine: &mut Machine<'_>,
        wave: &Wave,
        lane: usize,
        pieces: &[(u64, usize)],
    ) -> Result<(), Cause> {
        let results = &mut machine.results[self.result..];
        let mut words = [[0; 4]; 4];
        let dwords = self.bytes.div_ceil(4);
        let mut start = 0;
        let mut ranges = pieces.iter().map(|&(address, length)| {
            start += length;
            (address, start - length..start)
        });
        match (self.action, pieces) {
            (Action::Load(_), _) => {
                let bytes = words.as_flattened_mut();
                ranges
                    .try_for_each(|(address, range)| machine.memory.read(address, &mut bytes[range], Access::Read))?;
                results.iter_mut().zip(&words[..dwords]).for_each(|(row, word)| row[lane] = u32::from_le_bytes(*word));
            }
            (Action::Store { shift }, _) => {
                for (row, word) in (self.data[0]..).zip(&mut words[..dwords]) {
                    *word = (wave.row(row)[lane] >> shift).to_le_bytes();
                }
                ranges.try_for_each(|(address, range)| machine.memory.write(address, &words.as_flattened()[range]))?;
            }
            (Action::Atomic(atomic), &[(address, _)]) => {
                let old = machine.memory.update(address, atomic.wide, self.change(atomic, wave, lane))?;
                set_old(results, atomic, lane, old);
            }
            (Action::Atomic(_), _) => return Err(Cause::Misaligned { address: pieces[0].0 }),
        }
        Ok(())
    }

    /// What `lane`'s atomic does to the value in memory.
    #[inline(always)]
    fn change(self, atomic: Atomic, wave: &Wave, lane: usize) -> impl Fn(u64) -> u64 {
        let operand = |row| join(wave.row(row)[lane], if atomic.wide { wave.row(row + 1)[lane] } else { 0 });
        let (first, second) = (operand(self.data[0]), operand(self.data[1]));
        move |old| (atomic.function)(old, first, second)
    }
}

#[inline(always)]
fn set_old(results: &mut [Box<Row>], atomic: Atomic, lane: usize, old: u64) {
    results[0][lane] = old as u32;
    if atomic.wide {
        results[1][lane] = (old >> 32) as u32;
    }
}

/// Loads `N` values of `T` in each lane. Inactive lanes of `results` may be overwritten.
///
/// A wave over a two-dimensional tile is seldom regular as a whole, but its chunks are, so each is looked at alone.
#[inline(always)]
fn load<T: Plain + Into<u32>, const N: usize>(
    window: Window<'_>,
    origin: u32,
    offsets: &Offsets<'_>,
    results: &mut [Box<Row>],
) {
    let results = &mut results[..N];
    if offsets.contiguous && N == 1 {
        let values: [T; LANES] = window.read((offsets.least - origin) as usize);
        *results[0] = Row::from_fn(|lane| values[lane].into());
        return;
    }
    let (following, same) = offsets.neighbours();
    for index in 0..LANES / CHUNK {
        let first = offsets.row[index * CHUNK].wrapping_sub(origin) as usize;
        let mut words = [[0; CHUNK]; N];
        if chunk_of(following, index) == u8::MAX {
            let values: [[T; N]; CHUNK] = window.read(first);
            for (word, chunk) in words.iter_mut().enumerate() {
                for lane in 0..CHUNK {
                    chunk[lane] = values[lane][word].into();
                }
            }
        } else if chunk_of(same, index) == u8::MAX {
            let value: [T; N] = window.read(first);
            for word in 0..N {
                words[word] = [value[word].into(); CHUNK];
            }
        } else {
            for lane in lanes(chunk_of(offsets.mask, index).into()) {
                let lane = index * CHUNK + lane;
                let value: [T; N] = window.read((offsets.row[lane] - origin) as usize);
                for word in 0..N {
                    results[word][lane] = value[word].into();
                }
            }
            continue;
        }
        for word in 0..N {
            results[word].as_chunks_mut().0[index] = words[word];
        }
    }
}

/// Stores `N` values from each lane, each narrowed by `narrow`. Where lanes overlap, the highest wins.
#[inline(always)]
fn store<T: Plain + Default, const N: usize>(
    window: Window<'_>,
    origin: u32,
    offsets: &Offsets<'_>,
    data: &[Box<Row>],
    narrow: impl Fn(u32) -> T,
) {
    let data = &data[..N];
    if offsets.contiguous && N == 1 {
        return window.write((offsets.least - origin) as usize, data[0].map(narrow));
    }
    let (following, _) = offsets.neighbours();
    for index in 0..LANES / CHUNK {
        let first = offsets.row[index * CHUNK].wrapping_sub(origin) as usize;
        if chunk_of(following, index) == u8::MAX {
            let mut values = [[T::default(); N]; CHUNK];
            for (lane, value) in values.iter_mut().enumerate() {
                for word in 0..N {
                    value[word] = narrow(data[word][index * CHUNK + lane]);
                }
            }
            window.write(first, values);
            continue;
        }
        for lane in lanes(chunk_of(offsets.mask, index).into()) {
            let (lane, mut value) = (index * CHUNK + lane, [T::default(); N]);
            for word in 0..N {
                value[word] = narrow(data[word][lane]);
            }
            window.write((offsets.row[lane] - origin) as usize, value);
        }
    }
}
