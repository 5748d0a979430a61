//! Disassembles one function at a time.

use std::collections::BTreeMap;

use hiptracer_codeobj::{CodeObject, LineTable, Result, Segment, Symbol, SymbolKind, WaveSizes};
use hiptracer_isa::{Instruction, Isa, Target};
use serde::Serialize;

/// An instruction, or a word that is none.
#[derive(Serialize)]
pub struct Line {
    /// Its address in the code object.
    pub address: u64,
    /// Its assembly.
    pub text: String,
    /// The address that it branches to.
    pub branch_target: Option<u64>,
    /// `FILE:LINE`.
    pub source: Option<String>,
}

pub struct Disassembler<'a> {
    object: CodeObject<'a>,
    target: Target,
    waves: WaveSizes,
    lines: LineTable,
    /// Each function's size by its address, and 0 at the end of each segment. Assemblers leave sizes 0 too.
    sizes: BTreeMap<u64, u64>,
}

impl<'a> Disassembler<'a> {
    /// Gives `None` for a target whose instructions are not known.
    pub fn new(object: &CodeObject<'a>, symbols: &[Symbol<'_>]) -> Result<Option<Disassembler<'a>>> {
        let Some(target) = Target::decodable(&object.target()?.processor) else { return Ok(None) };
        let end = |segment: Segment<'_>| (segment.address + segment.bytes.len() as u64, 0);
        let functions = symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
        let sizes = object.segments()?.into_iter().map(end).chain(functions.map(|it| (it.address, it.size))).collect();
        Ok(Some(Disassembler {
            object: *object,
            target,
            waves: WaveSizes::read(object)?,
            lines: LineTable::read(object)?,
            sizes,
        }))
    }

    pub fn function(&self, start: u64) -> Result<Vec<Line>> {
        let room: u64 = self.sizes.range(start..).map(|(next, _)| next - start).find(|&room| room > 0).unwrap_or(0);
        let size: u64 = self.sizes.get(&start).filter(|&&size| size > 0).map_or(room, |&size| size.min(room));
        let mut code: &[u8] = self.object.bytes_at(start, size)?;
        let isa = Isa { target: self.target, wave32: self.waves.at(start).unwrap_or(self.target.wave_size) == 32 };
        let mut address: u64 = start;
        let mut lines: Vec<Line> = Vec::new();
        while let Some(word) = code.first_chunk() {
            let instruction: Option<Instruction> = Instruction::decode(isa, code).ok();
            lines.push(Line {
                address,
                text: instruction
                    .map_or_else(|| format!(".long {:#010x}", u32::from_le_bytes(*word)), |it| it.to_string()),
                branch_target: instruction.and_then(|it| it.branch_target(address)),
                source: self.lines.find(address).map(|line| line.to_string()),
            });
            let size: usize = instruction.map_or(4, |it| it.size());
            (code, address) = (&code[size..], address + size as u64);
        }
        Ok(lines)
    }
}
