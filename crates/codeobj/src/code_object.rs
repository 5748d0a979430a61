//! The ELF side of a code object: header, segments, symbols and notes.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ffi::CStr;

use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, elf, pod};

use crate::compressed::{Method, expand_stream};
use crate::error::{Error, Result, at_most, bad_magic, malformed};
use crate::limits::{MAX_NAME_SHARING, MAX_SECTIONS};
use crate::metadata::KernelEntry;
use crate::source::slice;
use crate::{Kernel, KernelDescriptor, Target, TargetId};

pub(crate) type ElfHeader = elf::FileHeader64<LE>;
pub(crate) type ElfSection = elf::SectionHeader64<LE>;
pub(crate) type ElfSegment = elf::ProgramHeader64<LE>;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
pub(crate) const NT_AMDGPU_METADATA: u32 = 32;

/// An AMDGPU ELF file of code object version 3 to 6.
///
/// Parsing reads only the header. Each method reads its own part when called and keeps nothing, so hold on to the
/// results. Addresses are those of the file: add the base at which it was loaded.
#[derive(Clone, Copy)]
pub struct CodeObject<'a> {
    data: &'a [u8],
    header: &'a ElfHeader,
}

/// A part of a code object that is loaded into memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Segment<'a> {
    /// Where it starts in memory.
    pub address: u64,
    /// Its size in memory. What `bytes` does not fill is zero.
    pub size: u64,
    /// Where `bytes` starts in the file.
    pub file_offset: u64,
    /// Its initial contents, before relocation.
    pub bytes: &'a [u8],
    /// Whether kernels may write to it.
    pub writable: bool,
    /// Whether it holds machine code.
    pub executable: bool,
}

/// What a [`Symbol`] names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    /// A kernel's descriptor. The name ends in `.kd`.
    KernelDescriptor,
    /// Machine code: a kernel's, or a device function's.
    Function,
    /// A `__device__` or `__constant__` variable, or other data.
    Variable,
}

/// Code or data that a code object defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol<'a> {
    /// The mangled name.
    pub name: &'a str,
    /// What it names.
    pub kind: SymbolKind,
    /// Where it starts in memory.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is visible outside the code object.
    pub global: bool,
}

/// Checks that `data` starts with the header of an AMDGPU ELF file of any code object version.
pub(crate) fn read_header(data: &[u8]) -> Result<&ElfHeader> {
    if !data.starts_with(&elf::ELFMAG) {
        return Err(bad_magic("an ELF code object", data));
    }
    let truncated = Error::OutOfBounds { field: "ELF header", offset: 0, size: size_of::<ElfHeader>() as u64 };
    let (header, _) = pod::from_bytes::<ElfHeader>(data).map_err(|()| truncated)?;
    let require = |field, found: u16, wanted: u16, expected| {
        if found == wanted { Ok(()) } else { Err(Error::BadValue { field, found: found.into(), expected }) }
    };
    require("EI_CLASS", header.e_ident.class.0.into(), 2, "2 (64-bit)")?;
    require("EI_DATA", header.e_ident.data.0.into(), 1, "1 (little-endian)")?;
    require("e_machine", header.e_machine(LE).0, elf::EM_AMDGPU.0, "224 (AMDGPU)")?;
    require("EI_OSABI", header.e_ident.os_abi.0.into(), ELFOSABI_AMDGPU_HSA.into(), "64 (AMDGPU HSA)")?;
    if header.e_phnum(LE) != 0 {
        require("e_phentsize", header.e_phentsize(LE), 56, "56")?;
    }
    if header.e_shoff(LE) != 0 {
        require("e_shentsize", header.e_shentsize(LE), 64, "64")?;
    }
    Ok(header)
}

impl<'a> CodeObject<'a> {
    /// Checks the header. `data` needs no alignment.
    pub fn parse(data: &'a [u8]) -> Result<Self> {
        let header = read_header(data)?;
        match u64::from(header.e_ident.abi_version) + 2 {
            3..=6 => Ok(Self { data, header }),
            found => Err(Error::BadValue { field: "code object version", found, expected: "3 to 6" }),
        }
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.data
    }

    /// The code object version, from 3 to 6.
    pub fn version(&self) -> u8 {
        self.header.e_ident.abi_version + 2
    }

