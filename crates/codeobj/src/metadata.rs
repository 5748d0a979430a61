//! The kernels described by an `NT_AMDGPU_METADATA` note. Keys that we do not use are skipped.

use crate::error::{Error, Result, at_most};
use crate::limits::MAX_KERNARG_SIZE;
use crate::msgpack::Cursor;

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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Only reads it.
    ReadOnly,
    /// Only writes it.
    WriteOnly,
    /// Reads and writes it.
    ReadWrite,
}

impl AddressSpace {
    const ALL: [Self; 6] = [Self::Private, Self::Global, Self::Constant, Self::Local, Self::Generic, Self::Region];

    /// The metadata's spelling.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::Global => "global",
            Self::Constant => "constant",
            Self::Local => "local",
            Self::Generic => "generic",
            Self::Region => "region",
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|space| space.as_str() == name)
    }
}

impl Access {
    /// The metadata's spelling.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ReadOnly => "read_only",
            Self::WriteOnly => "write_only",
            Self::ReadWrite => "read_write",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::ReadOnly, Self::WriteOnly, Self::ReadWrite].into_iter().find(|access| access.as_str() == name)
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
    start: Cursor<'a>,
}

/// Adds the kernels of one note to `records`.
pub(crate) fn find_kernels<'a>(note: &'a [u8], records: &mut Vec<KernelEntry<'a>>) -> Result<()> {
    Cursor::new(note).map("root", |key, value| match key {
        b"amdhsa.kernels" => value.array("amdhsa.kernels", |kernel| KernelEntry::find(kernel).map(|r| records.push(r))),
        _ => value.skip(),
    })
}

/// Reads a map into one variable for each key listed: `required` ones hold the value, `optional` ones an `Option`.
macro_rules! read_map {
    ($cursor:expr, $what:literal,
     required { $($required:ident = $required_key:literal: $read_required:expr,)* }
     optional { $($optional:ident = $optional_key:literal: $read_optional:expr,)* }) => {
        $(let mut $required = None;)*
        $(let mut $optional = None;)*
        $cursor.map($what, |key, value| {
            $(if key == $required_key.as_bytes() {
                $required = Some($read_required(value, $required_key)?);
                return Ok(());
            })*
            $(if key == $optional_key.as_bytes() {
                $optional = Some($read_optional(value, $optional_key)?);
                return Ok(());
            })*
            value.skip()
        })?;
        $(let $required = $required.ok_or(Error::MetadataMissing { field: $required_key })?;)*
    };
}

impl<'a> KernelEntry<'a> {
    fn find(cursor: &mut Cursor<'a>) -> Result<Self> {
        let start = *cursor;
        read_map!(cursor, "kernel",
            required {
                name = ".name": Cursor::str,
                symbol = ".symbol": Cursor::str,
            }
            optional {}
        );
        Ok(Self { name, symbol, start })
    }

    pub fn parse(&self) -> Result<Kernel> {
        let mut cursor = self.start;
        read_map!(cursor, "kernel",
            required {
                kernarg_size = ".kernarg_segment_size": Cursor::u32,
                kernarg_align = ".kernarg_segment_align": Cursor::u32,
                group_segment_size = ".group_segment_fixed_size": Cursor::u32,
                private_segment_size = ".private_segment_fixed_size": Cursor::u32,
                wavefront_size = ".wavefront_size": Cursor::u32,
                sgpr_count = ".sgpr_count": Cursor::u32,
                vgpr_count = ".vgpr_count": Cursor::u32,
            }
            optional {
                uses_dynamic_stack = ".uses_dynamic_stack": Cursor::bool,
                max_workgroup_size = ".max_flat_workgroup_size": Cursor::u32,
                agpr_count = ".agpr_count": Cursor::u32,
                sgpr_spill_count = ".sgpr_spill_count": Cursor::u32,
                vgpr_spill_count = ".vgpr_spill_count": Cursor::u32,
                args = ".args": arguments,
            }
        );
        at_most(".kernarg_segment_size", kernarg_size.into(), MAX_KERNARG_SIZE)?;
        Ok(Kernel {
            name: self.name.to_owned(),
            symbol: self.symbol.to_owned(),
            kernarg_size,
            kernarg_align,
            group_segment_size,
            private_segment_size,
            uses_dynamic_stack: uses_dynamic_stack.unwrap_or(false),
            wavefront_size,
            max_workgroup_size,
            sgpr_count,
            vgpr_count,
            agpr_count,
            sgpr_spill_count,
            vgpr_spill_count,
            args: args.unwrap_or_default(),
        })
    }
}

fn arguments(cursor: &mut Cursor<'_>, field: &'static str) -> Result<Vec<Argument>> {
    let mut args = Vec::new();
    cursor.array(field, |item| argument(item).map(|arg| args.push(arg)))?;
    Ok(args)
}

fn argument(cursor: &mut Cursor<'_>) -> Result<Argument> {
    read_map!(cursor, "argument",
        required {
            offset = ".offset": Cursor::u32,
            size = ".size": Cursor::u32,
            value_kind = ".value_kind": Cursor::str,
        }
        optional {
            name = ".name": Cursor::str,
            type_name = ".type_name": Cursor::str,
            address_space = ".address_space": Cursor::str,
            access = ".access": Cursor::str,
            actual_access = ".actual_access": Cursor::str,
        }
    );
    // Not compared with `.kernarg_segment_size`: the assembler lets metadata written by hand disagree with it.
    at_most("end of argument", u64::from(offset) + u64::from(size), MAX_KERNARG_SIZE)?;
    Ok(Argument {
        name: name.map(str::to_owned),
        type_name: type_name.map(str::to_owned),
        offset,
        size,
        value_kind: value_kind.to_owned(),
        address_space: address_space.and_then(AddressSpace::named),
        access: access.and_then(Access::named),
        actual_access: actual_access.and_then(Access::named),
    })
}
