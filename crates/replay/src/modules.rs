//! Loads the recorded code objects at their recorded addresses, so that their variables are where the program had them.

use std::collections::HashMap;
use std::ffi::CString;

use hiptracer_codeobj::{self as codeobj, CodeObject, Symbol, SymbolKind};
use hiptracer_model::{Allocation, BLOCK_BYTES, Code, CodeId, DataOwner, Device, MemoryKind, Place, Source};
use hiptracer_store::{self as store, Capture, Launch};

use crate::error::{Error, Result};
use crate::memory::Memory;
use crate::runtime::{Handle, Runtime};

#[derive(Default)]
pub struct Modules {
    loaded: HashMap<CodeId, Module>,
    warm: Vec<Device>,
}

struct Module {
    handle: Handle,
    object: CodeObject<'static>,
    /// Each kernel that has been launched, and the size of its explicit arguments.
    functions: HashMap<String, (Handle, usize)>,
}

fn damaged(code: CodeId, what: impl std::fmt::Display) -> Error {
    store::Error::Damaged(format!("code object {code}: {what}")).into()
}

impl Modules {
    /// HIP loads its own kernels at its first fill. That must not be mistaken for one of the loads that are placed.
    fn warm_up(&mut self, runtime: &Runtime, device: Device) -> Result<()> {
        if !self.warm.contains(&device) {
            let block: u64 = runtime.allocate(BLOCK_BYTES, 0, false)?;
            runtime.write(
                Place::linear(block),
                Source::Pattern { value: 0, bytes: 1 },
                [4096, 1],
                Handle::default(),
            )?;
            runtime.free(block)?;
            self.warm.push(device);
        }
        Ok(())
    }

    pub fn load(&mut self, runtime: &Runtime, capture: &Capture, code: &Code, memory: &mut Memory) -> Result<()> {
        let (mut image, mut data) = (Vec::new(), capture.data(DataOwner::Code(code.id)));
        data.read(&mut image, code.bytes as usize)?;
        if data.is_altered() {
            return Err(damaged(code.id, "it does not match its checksum"));
        }
        let image: &'static [u8] = image.leak();
        let parsed = CodeObject::parse(image).and_then(|object| Ok((object.segments().and(object.symbols())?, object)));
        let (mut variables, object): (Vec<Symbol>, CodeObject) = parsed.map_err(|error| damaged(code.id, error))?;
        variables.retain(|symbol| symbol.kind == SymbolKind::Variable);

        runtime.use_device(code.device)?;
        self.warm_up(runtime, code.device)?;
        let (handle, mut in_place) = runtime.placing(code.address, code.span, || runtime.load_module(image));
        let handle: Handle =
            handle.map_err(|cause| Error::WrongGpu { target: code.target.clone(), cause: cause.into() })?;
        for variable in variables.iter().filter(|variable| variable.global && variable.size != 0) {
            if let Some(address) =
                CString::new(variable.name).ok().and_then(|name| runtime.variable(handle, &name).ok())
            {
                in_place &= address == code.address.wrapping_add(variable.address);
                memory.admit(Allocation { kind: MemoryKind::Device, address, bytes: variable.size, flags: 0 });
            }
        }
        // Code with no variables runs the same anywhere.
        if !in_place && !variables.is_empty() {
            let reason: &str = "the runtime loaded a code object with variables elsewhere";
            return Err(Error::Placement { address: code.address, bytes: code.span, reason });
        }
        self.loaded.insert(code.id, Module { handle, object, functions: HashMap::new() });
        Ok(())
    }

    /// The function of a launch, whose arguments are checked to be all there.
    pub fn function(&mut self, runtime: &Runtime, launch: &Launch) -> Result<Handle> {
        let module: &mut Module =
            self.loaded.get_mut(&launch.code).ok_or_else(|| damaged(launch.code, "it is missing"))?;
        if !module.functions.contains_key(&launch.kernel) {
            let kernel: codeobj::Kernel =
                module.object.kernel(&launch.kernel).map_err(|error| damaged(launch.code, error))?;
            let name: CString = CString::new(kernel.name.as_str()).map_err(|error| damaged(launch.code, error))?;
            let function: Handle = runtime.function(module.handle, &name)?;
            module.functions.insert(launch.kernel.clone(), (function, kernel.explicit_args_size() as usize));
        }
        match module.functions[&launch.kernel] {
            (function, bytes) if bytes <= launch.arguments.len() => Ok(function),
            _ => Err(damaged(
                launch.code,
                format_args!("{} takes more arguments than are stored", codeobj::demangle(&launch.kernel)),
            )),
        }
    }
}
