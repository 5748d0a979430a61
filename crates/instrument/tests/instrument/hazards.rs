//! RDNA's hazards on scalar registers, which the executor does not model, followed along the path that each wave takes.
//!
//! The rules are those of LLVM's AMDGPUWaitSGPRHazards for gfx12, and of its `fixVALUMaskWriteHazard` for gfx11.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use hiptracer_codeobj::CodeObject;
use hiptracer_exec::{MemoryAccess, Observer, WaveId};
use hiptracer_isa::register::{M0, VCC};
use hiptracer_isa::{
    Effects, Family, Field, Format, Instruction, Isa, Op, Operand, Property, Registers, Slot, Type, Unit,
};

/// How many instructions are shown before one that comes too soon.
const SHOWN: usize = 40;

/// Each set has a bit for each scalar register.
#[derive(Default)]
struct Wave {
    /// The registers whose next write is a hazard.
    armed: u128,
    /// Those that have been written since, by a scalar and by a vector instruction.
    by_scalar: u128,
    by_vector: u128,
    nops: u32,
    recent: VecDeque<(u64, Instruction)>,
}

fn set_of(runs: &[Registers]) -> u128 {
    let numbers = runs.iter().flat_map(|run| run.scalar().numbers());
    numbers.filter(|&number| number < M0.into()).fold(0, |set, number| set | 1 << number)
}

impl Wave {
    /// Returns whether the instruction comes too soon.
    fn issue(&mut self, effects: &Effects) -> bool {
        const VCC_PAIR: u128 = 3 << VCC;
        const EVEN: u128 = u128::MAX / 3;
        let instruction: &Instruction = &effects.instruction;
        let is_gfx12: bool = instruction.family() == Family::Gfx12;
        let is_vector: bool = matches!(effects.unit, Unit::Vector | Unit::Matrix);
        self.nops = if instruction.op() == Op::DsNop { self.nops + 1 } else { 0 };
        if is_gfx12 && self.nops == instruction.isa().lanes() / 8 {
            self.armed = 0;
        } else if is_gfx12 && matches!(instruction.format(), Format::Smem | Format::Mubuf) {
            (self.by_scalar, self.by_vector) = (0, 0);
        } else if instruction.op() == Op::SWaitcntDepctr {
            let waits =
                |bits: u32, registers: u128| if instruction.get(Field::Immediate) & bits == 0 { registers } else { 0 };
            self.by_scalar &= !waits(1, u128::MAX);
            self.armed &= !waits(1, if is_gfx12 { 0 } else { u128::MAX });
            self.by_vector &= !(waits(2, VCC_PAIR) | waits(0xe00, !VCC_PAIR));
        }
        if !is_vector && effects.unit != Unit::Scalar || instruction.op().has(Property::RelativeJump) {
            return false;
        }
        let read: u128 = set_of(&effects.reads());
        let is_early: bool = read & (self.by_scalar | if is_vector { self.by_vector } else { 0 }) != 0;
        if is_gfx12 && is_vector {
            self.armed |= ((read | read >> 1) & EVEN) * 3;
        } else if is_gfx12 {
            // A scalar read waits for vector writes.
            let class = |registers: u128| if read & registers != 0 { registers } else { 0 };
            self.by_vector &= !(class(VCC_PAIR) | class(!VCC_PAIR));
        } else if is_vector && instruction.operand_type(Slot::Src2) == Some(Type::Mask) {
            self.armed = set_of(&[effects.named(Slot::Src2)]);
        } else if is_vector && (read != 0 || instruction.operands().any(|(_, it, _)| matches!(it, Operand::Literal(_))))
        {
            self.armed = 0;
        }
        let written: u128 = set_of(&effects.writes()) & self.armed;
        match is_vector {
            true if is_gfx12 => self.by_vector |= written,
            true => {}
            false => self.by_scalar |= written,
        }
        is_early
    }
}

#[derive(Default)]
struct State {
    decoded: HashMap<u64, Effects>,
    waves: HashMap<([u32; 3], u32), Wave>,
    found: Option<String>,
}

/// Watches the first waves of one dispatch.
pub struct Hazards<'a> {
    isa: Isa,
    object: CodeObject<'a>,
    base: u64,
    state: Mutex<State>,
}

impl<'a> Hazards<'a> {
    /// For the kernel `name` of a code object, whose descriptor has been loaded at `descriptor`.
    pub fn new(isa: Isa, file: &'a [u8], name: &str, descriptor: u64) -> Hazards<'a> {
        let object = CodeObject::parse(file).unwrap();
        Hazards { isa, object, base: descriptor - object.descriptor(name).unwrap().0, state: Mutex::default() }
    }

    /// The first instruction that came too soon, after those that led to it.
    pub fn found(self) -> Option<String> {
        self.state.into_inner().unwrap().found
    }
}

impl Observer for Hazards<'_> {
    fn instruction(&self, id: WaveId, pc: u64, _: u64) {
        if id.index != 0 {
            return;
        }
        let State { decoded, waves, found } = &mut *self.state.lock().unwrap();
        let pc: u64 = pc - self.base;
        let decode = || Effects::of(Instruction::decode(self.isa, self.object.bytes_at(pc, 16).unwrap()).unwrap());
        let effects: &Effects = decoded.entry(pc).or_insert_with(decode);
        let wave: &mut Wave = waves.entry((id.workgroup, id.index)).or_default();
        wave.recent.drain(..wave.recent.len().saturating_sub(SHOWN));
        wave.recent.push_back((pc, effects.instruction));
        if wave.issue(effects) {
            found.get_or_insert_with(|| wave.recent.iter().map(|(pc, it)| format!("{pc:#x}: {it}\n")).collect());
        }
    }

    fn access(&self, _: WaveId, _: &MemoryAccess) {}
}
