//! Shared virtual memory: the program's own pages, which devices reach at the same addresses.
//!
//! Managed memory and, on newer runtimes, all pinning go this way. Pages never migrate, so of all the attributes
//! only access and the read-only flag have an effect; the rest are kept to be reported back.

use std::ops::Range;

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::device::Device;
use crate::memory::{Mapping, RangeMap};

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const ACCESS_IN_PLACE: u32 = 3;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;
const GRANULARITY: u32 = 7;

const NO_LOCATION: u32 = u32::MAX;
const HOST_ACCESS_AND_COHERENT: u32 = 0x3;
const READ_ONLY: u32 = 0x8;

/// `kfd_ioctl_svm_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Attribute {
    kind: u32,
    value: u32,
}

#[derive(Clone, Copy)]
struct State {
    preferred: u32,
    prefetched: u32,
    flags: u32,
    granularity: u32,
    /// One of the three kinds of access for each device.
    access: [u32; hiptracer_vgpu_config::MAX_DEVICES as usize],
}

const UNTOUCHED: State = State {
    preferred: NO_LOCATION,
    prefetched: NO_LOCATION,
    flags: HOST_ACCESS_AND_COHERENT,
    granularity: 9,
    access: [NO_ACCESS; hiptracer_vgpu_config::MAX_DEVICES as usize],
};

fn position(devices: &[Device], gpu_id: u32) -> Result<usize, Errno> {
    devices.iter().position(|device| device.id.gpu_id() == gpu_id).ok_or(Errno::INVAL)
}

/// The value that all have, or else `mixed`.
fn common(values: impl Iterator<Item = u32>, mixed: u32) -> u32 {
    values.reduce(|first, next| if first == next { first } else { mixed }).unwrap_or(mixed)
}

impl State {
    fn with(mut self, Attribute { kind, value }: Attribute, devices: &[Device]) -> Result<State, Errno> {
        match kind {
            PREFERRED_LOCATION => self.preferred = value,
            PREFETCH_LOCATION => self.prefetched = value,
            ACCESS | ACCESS_IN_PLACE | NO_ACCESS => self.access[position(devices, value)?] = kind,
            SET_FLAGS => self.flags |= value,
            CLEAR_FLAGS => self.flags &= !value,
            GRANULARITY => self.granularity = value,
            _ => return Err(Errno::INVAL),
        }
        Ok(self)
    }
}

/// The attributes of the program's memory.
#[derive(Default)]
pub struct SvmRanges(RangeMap<State>);

impl SvmRanges {
    /// Applies `attributes` to `range`, and maps or unmaps it to suit.
    pub fn set(&mut self, range: Range<u64>, attributes: &[Attribute], devices: &[Device]) -> Result<(), Errno> {
        for (piece, old) in self.0.pieces(range) {
            let old = old.unwrap_or(UNTOUCHED);
            let new = attributes.iter().try_fold(old, |state, &attribute| state.with(attribute, devices))?;
            for (index, device) in devices.iter().enumerate() {
                if new.access[index] != NO_ACCESS {
                    device.space.map(piece.clone(), Mapping::shared(new.flags & READ_ONLY == 0));
                } else if old.access[index] != NO_ACCESS {
                    device.unmap(piece.clone());
                }
            }
            self.0.insert(piece, new);
        }
        Ok(())
    }

    /// Answers each of `queries` with what holds for the whole of `range`.
    pub fn get(&self, range: Range<u64>, queries: &mut [Attribute], devices: &[Device]) -> Result<(), Errno> {
        let states: Vec<State> =
            self.0.pieces(range).into_iter().map(|(_, state)| state.unwrap_or(UNTOUCHED)).collect();
        for query in queries {
            let states = states.iter();
            match query.kind {
                PREFERRED_LOCATION => query.value = common(states.map(|state| state.preferred), NO_LOCATION),
                PREFETCH_LOCATION => query.value = common(states.map(|state| state.prefetched), NO_LOCATION),
                ACCESS => {
                    let index = position(devices, query.value)?;
                    query.kind = common(states.map(|state| state.access[index]), NO_ACCESS);
                }
                SET_FLAGS => query.value = states.fold(!0, |flags, state| flags & state.flags),
                CLEAR_FLAGS => query.value = states.fold(!0, |flags, state| flags & !state.flags),
                GRANULARITY => query.value = states.fold(!0, |least, state| state.granularity.min(least)),
                _ => return Err(Errno::INVAL),
            }
        }
        Ok(())
    }

    /// Drops what is known of `range`, where the program must have unmapped its pages, since it is being reused.
    pub fn forget(&mut self, range: Range<u64>, devices: &[Device]) {
        for (piece, state) in self.0.pieces(range.clone()) {
            let Some(state) = state else { continue };
            for (device, _) in devices.iter().zip(state.access).filter(|&(_, access)| access != NO_ACCESS) {
                device.unmap(piece.clone());
            }
        }
        self.0.remove(range);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hardware::DeviceId;
    use crate::memory::Store;

    #[test]
    fn access_is_per_device_and_queries_cover_the_whole_range() {
        let config = "gfx90a:null,devices=2".parse().unwrap();
        let store = Store::new().unwrap();
        let devices: [Device; 2] = [0, 1].map(|index| Device::new(DeviceId(index), &config, &store).unwrap());
        let gpu_id = devices[1].id.gpu_id();
        let mut ranges = SvmRanges::default();
        let attributes = [Attribute { kind: ACCESS, value: gpu_id }, Attribute { kind: PREFETCH_LOCATION, value: 0 }];
        ranges.set(0x1000..0x3000, &attributes, &devices).unwrap();
        assert_eq!((devices[0].space.nearest(0), devices[1].space.nearest(0)), (None, Some(0x1000..0x3000)));

        let mut queries = attributes;
        ranges.get(0x2000..0x3000, &mut queries, &devices).unwrap();
        assert_eq!(queries, attributes);
        ranges.get(0x2000..0x4000, &mut queries, &devices).unwrap();
        assert_eq!((queries[0].kind, queries[1].value), (NO_ACCESS, NO_LOCATION));

        ranges.forget(0..0x2000, &devices);
        assert_eq!(devices[1].space.nearest(0), Some(0x2000..0x3000));
    }
}
