//! The probe that counts: each basic block's executions, and each run's active lanes.
//!
//! A wave counts in registers, and adds its counts to the dispatch's table as it ends. Each counter is a lane of a
//! spare vector register, and those of the innermost loops live in spare scalar registers meanwhile.
//!
//! A counter has 32 bits. Every way back to an instruction passes a *head*, so the wave also counts heads, and empties
//! its counters into the table before any could overflow.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use hiptracer_isa::Operand::{Int, Scalar, Vector};
use hiptracer_isa::register::EXEC;
use hiptracer_isa::{Op, Operand};
use hiptracer_model::InstructionSum;

use super::Runs;
use crate::code::constant;
use crate::family::{Order, STRIDE_SHIFT};
use crate::program::Flow;
use crate::{Code, Held, Label, Launch, Needs, Probe, Program, Refusal, Uses};

// The frame, after the resource. What is used most comes last, where it is least likely to be borrowed.
const MASK: u8 = 4;
const PAIR: u8 = 6;
const HEADS: u8 = 8;
const SCALARS: u8 = 9;
const TABLE: u32 = 0b11;
const COUNTING: Uses = Uses { scratch: 0b11 << PAIR, reads: 0, keeps: 0, vector: false, scc: true };
const AT_HEAD: Uses = Uses { reads: 1 << HEADS, keeps: 1 << HEADS, ..COUNTING };
const ADDING: Uses = Uses { scratch: 0b1111 << 2 | 1 << HEADS, reads: TABLE, ..COUNTING };

/// The bytes of a counter in the table.
const COUNTER_BYTES: u32 = 8;

/// With no more counters than this, those that are 0 are not worth leaving out.
const FEW: usize = 16;

/// What the counters of a kernel stand for.
#[derive(Default)]
pub(crate) struct Counters {
    runs: Runs,
    /// For each run: the counters of its block's executions, and of its lanes.
    of_runs: Vec<[usize; 2]>,
    count: usize,
    /// How many counters a vector register holds.
    lanes: usize,
}

impl Counters {
    /// The counter of the waves that have ended. Each adds to it last, with a release.
    pub const WAVES: usize = 0;
    /// The counter for calls of code that has no probes.
    pub const STRAYS: usize = 1;

    /// The word of a dispatch that has its table at this address: the first half of a resource.
    pub fn word(table: u64) -> u64 {
        table | u64::from(COUNTER_BYTES) << (32 + STRIDE_SHIFT)
    }

    /// The size of a dispatch's table.
    pub fn bytes(&self) -> usize {
        self.rows() * self.row_bytes() as usize
    }

    /// The bytes that the counters of one vector register take in the table.
    fn row_bytes(&self) -> u32 {
        COUNTER_BYTES * self.lanes as u32
    }

    fn rows(&self) -> usize {
        self.count.div_ceil(self.lanes)
    }

    pub fn sums(&self, counter: impl Fn(usize) -> u64) -> Vec<InstructionSum> {
        self.runs.sums(|run| self.of_runs[run].map(&counter).into())
    }
}

pub(crate) struct Count {
    pub counters: Counters,
    /// What each head adds to their count, which overflows when the counters must be emptied.
    pace: u32,
    /// For each counter: in how many loops it lies, and its scalar register if it has one.
    depths: Vec<u32>,
    scalars: Vec<Option<u8>>,
    /// For each step: whether it is a head.
    heads: Vec<bool>,
    /// The step that each run's probe comes before, and how many have had theirs.
    places: Vec<usize>,
    done: usize,
    /// The first row is the low half of a pair, through which all are added to the table.
    rows: Vec<u8>,
    empty: Option<(Label, Held)>,
}

/// For each step: in how many loops it lies, and whether it is a head. A call may lead anywhere, so all of a kernel
/// that makes one counts as a loop.
fn loops(program: &Program) -> (Vec<u32>, Vec<bool>) {
    let steps: usize = program.steps().len();
    let mut changes: Vec<i32> = vec![0; steps + 1];
    let mut heads: Vec<bool> = vec![false; steps + 1];
    let mut calls: bool = false;
    for (index, step) in program.steps().iter().enumerate() {
        match step.flow {
            Flow::Fork(target) | Flow::Jump(target) if target <= index => {
                heads[target] = true;
                changes[target] += 1;
                changes[index + 1] -= 1;
            }
            Flow::Call(target) => (heads[target], heads[index + 1], calls) = (true, true, true),
            Flow::Indirect { .. } => (heads[index + 1], calls) = (true, true),
            _ => {}
        }
    }
    program.landings.iter().for_each(|&landing| heads[landing] = true);
    let depths = changes.iter().scan(i32::from(calls), |depth, change| {
        *depth += change;
        Some(*depth as u32)
    });
    (depths.collect(), heads)
}

