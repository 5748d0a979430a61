//! The new code, as a probe writes it.

use hiptracer_isa::Operand::{Accumulator, Int, Literal, Scalar};
use hiptracer_isa::register::EXEC;
use hiptracer_isa::{Feature, Field, Form, Instruction, Isa, Op, Operand, Slot, Words};

use crate::assembler::Assembler;
use crate::family::{AFTER_VECTOR, Guard};
use crate::frame::{BORROWED_LANES, Frame, Vector};
use crate::recent::{Key, Recent};
use crate::{Label, Program, Refusal, Step};

/// What a piece of a probe uses. A mask has a bit for each register of the frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    /// The registers whose values matter only within the piece.
    pub scratch: u32,
    /// The registers that must have the values which an earlier piece kept.
    pub reads: u32,
    /// The registers whose values are kept for later pieces.
    pub keeps: u32,
    /// Whether it uses [`Code::vector`].
    pub vector: bool,
    /// Whether it changes SCC.
    pub scc: bool,
}

/// What a probe holds at some place, and so also in a routine that it branches to from there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Held {
    scalars: u32,
    vector: bool,
}

/// Takes a probe's instructions. A mistake, such as an operand that does not fit, is reported when rewriting ends.
pub struct Code<'a> {
    program: &'a Program,
    frame: &'a Frame,
    pub(crate) assembler: Assembler,
    pub(crate) guard: Guard,
    recent: Recent,
    step: &'a Step,
    held: Held,
    scc_live: bool,
    /// Whether the wave is about to end, so that nothing need be put back.
    pub(crate) ending: bool,
    pub(crate) refusal: Option<Refusal>,
}

/// The shortest operand with these bits.
pub(crate) fn constant(value: u32) -> Operand {
    if (-16..=64).contains(&(value as i32)) { Int(value as i8) } else { Literal(value) }
}

fn in_slots(isa: Isa, op: Op, operands: &[Operand]) -> impl Iterator<Item = (Slot, Operand)> {
    let blank: Option<Instruction> = Instruction::new(isa, op, Form::Plain).ok();
    Slot::ALL
        .into_iter()
        .filter(move |&slot| blank.is_some_and(|it| it.slot_type(slot).is_some()))
        .zip(operands.iter().copied())
}

