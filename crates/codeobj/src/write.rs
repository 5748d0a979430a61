//! Writes a code object that holds one kernel: new machine code under the name and metadata of an existing kernel.

use std::collections::HashMap;

use object::elf;

use crate::code_object::{ElfHeader, ElfSection, ElfSegment, NT_AMDGPU_METADATA};
use crate::error::{Error, Result};
use crate::msgpack::Cursor;
use crate::{CodeObject, Feature, KernelDescriptor, Target};

const PAGE: usize = 4096;
const CODE_ALIGNMENT: usize = 256;
/// A chip fetches instructions ahead, so linkers leave this many bytes after the last: `s_nop`, or from gfx10
/// `s_code_end`.
const PREFETCHED: usize = 1024;
const S_NOP: u32 = 0xbf80_0000;
const S_CODE_END: u32 = 0xbf9f_0000;
const SYMBOL_BYTES: usize = 24;
const SEGMENTS: usize = 4;

// The sections, by their indexes.
const NAMES: [&str; 10] =
    ["", ".note", ".dynsym", ".hash", ".dynstr", ".rodata", ".dynamic", ".text", ".symtab", ".shstrtab"];
const DYNSYM: u32 = 2;
const DYNSTR: u32 = 4;
const RODATA: u16 = 5;
const TEXT: u16 = 7;

/// What is needed of a code object to write its kernels anew.
#[derive(Debug)]
pub struct KernelWriter {
    header: Vec<u8>,
    target: Target,
    /// For each note: the keys and encoded values that are not about one kernel.
    common: Vec<Vec<(Vec<u8>, Vec<u8>)>>,
    /// By descriptor symbol: the kernel's note and its encoded map.
    kernels: HashMap<String, (usize, Vec<u8>)>,
}

