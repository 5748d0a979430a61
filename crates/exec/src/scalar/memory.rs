//! Scalar loads, stores and atomics.

use hiptracer_isa::Slot;

use crate::access::{Atomic, Resource};
use crate::interpreter::{Flow, Machine};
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
    pub fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        let Step::ScalarAccess(access) = step else { unreachable!() };
        if access.load_at_once(wave, &machine.memory).is_some() {
            return Flow::Next;
        }
        let result = access.run_by_dwords(wave, &mut machine.memory);
        machine.flow(result)
    }

    /// Nearly every wave starts by loading its arguments.
    #[inline(always)]
    fn load_at_once(&self, wave: &mut Wave, memory: &TranslationCache<'_>) -> Option<()> {
        let (Action::Load, false) = (&self.action, self.buffer) else { return None };
        let address = wave.pair(self.base).wrapping_add(self.offset(wave)) & !3;
        let (window, start) = memory.cached(address, Access::Read)?;
        let (offset, data) = ((address - start) as usize, &mut wave.scalars[self.data.into()..]);
        // Tests instead of a `match`, which would become a jump that is hard to predict.
        if self.dwords & 1 != 0 {
            data[0] = window.get(offset)?;
        } else if self.dwords & 2 != 0 {
            *data.first_chunk_mut::<2>()? = window.get(offset)?;
        } else {
            window.get::<u32>(offset + 4 * usize::from(self.dwords - 1))?;
            for (index, four) in data[..self.dwords.into()].as_chunks_mut::<4>().0.iter_mut().enumerate() {
                *four = window.get(offset + 16 * index)?;
            }
        }
        Some(())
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
