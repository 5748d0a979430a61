//! The parts of a chip that have counters.

use hiptracer_target::{CacheBlocks, Target};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

/// A part of the chip with counter registers of its own. Each has aqlprofile's number.
///
/// GDS is left out: aqlprofile accepts any event of it, and then selects event 0.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString, IntoStaticStr, VariantArray,
)]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Block {
    /// The command processor's compute engine.
    Cpc = 0,
    /// The command processor's packet fetcher.
    Cpf = 1,
    /// The register bus, which sees what is busy.
    Grbm = 3,
    /// The workgroup dispatcher.
    Spi = 5,
    /// The sequencer, with the scalar and instruction caches.
    Sq = 6,
    /// The address unit.
    Ta = 10,
    /// The arbiter of L2.
    Tca = 11,
    /// L2, up to gfx9.
    Tcc = 12,
    /// The vector L1.
    Tcp = 13,
    /// The data unit.
    Td = 14,
    /// L2, from gfx10.
    Gl2c = 29,
}

use Block::*;

impl Block {
    /// The block of this name, in any letter case.
    pub fn named(name: &str) -> Option<Block> {
        name.parse().ok()
    }

    /// AMD's name for it.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// How many events each instance can count at once.
    pub fn registers(self) -> usize {
        match self {
            Sq => 8,
            Spi => 6,
            Tca | Tcc | Tcp | Gl2c => 4,
            Cpc | Cpf | Grbm | Ta | Td => 2,
        }
    }

    /// The width of its counters on a target. From gfx11, each workgroup processor has SQ counters with no high half.
    pub fn bits(self, target: Target) -> u32 {
        if self == Sq && target.generation >= 11 { 32 } else { 64 }
    }

    /// How many instances aqlprofile addresses on a target. A chip may have fewer.
    pub fn instances(self, target: &str) -> u32 {
        let target: Option<Target> = Target::from_name(target);
        let cache: CacheBlocks = target.map_or(CacheBlocks::USUAL, |target| target.cache_blocks);
        match self {
            Tca => cache.tca,
            Tcc => cache.tcc,
            Gl2c => cache.gl2c,
            // An instance is one of a workgroup processor's two compute units, and is added over those processors.
            Ta | Td | Tcp if target.is_some_and(|target| target.generation >= 12) => 2,
            Ta | Td | Tcp => 16,
            Cpc | Cpf | Grbm | Spi | Sq => 1,
        }
    }
}
