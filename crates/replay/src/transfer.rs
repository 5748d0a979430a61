//! Repeats copies and fills, and compares each download with the recording.
//!
//! The host's end is replay's own buffer, and is used a piece at a time. Where the program's was pinned, what went
//! through it is left in replay's pinned memory too, since kernels may read it there. A copy that stands behind a
//! kernel which is waiting for something later cannot be waited for, and uses that pinned memory itself.

use std::ops::Range;

use hiptracer_model::{Direction, Place, Source, Transfer};
use hiptracer_store::Data;

use crate::compare::{Checked, Comparison, Judge};
use crate::contents::Contents;
use crate::error::Result;
use crate::memory::Reach;
use crate::runtime::Handle;

const PIECE_BYTES: u64 = 32 << 20;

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

/// The address and the bytes of each of some packed rows.
fn rows(place: Place, [width, rows]: [u64; 2], bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    place.rows([width, rows, 1]).zip(bytes.chunks(width as usize))
}

/// Where replay has the host's end of a copy, if that is pinned.
fn pinned(contents: Contents, place: Place, extent: [u64; 3]) -> Option<Place> {
    let place: Place = contents.memory.place(place, extent).ok()??;
    (contents.memory.at(place.address)?.reach == Reach::Cpu).then_some(place)
}

fn mirror(contents: Contents, place: Option<Place>, corner: [u64; 3], size: [u64; 2], bytes: &[u8]) -> Result<()> {
    let mut rows = place.into_iter().flat_map(|place| rows(at(place, corner), size, bytes));
    rows.try_for_each(|(address, row)| contents.write(address, row))
}

/// A transfer as a replay is to do it.
pub struct Request<'a> {
    pub transfer: Transfer,
    pub stream: Handle,
    /// Whether its host end is to be used in place, in the stream's order, with no wait.
    pub is_deferred: bool,
    pub judge: &'a Judge,
}

/// The host's end of a copy, if that is pinned.
pub fn pinned_end(contents: Contents, Transfer { direction, extent, dst, src }: &Transfer) -> Option<Range<u64>> {
    let end: Place = match (direction, src) {
        (Direction::HostToDevice, Source::Memory(src)) => *src,
        _ => *dst,
    };
    pinned(contents, end, *extent)?.span(*extent)
}

/// Has the GPU do a transfer between places that replay provides.
fn enqueue(contents: Contents, Transfer { extent, dst, src, .. }: Transfer, stream: Handle) -> Result<()> {
    let find = |place: Place| contents.memory.place(place, extent);
    let src: Option<Source> =
        if let Source::Memory(place) = src { find(place)?.map(Source::Memory) } else { Some(src) };
    let (Some(dst), Some(src)) = (find(dst)?, src) else { return Ok(()) };
    for corner in (0..extent[2]).map(|z| [0, 0, z]) {
        let src: Source = if let Source::Memory(place) = src { Source::Memory(at(place, corner)) } else { src };
        contents.runtime.write(at(dst, corner), src, [extent[0], extent[1]], stream)?;
    }
    Ok(())
}

impl Buffers {
    pub fn repeat(&mut self, contents: Contents, request: Request, data: &mut Data) -> Result<Checked> {
        let Request { transfer, stream, is_deferred, .. } = request;
        let Transfer { direction, extent, dst, src } = transfer;
        let find = |place: Place| contents.memory.place(place, extent);
        match (direction, src) {
            _ if transfer.bytes() == 0 => {}
            (Direction::HostToHost, Source::Memory(src)) if is_deferred => {
                if pinned(contents, src, extent).is_some() {
                    enqueue(contents, transfer, stream)?;
                }
            }
            // HIP does it with the CPU, once the stream is idle.
            (Direction::HostToHost, _) => {
                contents.runtime.wait_for_stream(stream)?;
                if let (Some(dst), true) = (pinned(contents, dst, extent), data.exists()?) {
                    self.fill_pinned(contents, dst, extent, data)?;
                }
            }
            (Direction::HostToDevice, Source::Memory(src)) if is_deferred => {
                if let (Some(src), true) = (pinned(contents, src, extent), data.exists()?) {
                    self.fill_pinned(contents, src, extent, data)?;
                }
                enqueue(contents, transfer, stream)?;
            }
            (Direction::HostToDevice, Source::Memory(src)) => {
                let (Some(dst), src) = (find(dst)?, pinned(contents, src, extent)) else {
                    return Ok(Checked::NoResult);
                };
                for (corner, size @ [width, rows]) in pieces(extent, PIECE_BYTES) {
                    data.read(&mut self.recorded, (width * rows) as usize)?;
                    contents.runtime.upload(at(dst, corner), &self.recorded, size, stream)?;
                    mirror(contents, src, corner, size, &self.recorded)?;
                }
            }
            (Direction::DeviceToHost, Source::Memory(src)) if !is_deferred => match find(src)? {
                Some(src) if data.exists()? => return self.download(contents, src, request, data),
                Some(_) => return Ok(Checked::NotRecorded),
                None => {}
            },
            _ => enqueue(contents, transfer, stream)?,
        }
        Ok(Checked::NoResult)
    }

    fn fill_pinned(&mut self, contents: Contents, place: Place, extent: [u64; 3], data: &mut Data) -> Result<()> {
        for (corner, size @ [width, rows]) in pieces(extent, PIECE_BYTES) {
            data.read(&mut self.recorded, (width * rows) as usize)?;
            mirror(contents, Some(place), corner, size, &self.recorded)?;
        }
        Ok(())
    }

    fn download(&mut self, contents: Contents, src: Place, request: Request, data: &mut Data) -> Result<Checked> {
        let Request { transfer: Transfer { extent, dst, .. }, stream, judge, .. } = request;
        let mut comparison = Comparison::new(judge);
        let dst: Option<Place> = pinned(contents, dst, extent);
        for (corner, size @ [width, count]) in pieces(extent, PIECE_BYTES) {
            data.read(&mut self.recorded, (width * count) as usize)?;
            // A copy that does nothing must not pass for one that is right.
            self.replayed.clear();
            self.replayed.extend(self.recorded.iter().map(|byte| !byte));
            contents.runtime.download(&mut self.replayed, at(src, corner), size, stream)?;
            mirror(contents, dst, corner, size, &self.replayed)?;
            let replayed = rows(at(src, corner), size, &self.replayed);
            for ((address, replayed), recorded) in replayed.zip(self.recorded.chunks(width as usize)) {
                comparison.add(address, recorded, replayed);
            }
        }
        Ok(comparison.finish(|address| contents.memory.name(address)))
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
