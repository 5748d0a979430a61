//! The vector unit.
//!
//! Most instructions are a function of one lane's sources, written once in `integer`, `float`, `compare` or `packed`
//! and turned into a loop over rows by `lanes!`. Everything that a modifier or a mode adds is done to whole rows before
//! and after that loop, by `modifiers`, so that the common case pays nothing for it.

#[macro_use]
mod lane;

mod compare;
mod cross_lane;
mod float;
mod integer;
pub(crate) mod math;
mod matrix;
mod modifiers;
mod packed;
mod rounding;
pub(crate) mod small_float;

pub(crate) use cross_lane::CrossLane;
use hiptracer_isa::register::{EXEC, VCC};
use hiptracer_isa::{Field, Format, Op, Slot, Type};
pub(crate) use matrix::Matrix;
use modifiers::Modifiers;
use rounding::Rounded;

use crate::Cause;
use crate::interpreter::{Flow, Machine};
use crate::row::{ALL_LANES, LANES, Row};
use crate::simd::{ChosenLoop, Handler, Inputs, LaneLoops, Simd};
use crate::step::{Lowering, Step, UNSUPPORTED};
use crate::wave::{Results, ScalarSource, UNIFORM_ROWS, Wave};

/// A vector instruction whose lanes are independent.
pub(crate) struct VectorAlu {
    pub handler: Handler,
    lanes: ChosenLoop,
    inputs: Inputs,
    /// The scalar sources, which are first copied to every lane of their rows.
    broadcasts: Box<[Broadcast]>,
    mask_in: ScalarSource,
    dst: u16,
    /// How many rows the result has: 0, 1 or 2.
    dst_rows: u8,
    mask_out: Option<MaskOut>,
    /// Which of [`Wave::unusual_modes`] rule out the plain path.
    modified_by: u32,
    modifiers: Box<Modifiers>,
    rounded: Option<Rounded>,
}

/// One word of a scalar source, which is a register ORed with a constant, and the uniform row that is to hold it.
struct Broadcast {
    register: u8,
    constant: u32,
    row: u16,
}

impl Broadcast {
    /// Adds a word to an instruction's `broadcasts`, and returns its row.
    fn add(broadcasts: &mut Vec<Broadcast>, (register, constant): (u8, u32)) -> u16 {
        let preferred =
            (u32::from(register) + (constant.wrapping_mul(0x9e37_79b9) >> 16)) as usize % UNIFORM_ROWS.len();
        let mut candidates = UNIFORM_ROWS.cycle().skip(preferred);
        let row = candidates.find(|&row| broadcasts.iter().all(|other| other.row != row)).unwrap_or(UNIFORM_ROWS.start);
        broadcasts.push(Broadcast { register, constant, row });
        row
    }
}

#[derive(Clone, Copy)]
struct MaskOut {
    register: u8,
    invert: bool,
    to_exec: bool,
}

/// What an op does, as a loop and how that is wired. The wiring lets one loop serve several ops.
struct Behaviour {
    loops: LaneLoops,
    /// The first two sources change places.
    swap: bool,
    /// The mask that the loop yields is inverted.
    invert: bool,
}

impl From<LaneLoops> for Behaviour {
    fn from(loops: LaneLoops) -> Behaviour {
        Behaviour { loops, swap: false, invert: false }
    }
}

fn behaviour(lowering: &Lowering<'_>) -> Result<Behaviour, Cause> {
    let instruction = lowering.instruction;
    let op = instruction.op();
    if op.format() == Format::Vopc {
        return compare::behaviour(op).ok_or(UNSUPPORTED);
    }
    let saturates = instruction.flag(Field::Clamp) && !op.slot_type(Slot::Dst).is_some_and(Type::is_float);
    let loops = if saturates {
        integer::saturating(op).or_else(|| packed::saturating(op)).ok_or(Cause::Unsupported("clamp"))?
    } else {
        integer::loops(op).or_else(|| float::loops(op)).or_else(|| packed::loops(op)).ok_or(UNSUPPORTED)?
    };
    let name = op.mnemonic();
    Ok(Behaviour { swap: name.starts_with("v_subrev") || name.starts_with("v_subbrev"), ..loops.into() })
}

