//! The kernels described by an `NT_AMDGPU_METADATA` note. Keys that we do not use are skipped.

use strum::{EnumString, IntoStaticStr};

use crate::error::{Result, at_most};
use crate::limits::MAX_KERNARG_SIZE;
use crate::msgpack::{Cursor, Fields};

/// What the compiler says about a kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Kernel {
    /// The mangled name.
    pub name: String,
    /// The name of its descriptor's symbol: usually `name` and `.kd`.
    pub symbol: String,
    /// Bytes in the argument segment, hidden arguments included.
    pub kernarg_size: u32,
    /// The alignment of the argument segment. The loader ignores it, and GCC gives 0.
    pub kernarg_align: u32,
    /// Bytes of LDS for each workgroup, before any that the launch adds.
    pub group_segment_size: u32,
    /// Bytes of scratch for each work-item, before any dynamic stack.
    pub private_segment_size: u32,
    /// Whether the stack can outgrow `private_segment_size`. Older compilers do not say.
    pub uses_dynamic_stack: bool,
    /// Work-items in a wavefront.
    pub wavefront_size: u32,
    /// The most work-items that a workgroup may have.
    pub max_workgroup_size: Option<u32>,
    /// Scalar registers used. For those allocated, see [`registers`](crate::KernelDescriptor::registers).
    pub sgpr_count: u32,
    /// Vector registers used, with the accumulation registers where the two share a file.
    pub vgpr_count: u32,
    /// Accumulation registers used.
    pub agpr_count: Option<u32>,
    /// Scalar registers spilled.
    pub sgpr_spill_count: Option<u32>,
    /// Vector registers spilled.
    pub vgpr_spill_count: Option<u32>,
    /// The arguments in order, hidden ones included.
    pub args: Vec<Argument>,
}

/// A slot of a kernel's argument segment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Argument {
    /// The name in the source, which HIP compilers usually leave out.
    pub name: Option<String>,
    /// The type in the source, which HIP compilers usually leave out.
    pub type_name: Option<String>,
    /// Where it starts in the segment.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Such as `by_value`, `global_buffer` or `hidden_block_count_x`. Text, because each LLVM release adds some.
    pub value_kind: String,
    /// What a pointer points into.
    pub address_space: Option<AddressSpace>,
    /// The access qualifier in the source (OpenCL images and pipes).
    pub access: Option<Access>,
    /// The access that the compiler proved.
    pub actual_access: Option<Access>,
}

/// Where a pointer argument points.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AddressSpace {
    /// Scratch.
    Private,
    /// Device or host memory.
    Global,
    /// Global memory that does not change during the dispatch.
    Constant,
    /// LDS.
    Local,
    /// Any of private, global and local.
    Generic,
    /// GDS.
    Region,
}

/// What a kernel does with the memory behind an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Access {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

impl AddressSpace {
    /// The metadata's spelling.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Access {
    /// The metadata's spelling.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Argument {
    /// Whether the runtime fills this in, and not the caller.
    pub fn is_hidden(&self) -> bool {
        self.value_kind.starts_with("hidden_")
    }
}

impl Kernel {
    /// The arguments that the caller passes, in the order of `hipLaunchKernel`'s array.
    pub fn explicit_args(&self) -> impl Iterator<Item = &Argument> {
        self.args.iter().filter(|arg| !arg.is_hidden())
    }
}

/// A kernel that has been found but not decoded.
pub(crate) struct KernelEntry<'a> {
    pub name: &'a str,
    pub symbol: &'a str,
    fields: Fields<'a>,
}

impl<'a> KernelEntry<'a> {
    /// Adds the kernels of one note to `entries`.
    pub fn find_all(note: &'a [u8], entries: &mut Vec<Self>) -> Result<()> {
        Cursor::new(note).map("root", |key, value| match key {
            b"amdhsa.kernels" => value.array("amdhsa.kernels", Self::find).map(|found| entries.extend(found)),
            _ => value.skip(),
        })
    }

    fn find(cursor: &mut Cursor<'a>) -> Result<Self> {
        let fields: Fields = cursor.fields("kernel")?;
        let name: &str = fields.required(".name", Cursor::str)?;
        Ok(Self { name, symbol: fields.required(".symbol", Cursor::str)?, fields })
    }

    pub fn parse(&self) -> Result<Kernel> {
        let required = |key| self.fields.required(key, Cursor::u32);
        let optional = |key| self.fields.optional(key, Cursor::u32);
        let kernarg_size: u32 = required(".kernarg_segment_size")?;
        at_most(".kernarg_segment_size", kernarg_size.into(), MAX_KERNARG_SIZE)?;
        Ok(Kernel {
            name: self.name.to_owned(),
            symbol: self.symbol.to_owned(),
            kernarg_size,
            kernarg_align: required(".kernarg_segment_align")?,
            group_segment_size: required(".group_segment_fixed_size")?,
            private_segment_size: required(".private_segment_fixed_size")?,
            uses_dynamic_stack: self.fields.optional(".uses_dynamic_stack", Cursor::bool)?.unwrap_or(false),
            wavefront_size: required(".wavefront_size")?,
            max_workgroup_size: optional(".max_flat_workgroup_size")?,
            sgpr_count: required(".sgpr_count")?,
            vgpr_count: required(".vgpr_count")?,
            agpr_count: optional(".agpr_count")?,
            sgpr_spill_count: optional(".sgpr_spill_count")?,
            vgpr_spill_count: optional(".vgpr_spill_count")?,
            args: self.fields.list(".args", argument)?,
        })
    }
}

fn argument(cursor: &mut Cursor<'_>) -> Result<Argument> {
    let fields: Fields = cursor.fields("argument")?;
    let text = |key| fields.optional(key, Cursor::str);
    let offset: u32 = fields.required(".offset", Cursor::u32)?;
    let size: u32 = fields.required(".size", Cursor::u32)?;
    // Not compared with `.kernarg_segment_size`: the assembler lets metadata written by hand disagree with it.
    at_most("end of argument", u64::from(offset) + u64::from(size), MAX_KERNARG_SIZE)?;
    Ok(Argument {
        name: text(".name")?.map(str::to_owned),
        type_name: text(".type_name")?.map(str::to_owned),
        offset,
        size,
        value_kind: fields.required(".value_kind", Cursor::str)?.to_owned(),
        address_space: text(".address_space")?.and_then(|name| name.parse().ok()),
        access: text(".access")?.and_then(|name| name.parse().ok()),
        actual_access: text(".actual_access")?.and_then(|name| name.parse().ok()),
    })
}
