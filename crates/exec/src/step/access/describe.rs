//! Each lane's address, for an observer.

use std::array::from_fn;

use super::{Action, Addressing, VectorAccess};
use crate::launch::Launch;
use crate::row::join;
use crate::step::resource::Resource;
use crate::wave::Wave;
use crate::{AccessKind, MemoryAccess, Space};

impl VectorAccess {
    /// Calls `tell` with each access that the instruction is about to make.
    pub fn describe(&self, wave: &Wave, launch: &Launch<'_>, tell: &dyn Fn(&MemoryAccess)) {
        let kind: AccessKind = match self.action {
            Action::Load(_) => AccessKind::Load,
            Action::Store { .. } => AccessKind::Store,
            Action::Atomic(_) => AccessKind::Atomic,
        };
        let tell_of = |space: Space, kind: AccessKind, bytes: u8, lanes: u64, address: &dyn Fn(usize) -> u64| {
            if lanes != 0 {
                tell(&MemoryAccess {
                    pc: self.pc,
                    space,
                    kind,
                    bytes: bytes.into(),
                    lanes,
                    addresses: from_fn(address),
                });
            }
        };
        let tell = |space, lanes, address: &dyn Fn(usize) -> u64| tell_of(space, kind, self.bytes, lanes, address);
        let exec: u64 = wave.exec();
        let offset = self.offset as u32;
        let plus =
            |row: Option<u16>, lane: usize, more: u32| row.map_or(0, |row| wave.row(row)[lane]).wrapping_add(more);
        let private = |base: u64, offset: u32| {
            u64::from(offset.wrapping_add((base.wrapping_sub(wave.scratch) / u64::from(launch.lanes)) as u32))
        };
        match self.addressing {
            Addressing::Pointer { address, generic } => {
                let low = wave.row(address);
                let high = wave.row(address + 1);
                let within = |base: u64| if generic { exec & high.mask_where(|high| join(0, high) == base) } else { 0 };
                let lds = within(launch.dispatch.lds_aperture);
                let scratch = within(launch.dispatch.scratch_aperture);
                tell(Space::Global, exec & !lds & !scratch, &|lane| {
                    join(low[lane], high[lane]).wrapping_add_signed(self.offset.into())
                });
                tell(Space::Lds, lds, &|lane| plus(Some(address), lane, offset).into());
                tell(Space::Scratch, scratch, &|lane| {
                    private(wave.pair(launch.flat_scratch), plus(Some(address), lane, offset))
                });
            }
            Addressing::Based { base, offsets } => {
                let base: u64 = wave.pair(base).wrapping_add_signed(self.offset.into());
                tell(Space::Global, exec, &|lane| base.wrapping_add(wave.row(offsets)[lane].into()));
            }
            Addressing::Scratch { base, offsets } => {
                let offset: u32 = offset.wrapping_add(base.read(wave) as u32);
                tell(Space::Scratch, exec, &|lane| {
                    private(wave.pair(launch.flat_scratch), plus(offsets, lane, offset))
                });
            }
            Addressing::Buffer { resource, base, indices, offsets } => {
                let resource = Resource::read(wave, resource);
                let base: u64 = resource.base + base.read(wave);
                if resource.swizzled {
                    tell(Space::Scratch, exec, &|lane| private(base, plus(offsets, lane, offset)));
                } else {
                    tell(Space::Global, exec, &|lane| {
                        let index: u32 = plus(indices, lane, if resource.adds_lane { lane as u32 } else { 0 });
                        base + u64::from(index.wrapping_mul(resource.stride).wrapping_add(plus(offsets, lane, offset)))
                    });
                }
            }
            Addressing::Lds { address, second } => {
                for offset in [offset].into_iter().chain(second) {
                    tell(Space::Lds, exec, &|lane| plus(Some(address), lane, offset).into());
                }
            }
        }
        if self.into_lds {
            let target = |lane: usize| self.lds_target(wave, launch, lane);
            tell_of(Space::Lds, AccessKind::Store, target(0).0, exec, &|lane| target(lane).1.into());
        }
    }
}
