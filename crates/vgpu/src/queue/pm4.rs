//! PM4, the command processor's own language, in which the runtime asks for cache flushes, and profilers for counters.

use super::halt::INVALID_VENDOR_PACKET;
use super::{Halt, Processor};
use crate::clock::system_counter;

const NOP: u8 = 0x10;
const PRED_EXEC: u8 = 0x23;
const INDIRECT_BUFFER: u8 = 0x3f;
const COPY_DATA: u8 = 0x40;
const EVENT_WRITE: u8 = 0x46;
const ACQUIRE_MEM: u8 = 0x58;
const SET_SH_REG: u8 = 0x76;
const SET_UCONFIG_REG: u8 = 0x79;

const UCONFIG_REGISTERS: u32 = 0xc000;
/// The fields of a `COPY_DATA` that say what goes where, and their values for 32 bits from a register to memory.
const COPY_KIND: u32 = 0x1_0f0f;
const REGISTER_TO_MEMORY: [u32; 4] = [0x500, 0x504, 0x200, 0x204];

/// The opcode and the length in dwords of a type 3 packet.
fn decode(header: u32) -> Option<(u8, usize)> {
    (header >> 30 == 3).then_some(((header >> 8) as u8, (header >> 16 & 0x3fff) as usize + 2))
}

fn unknown(header: u32) -> Halt {
    Halt::Queue(INVALID_VENDOR_PACKET, format!("unknown or truncated PM4 packet {header:#010x}"))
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

        self.run_commands(&buffer, None)
    }

    /// Runs commands on the XCCs of a mask, or else on all.
    fn run_commands(&mut self, mut rest: &[u32], only: Option<u32>) -> Result<(), Halt> {
        let counters = &self.device.counters;
        let xccs: u32 = counters.all_xccs() & only.unwrap_or(!0);
        while let Some(&header) = rest.first() {
            let (opcode, mut length) =
                decode(header).filter(|&(_, length)| length <= rest.len()).ok_or_else(|| unknown(header))?;
            match (opcode, &rest[1..length]) {
                // The queue's own waves have all ended, which is what these events wait for.
                (NOP | EVENT_WRITE | SET_SH_REG, _) => {}
                // Decoded instructions are the device's only cache.
                (ACQUIRE_MEM, _) => self.device.invalidate_code(0..u64::MAX),
                (PRED_EXEC, &[control]) if only.is_none() => {
                    length += (control & 0x3fff) as usize;
                    self.run_commands(rest.get(2..length).ok_or_else(|| unknown(header))?, Some(control >> 24))?;
                }
                (SET_UCONFIG_REG, &[offset, ref values @ ..]) => {
                    for (register, &value) in (UCONFIG_REGISTERS + (offset & 0xffff)..).zip(values) {
                        counters.write(xccs, register, value, system_counter());
                    }
                }
                (COPY_DATA, &[control, register, 0, low, high])
                    if REGISTER_TO_MEMORY.contains(&(control & COPY_KIND)) =>
                {
                    let no_counter = || Halt::Queue(INVALID_VENDOR_PACKET, format!("unknown register {register:#x}"));
                    for xcc in (0..u32::BITS).filter(|xcc| xccs >> xcc & 1 != 0) {
                        let value: u32 = counters.read(xcc, register).ok_or_else(no_counter)?;
                        self.port.write(u64::from(high) << 32 | u64::from(low & !3), &value)?;
                    }
                }
                _ => return Err(unknown(header)),
            }
            rest = &rest[length..];
        }
        Ok(())
    }
}
