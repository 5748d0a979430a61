//! Reads copies, fills and waits for values from the arguments of any of HIP's forms.

use std::ops::Range;

use hiptracer_model::{Direction, MemoryKind, Place, Source, Transfer};
use hiptracer_rocm::hip::Status;
use hiptracer_rocm::hip_types::{
    BatchCopy, BatchOperand, Copy3d, Copy3dSide, DriverCopy, DriverMemory, DriverSide, FillNode, PeerCopy3d,
    ValueOperation,
};
use hiptracer_rocm::roles::{BatchForm, CopyForm, FillForm, Role, ValueForm};

use super::shared::Access;
use super::{State, raw};
use crate::frame::Frame;
use crate::gpu;
use crate::ledger::Allocations;

/// Which side of the bus an address is on. HIP goes by a copy's addresses and not by its stated kind, and so must we.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Device,
    /// Host memory that a GPU can reach, so a copy may use it after its call has returned.
    Pinned,
    Pageable,
}

impl Side {
    /// The HSA runtime is asked about memory that no HIP call allocated, such as a module's variables.
    pub fn of(allocations: &Allocations, address: u64) -> Side {
        match allocations.kind_at(address) {
            Some(MemoryKind::Pinned | MemoryKind::Registered) => Side::Pinned,
            Some(MemoryKind::Device | MemoryKind::Managed | MemoryKind::Mapped) => Side::Device,
            _ if gpu::active().is_some_and(|gpu| gpu.device_at(address).is_some()) => Side::Device,
            _ => Side::Pageable,
        }
    }
}

/// One thing that a call or a node of a graph asks of memory.
#[derive(Clone, Copy)]
pub enum Request {
    Transfer(SidedTransfer),
    /// The stream is to stand still until some value is there.
    Wait,
}

#[derive(Clone, Copy)]
pub struct SidedTransfer {
    pub transfer: Transfer,
    pub from: Side,
    pub to: Side,
}

impl SidedTransfer {
    /// The end whose bytes are stored, if any, and where that is.
    pub fn stored_end(&self) -> Option<(Place, Side)> {
        let end: (Place, Side) = match (self.transfer.direction, self.transfer.src) {
            (Direction::HostToDevice, Source::Memory(src)) => (src, self.from),
            (Direction::DeviceToHost, _) => (self.transfer.dst, self.to),
            (Direction::HostToHost, _) if self.to == Side::Pinned => (self.transfer.dst, self.to),
            _ => return None,
        };
        end.0.span(self.transfer.extent).map(|_| end)
    }

    /// What it reads, if that is memory, and what it writes.
    pub fn spans(&self) -> impl Iterator<Item = (Range<u64>, Access)> {
        let Transfer { extent, dst, src, .. } = self.transfer;
        let src: Option<Range<u64>> = if let Source::Memory(src) = src { src.span(extent) } else { None };
        let read = src.map(|span| (span, Access::CopySource));
        read.into_iter().chain(dst.span(extent).map(|span| (span, Access::CopyTarget)))
    }

    /// The addresses of its ends.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let src: Option<u64> = if let Source::Memory(src) = self.transfer.src { Some(src.address) } else { None };
        src.into_iter().chain([self.transfer.dst.address])
    }
}

fn plane(address: u64, row_pitch: u64) -> Place {
    Place { address, row_pitch, slice_pitch: 0 }
}

fn volume(address: u64, [row_pitch, rows]: [u64; 2], [x, y, z]: [u64; 3]) -> Option<Place> {
    let slice_pitch: u64 = row_pitch.checked_mul(rows)?;
    let offset: u64 = z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)?;
    Some(Place { address: address.checked_add(offset)?, row_pitch, slice_pitch })
}

fn pitched(Copy3dSide { array, position, memory }: Copy3dSide) -> Option<Place> {
    volume(memory.address, [memory.pitch, memory.rows], position).filter(|_| array == 0)
}

/// The destination, source and extent of a copy.
type Ends = (Place, Place, [u64; 3]);

