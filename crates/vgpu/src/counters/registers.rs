//! Where each block's counter registers lie, in dwords, by the kernel's `gc_*_offset.h`.

use hiptracer_counters::Block;
use hiptracer_vgpu_config::Target;

/// Chooses the shader engine and the instance that other registers are reached in.
pub const GRBM_GFX_INDEX: u32 = 0xc200;
/// Resets, starts, samples and stops all counters.
pub const CP_PERFMON_CNTL: u32 = 0xd808;
/// SQ counts compute waves only while this has [`CS_EN`].
pub const SQ_PERFCOUNTER_CTRL: u32 = 0xd9e0;
pub const CS_EN: u32 = 1 << 6;

/// For each counter of a block, its select register and the low half of its value. The high half follows that,
/// but in SPI comes first.
type Counters = &'static [(u32, u32)];

const SQ: Counters = &[
    (0xd9c0, 0xd1c0),
    (0xd9c1, 0xd1c2),
    (0xd9c2, 0xd1c4),
    (0xd9c3, 0xd1c6),
    (0xd9c4, 0xd1c8),
    (0xd9c5, 0xd1ca),
    (0xd9c6, 0xd1cc),
    (0xd9c7, 0xd1ce),
];
const SPI: Counters =
    &[(0xd980, 0xd181), (0xd981, 0xd183), (0xd982, 0xd185), (0xd983, 0xd187), (0xd988, 0xd189), (0xd989, 0xd18b)];
const BLOCKS: [(Block, Counters); 10] = [
    (Block::Cpc, &[(0xd809, 0xd006), (0xd803, 0xd004)]),
    (Block::Cpf, &[(0xd807, 0xd00a), (0xd805, 0xd008)]),
    (Block::Grbm, &[(0xd840, 0xd040), (0xd841, 0xd043)]),
    (Block::Spi, SPI),
    (Block::Sq, SQ),
    (Block::Ta, &[(0xdac0, 0xd2c0), (0xdac2, 0xd2c2)]),
    (Block::Td, &[(0xdb00, 0xd300), (0xdb02, 0xd302)]),
    (Block::Tcp, &[(0xdb40, 0xd340), (0xdb42, 0xd342), (0xdb44, 0xd344), (0xdb45, 0xd346)]),
    (Block::Tcc, &[(0xdb80, 0xd380), (0xdb82, 0xd382), (0xdb84, 0xd384), (0xdb85, 0xd386)]),
    (Block::Tca, &[(0xdb90, 0xd390), (0xdb92, 0xd392), (0xdb94, 0xd394), (0xdb95, 0xd396)]),
];

/// Half of a counter's value.
pub struct Half {
    pub block: Block,
    /// The register that chooses the counter's event.
    pub select: u32,
    pub is_high: bool,
}

/// The half that a register holds, if it holds one.
pub fn half(target: Target, register: u32) -> Option<Half> {
    let mut all = BLOCKS.iter().flat_map(|&(block, counters)| counters.iter().map(move |&counter| (block, counter)));
    let high = |block: Block, low: u32| if block == Block::Spi { low - 1 } else { low + 1 };
    let (block, (select, low)) = all.find(|&(block, (_, low))| register == low || register == high(block, low))?;
    let (block, select): (Block, u32) = match (block, target.generation) {
        // The last select registers of these two blocks moved.
        (Block::Tcc, 12..) if select == 0xdb85 => (Block::Gl2c, 0xdb86),
        (Block::Spi, 12..) if select >= 0xd988 => (block, select - 4),
        (Block::Tcc, 10..) => (Block::Gl2c, select),
        // Each has two select registers there.
        (Block::Sq, 11..) => (block, 2 * select - SQ[0].0),
        _ => (block, select),
    };
    Some(Half { block, select, is_high: register != low })
}

/// The event in a select register of a block.
pub fn event(block: Block, select: u32) -> u32 {
    select & if block == Block::Sq { 0x1ff } else { 0x3ff }
}
