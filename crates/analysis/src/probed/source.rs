//! From addresses to instructions and source lines.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use hiptracer_codeobj::{CodeObject, LineTable, SymbolKind};
use hiptracer_isa::{Feature, Instruction, Isa, Target};
use hiptracer_model::{Code, DataOwner};
use hiptracer_store::{Capture, Result};
use serde::Serialize;

/// A line of source, or an instruction that has none.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Place {
    /// `FILE:LINE`, if there is debugging information.
    pub source: Option<String>,
    /// The first of its instructions that the row is about.
    pub pc: u64,
    /// The assembly of that instruction.
    pub instruction: String,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Some(source) => f.write_str(source),
            None => write!(f, "{:#x} {}", self.pc, self.instruction.split(' ').next().unwrap_or_default()),
        }
    }
}

/// One code object. What cannot be read of it is only missing from the results.
#[derive(Default)]
pub(crate) struct Source {
    target: Option<Target>,
    /// The address and the bytes of each executable segment.
    texts: Vec<(u64, Vec<u8>)>,
    lines: LineTable,
    /// The mangled names of the kernels whose waves have 32 lanes.
    wave32_kernels: BTreeSet<String>,
}

fn wave32_kernels(object: &CodeObject) -> BTreeSet<String> {
    if !object.processor().is_ok_and(|target| target.has(Feature::Wave32)) {
        return BTreeSet::new();
    }
    let descriptors = object.symbols().into_iter().flatten().filter(|it| it.kind == SymbolKind::KernelDescriptor);
    let narrow = descriptors.filter(|it| object.descriptor_at(it.address).is_ok_and(|it| it.is_wave32()));
    narrow.map(|it| it.name.trim_end_matches(".kd").into()).collect()
}

impl Source {
    pub fn read(capture: &Capture, code: &Code) -> Result<Source> {
        let mut data = capture.data(DataOwner::Code(code.id));
        let mut file = Vec::new();
        if data.exists()? {
            data.read(&mut file, code.bytes as usize)?;
        }
        let Ok(object) = CodeObject::parse(&file) else { return Ok(Source::default()) };
        let texts = object.segments().into_iter().flatten().filter(|segment| segment.executable);
        Ok(Source {
            target: Target::decodable(&code.target),
            texts: texts.map(|text| (text.address, text.bytes.to_vec())).collect(),
            lines: LineTable::read(&object).unwrap_or_default(),
            wave32_kernels: wave32_kernels(&object),
        })
    }

    /// The processor and the wave size of the kernel with this mangled name.
    pub fn isa(&self, kernel: &str) -> Option<Isa> {
        Some(Isa { target: self.target?, wave32: self.wave32_kernels.contains(kernel.trim_end_matches(".kd")) })
    }

    pub fn instruction(&self, pc: u64) -> Option<Instruction> {
        self.decode(self.target?.into(), pc)
    }

    pub fn decode(&self, isa: Isa, pc: u64) -> Option<Instruction> {
        let code: &[u8] = self.texts.iter().find_map(|(start, bytes)| bytes.get(pc.checked_sub(*start)? as usize..))?;
        Instruction::decode(isa, code).ok()
    }

    pub fn has_line(&self, pc: u64) -> bool {
        self.lines.find(pc).is_some()
    }

    pub fn place(&self, pc: u64) -> Place {
        let instruction: String = self.instruction(pc).map_or_else(|| "?".into(), |it| it.to_string());
        Place { source: self.lines.find(pc).map(|line| line.to_string()), pc, instruction }
    }

    /// Joins the values of instructions that have one source line and one key.
    pub fn by_line<K: Ord, V>(
        &self,
        values: impl IntoIterator<Item = (u64, K, V)>,
        join: impl Fn(&mut V, V),
    ) -> impl Iterator<Item = (Place, K, V)> {
        type Line<'a> = std::result::Result<(&'a str, u64), u64>;
        let mut lines: BTreeMap<(Line<'_>, K), (u64, V)> = BTreeMap::new();
        for (pc, key, value) in values {
            let key: (Line<'_>, K) = (self.lines.find(pc).map(|line| (line.file, line.line)).ok_or(pc), key);
            match lines.get_mut(&key) {
                Some((first, sum)) => {
                    *first = pc.min(*first);
                    join(sum, value);
                }
                None => drop(lines.insert(key, (pc, value))),
            }
        }
        lines.into_iter().map(|((_, key), (pc, value))| (self.place(pc), key, value))
    }
}

/// Adds two arrays of counts, element by element.
pub(super) fn add_all<const N: usize>(sums: &mut [u64; N], more: [u64; N]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}