fn driver_copy<T: Copy + Into<u64>, const P: usize, const Q: usize, const S: usize>(
    DriverCopy { src, dst, extent }: DriverCopy<T, P, Q, S>,
    major: i32,
) -> Option<Ends> {
    fn widened<T: Copy + Into<u64>, const N: usize>(given: &[T], rest: u64) -> [u64; N] {
        std::array::from_fn(|index| given.get(index).map_or(rest, |&value| value.into()))
    }
    let (on_host, in_array): (u32, u32) = if major >= 6 { (1, 10) } else { (0, 2) };
    let place = |DriverSide { position, memory, pitches }: DriverSide<T, P, Q>| {
        let DriverMemory { kind, host, device, .. } = memory;
        volume(if kind == on_host { host } else { device }, widened(&pitches, 0), widened(&position, 0))
            .filter(|_| kind != in_array)
    };
    Some((place(dst)?, place(src)?, widened(&extent, 1)))
}

/// Works out the sides and the direction of a copy that was asked for in this form.
fn describe(state: &State, form: CopyForm, (dst, src, extent): Ends) -> SidedTransfer {
    let allocations: &Allocations = &state.ledger.allocations;
    let [dst, src] = [dst, src].map(|place| Place { address: allocations.unaliased(place.address), ..place });
    // A variable may lie in memory that the HSA runtime calls the host's.
    let from: Side = if form == CopyForm::FromSymbol { Side::Device } else { Side::of(allocations, src.address) };
    let to: Side = if form == CopyForm::ToSymbol { Side::Device } else { Side::of(allocations, dst.address) };
    let direction = Direction::between(from == Side::Device, to == Side::Device);
    SidedTransfer { transfer: Transfer { direction, extent, dst, src: Source::Memory(src) }, from, to }
}

/// The copy that these parameters ask for, unless it involves an array or makes no sense.
///
/// # Safety
/// They must be the parameters of this form.
pub unsafe fn copy(state: &State, form: CopyForm, at: impl Fn(usize) -> u64) -> Option<SidedTransfer> {
    let symbol = |position: usize| {
        let mut address: u64 = 0;
        // SAFETY: the symbol is the one that the program is passing, and `address` is an output of that size.
        let status: Status = unsafe { (state.api()?.hip.get_symbol_address)(&mut address, at(position)) };
        (status == Status::SUCCESS).then(|| Place::linear(address.wrapping_add(at(3))))
    };
    let major = || state.api().map(|api| api.version().0);
    // SAFETY: by the contract.
    let ends: Ends = unsafe {
        match form {
            CopyForm::Linear => (Place::linear(at(0)), Place::linear(at(1)), [at(2), 1, 1]),
            CopyForm::Peer => (Place::linear(at(0)), Place::linear(at(2)), [at(4), 1, 1]),
            CopyForm::ToSymbol => (symbol(0)?, Place::linear(at(1)), [at(2), 1, 1]),
            CopyForm::FromSymbol => (Place::linear(at(0)), symbol(1)?, [at(2), 1, 1]),
            CopyForm::Plane => (plane(at(0), at(1)), plane(at(2), at(3)), [at(4), at(5), 1]),
            CopyForm::Volume => {
                let Copy3d { src, dst, extent } = raw::value(at(0))?;
                (pitched(dst)?, pitched(src)?, extent)
            }
            CopyForm::PeerVolume => {
                let PeerCopy3d { src, dst, extent, .. } = raw::value(at(0))?;
                (pitched(dst)?, pitched(src)?, extent)
            }
            CopyForm::DriverPlane => driver_copy::<u64, 2, 1, 2>(raw::value(at(0))?, major()?)?,
            CopyForm::DriverVolume if major()? < 6 => driver_copy::<u32, 4, 2, 3>(raw::value(at(0))?, major()?)?,
            CopyForm::DriverVolume => driver_copy::<u64, 4, 2, 3>(raw::value(at(0))?, major()?)?,
        }
    };
    Some(describe(state, form, ends))
}

fn filling(state: &State, dst: Place, value: u64, bytes: u8, extent: [u64; 3]) -> Request {
    let dst = Place { address: state.ledger.allocations.unaliased(dst.address), ..dst };
    let src = Source::Pattern { value: (value & ((1 << (8 * bytes)) - 1)) as u32, bytes };
    let transfer = Transfer { direction: Direction::Fill, extent, dst, src };
    Request::Transfer(SidedTransfer { transfer, from: Side::Device, to: Side::Device })
}

