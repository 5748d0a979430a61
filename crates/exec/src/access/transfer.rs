//! Moving data between rows and one window on memory.

use super::{Action, Atomic};
use crate::interpreter::Machine;
use crate::memory::Window;
use crate::row::{ALL_LANES, LANES, Row, first_lane, join, lanes};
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
            let mut differences = 0;
            for lane in 0..LANES {
                differences |= row[lane].wrapping_sub((lane * bytes) as u32) ^ row[0];
            }
            if differences == 0 && row[0] < row[LANES - 1] {
                return Offsets { row, mask, bytes, least: row[0], greatest: row[LANES - 1], contiguous: true };
            }
        } else {
            filled = Row([row[first_lane(mask)]; LANES]);
            filled.set_lanes(mask, |lane| row[lane]);
            active = &filled;
        }
        let (least, greatest) = active.iter().fold((u32::MAX, 0), |(least, most), &at| (least.min(at), most.max(at)));
        Offsets { row, mask, bytes, least, greatest, contiguous: false }
    }

    /// How many bytes there are from the first that is accessed to the last.
    #[inline(always)]
    pub fn span(&self) -> usize {
        (self.greatest - self.least) as usize + self.bytes
    }

    /// Calls `visit` with each active lane and its offset from `origin`.
    #[inline(always)]
    fn for_each(&self, origin: u32, mut visit: impl FnMut(usize, usize)) {
        let mut visit = |lane: usize| visit(lane, self.row[lane].wrapping_sub(origin) as usize);
        if self.mask == ALL_LANES { (0..LANES).for_each(&mut visit) } else { lanes(self.mask).for_each(visit) }
    }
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
            (Action::Load(_), 1) => {
                offsets.for_each(origin, |lane, at| results[0][lane] = window.read::<u8>(at).into())
            }
            (Action::Load(_), 2) => {
                offsets.for_each(origin, |lane, at| results[0][lane] = window.read::<u16>(at).into())
            }
            (Action::Load(_), 4) => load::<1>(window, origin, offsets, results),
            (Action::Load(_), 8) => load::<2>(window, origin, offsets, results),
            (Action::Load(_), 12) => load::<3>(window, origin, offsets, results),
            (Action::Load(_), _) => load::<4>(window, origin, offsets, results),
            (Action::Store { shift }, 1) => {
                offsets.for_each(origin, |lane, at| window.write(at, (data[0][lane] >> shift) as u8))
            }
            (Action::Store { shift }, 2) => {
                offsets.for_each(origin, |lane, at| window.write(at, (data[0][lane] >> shift) as u16))
            }
            (Action::Store { .. }, 4) => store::<1>(window, origin, offsets, data),
            (Action::Store { .. }, 8) => store::<2>(window, origin, offsets, data),
            (Action::Store { .. }, 12) => store::<3>(window, origin, offsets, data),
            (Action::Store { .. }, _) => store::<4>(window, origin, offsets, data),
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

/// Loads `N` dwords in each lane. Inactive lanes of `results` may be overwritten.
#[inline(always)]
fn load<const N: usize>(window: Window<'_>, origin: u32, offsets: &Offsets<'_>, results: &mut [Box<Row>]) {
    let Some(results) = results.first_chunk_mut::<N>() else { return };
    let mut results = results.each_mut().map(|row| &mut **row);
    let first = (offsets.least - origin) as usize;
    if offsets.contiguous {
        let values: [[u32; N]; LANES] = window.read(first);
        for (dword, row) in results.iter_mut().enumerate() {
            **row = Row::from_fn(|lane| values[lane][dword]);
        }
    } else if offsets.least == offsets.greatest {
        let value: [u32; N] = window.read(first);
        results.iter_mut().zip(value).for_each(|(row, value)| row.fill(value));
    } else {
        offsets.for_each(origin, |lane, at| {
            let value: [u32; N] = window.read(at);
            (0..N).for_each(|dword| results[dword][lane] = value[dword]);
        });
    }
}

/// Stores `N` dwords from each lane. Where lanes overlap, the highest wins.
#[inline(always)]
fn store<const N: usize>(window: Window<'_>, origin: u32, offsets: &Offsets<'_>, data: &[Box<Row>]) {
    let data: [&Row; N] = std::array::from_fn(|dword| &*data[dword]);
    if offsets.contiguous {
        let mut values = [[0; N]; LANES];
        for (lane, value) in values.iter_mut().enumerate() {
            (0..N).for_each(|dword| value[dword] = data[dword][lane]);
        }
        window.write((offsets.least - origin) as usize, values);
    } else {
        offsets.for_each(origin, |lane, at| window.write(at, data.map(|row| row[lane])));
    }
}
