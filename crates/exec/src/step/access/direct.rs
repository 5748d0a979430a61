//! A short way for the commonest accesses: whole dwords, in LDS or in one region of global memory.
//!
//! Each kind has a handler of its own, which decides nothing at run time but the lanes' pattern. Whatever turns out to
//! be unusual, a fault included, starts again on the general way.

use std::convert::identity;

use super::pattern::{Origin, Pattern};
use super::{Action, Addressing, VectorAccess};
use crate::Access;
use crate::machine::{Flow, Machine};
use crate::memory::{Site, Window};
use crate::row::{Row, first_lane, join};
use crate::simd::Simd;
use crate::step::Step;
use crate::step::handler::{Handle, Handler};
use crate::wave::{Results, Wave};

/// The ways of addressing that have handlers.
const GLOBAL: u8 = 0;
const LDS: u8 = 1;
const LDS_PAIRED: u8 = 2;

/// Moves `N` dwords in each lane, or twice that if paired.
struct Direct<const WAY: u8, const LOAD: bool, const N: usize>;

impl<const WAY: u8, const LOAD: bool, const N: usize> Handle for Direct<WAY, LOAD, N> {
    #[inline(always)]
    fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>, simd: Simd) -> Flow {
        let Step::Access(access) = step else { unreachable!() };
        let moved: Option<()> = match WAY {
            GLOBAL => Self::in_global(access, wave, machine, simd),
            _ => Self::in_lds(access, wave, machine, simd),
        };
        if moved.is_none() {
            return VectorAccess::run(step, wave, machine);
        }
        if LOAD {
            let exec: u64 = wave.exec();
            for word in 0..if WAY == LDS_PAIRED { 2 * N } else { N } {
                wave.commit(access.dst + word as u16, &mut machine.results[word], exec, simd);
            }
        }
        Flow::Next
    }
}

impl<const WAY: u8, const LOAD: bool, const N: usize> Direct<WAY, LOAD, N> {
    /// Makes the instruction's first access, or its second if it is paired.
    #[inline(always)]
    fn transfer(
        access: &VectorAccess,
        index: usize,
        (window, origin): (Window<'_>, impl Origin),
        pattern: Pattern<'_>,
        wave: &Wave,
        results: &mut Results,
    ) -> Option<()> {
        match LOAD {
            true => pattern.load::<u32, N>(window, origin, results.get_mut(index * N..)?),
            false => pattern.store::<u32, N>(window, origin, wave.rows.get(access.data[index].into()..)?, identity),
        }
    }

    #[inline(always)]
    fn in_lds(access: &VectorAccess, wave: &Wave, machine: &mut Machine<'_>, simd: Simd) -> Option<()> {
        let Addressing::Lds { address, second } = access.addressing else { return None };
        let window = Window::exclusive(&mut machine.lds);
        let pattern = Pattern::new(wave.row(address), wave.exec(), simd);
        Self::transfer(access, 0, (window, access.offset as u32), pattern, wave, &mut machine.results)?;
        if WAY == LDS_PAIRED {
            Self::transfer(access, 1, (window, second?), pattern, wave, &mut machine.results)?;
        }
        Some(())
    }

    #[inline(always)]
    fn in_global(access: &VectorAccess, wave: &Wave, machine: &mut Machine<'_>, simd: Simd) -> Option<()> {
        let exec: u64 = Some(wave.exec()).filter(|&exec| exec != 0)?;
        let (base, offsets): (u64, &Row) = match access.addressing {
            Addressing::Based { base, offsets } => (wave.pair(base), wave.row(offsets)),
            Addressing::Pointer { address, .. } => {
                (join(0, simd.uniform(wave.row(address + 1), exec)?), wave.row(address))
            }
            _ => return None,
        };
        // No region lies in the apertures, so a flat access to LDS or scratch finds none.
        let base: u64 = base.wrapping_add_signed(access.offset.into());
        let first: u64 = base.wrapping_add(offsets[first_lane(exec)].into());
        let kind: Access = if LOAD { Access::Read } else { Access::Write };
        let (window, start) = machine.memory.cached(Site::at(access.pc), first, kind)?;
        let pattern = Pattern::new(offsets, exec, simd);
        let origin: u64 = base.wrapping_sub(start);
        pattern.prefetch(window, origin, simd);
        Self::transfer(access, 0, (window, origin), pattern, wave, &mut machine.results)
    }
}

impl VectorAccess {
    pub fn handler(&self, simd: Simd) -> Handler {
        fn sized<const WAY: u8, const N: usize>(action: Action, simd: Simd) -> Option<Handler> {
            match action {
                Action::Load(_) => Some(Handler::of::<Direct<WAY, true, N>>(simd)),
                Action::Store { .. } => Some(Handler::of::<Direct<WAY, false, N>>(simd)),
                Action::Atomic(_) => None,
            }
        }
        let way: Option<u8> = match self.addressing {
            _ if self.into_lds || self.transposed.is_some() => None,
            Addressing::Pointer { .. } | Addressing::Based { .. } => Some(GLOBAL),
            Addressing::Lds { second, .. } => Some(if second.is_some() { LDS_PAIRED } else { LDS }),
            _ => None,
        };
        let direct: Option<Handler> = match (way, self.bytes) {
            (Some(GLOBAL), 4) => sized::<GLOBAL, 1>(self.action, simd),
            (Some(GLOBAL), 8) => sized::<GLOBAL, 2>(self.action, simd),
            (Some(GLOBAL), 12) => sized::<GLOBAL, 3>(self.action, simd),
            (Some(GLOBAL), 16) => sized::<GLOBAL, 4>(self.action, simd),
            (Some(LDS), 4) => sized::<LDS, 1>(self.action, simd),
            (Some(LDS), 8) => sized::<LDS, 2>(self.action, simd),
            (Some(LDS), 16) => sized::<LDS, 4>(self.action, simd),
            (Some(LDS_PAIRED), 4) => sized::<LDS_PAIRED, 1>(self.action, simd),
            (Some(LDS_PAIRED), 8) => sized::<LDS_PAIRED, 2>(self.action, simd),
            _ => None,
        };
        direct.unwrap_or(Handler::new(VectorAccess::run))
    }
}
