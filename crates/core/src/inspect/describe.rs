//! What `inspect` says of a code object. The fields' names are those of its JSON.

#![allow(missing_docs, reason = "the fields have the names of AMD's code object metadata, or say what they hold")]

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};

use hiptracer_codeobj::{self as codeobj, CodeObject, Error, Feature, KernelDescriptor, SymbolKind, Target, demangle};
use serde::Serialize;

use super::Options;
use super::listing::{Disassembler, Line};

#[derive(Serialize)]
pub struct Object<'a> {
    /// Its position in the file, from 1.
    pub number: usize,
    pub target: String,
    pub version: u8,
    pub bytes: usize,
    pub kernels: Vec<Kernel>,
    /// The code that kernels call. It is listed only when it is disassembled.
    pub functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub mangled_name: String,
    pub address: u64,
    pub arguments: Vec<Argument>,
    pub argument_bytes: u32,
    pub registers: Registers,
    pub allocated_registers: Registers,
    pub spilled_vgprs: Option<u32>,
    pub spilled_sgprs: Option<u32>,
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub dynamic_stack: bool,
    pub wave_size: u32,
    pub max_workgroup_size: Option<u32>,
    pub occupancy: Option<Occupancy>,
    pub instructions: Option<Vec<Line>>,
}

#[derive(Serialize)]
pub struct Function<'a> {
    pub name: Cow<'a, str>,
    pub mangled_name: &'a str,
    pub instructions: Vec<Line>,
}

#[derive(Serialize)]
pub struct Argument {
    pub offset: u32,
    pub bytes: u32,
    pub kind: String,
    pub name: Option<String>,
    pub r#type: Option<String>,
    pub address_space: Option<&'static str>,
    pub access: Option<&'static str>,
}

#[derive(Serialize)]
pub struct Registers {
    pub vgprs: u32,
    pub agprs: u32,
    pub sgprs: u32,
}

#[derive(Serialize)]
pub struct Occupancy {
    pub waves: u32,
    pub slots: u32,
    pub limited_by: Option<&'static str>,
}

impl Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} VGPRs, {} AGPRs, {} SGPRs", self.vgprs, self.agprs, self.sgprs)
    }
}

impl<'a> Object<'a> {
    pub(super) fn describe(number: usize, object: &CodeObject<'a>, options: &Options) -> codeobj::Result<Object<'a>> {
        let wanted = |name: &str| !options.kernel.is_set() || options.kernel.keeps(&[name, &demangle(name)]);
        let target = object.target()?;
        let symbols = object.symbols()?;
        let disassembler = if options.disassemble { Disassembler::new(object, &symbols)? } else { None };
        let addresses: HashMap<&str, u64> = symbols.iter().map(|symbol| (symbol.name, symbol.address)).collect();
        let (mut kernels, mut entries): (Vec<Kernel>, HashSet<u64>) = Default::default();
        for kernel in object.kernels()?.into_iter().filter(|kernel| wanted(&kernel.name)) {
            let address: u64 =
                *addresses.get(&*kernel.symbol).ok_or_else(|| Error::NoSuchKernel(kernel.symbol.clone()))?;
            let descriptor: KernelDescriptor = object.descriptor_at(address)?;
            let entry: u64 = descriptor.entry_address(address);
            let instructions = disassembler.as_ref().map(|it| it.function(entry)).transpose()?;
            kernels.push(Kernel { instructions, ..Kernel::describe(kernel, &descriptor, entry, object.processor()?) });
            entries.insert(entry);
        }
        let mut functions: Vec<Function<'a>> = Vec::new();
        if let Some(disassembler) = &disassembler {
            let code = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function && wanted(symbol.name));
            for symbol in code.filter(|symbol| entries.insert(symbol.address)) {
                let instructions: Vec<Line> = disassembler.function(symbol.address)?;
                functions.push(Function { name: demangle(symbol.name), mangled_name: symbol.name, instructions });
            }
        }
        let version: u8 = object.version();
        let bytes: usize = object.bytes().len();
        Ok(Object { number, target: target.to_string(), version, bytes, kernels, functions })
    }
}

impl Kernel {
    fn describe(kernel: codeobj::Kernel, descriptor: &KernelDescriptor, address: u64, target: Target) -> Kernel {
        let occupancy = codeobj::Occupancy::of(&kernel, descriptor, target);
        let allocated: codeobj::RegisterCounts = descriptor.registers(target);
        let agprs: u32 = kernel.agpr_count.unwrap_or(0);
        // Where the two kinds share a file, the metadata counts both as vector registers.
        let shared: u32 = if target.has(Feature::UnifiedVgprs) { agprs } else { 0 };
        let argument = |argument: codeobj::Argument| Argument {
            offset: argument.offset,
            bytes: argument.size,
            kind: argument.value_kind,
            name: argument.name,
            r#type: argument.type_name,
            address_space: argument.address_space.map(codeobj::AddressSpace::as_str),
            access: argument.actual_access.or(argument.access).map(codeobj::Access::as_str),
        };
        Kernel {
            name: demangle(&kernel.name).into(),
            mangled_name: kernel.name,
            address,
            arguments: kernel.args.into_iter().map(argument).collect(),
            argument_bytes: kernel.kernarg_size,
            registers: Registers { vgprs: kernel.vgpr_count.saturating_sub(shared), agprs, sgprs: kernel.sgpr_count },
            allocated_registers: Registers { vgprs: allocated.vgprs, agprs: allocated.agprs, sgprs: allocated.sgprs },
            spilled_vgprs: kernel.vgpr_spill_count,
            spilled_sgprs: kernel.sgpr_spill_count,
            lds_bytes: kernel.group_segment_size,
            scratch_bytes: kernel.private_segment_size,
            dynamic_stack: kernel.uses_dynamic_stack,
            wave_size: kernel.wavefront_size,
            max_workgroup_size: kernel.max_workgroup_size,
            occupancy: occupancy.map(|it| Occupancy { waves: it.waves, slots: it.slots, limited_by: it.limited_by }),
            instructions: None,
        }
    }
}