impl Count {
    /// The most heads that a wave may pass before it empties its counters. Between two, a counter rises by up to 64.
    pub const LONGEST_PERIOD: NonZeroU32 = NonZeroU32::new(1 << 25).unwrap();

    pub fn new(period: NonZeroU32) -> Count {
        Count {
            counters: Counters::default(),
            pace: u32::MAX / period.min(Count::LONGEST_PERIOD),
            depths: Vec::new(),
            scalars: Vec::new(),
            heads: Vec::new(),
            places: Vec::new(),
            done: 0,
            rows: Vec::new(),
            empty: None,
        }
    }

    fn lane(&self, counter: usize) -> (Operand, Operand) {
        (Vector(self.rows[counter / self.counters.lanes]), Int((counter % self.counters.lanes) as i8))
    }

    fn in_scalars(&self) -> impl Iterator<Item = (usize, Operand)> {
        self.scalars.iter().enumerate().filter_map(|(counter, register)| Some((counter, Scalar((*register)?))))
    }

    fn add(&self, counter: usize, amount: Operand, code: &mut Code<'_>) {
        let sum: Operand = code.scalar(PAIR);
        let old: Operand = code.scalar(PAIR + 1);
        let (row, lane): (Operand, Operand) = self.lane(counter);
        match self.scalars[counter] {
            Some(register) => code.op(Op::SAddU32, &[Scalar(register), Scalar(register), amount]),
            None if self.depths[counter] == 0 => code.op(Op::VWritelaneB32, &[row, amount, lane]),
            None => {
                code.op(Op::VReadlaneB32, &[old, row, lane]);
                code.op(Op::SAddU32, &[sum, old, amount]);
                code.op(Op::VWritelaneB32, &[row, sum, lane]);
            }
        }
    }

    /// Needs all lanes active.
    fn clear(&self, code: &mut Code<'_>) {
        code.clear_pair(self.rows[0]);
        self.rows[1..].iter().for_each(|&row| code.op(Op::VMovB32, &[Vector(row), Int(0)]));
        for registers in code.spare_scalars().chunk_by(|low, high| low % 2 == 0 && *high == low + 1) {
            code.op(if registers.len() == 2 { Op::SMovB64 } else { Op::SMovB32 }, &[Scalar(registers[0]), Int(0)]);
        }
        if self.heads.contains(&true) {
            code.op(Op::SMovB32, &[code.scalar(HEADS), Int(0)]);
        }
    }

    /// Adds the counters to the table. With `sparing`, it leaves out those that are 0, and changes the mask's registers.
    fn add_to_table(&self, sparing: bool, code: &mut Code<'_>) {
        let addend: Operand = Vector(self.rows[0]);
        let mask: Operand = code.scalar(MASK);
        let offset: Operand = code.scalar(HEADS);
        for (counter, register) in self.in_scalars() {
            let (row, lane): (Operand, Operand) = self.lane(counter);
            code.op(Op::VWritelaneB32, &[row, register, lane]);
        }
        (2..).zip(code.resource_tail()).for_each(|(at, word)| code.op(Op::SMovB32, &[code.scalar(at), constant(word)]));
        for (&row, index) in self.rows.iter().zip(0..) {
            let few: Option<u32> = (sparing && self.counters.count <= FEW).then(|| (1 << self.counters.count) - 2);
            code.set_exec(few.map_or(Int(-1), constant));
            if index != 0 {
                code.op(Op::VMovB32, &[addend, Vector(row)]);
            }
            if sparing && few.is_none() {
                code.long(Op::VCmpNeU32, &[mask, Int(0), Vector(row)]);
                code.set_exec(mask);
            }
            if index != 0 {
                code.op(Op::SMovB32, &[offset, constant(index * self.counters.row_bytes())]);
            }
            code.buffer(Op::BufferAtomicAddX2, Order::Relaxed, addend, if index == 0 { Int(0) } else { offset }, 0);
        }
    }
}

