//! Finds a kernel's name from the address of its descriptor.
//!
//! A loaded code object keeps its ELF header and dynamic symbols in device memory. Nothing is remembered, since the
//! runtime reuses memory for other code without telling the driver.

use std::sync::Arc;

use crate::memory::{AddressSpace, Port};
use crate::sys::PAGE;

const PT_DYNAMIC: u32 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const SYMBOL_BYTES: usize = 24;

/// A kernel's mangled name, and the address at which its code object is loaded.
pub struct Symbol {
    pub name: String,
    pub base: u64,
}

/// The symbol of the kernel, if it belongs to a code object.
pub fn kernel(space: &Arc<AddressSpace>, descriptor: u64) -> Option<Symbol> {
    let mapping = space.window(descriptor)?.range;
    let mut port = Port::new(space.clone());
    let mut pages = (mapping.start / PAGE..=descriptor / PAGE).rev().map(|page| page * PAGE);
    let base = pages.find(|&page| port.read(page) == Ok(*b"\x7fELF"))?;
    let name = Image { port, base }.symbol_at(descriptor - base)?;
    Some(Symbol { name: name.strip_suffix(".kd").unwrap_or(&name).into(), base })
}

/// A loaded ELF file. Every walk ends at the first unmapped byte, if not before.
struct Image {
    port: Port,
    base: u64,
}

impl Image {
    fn read<T: zerocopy::FromBytes + zerocopy::IntoBytes>(&mut self, offset: u64) -> Option<T> {
        self.port.read(self.base.checked_add(offset)?).ok()
    }

    fn dynamic_entry(&mut self, wanted: u64) -> Option<u64> {
        let headers: u64 = self.read(32)?;
        let count: u16 = self.read(56)?;
        let mut headers = (0..count.into()).map(|index: u64| headers.saturating_add(56 * index));
        let header = headers.find(|&header| self.read(header) == Some(PT_DYNAMIC))?;
        let [_, _, start, _, size]: [u64; 5] = self.read(header)?;
        let mut entries = (start..start.checked_add(size)?).step_by(16).map_while(|entry| self.read::<[u64; 2]>(entry));
        entries.find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    }

    fn symbol_at(&mut self, offset: u64) -> Option<String> {
        let symbols = self.dynamic_entry(DT_SYMTAB)?;
        let strings = self.dynamic_entry(DT_STRTAB)?;
        // The table's length is not recorded, but the linker puts only hash tables between it and the strings.
        let mut entries = (symbols..strings).step_by(SYMBOL_BYTES).map_while(|entry| self.read::<[u64; 3]>(entry));
        let [name_and_kind, ..] = entries.find(|&[_, value, size]| value == offset && size != 0)?;
        let start = strings.checked_add(u64::from(name_and_kind as u32))?;
        let name: Vec<u8> = (start..).map_while(|at| self.read(at).filter(|&byte: &u8| byte != 0)).collect();
        Some(String::from_utf8_lossy(&name).into())
    }
}