impl<'a> Code<'a> {
    pub(crate) fn new(program: &'a Program, frame: &'a Frame) -> Code<'a> {
        let assembler = Assembler::new(program.steps().len());
        let step = &program.steps()[program.entry];
        Code {
            program,
            frame,
            assembler,
            guard: Guard::new(program.isa(), frame.kernel_scalars),
            recent: Recent::new(),
            step,
            held: Held::default(),
            scc_live: false,
            ending: false,
            refusal: None,
        }
    }

    pub(crate) fn move_to(&mut self, step: &'a Step) {
        (self.step, self.scc_live) = (step, step.scc_live);
    }

    /// The kernel.
    pub fn program(&self) -> &'a Program {
        self.program
    }

    /// Makes rewriting fail.
    pub fn fail(&mut self, refusal: Refusal) {
        self.refusal.get_or_insert(refusal);
    }

    pub(crate) fn unsupported(&mut self, what: &'static str) {
        self.fail(Refusal::Unsupported { what, pc: self.step.pc });
    }

    /// The register at this position of the frame.
    pub fn scalar(&self, position: u8) -> Operand {
        Scalar(self.frame.first.saturating_add(position))
    }

    /// Whether the kernel uses that register too, so that only [`Uses::keeps`] makes a value in it last.
    pub fn is_borrowed(&self, position: u8) -> bool {
        self.frame.shared.unbounded_shr(position.into()) & 1 != 0
    }

    /// The probe's vector register. Only its first [`lanes`](Self::lanes) may be written, and they keep no value from
    /// one piece to the next.
    pub fn vector(&self) -> Operand {
        Operand::Vector(self.frame.vector)
    }

    /// How many lanes of [`vector`](Self::vector) are the probe's: at least four.
    pub fn lanes(&self) -> u8 {
        if matches!(self.frame.source, Vector::Lanes(_)) { BORROWED_LANES as u8 } else { self.frame.kernel_lane }
    }

    /// Scalar registers that are the probe's alone, and need not be held. There may be none.
    pub fn spare_scalars(&self) -> &'a [u8] {
        &self.frame.spare_scalars
    }

    /// Vector registers that are the probe's alone, in all lanes, and need not be held. There may be none.
    pub fn spare_vectors(&self) -> &'a [u8] {
        &self.frame.spare_vectors
    }

    /// Adds an instruction.
    pub fn emit(&mut self, instruction: &Instruction) {
        self.add(instruction.words(), instruction.size());
    }

    #[inline(always)]
    fn add(&mut self, words: Words, size: usize) {
        if self.guard.is_needed() {
            self.guard(words);
        }
        self.assembler.add(words, size);
    }

    /// Adds an instruction in its plain form, with these fields and operands.
    pub fn build(&mut self, op: Op, fields: &[(Field, u32)], operands: &[(Slot, Operand)]) {
        self.make(op, Form::Plain, fields, operands.iter().copied());
    }

    pub(crate) fn make(
        &mut self,
        op: Op,
        form: Form,
        fields: &[(Field, u32)],
        operands: impl Iterator<Item = (Slot, Operand)>,
    ) -> Option<Instruction> {
        let isa: Isa = self.program.isa();
        let made: Option<Instruction> =
            Instruction::build(isa, op, form, fields, operands).map_err(|error| self.fail(error.into())).ok();
        // Its place is taken even so, since an immediate or a label may follow.
        self.add(made.map_or([0; _], |it| it.words()), made.map_or(4, |it| it.size()));
        made
    }

    /// Adds the instruction that has this key. `make` adds it the first time.
    #[inline(always)]
    pub(crate) fn repeat(&mut self, key: Option<Key>, make: impl FnOnce(&mut Self) -> Option<Instruction>) {
        if let Some((words, size)) = key.and_then(|key| self.recent.get(key)) {
            self.add(words, size);
        } else if let (Some(made), Some(key)) = (make(self), key) {
            self.recent.keep(key, (made.words(), made.size()));
        }
    }

    /// Adds an arithmetic instruction, with its operands in the order of assembly.
    #[inline(always)]
    pub fn op(&mut self, op: Op, operands: &[Operand]) {
        self.repeat(Key::new(op, operands, 0), |code| {
            code.make(op, Form::Plain, &[], in_slots(self.program.isa(), op, operands))
        });
    }

    /// Like [`op`](Self::op), but in the form that assembly marks with `_e64`.
    pub fn long(&mut self, op: Op, operands: &[Operand]) {
        self.make(op, Form::Long, &[], in_slots(self.program.isa(), op, operands));
    }

    /// Adds an instruction that has a 16-bit immediate.
    pub fn immediate(&mut self, op: Op, operands: &[Operand], value: u16) {
        self.op(op, operands);
        self.assembler.words.last_mut().into_iter().for_each(|word| *word |= u32::from(value));
    }

    /// Makes a label, which must be [bound](Self::bind) once.
    pub fn label(&mut self) -> Label {
        self.assembler.label()
    }

    /// Puts a label here.
    pub fn bind(&mut self, label: Label) {
        self.guard_label();
        self.assembler.bind(label);
    }

    /// Adds `s_branch` or an `s_cbranch`. It may lead any distance.
    pub fn branch(&mut self, op: Op, label: Label) {
        self.op(op, &[]);
        self.assembler.aim(label);
    }

    /// Adds a call, which leaves the return address in the pair `link`.
    pub fn call(&mut self, link: Operand, label: Label) {
        self.op(Op::SCallB64, &[link]);
        self.assembler.aim(label);
    }

    /// What is held here.
    pub fn held(&self) -> Held {
        self.held
    }

    /// Adds code at `label` that is reached only by branches and calls from places where `held` is held, and where SCC
    /// may be changed.
    pub fn routine(&mut self, label: Label, held: Held, body: impl FnOnce(&mut Self)) {
        self.assembler.gap();
        self.bind(label);
        (self.held, self.scc_live) = (held, false);
        body(self);
        self.held = Held::default();
    }

    /// Where the kernel's value of one register can be read, given what is held. That may be in `spare`, a scalar
    /// register that the probe holds, which is then set here.
    pub fn original(&mut self, operand: Operand, spare: Operand) -> Operand {
        let position = |register: u8| register.checked_sub(self.frame.first).filter(|&place| place <= self.frame.scc);
        match (operand, self.frame.source) {
            (Scalar(register), _)
                if let Some(place) = position(register)
                    && (self.held.scalars & self.frame.shared) >> place & 1 != 0 =>
            {
                self.pause_if_overlapped(1);
                self.op(Op::VReadlaneB32, &[spare, self.vector(), Int((self.frame.kernel_lane + place) as i8)]);
                self.pause_if_overlapped(2);
                spare
            }
            _ if operand != self.vector() || !self.held.vector => operand,
            (_, Vector::Swapped { kernel, .. }) if self.program.target().has(Feature::UnifiedVgprs) => {
                Accumulator(kernel)
            }
            _ => {
                self.unsupported("a use of the only vector register that could be borrowed");
                operand
            }
        }
    }

    /// Adds a piece of a probe, between the instructions that free what it uses and put that back. Pieces may nest.
    /// With registers to spare, nothing is added but the saving of SCC where the kernel needs it.
    pub fn hold(&mut self, uses: Uses, body: impl FnOnce(&mut Self)) {
        let frame: &Frame = self.frame;
        let outer: Held = self.held;
        let vector: Operand = self.vector();
        let saves_scc: bool = uses.scc && self.scc_live;
        let wanted: u32 = uses.scratch | uses.reads | uses.keeps | u32::from(saves_scc) << frame.scc;
        let borrowed: u32 = wanted & frame.shared & !outer.scalars;
        let takes_vector: bool = (uses.vector || borrowed != 0) && !outer.vector;
        let places = |mask: u32| (0..32 - mask.leading_zeros() as u8).filter(move |place| mask >> place & 1 != 0);
        let write = |code: &mut Self, mask: u32, lanes: u8| {
            places(mask).for_each(|at| code.op(Op::VWritelaneB32, &[vector, code.scalar(at), Int((lanes + at) as i8)]));
        };
        let read = |code: &mut Self, mask: u32, lanes: u8| {
            if mask != 0 {
                code.pause_if_overlapped(1);
                places(mask)
                    .for_each(|at| code.op(Op::VReadlaneB32, &[code.scalar(at), vector, Int((lanes + at) as i8)]));
                code.pause(AFTER_VECTOR);
            }
        };

        if outer.scalars == 0 && self.program.usage.vector_writes_exec {
            self.pause_if_overlapped(4);
        }
        if takes_vector {
            self.take_vector();
        }
        if borrowed != 0 {
            self.wait_for_scalars();
            self.pause_if_overlapped(1);
            write(self, borrowed, frame.kernel_lane);
            read(self, borrowed & uses.reads, frame.probe_lane);
        }
        if saves_scc {
            self.op(Op::SCselectB32, &[self.scalar(frame.scc), Int(1), Int(0)]);
            self.scc_live = false;
        }
        self.held = Held { scalars: outer.scalars | wanted, vector: outer.vector || takes_vector };
        body(self);
        self.held = outer;
        if self.ending && outer.scalars == 0 {
            return;
        }
        if saves_scc {
            self.op(Op::SCmpLgU32, &[self.scalar(frame.scc), Int(0)]);
            self.scc_live = true;
        }
        if borrowed & uses.keeps != 0 {
            // The piece may have ended by reading a lane into one of them.
            self.pause_if_overlapped(2);
            write(self, borrowed & uses.keeps, frame.probe_lane);
        }
        read(self, borrowed, frame.kernel_lane);
        if takes_vector {
            self.return_vector();
        }
    }

    fn take_vector(&mut self) {
        match self.frame.source {
            Vector::Own => {}
            Vector::Lanes(homes) => {
                self.settle();
                for (lane, home) in (0..).zip(homes) {
                    self.op(Op::VReadlaneB32, &[Scalar(home), self.vector(), Int(lane)]);
                }
            }
            Vector::Swapped { .. } | Vector::Spilled { .. } => {
                self.settle();
                self.swap_vector(0, 1);
            }
        }
    }

    fn return_vector(&mut self) {
        match self.frame.source {
            Vector::Own => {}
            Vector::Lanes(homes) => {
                for (lane, home) in (0..).zip(homes) {
                    self.op(Op::VWritelaneB32, &[self.vector(), Scalar(home), Int(lane)]);
                }
                self.pause(2);
            }
            Vector::Swapped { .. } | Vector::Spilled { .. } => self.swap_vector(1, 0),
        }
    }

    /// Puts the vector register in one of its two homes, the kernel's and the probe's, and fetches it from the other.
    /// No scalar register is free to keep SCC, so that is remembered by the way that the wave takes.
    fn swap_vector(&mut self, out: u8, back: u8) {
        self.pause(AFTER_VECTOR);
        if !self.scc_live {
            return self.swap_halves(out, back);
        }
        let set: Label = self.label();
        let done: Label = self.label();
        self.branch(Op::SCbranchScc1, set);
        self.swap_halves(out, back);
        self.op(Op::SCmpLgU32, &[Int(0), Int(0)]);
        self.branch(Op::SBranch, done);
        self.bind(set);
        self.swap_halves(out, back);
        self.op(Op::SCmpEqU32, &[Int(0), Int(0)]);
        self.bind(done);
    }

    /// No scalar register is free to keep EXEC, so this moves the active lanes first and the others second.
    fn swap_halves(&mut self, out: u8, back: u8) {
        let vector: Operand = self.vector();
        let exec: [Operand; 2] = [Scalar(EXEC); 2];
        match self.frame.source {
            Vector::Swapped { kernel, probe } => {
                let [out, back]: [Operand; 2] = [out, back].map(|home| Accumulator([kernel, probe][usize::from(home)]));
                for _ in 0..2 {
                    self.op(Op::VAccvgprWriteB32, &[out, vector]);
                    self.op(Op::VAccvgprReadB32, &[vector, back]);
                    self.on_masks(Op::SNotB64, &exec);
                    self.pause(2);
                }
            }
            Vector::Spilled { offset, base } => {
                let store = (Op::ScratchStoreDword, Slot::Src1, out);
                let load = (Op::ScratchLoadDword, Slot::Dst, back);
                for (op, slot, home) in [store, store, load, load] {
                    let at: u32 = 4 * u32::from(home) + if base.is_some() { 0 } else { offset };
                    let operands = [(slot, vector)].into_iter().chain(base.map(|base| (Slot::Src2, Scalar(base))));
                    self.make(op, Form::Plain, &[(Field::Offset, at)], operands);
                    self.on_masks(Op::SNotB64, &exec);
                }
                self.wait_for_vectors();
            }
            Vector::Own | Vector::Lanes(_) => {}
        }
    }
}