fn fill(state: &State, frame: &Frame, form: FillForm) -> Request {
    let at = |position: usize| frame.argument(position);
    let width = |position: usize, bytes: u8| at(position).saturating_mul(bytes.into());
    match form {
        FillForm::Linear(bytes) => filling(state, Place::linear(at(0)), at(1), bytes, [width(2, bytes), 1, 1]),
        FillForm::Plane => filling(state, plane(at(0), at(1)), at(2), 1, [at(3), at(4), 1]),
        FillForm::Rows(bytes) => filling(state, plane(at(0), at(1)), at(2), bytes, [width(3, bytes), at(4), 1]),
        FillForm::Volume => {
            let [address, row_pitch, _, rows] = frame.structure(0);
            let dst = Place { address, row_pitch, slice_pitch: row_pitch.saturating_mul(rows) };
            filling(state, dst, at(1), 1, frame.structure(2))
        }
    }
}

pub fn fill_node(state: &State, FillNode { dst, element_size, height, pitch, value, width }: FillNode) -> Request {
    let bytes = element_size.clamp(1, 4) as u8;
    filling(state, plane(dst, pitch), value.into(), bytes, [width.saturating_mul(bytes.into()), height.max(1), 1])
}

/// A value of 4 or 8 bytes, as fills of 4.
fn write_value(state: &State, address: u64, value: u64, bytes: u8) -> impl Iterator<Item = Request> {
    let word = move |offset: u64| Place::linear(address.wrapping_add(offset));
    (0..bytes.into())
        .step_by(4)
        .map(move |offset: u64| filling(state, word(offset), value >> (8 * offset), 4, [4, 1, 1]))
}

/// What a list of `hipStreamBatchMemOpParams` asks for.
///
/// # Safety
/// HIP must read such a list there.
pub unsafe fn value_operations(state: &State, list: u64, count: u64) -> Vec<Request> {
    let mut requests: Vec<Request> = Vec::new();
    // SAFETY: by the contract.
    for ValueOperation { operation, address, value, .. } in unsafe { raw::list(list, count) } {
        match operation {
            1 | 4 => requests.push(Request::Wait),
            2 | 5 => requests.extend(write_value(state, address, value, if operation == 2 { 4 } else { 8 })),
            _ => {}
        }
    }
    requests
}

fn batch_copy(state: &State, BatchCopy { src, dst, extent, .. }: BatchCopy) -> Option<Request> {
    let place = |BatchOperand { kind, address, pitches, .. }: BatchOperand| {
        let pitches: [u64; 2] = [0, 1].map(|side| if pitches[side] == 0 { extent[side] } else { pitches[side] });
        volume(address, pitches, [0; 3]).filter(|_| kind == 1)
    };
    Some(Request::Transfer(describe(state, CopyForm::Volume, (place(dst)?, place(src)?, extent))))
}

/// What a call asks of memory, unless it is of another role, involves an array or makes no sense.
pub fn requests(state: &State, frame: &Frame, role: Role) -> Option<Vec<Request>> {
    let at = |position: usize| frame.argument(position);
    // SAFETY: the role says what the parameters are.
    unsafe {
        match role {
            Role::Copy(form) => Some(vec![Request::Transfer(copy(state, form, at)?)]),
            Role::Fill(form) => Some(vec![fill(state, frame, form)]),
            Role::CopyMany(BatchForm::Linear) => {
                let [dsts, srcs, sizes]: [Vec<u64>; 3] = [0, 1, 2].map(|position| raw::list(at(position), at(3)));
                let ends = dsts.into_iter().zip(srcs).zip(sizes);
                let ends = ends.map(|((dst, src), bytes)| (Place::linear(dst), Place::linear(src), [bytes, 1, 1]));
                Some(ends.map(|ends| Request::Transfer(describe(state, CopyForm::Linear, ends))).collect())
            }
            Role::CopyMany(BatchForm::Volume) => {
                raw::list(at(1), at(0)).into_iter().map(|copy| batch_copy(state, copy)).collect()
            }
            Role::CopyMany(BatchForm::OneVolume) => Some(vec![batch_copy(state, raw::value(at(0))?)?]),
            Role::Value(ValueForm::Write(bytes)) => Some(write_value(state, at(1), at(2), bytes).collect()),
            Role::Value(ValueForm::Wait) => Some(vec![Request::Wait]),
            Role::Value(ValueForm::Batch) => Some(value_operations(state, at(2), at(1))),
            _ => None,
        }
    }
}
