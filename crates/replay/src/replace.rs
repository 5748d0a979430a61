//! Runs another build of a kernel on the recorded inputs.
//!
//! The recorded code stays loaded, and its variables stay the real ones: those of the same names in the new code are
//! copied from them before each launch, and back afterwards.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use hiptracer_codeobj::{self as codeobj, CodeObject, Kernel, Symbol};
use hiptracer_model::{CodeId, LaunchMode, Place, Source};
use hiptracer_store::Launch;

use crate::error::{Error, Result};
use crate::memory::{Block, Memory, Origin, Reach};
use crate::modules::{Loaded, managed, variables};
use crate::runtime::{Function, Handle, Runtime};

/// New code for a kernel.
pub struct Replacement {
    /// The recorded kernel's mangled name.
    pub kernel: String,
    /// ELF files, of which one for the recorded processor must have a kernel of that name.
    pub images: Vec<&'static [u8]>,
}

/// A kernel that stands in for a recorded one.
pub struct StandIn {
    pub function: Function,
    /// The recorded address, the new address and the size of each variable that both have.
    variables: Vec<[u64; 3]>,
}

#[derive(Default)]
pub struct StandIns(HashMap<(CodeId, String), StandIn>);

impl Replacement {
    /// The code that can take the place of this code's kernel.
    fn choose(&self, old: &CodeObject, kernel: &Kernel) -> Result<CodeObject<'static>> {
        let refused = |reason: String| Error::Replacement { kernel: codeobj::demangle(&self.kernel).into(), reason };
        let processor = |object: &CodeObject| object.target().map(|target| target.processor).unwrap_or_default();
        let objects = self.images.iter().filter_map(|image| CodeObject::parse(image).ok());
        let mut fitting = objects.filter(|object| processor(object) == processor(old) && object.segments().is_ok());
        let (new, object) = fitting
            .find_map(|object| Some((object.kernel(&self.kernel).ok()?, object)))
            .ok_or_else(|| refused(format!("the file has no kernel of that name for {}", processor(old))))?;
        let layout = |kernel: &Kernel| {
            kernel.explicit_args().map(|argument| (argument.offset, argument.size)).collect::<Vec<_>>()
        };
        let [new, old] = [&new, kernel].map(layout);
        if new != old {
            let reason = format!("its arguments have the offsets and sizes {new:?}, and the recorded ones {old:?}");
            return Err(refused(reason));
        }
        Ok(object)
    }
}

impl StandIns {
    /// What stands in for a launch's kernel, whose recorded code is `old`, on the device in use.
    pub fn get(
        &mut self,
        runtime: &Runtime,
        memory: &Memory,
        replacement: &Replacement,
        old: &mut Loaded,
        launch: &Launch,
    ) -> Result<&StandIn> {
        let room = match self.0.entry((launch.code, launch.kernel.clone())) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(room) => room,
        };
        let kernel: Kernel = old.function(runtime, &launch.kernel)?.1.kernel.clone();
        let object: CodeObject = replacement.choose(&old.object, &kernel)?;
        let all: Vec<Symbol> = variables(&object).unwrap_or_default();
        let mut new = Loaded::new(runtime, object, (launch.mode != LaunchMode::Plain).then_some(&launch.kernel))?;
        let managed = managed(&all);
        let twin = |Block { allocation, origin, reach, .. }: &Block| {
            let Origin::Variable { code, name, .. } = origin else { return None };
            let twin = all.iter().find(|twin| {
                (*code, *reach, twin.name, twin.size) == (launch.code, Reach::Hip, name, allocation.bytes)
            })?;
            Some([allocation.address, new.address_of(runtime, twin, &managed)?, twin.size])
        };
        let variables: Vec<[u64; 3]> = memory.variables(launch.code).filter_map(twin).collect();
        let function: Function = new.function(runtime, &launch.kernel)?.0.clone();
        // A `__managed__` variable is a pointer, which HIP has set to new memory. HIP does not give the pointer's own
        // address, so that is found from the address of any other variable.
        let base = |anchor: &Symbol| Some(new.address_of(runtime, anchor, &managed)? - anchor.address);
        for Block { allocation, origin, .. } in memory.variables(launch.code) {
            if let Origin::Variable { name, .. } = origin
                && managed.contains(name.as_str())
                && let Some((pointer, base)) =
                    all.iter().find(|it| it.name == name && it.size == 8).zip(all.iter().find_map(base))
            {
                let mut value: [u8; 8] = [0; 8];
                runtime.read_directly(allocation.address, &mut value[..allocation.bytes.min(8) as usize], false)?;
                runtime.write_directly(base + pointer.address, &value, false)?;
            }
        }
        Ok(room.insert(StandIn { function, variables }))
    }
}

impl StandIn {
    /// Copies the variables to the new code, or `back`.
    pub fn copy_variables(&self, runtime: &Runtime, stream: Handle, back: bool) -> Result<()> {
        self.variables.iter().try_for_each(|&[old, new, bytes]| {
            let (dst, src): (u64, u64) = if back { (old, new) } else { (new, old) };
            runtime.write(Place::linear(dst), Source::Memory(Place::linear(src)), [bytes, 1], stream)
        })
    }
}
