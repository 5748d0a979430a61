//! PM4, the command processor's own language, in which the runtime asks for cache flushes.

use super::{Halt, Processor, QueueError};

const NOP: u8 = 0x10;
const INDIRECT_BUFFER: u8 = 0x3f;
const ACQUIRE_MEM: u8 = 0x58;

/// The opcode and the length in dwords of a type 3 packet.
fn decode(header: u32) -> Option<(u8, usize)> {
    (header >> 30 == 3).then_some(((header >> 8) as u8, (header >> 16 & 0x3fff) as usize + 2))
}

fn unknown(header: u32) -> Halt {
    Halt::queue_error(QueueError::InvalidVendorPacket, format!("unknown or truncated PM4 packet {header:#010x}"))
}

impl Processor {
    /// Runs the vendor packet that wraps a jump to an indirect buffer.
    pub(super) fn run_pm4(&mut self, &[_, jump, low, high, control, ..]: &[u32; 16]) -> Result<(), Halt> {
        if decode(jump) != Some((INDIRECT_BUFFER, 4)) {
            return Err(unknown(jump));
        }
        let mut buffer = vec![0u32; (control & 0xf_ffff) as usize];
        let address = u64::from(high & 0xffff) << 32 | u64::from(low & !3);
        self.port.read_bytes(address, zerocopy::IntoBytes::as_mut_bytes(&mut buffer[..]))?;

        let mut rest = &buffer[..];
        while let Some(&header) = rest.first() {
            let (opcode, length) =
                decode(header).filter(|&(_, length)| length <= rest.len()).ok_or_else(|| unknown(header))?;
            match opcode {
                NOP => {}
                // Decoded instructions are the device's only cache.
                ACQUIRE_MEM => self.device.invalidate_code(0..u64::MAX),
                _ => return Err(unknown(header)),
            }
            rest = &rest[length..];
        }
        Ok(())
    }
}
