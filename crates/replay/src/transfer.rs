//! Repeats copies and fills, and compares each download with the recording.
//!
//! The host's end is always replay's own buffer, never a recorded address, and is used a piece at a time.

use std::fmt;

use hiptracer_model::{Direction, Place, Source, Transfer};
use hiptracer_store::Data;

use crate::error::Result;
use crate::memory::Memory;
use crate::runtime::{Handle, Runtime};

const PIECE_BYTES: u64 = 32 << 20;

/// How a download differs from the recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Divergence {
    /// The download's size.
    pub bytes: u64,
    /// How many of its bytes differ.
    pub differing: u64,
    /// The offset of the first that does.
    pub offset: u64,
    /// That byte's address on the device.
    pub address: u64,
    /// Its value in the recording.
    pub recorded: u8,
    /// Its value now.
    pub replayed: u8,
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Divergence { bytes, differing, offset, address, recorded, replayed } = self;
        write!(f, "{differing} of {bytes} bytes differ; the first, at offset {offset} (address {address:#x}), ")?;
        write!(f, "was {recorded:#04x} and is {replayed:#04x}")
    }
}

/// What came of a transfer.
#[derive(Debug, PartialEq)]
pub enum Checked {
    /// It gives the host nothing to compare.
    NoResult,
    /// It is a download whose bytes were not stored.
    NotRecorded,
    Matches,
    Differs(Divergence),
}

/// Buffers that are kept from one transfer to the next.
#[derive(Default)]
pub struct Buffers {
    recorded: Vec<u8>,
    replayed: Vec<u8>,
}

/// Cuts a box into whole rows, or parts of one row, of at most `most` bytes, in order. Each is its corner, then its
/// width and rows.
fn pieces([width, rows, slices]: [u64; 3], most: u64) -> impl Iterator<Item = ([u64; 3], [u64; 2])> {
    let at_once: u64 = (most / width).max(1);
    (0..slices).flat_map(move |z| {
        (0..rows).step_by(at_once as usize).flat_map(move |y| {
            (0..width).step_by(most as usize).map(move |x| ([x, y, z], [most.min(width - x), at_once.min(rows - y)]))
        })
    })
}

fn at(place: Place, [x, y, z]: [u64; 3]) -> Place {
    Place { address: place.address + x + y * place.row_pitch + z * place.slice_pitch, ..place }
}

impl Buffers {
    pub fn repeat(
        &mut self,
        runtime: &Runtime,
        memory: &Memory,
        transfer: &Transfer,
        stream: Handle,
        data: &mut Data,
    ) -> Result<Checked> {
        let Transfer { direction, extent, dst, src } = *transfer;
        let provided = |place: Place| memory.provides(place.span(extent));
        match (direction, src) {
            _ if transfer.bytes() == 0 => {}
            // HIP does it with the CPU, once the stream is idle.
            (Direction::HostToHost, _) => runtime.wait_for_stream(stream)?,
            (Direction::DeviceToHost, Source::Memory(src)) => {
                if provided(src)? {
                    return self.download(runtime, src, extent, stream, data);
                }
            }
            _ if !provided(dst)? => {}
            (Direction::HostToDevice, _) => {
                for (corner, size @ [width, rows]) in pieces(extent, PIECE_BYTES) {
                    data.read(&mut self.recorded, (width * rows) as usize)?;
                    runtime.upload(at(dst, corner), &self.recorded, size, stream)?;
                }
            }
            (_, Source::Memory(src)) if !provided(src)? => {}
            _ => {
                for corner in (0..extent[2]).map(|z| [0, 0, z]) {
                    let src: Source =
                        if let Source::Memory(place) = src { Source::Memory(at(place, corner)) } else { src };
                    runtime.write(at(dst, corner), src, [extent[0], extent[1]], stream)?;
                }
            }
        }
        Ok(Checked::NoResult)
    }

    fn download(
        &mut self,
        runtime: &Runtime,
        src: Place,
        extent: [u64; 3],
        stream: Handle,
        data: &mut Data,
    ) -> Result<Checked> {
        if !data.exists()? {
            return Ok(Checked::NotRecorded);
        }
        let (mut found, mut done): (Option<Divergence>, u64) = (None, 0);
        for (corner, size @ [width, rows]) in pieces(extent, PIECE_BYTES) {
            data.read(&mut self.recorded, (width * rows) as usize)?;
            // A copy that does nothing must not pass for one that is right.
            self.replayed.clear();
            self.replayed.extend(self.recorded.iter().map(|byte| !byte));
            runtime.download(&mut self.replayed, at(src, corner), size, stream)?;
            if self.recorded != self.replayed {
                for (index, (&recorded, &replayed)) in
                    (0..).zip(self.recorded.iter().zip(&self.replayed)).filter(|(_, (a, b))| a != b)
                {
                    let first = || {
                        let address: u64 = at(at(src, corner), [index % width, index / width, 0]).address;
                        Divergence { bytes: 0, differing: 0, offset: done + index, address, recorded, replayed }
                    };
                    found.get_or_insert_with(first).differing += 1;
                }
            }
            done += width * rows;
        }
        Ok(found.map_or(Checked::Matches, |divergence| Checked::Differs(Divergence { bytes: done, ..divergence })))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_a_box_in_order() {
        let cut = |extent: [u64; 3]| pieces(extent, 10).collect::<Vec<_>>();
        assert_eq!(
            cut([4, 3, 2]),
            [([0, 0, 0], [4, 2]), ([0, 2, 0], [4, 1]), ([0, 0, 1], [4, 2]), ([0, 2, 1], [4, 1])]
        );
        assert_eq!(
            cut([12, 2, 1]),
            [([0, 0, 0], [10, 1]), ([10, 0, 0], [2, 1]), ([0, 1, 0], [10, 1]), ([10, 1, 0], [2, 1])]
        );
    }
}