impl Probe for Count {
    fn prepare(&mut self, program: &Program) -> Result<Needs, Refusal> {
        let (runs, (depths, heads)) = (Runs::of(program), loops(program));
        let strays: bool = program.steps().iter().any(|step| matches!(step.flow, Flow::Indirect { call: true, .. }));
        (self.places, self.heads, self.depths) = (runs.places(program), heads, vec![0, strays.into()]);
        let mut block: usize = 0;
        // Each wave passes the entry and the end, so those run as often as there are waves, unless the entry is in a loop.
        let mut ends = program.steps().iter().enumerate().filter(|(_, step)| step.flow == Flow::End);
        let end: Option<usize> = ends.next().filter(|_| ends.next().is_none()).map(|(index, _)| index);
        let last: Option<usize> =
            end.and_then(|end| program.steps()[..=end].iter().rposition(|step| step.starts_block));
        for run in &runs.steps {
            if run.start == program.entry && depths[run.start] == 0 || Some(run.start) == last {
                block = Counters::WAVES;
            } else if program.steps()[run.start].starts_block {
                block = self.depths.len();
                self.depths.push(depths[run.start]);
            }
            self.counters.of_runs.push([block, self.depths.len()]);
            self.depths.push(depths[run.start]);
        }
        (self.counters.runs, self.counters.count) = (runs, self.depths.len());
        self.counters.lanes = program.isa().lanes() as usize;
        Ok(Needs {
            scalars: SCALARS,
            spare_scalars: self.depths.iter().filter(|&&depth| depth != 0).count(),
            // Of three in a row, two are an aligned pair.
            spare_vectors: self.counters.rows() + 2,
            word: true,
            ids: false,
            keeps_wait_states: true,
        })
    }

    fn enter(&mut self, launch: &Launch, code: &mut Code<'_>) {
        let spare: &[u8] = code.spare_vectors();
        let addend: Option<u8> = spare.iter().copied().find(|first| first % 2 == 0 && spare.contains(&(first + 1)));
        let others = spare.iter().copied().filter(|row| Some(row & !1) != addend);
        self.rows = addend.into_iter().chain(others).take(self.counters.rows()).collect();
        if addend.is_none() || self.rows.len() != self.counters.rows() {
            return code.fail(Refusal::NoSpareRegisters);
        }
        let mut repeated: Vec<usize> = (0..self.depths.len()).filter(|&counter| self.depths[counter] != 0).collect();
        repeated.sort_by_key(|&counter| Reverse(self.depths[counter]));
        self.scalars = vec![None; self.depths.len()];
        repeated.into_iter().zip(code.spare_scalars()).for_each(|(counter, &home)| self.scalars[counter] = Some(home));

        code.hold(Uses { keeps: TABLE | 1 << HEADS, ..COUNTING }, |code| {
            launch.load_word(code.scalar(0), code);
            code.on_masks(Op::SOrSaveexecB64, &[code.scalar(PAIR), Int(-1)]);
            self.clear(code);
            code.set_exec(code.scalar(PAIR));
        });
    }

    fn before(&mut self, index: usize, code: &mut Code<'_>) {
        if self.places.get(self.done) != Some(&index) {
            return;
        }
        let (start, [block, lanes]) = (self.counters.runs.steps[self.done].start, self.counters.of_runs[self.done]);
        self.done += 1;
        code.hold(if self.heads[start] { AT_HEAD } else { COUNTING }, |code| {
            if self.heads[start] {
                let (empty, _) = *self.empty.get_or_insert_with(|| (code.label(), code.held()));
                let has_room: Label = code.label();
                code.op(Op::SAddU32, &[code.scalar(HEADS), code.scalar(HEADS), constant(self.pace)]);
                code.branch(Op::SCbranchScc0, has_room);
                code.call(code.scalar(PAIR), empty);
                code.bind(has_room);
            }
            if code.program().steps()[start].starts_block && block != Counters::WAVES {
                self.add(block, Int(1), code);
            }
            code.on_masks(Op::SBcnt1I32B64, &[code.scalar(PAIR), Scalar(EXEC)]);
            self.add(lanes, code.scalar(PAIR), code);
        });
    }

    fn stray(&mut self, code: &mut Code<'_>) {
        code.hold(COUNTING, |code| self.add(Counters::STRAYS, Int(1), code));
    }

    fn exit(&mut self, code: &mut Code<'_>) {
        code.hold(ADDING, |code| {
            self.add_to_table(true, code);
            code.set_exec(Int(1 << Counters::WAVES));
            code.op(Op::VMovB32, &[Vector(self.rows[0]), Int(1)]);
            code.release();
            code.buffer(Op::BufferAtomicAddX2, Order::Relaxed, Vector(self.rows[0]), Int(0), 0);
        });
    }

    fn routines(&mut self, code: &mut Code<'_>) {
        let Some((label, held)) = self.empty else { return };
        code.routine(label, held, |code| {
            code.hold(ADDING, |code| {
                code.on_masks(Op::SMovB64, &[code.scalar(MASK), Scalar(EXEC)]);
                self.add_to_table(false, code);
                self.clear(code);
                code.set_exec(code.scalar(MASK));
            });
            code.op(Op::SSetpcB64, &[code.scalar(PAIR)]);
        });
    }
}