    /// The processor that the code was compiled for. One that is newer than this crate fails here and in `target`.
    pub fn processor(&self) -> Result<Target> {
        let machine = self.header.e_flags(LE).0 as u8;
        Target::from_elf_machine(machine).ok_or(Error::UnknownProcessor(machine))
    }

    /// The processor and the modes that the code was compiled for.
    pub fn target(&self) -> Result<TargetId> {
        Ok(TargetId::from_elf_flags(self.processor()?, self.header.e_flags(LE).0, self.version()))
    }

    /// The loadable segments. For each, `address + size` does not overflow and `bytes` is no longer than `size`.
    pub fn segments(&self) -> Result<Vec<Segment<'a>>> {
        let headers = self.header.program_headers(LE, self.data).map_err(malformed("the program headers"))?;
        let segment = |header: &ElfSegment| {
            let address = header.p_vaddr(LE);
            let file_offset = header.p_offset(LE);
            let flags = header.p_flags(LE).0;
            let size = at_most("p_memsz", header.p_memsz(LE), u64::MAX - address)?;
            let bytes = slice(self.data, "segment", file_offset, at_most("p_filesz", header.p_filesz(LE), size)?)?;
            let writable = flags & elf::PF_W.0 != 0;
            let executable = flags & elf::PF_X.0 != 0;
            Ok(Segment { address, size, file_offset, bytes, writable, executable })
        };
        headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD).map(segment).collect()
    }

    /// The bytes of the file that are loaded at `address`, such as a function's code.
    pub fn bytes_at(&self, address: u64, size: u64) -> Result<&'a [u8]> {
        let field = "loaded range";
        let within =
            |segment: &Segment<'a>| slice(segment.bytes, field, address.checked_sub(segment.address)?, size).ok();
        self.segments()?.iter().find_map(within).ok_or(Error::OutOfBounds { field, offset: address, size })
    }

    /// The functions and data that the object defines, each once, ordered by address.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>> {
        let sections = self.sections()?;
        let name_limit = self.data.len() as u64 * MAX_NAME_SHARING;
        let mut name_bytes = 0;
        let mut symbols = HashSet::new();
        // Stripping removes the first table, and only the first has local symbols.
        for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
            let Some(table) = sections.iter().find(|section| section.sh_type(LE) == kind) else { continue };
            let link = table.sh_link(LE);
            let no_names = Error::BadValue { field: "sh_link", found: link.into(), expected: "the index of a section" };
            let names = self.section_bytes("string table", sections.get(link as usize).ok_or(no_names)?)?;
            let rows: &[elf::Sym64<LE>] = table.data_as_array(LE, self.data).map_err(malformed("the symbol table"))?;
            for row in rows {
                let is_function = row.st_type() == elf::STT_FUNC;
                if row.is_undefined(LE) || !(is_function || row.st_type() == elf::STT_OBJECT) {
                    continue;
                }
                let name = symbol_name(names, row.st_name(LE))?;
                name_bytes = at_most("total length of symbol names", name_bytes + name.len() as u64, name_limit)?;
                let kind = match is_function {
                    true => SymbolKind::Function,
                    false if name.ends_with(".kd") => SymbolKind::KernelDescriptor,
                    false => SymbolKind::Variable,
                };
                let address = row.st_value(LE);
                let size = at_most("st_size", row.st_size(LE), u64::MAX - address)?;
                symbols.insert(Symbol { name, kind, address, size, global: !row.is_local() });
            }
        }
        let mut symbols: Vec<_> = symbols.into_iter().collect();
        symbols.sort_unstable_by_key(|symbol| (symbol.address, symbol.name, symbol.size));
        Ok(symbols)
    }

    /// The address and contents of a kernel's descriptor. `name` is mangled, with or without `.kd`.
    ///
    /// This reads the symbol table. For many kernels, call [`symbols`](Self::symbols) once and then
    /// [`descriptor_at`](Self::descriptor_at).
    pub fn descriptor(&self, name: &str) -> Result<(u64, KernelDescriptor)> {
        let symbol = self
            .symbols()?
            .into_iter()
            .filter(|symbol| symbol.kind == SymbolKind::KernelDescriptor)
            .find(|symbol| symbol.name == name || symbol.name.strip_suffix(".kd") == Some(name))
            .ok_or_else(|| Error::NoSuchKernel(name.to_owned()))?;
        Ok((symbol.address, self.descriptor_at(symbol.address)?))
    }

    /// The kernel descriptor at `address`.
    pub fn descriptor_at(&self, address: u64) -> Result<KernelDescriptor> {
        KernelDescriptor::parse(self.bytes_at(address, KernelDescriptor::SIZE as u64)?)
    }

    /// The metadata of every kernel.
    pub fn kernels(&self) -> Result<Vec<Kernel>> {
        self.kernel_entries()?.iter().map(KernelEntry::parse).collect()
    }

    /// The metadata of one kernel, by its mangled name or its descriptor's.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let entries = self.kernel_entries()?;
        let entry = entries.iter().find(|entry| entry.name == name || entry.symbol == name);
        entry.ok_or_else(|| Error::NoSuchKernel(name.to_owned()))?.parse()
    }

    fn kernel_entries(&self) -> Result<Vec<KernelEntry<'a>>> {
        let mut entries = Vec::new();
        self.metadata_notes()?.into_iter().try_for_each(|note| KernelEntry::find_all(note, &mut entries))?;
        Ok(entries)
    }

    /// An object linked from several others has a metadata note from each.
    pub(crate) fn metadata_notes(&self) -> Result<Vec<&'a [u8]>> {
        let mut note_bytes = 0;
        let mut found = Vec::new();
        for section in self.sections()?.iter().filter(|section| section.sh_type(LE) == elf::SHT_NOTE) {
            let bytes = self.section_bytes("note section", section)?;
            // Sections that overlap would multiply the work.
            note_bytes = at_most("total size of notes", note_bytes + bytes.len() as u64, self.data.len() as u64)?;
            let mut notes =
                NoteIterator::<ElfHeader>::new(LE, section.sh_addralign(LE), bytes).map_err(malformed("the notes"))?;
            while let Some(note) = notes.next().map_err(malformed("the notes"))? {
                if note.name() == b"AMDGPU" && note.n_type(LE).0 == NT_AMDGPU_METADATA {
                    found.push(note.desc());
                }
            }
        }
        if found.is_empty() { Err(Error::MetadataMissing { field: "an NT_AMDGPU_METADATA note" }) } else { Ok(found) }
    }

    /// The contents of the section called `name`, which are empty if there is none. A compressed one is expanded.
    pub(crate) fn section(&self, name: &str) -> Result<Cow<'a, [u8]>> {
        let sections = self.sections()?;
        let names = self.header.section_strings(LE, self.data, sections).map_err(malformed("the section names"))?;
        let Some(section) = sections.iter().find(|section| section.name(LE, names) == Ok(name.as_bytes())) else {
            return Ok(Cow::default());
        };
        let compression = section.compression(LE, self.data).map_err(malformed("a compressed section"))?;
        let Some((header, offset, size)) = compression else {
            return self.section_bytes("named section", section).map(Cow::from);
        };
        let method: Method = if header.ch_type.get(LE) == elf::ELFCOMPRESS_ZSTD { Method::Zstd } else { Method::Zlib };
        let stream: &[u8] = slice(self.data, "compressed section", offset, size)?;
        expand_stream(method, stream, header.ch_size.get(LE)).map(Cow::from)
    }

    fn sections(&self) -> Result<&'a [ElfSection]> {
        let sections = self.header.section_headers(LE, self.data).map_err(malformed("the section headers"))?;
        at_most("section count", sections.len() as u64, MAX_SECTIONS)?;
        Ok(sections)
    }

    fn section_bytes(&self, field: &'static str, section: &ElfSection) -> Result<&'a [u8]> {
        slice(self.data, field, section.sh_offset(LE), section.sh_size(LE))
    }
}

impl std::fmt::Debug for CodeObject<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CodeObject").field("version", &self.version()).field("target", &self.target()).finish()
    }
}

fn symbol_name(names: &[u8], offset: u32) -> Result<&str> {
    let name = names.get(offset as usize..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok());
    let outside = Error::BadValue { field: "st_name", found: offset.into(), expected: "the offset of a string" };
    name.ok_or(outside)?.to_str().map_err(|_| Error::BadText { field: "symbol name", offset: offset.into() })
}
