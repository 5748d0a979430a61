//! The size of the waves that run each part of a code object, which decides what its machine code means.

use crate::error::Result;
use crate::{CodeObject, SymbolKind};

/// The wave sizes of a code object's kernels.
#[derive(Debug, Default)]
pub struct WaveSizes {
    /// Each kernel's entry, descriptor symbol and lanes, by address.
    kernels: Vec<(u64, String, u32)>,
}

impl WaveSizes {
    /// Reads the descriptors of all kernels.
    pub fn read(object: &CodeObject<'_>) -> Result<WaveSizes> {
        let mut kernels: Vec<(u64, String, u32)> = Vec::new();
        for symbol in object.symbols()?.into_iter().filter(|symbol| symbol.kind == SymbolKind::KernelDescriptor) {
            let descriptor = object.descriptor_at(symbol.address)?;
            kernels.push((descriptor.entry_address(symbol.address), symbol.name.into(), descriptor.wavefront_size()));
        }
        kernels.sort_unstable();
        Ok(WaveSizes { kernels })
    }

    /// The lanes of the kernel with this mangled name, with or without `.kd`.
    pub fn of(&self, name: &str) -> Option<u32> {
        let is_it = |symbol: &str| symbol == name || symbol.strip_suffix(".kd") == Some(name);
        self.kernels.iter().find(|(_, symbol, _)| is_it(symbol)).map(|&(.., lanes)| lanes)
    }

    /// The lanes of the code at an address. Nothing records those of a function that is not a kernel, so it is taken to
    /// have those of the kernel before it, or else of the first.
    pub fn at(&self, address: u64) -> Option<u32> {
        let after: usize = self.kernels.partition_point(|&(entry, ..)| entry <= address);
        self.kernels.get(after.saturating_sub(1)).map(|&(.., lanes)| lanes)
    }
}
