//! Choosing, at run time, between portable code and the same code compiled for AVX2.
//!
//! Nothing in the crate uses intrinsics. Code gets the wider instructions by being inlined into one of the functions
//! here, which is why the functions on hot paths are `#[inline(always)]`.
#![allow(unsafe_code)]

use crate::interpreter::{Flow, Machine};
use crate::row::Row;
use crate::step::Step;
use crate::vector::VectorAlu;
use crate::wave::Wave;

/// Whether to use AVX2. Holding one that says so proves that the processor has it.
#[derive(Clone, Copy)]
pub(crate) struct Simd {
    avx2: bool,
}

/// Compiles a function for the extensions that [`Simd::detect`] looks for.
macro_rules! for_avx2 {
    ($function:item) => {
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt"))]
        $function
    };
}

impl Simd {
    pub const PORTABLE: Simd = Simd { avx2: false };

    pub fn detect() -> Simd {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            Simd {
                avx2: has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt"),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        Simd::PORTABLE
    }

    /// Calls `body`, which should be an `#[inline(always)]` closure. Values passed as `a` and `b`, unlike captured
    /// ones, are known not to overlap anything else, which lets loops over them be vectorised.
    #[inline(always)]
    pub fn run<A, B, R>(self, a: A, b: B, body: impl FnOnce(A, B) -> R) -> R {
        for_avx2! {
            unsafe fn avx2<A, B, R>(a: A, b: B, body: impl FnOnce(A, B) -> R) -> R {
                body(a, b)
            }
        }
        #[inline(never)]
        fn portable<A, B, R>(a: A, b: B, body: impl FnOnce(A, B) -> R) -> R {
            body(a, b)
        }
        // SAFETY: `avx2` is set only when the processor has the extensions.
        if self.avx2 { unsafe { avx2(a, b, body) } } else { portable(a, b, body) }
    }
}

/// What a kind of step does, for steps that gain from the wider instructions.
pub(crate) trait Handle {
    /// It should be `#[inline(always)]`.
    fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow;
}

/// A function that runs one kind of step, and that this processor can run.
#[derive(Clone, Copy)]
pub(crate) struct Handler(unsafe fn(&Step, &mut Wave, &mut Machine<'_>) -> Flow);

impl Handler {
    pub fn new(function: fn(&Step, &mut Wave, &mut Machine<'_>) -> Flow) -> Handler {
        Handler(function)
    }

    pub fn of<H: Handle>(simd: Simd) -> Handler {
        for_avx2! {
            unsafe fn avx2<H: Handle>(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
                H::run(step, wave, machine)
            }
        }
        Handler(if simd.avx2 { avx2::<H> } else { H::run })
    }

    #[inline(always)]
    pub fn run(self, step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
        // SAFETY: the function's only requirement is the processor's extensions, which were checked as it was chosen.
        unsafe { self.0(step, wave, machine) }
    }
}

/// The rows that hold the low and the high words of three sources.
pub(crate) type Inputs = [[u16; 2]; 3];

/// What a vector instruction does to all lanes.
pub(crate) trait LaneLoop {
    /// Computes `low`, and `high` for a 64-bit result, from `inputs` and a lane mask. Returns the mask that it yields.
    fn run(rows: &[Box<Row>], inputs: &Inputs, mask: u64, low: &mut Row, high: &mut Row) -> u64;
}

type Pointer = unsafe fn(&[Box<Row>], &Inputs, u64, &mut Row, &mut Row) -> u64;

/// A [`LaneLoop`], compiled both ways.
#[derive(Clone, Copy)]
pub(crate) struct LaneLoops {
    portable: Pointer,
    avx2: Pointer,
    /// Runs a whole step around `avx2`, which it calls directly.
    avx2_step: Handler,
}

impl LaneLoops {
    pub fn of<L: LaneLoop>() -> LaneLoops {
        for_avx2! {
            #[inline(never)]
            unsafe fn avx2<L: LaneLoop>(
                rows: &[Box<Row>],
                inputs: &Inputs,
                mask: u64,
                low: &mut Row,
                high: &mut Row,
            ) -> u64 {
                L::run(rows, inputs, mask, low, high)
            }
        }
        unsafe fn avx2_step<L: LaneLoop>(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>) -> Flow {
            let Step::Vector(alu) = step else { unreachable!() };
            alu.run(ChosenLoop(avx2::<L>), Simd { avx2: true }, wave, machine)
        }
        LaneLoops { portable: L::run, avx2: avx2::<L>, avx2_step: Handler(avx2_step::<L>) }
    }

    /// The loop, and the handler of the steps that use it.
    pub fn choose(self, simd: Simd) -> (ChosenLoop, Handler) {
        match simd.avx2 {
            true => (ChosenLoop(self.avx2), self.avx2_step),
            false => (ChosenLoop(self.portable), Handler::new(VectorAlu::run_portably)),
        }
    }
}

/// A [`LaneLoop`] that this processor can run.
#[derive(Clone, Copy)]
pub(crate) struct ChosenLoop(Pointer);

impl ChosenLoop {
    #[inline(always)]
    pub fn run(self, rows: &[Box<Row>], inputs: &Inputs, mask: u64, low: &mut Row, high: &mut Row) -> u64 {
        // SAFETY: the function's only requirement is the processor's extensions, which `choose` respected.
        unsafe { self.0(rows, inputs, mask, low, high) }
    }
}
