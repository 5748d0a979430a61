//! Scalar loads, stores and atomics.

use hiptracer_isa::Slot;

use crate::access::{Atomic, Resource};
use crate::memory::TranslationCache;
use crate::row::join;
use crate::step::{Lowering, Step, UNSUPPORTED};
use crate::wave::{ScalarSource, Wave};
use crate::{Access, Cause};

pub(crate) struct ScalarAccess {
    action: Action,
    /// The registers that hold the address, or the buffer resource.
    base: u8,
    buffer: bool,
    offset: ScalarSource,
    immediate: i32,
    data: u8,
    dwords: u8,
}

enum Action {
    Load,
    Store,
    Atomic { atomic: Atomic, returns: bool },
}

pub(super) fn lower(lowering: &Lowering<'_>) -> Result<Step, Cause> {
    let name = lowering.instruction.op().mnemonic();
    let (buffer, name) = name.strip_prefix("s_buffer_").map_or((false, &name[2..]), |name| (true, name));
    let (action, data) = match name.split_once('_').ok_or(UNSUPPORTED)? {
        ("load", _) => (Action::Load, Slot::Dst),
        ("store", _) => (Action::Store, Slot::Src2),
        ("atomic", name) => {
            (Action::Atomic { atomic: Atomic::of_memory(name)?, returns: lowering.has(Slot::Dst) }, Slot::Src2)
        }
        _ => return Err(UNSUPPORTED),
    };
    Ok(Step::ScalarAccess(ScalarAccess {
        action,
        base: lowering.scalar_register(Slot::Src0)?,
        buffer,
        offset: lowering.scalar(Slot::Src1)?,
        immediate: lowering.instruction.offset(),
        data: lowering.scalar_register(data)?,
        dwords: lowering.width(data),
    }))
}

impl ScalarAccess {
    #[inline(always)]
    pub fn run(&self, wave: &mut Wave, memory: &mut TranslationCache<'_>) -> Result<(), Cause> {
        // Nearly every wave starts by loading its arguments.
        if let (Action::Load, false) = (&self.action, self.buffer) {
            let address = wave.pair(self.base).wrapping_add(self.offset(wave)) & !3;
            let window = memory.window(address, Access::Read)?;
            if window.len() >= 4 * usize::from(self.dwords) {
                (0..self.dwords)
                    .for_each(|index| wave.set_scalar(self.data + index, window.read(4 * usize::from(index))));
                return Ok(());
            }
        }
        self.run_by_dwords(wave, memory)
    }

    #[inline(always)]
    fn offset(&self, wave: &Wave) -> u64 {
        self.offset.read(wave).wrapping_add_signed(self.immediate.into())
    }

    #[inline(never)]
    fn run_by_dwords(&self, wave: &mut Wave, memory: &mut TranslationCache<'_>) -> Result<(), Cause> {
        let offset = self.offset(wave);
        // Beyond a buffer's end, loads give zero and stores are dropped.
        let (base, dwords_in_range) = if self.buffer {
            let resource = Resource::read(wave, self.base);
            let bytes = u64::from(resource.records) * u64::from(resource.stride.max(1));
            (resource.base, (bytes.saturating_sub(offset) / 4).min(self.dwords.into()) as usize)
        } else {
            (wave.pair(self.base), self.dwords.into())
        };
        let address = base.wrapping_add(offset) & !3;
        let data = &mut wave.scalars[self.data.into()..][..self.dwords.into()];
        let (inside, outside) = data.split_at_mut(dwords_in_range);
        let addresses = (0..).map(|index| address.wrapping_add(4 * index));
        match self.action {
            Action::Load => {
                for (value, address) in inside.iter_mut().zip(addresses) {
                    let mut bytes = [0; 4];
                    memory.read(address, &mut bytes, Access::Read)?;
                    *value = u32::from_le_bytes(bytes);
                }
                outside.fill(0);
            }
            Action::Store => {
                inside
                    .iter()
                    .zip(addresses)
                    .try_for_each(|(value, address)| memory.write(address, &value.to_le_bytes()))?;
            }
            Action::Atomic { atomic, returns } => {
                let size = atomic.dwords();
                let operand = |words: &[u32]| join(words[0], if atomic.wide { words[1] } else { 0 });
                let (first, second) = (operand(data), operand(&data[data.len() - size..]));
                let mut old = 0;
                if dwords_in_range >= size {
                    old = memory.update(address, atomic.wide, |old| (atomic.function)(old, first, second))?;
                }
                if returns {
                    data[..size].copy_from_slice(&[old as u32, (old >> 32) as u32][..size]);
                }
            }
        }
        Ok(())
    }
}
