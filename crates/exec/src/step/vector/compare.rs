//! Comparisons. Some two hundred ops are a few tests, whose result may be inverted.

use hiptracer_isa::Number::*;
use hiptracer_isa::Predicate::*;
use hiptracer_isa::{Comparison, Number, Predicate};

use super::Behaviour;
use super::lane::LaneLoops;
use super::lane::Pair;
use super::math::{double, single};
use super::small_float::Half;

const LEAST_NORMAL_HALF: f32 = 1.0 / 16384.0;

macro_rules! float_test {
    ($test:expr, $type:ty) => {
        match $test {
            Less => lanes!(|a: $type, b: $type| a < b),
            LessOrEqual => lanes!(|a: $type, b: $type| a <= b),
            Greater => lanes!(|a: $type, b: $type| a > b),
            GreaterOrEqual => lanes!(|a: $type, b: $type| a >= b),
            Equal => lanes!(|a: $type, b: $type| a == b),
            LessOrGreater => lanes!(|a: $type, b: $type| (a < b) | (a > b)),
            Ordered => lanes!(|a: $type, b: $type| (a <= b) | (a > b)),
            Never | InClass => return None,
        }
    };
}

pub(super) fn behaviour(Comparison { predicate, negated, number }: Comparison) -> Option<Behaviour> {
    // Integers have no NaN, so the loop of the opposite test serves.
    let is_integer: bool = !matches!(number, F16 | F32 | F64);
    let (test, invert): (Predicate, bool) = match predicate {
        LessOrEqual if is_integer => (Greater, !negated),
        GreaterOrEqual if is_integer => (Less, !negated),
        _ => (predicate, negated),
    };
    Some(Behaviour { loops: loops(test, number)?, swap: false, invert })
}

fn loops(test: Predicate, number: Number) -> Option<LaneLoops> {
    Some(match (test, number) {
        (Never, _) => lanes!(|_a: u32| false),
        (InClass, F16) => lanes!(|a: Half, classes: u32| single::in_class(a.0, classes, LEAST_NORMAL_HALF)),
        (InClass, F32) => lanes!(|a: f32, classes: u32| single::in_class(a, classes, f32::MIN_POSITIVE)),
        (InClass, F64) => lanes!(|a: f64, classes: u32| double::in_class(a, classes, f64::MIN_POSITIVE)),
        (_, F16) => float_test!(test, Half),
        (_, F32) => float_test!(test, f32),
        (_, F64) => float_test!(test, f64),
        (Equal, I16 | U16) => lanes!(|a: u16, b: u16| a == b),
        (Equal, I32 | U32) => lanes!(|a: u32, b: u32| a == b),
        (Equal, I64 | U64) => lanes!(|a: Pair<u32>, b: Pair<u32>| (a.0 == b.0) & (a.1 == b.1)),
        (Less, I16) => lanes!(|a: i16, b: i16| a < b),
        (Less, U16) => lanes!(|a: u16, b: u16| a < b),
        (Less, I32) => lanes!(|a: i32, b: i32| a < b),
        (Less, U32) => lanes!(|a: u32, b: u32| a < b),
        (Less, I64) => lanes!(|a: Pair<u32>, b: Pair<u32>| ((a.1 as i32) < b.1 as i32) | (a.1 == b.1) & (a.0 < b.0)),
        (Less, U64) => lanes!(|a: Pair<u32>, b: Pair<u32>| (a.1 < b.1) | (a.1 == b.1) & (a.0 < b.0)),
        (Greater, I16) => lanes!(|a: i16, b: i16| a > b),
        (Greater, U16) => lanes!(|a: u16, b: u16| a > b),
        (Greater, I32) => lanes!(|a: i32, b: i32| a > b),
        (Greater, U32) => lanes!(|a: u32, b: u32| a > b),
        (Greater, I64) => lanes!(|a: Pair<u32>, b: Pair<u32>| (a.1 as i32 > b.1 as i32) | (a.1 == b.1) & (a.0 > b.0)),
        (Greater, U64) => lanes!(|a: Pair<u32>, b: Pair<u32>| (a.1 > b.1) | (a.1 == b.1) & (a.0 > b.0)),
        _ => return None,
    })
}