pub(crate) fn lower(lowering: &Lowering<'_>) -> Result<Step, Cause> {
    use Op::*;
    let instruction = lowering.instruction;
    let op = instruction.op();
    match op {
        VNop | VClrexcp => return Ok(Step::Nop),
        VReadlaneB32 | VReadfirstlaneB32 | VWritelaneB32 | VSwapB32 => return CrossLane::lower(lowering),
        _ if op.format() == Format::Mfma => return Ok(Step::Matrix(Box::new(Matrix::lower(lowering)?))),
        _ => {}
    }
    let behaviour = behaviour(lowering)?;
    let mut slots = Slot::SOURCES;
    if behaviour.swap {
        slots.swap(0, 1);
    }
    if op.accumulates() {
        slots[2] = Slot::Dst;
    }
    let mut inputs = Inputs::default();
    let mut broadcasts = Vec::new();
    let mut mask_in = ScalarSource::register(VCC, true);
    for (position, slot) in slots.into_iter().enumerate() {
        let Some(ty) = modifiers::source_type(instruction, slot) else { continue };
        let wide = ty.registers() > 1;
        if ty == Type::Mask {
            mask_in = lowering.scalar(slot)?;
        } else if let Some(row) = lowering.row(slot) {
            inputs[position] = [row, row + u16::from(wide)];
        } else {
            let source = lowering.scalar_as(slot, ty)?;
            let low = Broadcast::add(&mut broadcasts, source.word(false));
            inputs[position] = [low, if wide { Broadcast::add(&mut broadcasts, source.word(true)) } else { low }];
        }
        inputs[position] = modifiers::words(instruction, slot).map(|high| inputs[position][usize::from(high)]);
    }
    let mask_out = lowering.has(Slot::MaskDst).then(|| lowering.scalar_register(Slot::MaskDst)).transpose()?;
    let to_exec = op.mnemonic().starts_with("v_cmpx");
    let modifiers = Modifiers::new(instruction, slots)?;
    let (lanes, handler) = behaviour.loops.choose(lowering.environment.simd);
    Ok(Step::Vector(VectorAlu {
        handler,
        lanes,
        inputs,
        broadcasts: broadcasts.into(),
        mask_in,
        dst: lowering.row(Slot::Dst).unwrap_or(0),
        dst_rows: lowering.width(Slot::Dst),
        mask_out: mask_out.map(|register| MaskOut { register, invert: behaviour.invert, to_exec }),
        modified_by: modifiers.needed_in_modes(),
        modifiers: Box::new(modifiers),
        rounded: Rounded::of(op),
    }))
}

impl VectorAlu {
    pub fn run_portably(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        let Step::Vector(alu) = step else { unreachable!() };
        alu.run(alu.lanes, Simd::PORTABLE, wave, machine)
    }

    /// Every loop has a copy of this, so all but the usual case is called instead of being inlined.
    #[inline(always)]
    pub fn run(&self, lanes: ChosenLoop, simd: Simd, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        self.broadcast(wave, simd);
        if self.modified_by & wave.unusual_modes() != 0 {
            return self.run_modified(wave, machine);
        }
        let [low, high, ..] = &mut machine.results;
        let mask = lanes.run(&wave.rows, &self.inputs, self.mask_in.read(wave), low, high);
        self.commit(wave, &mut machine.results, self.dst, wave.exec(), mask, simd);
        Flow::Next
    }

    #[inline(never)]
    fn run_modified(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        let environment = &machine.launch.kernel.environment;
        let (mut inputs, mut dst) = (self.inputs, self.dst);
        if let Err(cause) = self.modifiers.index(wave, &mut inputs, &mut dst, environment) {
            return machine.flow(Err(cause));
        }
        environment.simd.run(
            wave,
            &mut machine.results,
            #[inline(always)]
            |wave, results| {
                let (enabled, mut mask) = (self.modifiers.prepare(wave, &mut inputs), self.mask_in.read(wave));
                match (self.rounded.filter(|rounded| rounded.applies(wave)), &mut *results) {
                    (Some(rounded), _) => rounded.run(wave, &inputs, enabled, mask, results),
                    (None, [low, high, ..]) => mask = self.lanes.run(&wave.rows, &inputs, mask, low, high),
                }
                self.modifiers.finish(wave, results, dst);
                self.commit(wave, results, dst, enabled, mask, environment.simd);
            },
        );
        Flow::Next
    }

    #[inline(always)]
    fn broadcast(&self, wave: &mut Wave, simd: Simd) {
        for broadcast in &self.broadcasts {
            let value = wave.scalar(broadcast.register) | broadcast.constant;
            let row = wave.row_mut(broadcast.row);
            if row[0] != value {
                fill(row, value, simd);
            }
        }
    }

    #[inline(always)]
    fn commit(&self, wave: &mut Wave, results: &mut Results, dst: u16, enabled: u64, mask: u64, simd: Simd) {
        if self.dst_rows > 0 && enabled != ALL_LANES {
            blend(wave, &mut results[..self.dst_rows.into()], dst, enabled, simd);
        } else if self.dst_rows > 0 {
            wave.commit(dst, &mut results[0], ALL_LANES);
            if self.dst_rows > 1 {
                wave.commit(dst + 1, &mut results[1], ALL_LANES);
            }
        }
        if let Some(out) = self.mask_out {
            let mask = enabled & if out.invert { !mask } else { mask };
            wave.set_pair(out.register, mask);
            if out.to_exec {
                wave.set_pair(EXEC, mask);
            }
        }
    }
}

#[inline(always)]
fn fill(row: &mut Row, value: u32, simd: Simd) {
    simd.run(
        row,
        value,
        #[inline(always)]
        |row, value| row.0 = [value; LANES],
    );
}

#[inline(always)]
fn blend(wave: &mut Wave, results: &mut [Box<Row>], dst: u16, enabled: u64, simd: Simd) {
    simd.run(
        wave,
        results,
        #[inline(always)]
        move |wave, results| {
            for (row, result) in (dst..).zip(results) {
                wave.commit(row, result, enabled);
            }
        },
    );
}
