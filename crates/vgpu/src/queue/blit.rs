//! The effect of ROCr's three built-in kernels, for null devices, which cannot run them.
//!
//! Code objects are uploaded with them, so nothing could be launched without this. Their code differs for each
//! architecture and release, but their arguments do not: the bounds of each phase, and then the size of the grid.

use crate::memory::{MemoryFault, Port};

/// Does what the kernel with these arguments would.
pub fn perform(port: &mut Port, kernarg: u64, work_items: u32) -> Result<(), MemoryFault> {
    let head: [u64; 4] = port.read(kernarg)?;
    if let [start, middle, end, value_and_work_items] = head
        && (start..=end).contains(&middle)
        && value_and_work_items >> 32 == work_items.into()
    {
        return port.fill(start, value_and_work_items as u32, end - start);
    }
    // A copy has four phases if source and target are aligned alike, and otherwise two.
    let [from, to, ..] = head;
    let phases = if from % 4 == to % 4 { 4 } else { 2 };
    let end: u64 = port.read(kernarg + 16 * phases)?;
    port.copy(to, from, end.wrapping_sub(from))
}