impl KernelWriter {
    /// Reads the metadata of all of `object`'s kernels.
    pub fn new(object: &CodeObject<'_>) -> Result<KernelWriter> {
        let mut common = Vec::new();
        let mut kernels = HashMap::new();
        for (index, note) in object.metadata_notes()?.into_iter().enumerate() {
            let mut entries: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
            let mut add_kernel = |kernel: &mut Cursor<'_>| {
                let encoded: &[u8] = kernel.raw()?;
                let symbol: Option<&str> = Cursor::new(encoded).fields("kernel")?.optional(".symbol", Cursor::str)?;
                kernels.insert(symbol.unwrap_or_default().to_owned(), (index, encoded.to_vec()));
                Ok(())
            };
            Cursor::new(note).map("root", |key, value| match key {
                b"amdhsa.kernels" => value.array("amdhsa.kernels", &mut add_kernel).map(drop),
                _ => value.raw().map(|raw| entries.push((key.to_vec(), raw.to_vec()))),
            })?;
            common.push(entries);
        }
        let header: Vec<u8> = object.bytes()[..size_of::<ElfHeader>()].to_vec();
        Ok(KernelWriter { header, target: object.processor()?, common, kernels })
    }

    /// A code object in which the kernel with the descriptor symbol `symbol` has this descriptor and this code. The
    /// entry offset is set here, and the metadata's registers and scratch become the descriptor's.
    pub fn write(&self, symbol: &str, mut descriptor: KernelDescriptor, code: &[u32]) -> Result<Vec<u8>> {
        let note: Vec<u8> = self.note(symbol, &descriptor)?;
        let function: &str = symbol.strip_suffix(".kd").unwrap_or(symbol);
        let strings: Vec<u8> = format!("\0{symbol}\0{function}\0").into_bytes();
        let section_names: Vec<u8> = NAMES.iter().flat_map(|name| name.bytes().chain([0])).collect();
        // One bucket, and a chain through both symbols.
        let hash: Vec<u8> = [1_u32, 3, 2, 0, 0, 1].iter().flat_map(|word| word.to_le_bytes()).collect();

        // Every address equals its offset in the file.
        let sizes: [(usize, usize); 9] = [
            (note.len(), 4),
            (3 * SYMBOL_BYTES, 8),
            (hash.len(), 4),
            (strings.len(), 1),
            (KernelDescriptor::SIZE, KernelDescriptor::SIZE),
            (6 * 16, 8),
            (4 * code.len() + PREFETCHED, PAGE),
            (3 * SYMBOL_BYTES, 8),
            (section_names.len(), 1),
        ];
        let mut end: usize = size_of::<ElfHeader>() + SEGMENTS * size_of::<ElfSegment>();
        let starts: [usize; 9] = sizes.map(|(size, alignment)| {
            end = end.next_multiple_of(alignment) + size;
            end - size
        });
        let [note_at, symbols_at, hash_at, strings_at, descriptor_at, dynamic_at, code_at, ..] = starts;
        let table_at: usize = end.next_multiple_of(8);
        descriptor.set_entry_offset((code_at - descriptor_at) as i64);
        descriptor.limit_prefetch(self.target, 4 * code.len());
        let padding: u32 = if self.target.generation >= 10 { S_CODE_END } else { S_NOP };

        let mut symbols: Vec<u8> = vec![0; SYMBOL_BYTES];
        let rows = [
            (1, elf::STT_OBJECT, RODATA, descriptor_at, KernelDescriptor::SIZE),
            (symbol.len() + 2, elf::STT_FUNC, TEXT, code_at, 4 * code.len()),
        ];
        for (name, kind, section, address, size) in rows {
            put(&mut symbols, 4, [name]);
            symbols.extend([elf::STB_GLOBAL.0 << 4 | kind.0, elf::STV_PROTECTED.0]);
            put(&mut symbols, 2, [section.into()]);
            put(&mut symbols, 8, [address, size]);
        }
        let mut dynamic: Vec<u8> = Vec::new();
        // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT and DT_NULL.
        put(&mut dynamic, 8, [4, hash_at, 5, strings_at, 6, symbols_at, 10, strings.len(), 11, SYMBOL_BYTES, 0, 0]);

        let mut file: Vec<u8> = Vec::with_capacity(table_at + NAMES.len() * size_of::<ElfSection>());
        // The identification, type, machine, version and flags stay.
        file.extend(&self.header[..24]);
        put(&mut file, 8, [0, size_of::<ElfHeader>(), table_at]);
        file.extend(&self.header[48..52]);
        let segment_bytes: usize = size_of::<ElfSegment>();
        let section_bytes: usize = size_of::<ElfSection>();
        put(&mut file, 2, [size_of::<ElfHeader>(), segment_bytes, SEGMENTS, section_bytes, NAMES.len(), 9]);
        let segments: [_; SEGMENTS] = [
            (elf::PT_LOAD, 0, 0, dynamic_at + dynamic.len(), PAGE),
            (elf::PT_LOAD, elf::PF_X.0, code_at, 4 * code.len() + PREFETCHED, PAGE),
            (elf::PT_DYNAMIC, 0, dynamic_at, dynamic.len(), 8),
            (elf::PT_NOTE, 0, note_at, note.len(), 4),
        ];
        for (kind, flags, start, size, alignment) in segments {
            put(&mut file, 4, [kind.0 as usize, (elf::PF_R.0 | flags) as usize]);
            put(&mut file, 8, [start, start, start, size, size, alignment]);
        }
        let contents: [&[u8]; 9] =
            [&note, &symbols, &hash, &strings, descriptor.as_bytes(), &dynamic, &[], &symbols, &section_names];
        for (start, bytes) in starts.into_iter().zip(contents) {
            file.resize(start, 0);
            file.extend(bytes);
            if start == code_at {
                file.extend(code.iter().chain(&[padding; PREFETCHED / 4]).flat_map(|word| word.to_le_bytes()));
            }
        }

        const LOADED: usize = 2;
        const EXECUTED: usize = 4;
        // Type, flags, link, first global symbol and size of an entry.
        let sections: [_; 9] = [
            (elf::SHT_NOTE, LOADED, 0, 0, 0),
            (elf::SHT_DYNSYM, LOADED, DYNSTR, 1, SYMBOL_BYTES),
            (elf::SHT_HASH, LOADED, DYNSYM, 0, 4),
            (elf::SHT_STRTAB, LOADED, 0, 0, 0),
            (elf::SHT_PROGBITS, LOADED, 0, 0, 0),
            (elf::SHT_DYNAMIC, LOADED, DYNSTR, 0, 16),
            (elf::SHT_PROGBITS, LOADED | EXECUTED, 0, 0, 0),
            (elf::SHT_SYMTAB, 0, DYNSTR, 1, SYMBOL_BYTES),
            (elf::SHT_STRTAB, 0, 0, 0, 0),
        ];
        file.resize(table_at + size_of::<ElfSection>(), 0);
        let mut name: usize = 0;
        for (index, (kind, flags, link, info, entry)) in sections.into_iter().enumerate() {
            let (start, (size, alignment)) = (starts[index], sizes[index]);
            name += NAMES[index].len() + 1;
            put(&mut file, 4, [name, kind.0 as usize]);
            put(&mut file, 8, [flags, if flags == 0 { 0 } else { start }, start, size]);
            put(&mut file, 4, [link as usize, info]);
            put(&mut file, 8, [alignment.min(CODE_ALIGNMENT), entry]);
        }
        Ok(file)
    }

    fn note(&self, symbol: &str, descriptor: &KernelDescriptor) -> Result<Vec<u8>> {
        let (index, kernel) = self.kernels.get(symbol).ok_or_else(|| Error::NoSuchKernel(symbol.to_owned()))?;
        let counts = descriptor.registers(self.target);
        let shared: u32 = if self.target.has(Feature::UnifiedVgprs) { counts.agprs } else { 0 };
        // Writing to a vector cannot fail.
        let key = |out: &mut Vec<u8>, key: &[u8]| {
            let _ = rmp::encode::write_str_len(out, key.len() as u32);
            out.extend(key);
        };
        let mut entries: Vec<u8> = Vec::new();
        let mut count: u32 = 0;
        Cursor::new(kernel).map("kernel", |name, value| {
            let raw: &[u8] = value.raw()?;
            key(&mut entries, name);
            count += 1;
            let number: u32 = match name {
                // The last four of the greatest allocation have no numbers.
                b".sgpr_count" => counts.sgprs.min(108),
                b".vgpr_count" => counts.vgprs + shared,
                b".agpr_count" => counts.agprs,
                b".private_segment_fixed_size" => descriptor.private_segment_size(),
                _ => {
                    entries.extend(raw);
                    return Ok(());
                }
            };
            let _ = rmp::encode::write_uint(&mut entries, number.into());
            Ok(())
        })?;
        let mut document: Vec<u8> = Vec::new();
        let _ = rmp::encode::write_map_len(&mut document, self.common[*index].len() as u32 + 1);
        key(&mut document, b"amdhsa.kernels");
        let _ = rmp::encode::write_array_len(&mut document, 1);
        let _ = rmp::encode::write_map_len(&mut document, count);
        document.extend(entries);
        for (name, raw) in &self.common[*index] {
            key(&mut document, name);
            document.extend(raw);
        }
        let mut note: Vec<u8> = Vec::new();
        put(&mut note, 4, [7, document.len(), NT_AMDGPU_METADATA as usize]);
        note.extend(b"AMDGPU\0\0".iter().chain(&document));
        note.resize(note.len().next_multiple_of(4), 0);
        Ok(note)
    }
}

/// Appends little-endian numbers of `width` bytes.
fn put<const N: usize>(out: &mut Vec<u8>, width: usize, values: [usize; N]) {
    values.into_iter().for_each(|value| out.extend(&(value as u64).to_le_bytes()[..width]));
}
