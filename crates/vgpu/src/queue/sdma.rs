//! The copy engine. Its doorbell and read pointer count bytes and never wrap.

use std::convert::Infallible;
use std::sync::atomic::Ordering;

use hiptracer_exec::Access;
use zerocopy::IntoBytes;

use super::halt::INVALID_PACKET;
use super::{Halt, Processor};
use crate::events::EventId;
use crate::memory::{MemoryFault, Port};

const ENGINE: &str = "copy engine";

const NOP: u8 = 0;
const COPY: u8 = 1;
const FENCE: u8 = 5;
const TRAP: u8 = 6;
const POLL: u8 = 8;
const ATOMIC: u8 = 10;
const FILL: u8 = 11;
const TIMESTAMP: u8 = 13;
const CACHE_CONTROL: u8 = 17;

const COPY_LINEAR: u8 = 0;
const COPY_WINDOW: u8 = 4;
const TIMESTAMP_GLOBAL: u8 = 2;
const ATOMIC_ADD_64: u32 = 47;
const FILL_DWORDS: u32 = 2;

fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn bits(word: u32, first: u32, count: u32) -> u64 {
    u64::from(word) >> first & ((1 << count) - 1)
}

/// The widths in bits of the fields of a window copy, which gfx12 changed.
struct WindowLayout {
    xy: u32,
    z: u32,
    pitch: u32,
    slice: u32,
}

impl WindowLayout {
    const GFX9: WindowLayout = WindowLayout { xy: 14, z: 11, pitch: 19, slice: 28 };
    const GFX12: WindowLayout = WindowLayout { xy: 16, z: 14, pitch: 16, slice: 32 };

    /// The address of row `y` of slice `z` of the window that five dwords describe.
    fn row(&self, side: &[u32], element: u64, y: u64, z: u64) -> u64 {
        let pitch = bits(side[3], 32 - self.pitch, self.pitch) + 1;
        let slice = bits(side[4], 0, self.slice) + 1;
        let x = bits(side[2], 0, self.xy);
        let y = y + bits(side[2], 16, self.xy);
        let z = z + bits(side[3], 0, self.z);
        wide(side[0], side[1]).wrapping_add((x + y * pitch + z * slice) << element)
    }

    fn copy(&self, port: &mut Port, words: &[u32; 13]) -> Result<(), MemoryFault> {
        let element = bits(words[0], 29, 3);
        let from = &words[1..6];
        let to = &words[6..11];
        let row_bytes = (bits(words[11], 0, self.xy) + 1) << element;
        for z in 0..=bits(words[12], 0, self.z) {
            for y in 0..=bits(words[11], 16, self.xy) {
                port.copy(self.row(to, element, y, z), self.row(from, element, y, z), row_bytes)?;
            }
        }
        Ok(())
    }
}

impl Processor {
    pub(super) fn run_sdma(&mut self) -> Result<Infallible, Halt> {
        let mut position: u64 = self.port.read(self.ring.read_pointer)?;
        loop {
            let end = self.wait_for_doorbell()?;
            while position < end {
                self.begin_packet()?;
                position += 4 * self.run_command(position).map_err(|halt| halt.during(ENGINE))?;
                self.port.atomic64(self.ring.read_pointer, Access::Write)?.store(position, Ordering::Release);
            }
        }
    }

    /// Reads `N` dwords of the ring.
    fn fetch<const N: usize>(&mut self, position: u64) -> Result<[u32; N], Halt> {
        let mut words = [0; N];
        let offset = position % self.ring.size;
        let (head, wrapped) = words.as_mut_bytes().split_at_mut((4 * N).min((self.ring.size - offset) as usize));
        self.port.read_bytes(self.ring.base + offset, head)?;
        self.port.read_bytes(self.ring.base, wrapped)?;
        Ok(words)
    }

    /// Runs the command at `position`, and returns its length in dwords.
    fn run_command(&mut self, position: u64) -> Result<u64, Halt> {
        let words: [u32; 13] = self.fetch(position)?;
        let header = words[0];
        let address = wide(words[1], words[2]);
        Ok(match (header as u8, (header >> 8) as u8) {
            (NOP, _) => 1 + bits(header, 16, 14),
            (COPY, COPY_LINEAR) => {
                let to = wide(words[5], words[6]);
                let from = wide(words[3], words[4]);
                self.transfer(|port| port.copy(to, from, bits(words[1], 0, 30) + 1))?;
                7
            }
            (COPY, COPY_WINDOW) => {
                let is_gfx12 = self.driver.config.arch.generation >= 12;
                let layout = if is_gfx12 { WindowLayout::GFX12 } else { WindowLayout::GFX9 };
                self.transfer(|port| layout.copy(port, &words))?;
                13
            }
            (FILL, _) if header >> 30 == FILL_DWORDS => {
                self.transfer(|port| port.fill(address, words[3], (bits(words[4], 0, 22) & !3) + 4))?;
                5
            }
            (FENCE, _) => {
                self.port.atomic32(address, Access::Write)?.store(words[3], Ordering::SeqCst);
                self.driver.queues.waker.signal_changed();
                4
            }
            (ATOMIC, _) if header >> 25 == ATOMIC_ADD_64 => {
                self.port.atomic64(address, Access::Write)?.fetch_add(wide(words[3], words[4]), Ordering::SeqCst);
                self.driver.queues.waker.signal_changed();
                8
            }
            (TRAP, _) => {
                self.driver.events.interrupt(EventId(bits(words[1], 0, 28) as u32));
                2
            }
            (POLL, _) => {
                // The form that polls a register is how the runtime flushes the host's write buffer.
                if header >> 31 != 0 {
                    self.poll(address, header >> 28 & 7, words[3], words[4])?;
                }
                6
            }
            (TIMESTAMP, TIMESTAMP_GLOBAL) => {
                self.port.write(address, &self.driver.clock.ticks())?;
                3
            }
            (CACHE_CONTROL, _) => 5,
            _ => return Err(Halt::Queue(INVALID_PACKET, format!("unknown packet {header:#010x}"))),
        })
    }

    /// Moves data. After a fault only the commands that synchronise still take effect.
    fn transfer(&mut self, action: impl FnOnce(&mut Port) -> Result<(), MemoryFault>) -> Result<(), Halt> {
        if self.has_failed {
            return Ok(());
        }
        action(&mut self.port).or_else(|fault| self.fail(Halt::from(fault).during(ENGINE)))
    }

    fn poll(&mut self, address: u64, function: u32, reference: u32, mask: u32) -> Result<(), Halt> {
        let holds = match function {
            1 => u32::lt,
            2 => u32::le,
            3 => u32::eq,
            4 => u32::ne,
            5 => u32::ge,
            6 => u32::gt,
            _ => return Ok(()),
        };
        self.wait_until(|queue| {
            Ok(holds(&(queue.port.atomic32(address, Access::Read)?.load(Ordering::Acquire) & mask), &reference))
        })
    }
}
