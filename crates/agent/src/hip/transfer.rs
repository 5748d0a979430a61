//! Reads a copy or a fill from the arguments of any of HIP's forms.

use hiptracer_model::{Direction, Place, Source, Transfer};
use hiptracer_rocm::hip::{Copy3d, Copy3dSide, Status};
use hiptracer_rocm::roles::{CopyForm, FillForm};

use super::State;
use super::memory::Side;
use crate::frame::Frame;
use crate::thread::Thread;

pub struct Described {
    pub transfer: Transfer,
    /// For an upload or a download, where its host end is, and whether that is pinned.
    pub host: Option<(Place, bool)>,
}

fn plane(address: u64, row_pitch: u64) -> Place {
    Place { address, row_pitch, slice_pitch: 0 }
}

fn volume(side: Copy3dSide) -> Option<Place> {
    let (row_pitch, [x, y, z]) = (side.memory.pitch, side.position);
    let slice_pitch: u64 = row_pitch.checked_mul(side.memory.rows)?;
    let offset: u64 = z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)?;
    (side.array == 0).then_some(Place { address: side.memory.address.checked_add(offset)?, row_pitch, slice_pitch })
}

/// The copy that a call asks for, unless it involves an array or makes no sense.
pub fn copy(state: &State, thread: &Thread, frame: &Frame, form: CopyForm) -> Option<Described> {
    let at = |position: usize| frame.argument(position);
    let symbol = |position: usize| {
        let (hip, mut address) = (state.functions()?, 0);
        // SAFETY: the symbol is the one that the program is passing, and `address` is an output of that size.
        let status: Status = thread.muted(|| unsafe { (hip.get_symbol_address)(&mut address, at(position)) });
        (status == Status::SUCCESS).then(|| Place::linear(address.wrapping_add(at(3))))
    };
    let (dst, src, extent): (Place, Place, [u64; 3]) = match form {
        CopyForm::Linear => (Place::linear(at(0)), Place::linear(at(1)), [at(2), 1, 1]),
        CopyForm::Peer => (Place::linear(at(0)), Place::linear(at(2)), [at(4), 1, 1]),
        CopyForm::ToSymbol => (symbol(0)?, Place::linear(at(1)), [at(2), 1, 1]),
        CopyForm::FromSymbol => (Place::linear(at(0)), symbol(1)?, [at(2), 1, 1]),
        CopyForm::Plane => (plane(at(0), at(1)), plane(at(2), at(3)), [at(4), at(5), 1]),
        CopyForm::Volume => {
            // SAFETY: that is the first parameter of this form.
            let Copy3d { src, dst, extent } = unsafe { frame.pointee(0) }?;
            (volume(dst)?, volume(src)?, extent)
        }
    };
    let to: Side = if form == CopyForm::ToSymbol { Side::Device } else { state.allocations.side(dst.address) };
    let from: Side = if form == CopyForm::FromSymbol { Side::Device } else { state.allocations.side(src.address) };
    let direction: Direction = Direction::between(from == Side::Device, to == Side::Device);
    let host: Option<(Place, bool)> = match direction {
        Direction::HostToDevice => Some((src, from == Side::Pinned)),
        Direction::DeviceToHost => Some((dst, to == Side::Pinned)),
        _ => None,
    };
    Some(Described { transfer: Transfer { direction, extent, dst, src: Source::Memory(src) }, host })
}

/// The fill that a call asks for.
pub fn fill(frame: &Frame, form: FillForm) -> Described {
    let at = |position: usize| frame.argument(position);
    let (dst, value, bytes, extent): (Place, u64, u8, [u64; 3]) = match form {
        FillForm::Linear(bytes) => (Place::linear(at(0)), at(1), bytes, [at(2).saturating_mul(bytes.into()), 1, 1]),
        FillForm::Plane => (plane(at(0), at(1)), at(2), 1, [at(3), at(4), 1]),
        FillForm::Volume => {
            let [address, row_pitch, _, rows] = frame.structure(0);
            (Place { address, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) }, at(1), 1, frame.structure(2))
        }
    };
    let src: Source = Source::Pattern { value: (value & ((1 << (8 * bytes)) - 1)) as u32, bytes };
    Described { transfer: Transfer { direction: Direction::Fill, extent, dst, src }, host: None }
}
