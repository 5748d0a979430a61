//! The parts of a chip that have counters.

use std::fmt;

use hiptracer_target::{CacheBlocks, Target};

/// A part of the chip with counter registers of its own. Each has aqlprofile's number.
///
/// GDS is left out: aqlprofile accepts any event of it, and then selects event 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// Every block.
    pub const ALL: [Block; 11] = [Cpc, Cpf, Grbm, Spi, Sq, Ta, Tca, Tcc, Tcp, Td, Gl2c];

    /// The block of this name, in any letter case.
    pub fn named(name: &str) -> Option<Block> {
        Block::ALL.into_iter().find(|block| block.name().eq_ignore_ascii_case(name))
    }

    /// AMD's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Cpc => "CPC",
            Cpf => "CPF",
            Grbm => "GRBM",
            Spi => "SPI",
            Sq => "SQ",
            Ta => "TA",
            Tca => "TCA",
            Tcc => "TCC",
            Tcp => "TCP",
            Td => "TD",
            Gl2c => "GL2C",
        }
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

    /// How many instances aqlprofile addresses on a target. A chip may have fewer.
    pub fn instances(self, target: &str) -> u32 {
        let cache: CacheBlocks = Target::from_name(target).map_or(CacheBlocks::USUAL, |target| target.cache_blocks);
        match self {
            Tca => cache.tca,
            Tcc => cache.tcc,
            Gl2c => cache.gl2c,
            Ta | Td | Tcp => 16,
            Cpc | Cpf | Grbm | Spi | Sq => 1,
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
