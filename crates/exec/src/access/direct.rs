//! A short way for the commonest accesses: whole dwords, in LDS or in one region of global memory.
//!
//! Each kind has a handler of its own, which decides nothing at run time but the lanes' pattern. Whatever turns out to
//! be unusual, a fault included, starts again on the general way.

use std::convert::identity;

use super::pattern::{load, store};
use super::{Action, Addressing, VectorAccess};
use crate::Access;
use crate::interpreter::{Flow, Machine};
use crate::memory::Window;
use crate::row::{Row, first_lane, join};
use crate::simd::{Handle, Handler, Simd};
use crate::step::Step;
use crate::wave::{Results, Wave};

/// Moves `N` dwords in each lane.
struct Direct<const LDS: bool, const LOAD: bool, const N: usize>;

impl<const LDS: bool, const LOAD: bool, const N: usize> Handle for Direct<LDS, LOAD, N> {
    #[inline(always)]
    fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        let Step::Access(access) = step else { unreachable!() };
        let exec: u64 = wave.exec();
        let moved = if LDS { Self::in_lds(access, wave, machine) } else { Self::in_global(access, wave, machine) };
        if moved.is_none() {
            return VectorAccess::run(step, wave, machine);
        }
        if LOAD {
            for (row, result) in (access.dst..).zip(&mut machine.results[..access.dst_rows.into()]) {
                wave.commit(row, result, exec);
            }
        }
        Flow::Next
    }
}

impl<const LDS: bool, const LOAD: bool, const N: usize> Direct<LDS, LOAD, N> {
    /// Makes the instruction's first access, or its second if it is paired.
    #[inline(always)]
    fn transfer(
        access: &VectorAccess,
        index: usize,
        (window, origin): (Window<'_>, u64),
        offsets: &Row,
        wave: &Wave,
        results: &mut Results,
    ) -> Option<()> {
        match LOAD {
            true => load::<u32, N>(window, origin, offsets, wave.exec(), results.get_mut(index * N..)?),
            false => {
                store::<u32, N>(window, origin, offsets, wave.exec(), &wave.rows[access.data[index].into()..], identity)
            }
        }
    }

    #[inline(always)]
    fn in_lds(access: &VectorAccess, wave: &Wave, machine: &mut Machine<'_>) -> Option<()> {
        let Addressing::Lds { address, second } = access.addressing else { return None };
        let (window, offsets): (Window<'_>, &Row) = (Window::exclusive(&mut machine.lds), wave.row(address));
        for (index, offset) in [Some(access.offset as u32), second].into_iter().enumerate() {
            let Some(offset) = offset else { break };
            Self::transfer(access, index, (window, offset.into()), offsets, wave, &mut machine.results)?;
        }
        Some(())
    }

    #[inline(always)]
    fn in_global(access: &VectorAccess, wave: &Wave, machine: &mut Machine<'_>) -> Option<()> {
        let exec: u64 = Some(wave.exec()).filter(|&exec| exec != 0)?;
        let (base, offsets): (u64, &Row) = match access.addressing {
            Addressing::Based { base, offsets } => (wave.pair(base), wave.row(offsets)),
            Addressing::Pointer { address, .. } => (join(0, wave.row(address + 1).uniform(exec)?), wave.row(address)),
            _ => return None,
        };
        // No region lies in the apertures, so a flat access to LDS or scratch finds none.
        let base: u64 = base.wrapping_add_signed(access.offset.into());
        let first: u64 = base.wrapping_add(offsets[first_lane(exec)].into());
        let (window, start) = machine.memory.cached(first, if LOAD { Access::Read } else { Access::Write })?;
        Self::transfer(access, 0, (window, base.wrapping_sub(start)), offsets, wave, &mut machine.results)
    }
}

impl VectorAccess {
    pub fn handler(&self, simd: Simd) -> Handler {
        fn sized<const LDS: bool, const LOAD: bool>(bytes: u8, simd: Simd) -> Option<Handler> {
            Some(match bytes {
                4 => Handler::of::<Direct<LDS, LOAD, 1>>(simd),
                8 => Handler::of::<Direct<LDS, LOAD, 2>>(simd),
                12 => Handler::of::<Direct<LDS, LOAD, 3>>(simd),
                16 => Handler::of::<Direct<LDS, LOAD, 4>>(simd),
                _ => return None,
            })
        }
        let global: bool = matches!(self.addressing, Addressing::Pointer { .. } | Addressing::Based { .. });
        let direct: Option<Handler> = match (&self.addressing, self.action) {
            (Addressing::Lds { .. }, Action::Load(_)) => sized::<true, true>(self.bytes, simd),
            (Addressing::Lds { .. }, Action::Store { .. }) => sized::<true, false>(self.bytes, simd),
            (_, Action::Load(_)) if global => sized::<false, true>(self.bytes, simd),
            (_, Action::Store { .. }) if global => sized::<false, false>(self.bytes, simd),
            _ => None,
        };
        direct.unwrap_or(Handler::new(VectorAccess::run))
    }
}
