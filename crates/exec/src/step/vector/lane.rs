//! Turning a function of one lane into a loop over rows.

use super::small_float::{Bfloat, Half, bfloat_from_f32};
use super::{Inputs, VectorAlu};
use crate::machine::{Flow, Machine};
use crate::row::{ALL_LANES, HALF, LANES, Row, join, lanes};
use crate::simd::Simd;
use crate::step::Step;
use crate::step::handler::{Handle, Handler};
use crate::wave::{ScalarSource, Wave, Word};

/// Makes the [`LaneLoops`] for a closure over up to three typed sources.
///
/// After a semicolon, the closure may name the lane's bit of the incoming mask, and then the lane's number. Before it,
/// `NAME =>` names the [immediate](Wiring::immediate). The closure returns a [`Lane`], a `bool` for the outgoing mask, or
/// both. Whatever it calls should be `#[inline(always)]`.
macro_rules! lanes {
    ($($immediate:ident =>)? |$($source:ident: $type:ty),+| $body:expr) => {
        lanes!(@loop |$($source: $type),+|, wiring, wave, simd, {
            $(let $immediate = $crate::step::vector::lane::Immediate::from_bits(wiring.immediate);)?
            compute::<N, _>(#[inline(always)] |lane| {
                $(let $source = $source.get(lane);)+
                $body
            })
        })
    };
    (|$($source:ident: $type:ty),+; $bit:pat_param $(, $lane:ident)?| $body:expr) => {
        lanes!(@loop |$($source: $type),+|, wiring, wave, simd, {
            let mask: u64 = if N == 64 { wiring.mask_in.read_wide(wave) } else { wiring.mask_in.read_narrow(wave) };
            // Carries between the halves of an address are rare, and a guess at this branch need not wait for them.
            if mask == 0 {
                let computed = compute::<N, _>(#[inline(always)] |lane| {
                    $(let $source = $source.get(lane);)+
                    let $bit = false;
                    $(let $lane = lane;)?
                    $body
                });
                return computed.write::<N>(wiring, wave, simd);
            }
            let mask = $crate::row::Row::of_mask(mask);
            compute::<N, _>(#[inline(always)] |lane| {
                $(let $source = $source.get(lane);)+
                let $bit = (mask.0[lane] as i32) < 0;
                $(let $lane = lane;)?
                $body
            })
        })
    };
    (@loop |$($source:ident: $type:ty),+|, $wiring:ident, $wave:ident, $simd:ident, $computed:block) => {{
        use $crate::step::vector::lane::{LaneLoop, LaneLoops, Source, Wiring, compute};
        struct Loop;
        impl LaneLoop for Loop {
            #[inline(always)]
            fn run<const N: usize>($wiring: &Wiring, scalar: bool, $wave: &mut $crate::wave::Wave, $simd: $crate::simd::Simd) {
                let mut positions = 0..;
                $(let $source = Source::<$type>::new($wave, $wiring, scalar, positions.next());)+
                let computed = $computed;
                computed.write::<N>($wiring, $wave, $simd);
            }
        }
        LaneLoops::of::<Loop>()
    }};
}

/// Like `lanes!`, but calls the closure for one active lane at a time. That runs several times slower and compiles far
/// quicker, which suits instructions that are rare or that have no vector form on the host.
macro_rules! each_lane {
    ($($immediate:ident =>)? |$($source:ident: $type:ty),+| $body:expr) => {
        $crate::step::vector::lane::LaneLoops::calling(|sources: &[[u32; 2]; 3], _immediate: u32| {
            use $crate::step::vector::lane::Lane;
            let mut words = sources.iter().copied();
            $(let $immediate = $crate::step::vector::lane::Immediate::from_bits(_immediate);)?
            $(let $source = words.next().map(|[low, high]| <$type>::unpack(low, high))?;)+
            Some(Lane::pack($body))
        })
    };
}

/// A type that a closure can take its instruction's immediate as.
pub(crate) trait Immediate {
    fn from_bits(bits: u32) -> Self;
}

impl Immediate for u32 {
    #[inline(always)]
    fn from_bits(bits: u32) -> u32 {
        bits
    }
}

impl Immediate for bool {
    #[inline(always)]
    fn from_bits(bits: u32) -> bool {
        bits != 0
    }
}

/// From the words of a lane's sources and the immediate to the words of its result.
type LaneFunction = fn(&[[u32; 2]; 3], u32) -> Option<(u32, u32)>;

/// Where a loop finds its sources and leaves its results.
#[derive(Clone, Copy)]
pub(crate) struct Wiring {
    pub inputs: Inputs,
    /// The two words of the first source, for a loop that takes it as a scalar.
    pub scalar: [Word; 2],
    pub mask_in: ScalarSource,
    pub dst: u16,
    /// The two pairs of registers that get the outgoing mask, and whether it is inverted first.
    pub mask_out: [u8; 2],
    pub invert: bool,
    /// Whether a mask has one register instead of two.
    pub narrow_masks: bool,
    pub wide_result: bool,
    /// Bits of the instruction that vary its function, such as a truth table.
    pub immediate: u32,
    /// What [`each_lane`] calls.
    pub function: Option<LaneFunction>,
}

impl Wiring {
    #[inline(always)]
    pub fn write_mask(&self, wave: &mut Wave, mask: u64, enabled: u64) {
        let mask: u64 = enabled & (mask ^ u64::from(self.invert).wrapping_neg());
        for register in self.mask_out {
            if self.narrow_masks { wave.set_scalar(register, mask as u32) } else { wave.set_pair(register, mask) }
        }
    }
}

/// What a vector instruction does to all lanes.
pub(crate) trait LaneLoop {
    /// Writes the active lanes, which are among the first `N`. `scalar` says where the first source is, and is a
    /// constant once this is inlined.
    fn run<const N: usize>(wiring: &Wiring, scalar: bool, wave: &mut Wave, simd: Simd);
}

struct Plain<L, const SCALAR: bool>(L);

impl<L: LaneLoop, const SCALAR: bool> Handle for Plain<L, SCALAR> {
    #[inline(always)]
    fn run(step: &Step, wave: &mut Wave, machine: &mut Machine<'_>, simd: Simd) -> Flow {
        let Step::Vector(alu) = step else { unreachable!() };
        if alu.modified_by & wave.unusual_modes() != 0 {
            return VectorAlu::run_modified(step, wave, machine);
        }
        if simd.has_avx2() && wave.exec() >> HALF == 0 {
            L::run::<HALF>(&alu.wiring, SCALAR, wave, simd);
        } else {
            L::run::<LANES>(&alu.wiring, SCALAR, wave, simd);
        }
        Flow::Next
    }
}

/// The loop of `each_lane!`.
struct EachLane;

impl LaneLoop for EachLane {
    #[inline(never)]
    fn run<const N: usize>(wiring: &Wiring, _: bool, wave: &mut Wave, _: Simd) {
        for lane in lanes(wave.exec()) {
            let sources: [[u32; 2]; 3] = wiring.inputs.map(|rows| rows.map(|row| wave.row(row)[lane]));
            let Some((low, high)) = wiring.function.and_then(|function| function(&sources, wiring.immediate)) else {
                return;
            };
            wave.row_mut(wiring.dst)[lane] = low;
            if wiring.wide_result {
                wave.row_mut(wiring.dst + 1)[lane] = high;
            }
        }
    }
}

/// The handlers of a [`LaneLoop`].
#[derive(Clone, Copy)]
pub(crate) struct LaneLoops {
    /// Takes every source from rows.
    pub rows: fn(Simd) -> Handler,
    /// Takes the first source as a scalar, which is the only place that most encodings allow for one.
    pub scalar: fn(Simd) -> Option<Handler>,
    pub function: Option<LaneFunction>,
}

impl LaneLoops {
    pub fn of<L: LaneLoop>() -> LaneLoops {
        LaneLoops { rows: Handler::of::<Plain<L, false>>, scalar: Handler::wide::<Plain<L, true>>, function: None }
    }

    pub fn calling(function: LaneFunction) -> LaneLoops {
        LaneLoops { rows: Handler::of::<Plain<EachLane, false>>, scalar: |_| None, function: Some(function) }
    }
}

/// A value that one lane holds in one register or two.
pub(crate) trait Lane: Copy {
    const WIDE: bool = false;
    fn unpack(low: u32, high: u32) -> Self;
    fn pack(self) -> (u32, u32);
}

macro_rules! impl_lane {
    ($($type:ty: $wide:literal, |$bits:ident| $unpack:expr, |$value:ident| $pack:expr;)*) => {$(
        impl Lane for $type {
            const WIDE: bool = $wide;

            #[inline(always)]
            fn unpack(low: u32, high: u32) -> Self {
                let $bits = join(low, if $wide { high } else { 0 });
                $unpack
            }

            #[inline(always)]
            fn pack(self) -> (u32, u32) {
                let $value = self;
                let bits: u64 = $pack;
                (bits as u32, (bits >> 32) as u32)
            }
        }
    )*};
}

impl_lane! {
    u16: false, |bits| bits as u16, |value| value.into();
    i16: false, |bits| bits as i16, |value| (value as u16).into();
    Bfloat: false, |bits| Bfloat(f32::from_bits((bits as u32) << 16)), |value| bfloat_from_f32(value.0).into();
    Half: false, |bits| Half::from_bits(bits as u16), |value| value.to_bits().into();
    u32: false, |bits| bits as u32, |value| value.into();
    i32: false, |bits| bits as i32, |value| (value as u32).into();
    f32: false, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    u64: true, |bits| bits, |value| value;
    i64: true, |bits| bits as i64, |value| value as u64;
    f64: true, |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// Two 16-bit values in one register, the low one first.
#[derive(Clone, Copy)]
pub(crate) struct Packed<T>(pub T, pub T);

impl<T: Lane> Lane for Packed<T> {
    #[inline(always)]
    fn unpack(low: u32, _: u32) -> Self {
        Packed(T::unpack(low, 0), T::unpack(low >> 16, 0))
    }

    #[inline(always)]
    fn pack(self) -> (u32, u32) {
        (self.0.pack().0 | self.1.pack().0 << 16, 0)
    }
}

/// Two 32-bit values in two registers. Unlike a `u64`, it needs no shuffling between rows and vectors.
#[derive(Clone, Copy)]
pub(crate) struct Pair<T>(pub T, pub T);

impl<T: Lane> Lane for Pair<T> {
    const WIDE: bool = true;

    #[inline(always)]
    fn unpack(low: u32, high: u32) -> Self {
        Pair(T::unpack(low, 0), T::unpack(high, 0))
    }

    #[inline(always)]
    fn pack(self) -> (u32, u32) {
        (self.0.pack().0, self.1.pack().0)
    }
}

/// One source, read as `T`.
pub(crate) enum Source<'a, T> {
    Rows(&'a Row, &'a Row),
    Scalar(T),
}

impl<'a, T: Lane> Source<'a, T> {
    #[inline(always)]
    pub fn new(wave: &'a Wave, wiring: &Wiring, scalar: bool, position: Option<usize>) -> Self {
        match position.unwrap_or(0) {
            0 if scalar => Source::Scalar(T::unpack(wiring.scalar[0].read(wave), wiring.scalar[1].read(wave))),
            position => {
                let rows: [u16; 2] = wiring.inputs[position];
                Source::Rows(wave.row(rows[0]), wave.row(rows[usize::from(T::WIDE)]))
            }
        }
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> T {
        match *self {
            Source::Rows(low, high) => T::unpack(low.0[lane], high.0[lane]),
            Source::Scalar(value) => value,
        }
    }
}

/// What a lane's function returns.
pub(crate) trait Output {
    /// How many registers the value has, and whether there is a bit of the outgoing mask.
    const ROWS: u16;
    const MASK: bool;
    fn split(self) -> ((u32, u32), bool);
}

impl Output for bool {
    const ROWS: u16 = 0;
    const MASK: bool = true;

    #[inline(always)]
    fn split(self) -> ((u32, u32), bool) {
        ((0, 0), self)
    }
}

impl<T: Lane> Output for T {
    const ROWS: u16 = 1 + T::WIDE as u16;
    const MASK: bool = false;

    #[inline(always)]
    fn split(self) -> ((u32, u32), bool) {
        (self.pack(), false)
    }
}

impl<T: Lane> Output for (T, bool) {
    const ROWS: u16 = T::ROWS;
    const MASK: bool = true;

    #[inline(always)]
    fn split(self) -> ((u32, u32), bool) {
        (self.0.pack(), self.1)
    }
}

/// Every lane's output. For the simpler instructions it never leaves the processor's registers.
pub(crate) struct Computed<T> {
    low: Row,
    high: Row,
    flags: Row,
    _type: std::marker::PhantomData<T>,
}

/// Computes each of the first `N` lanes, active or not: that is cheaper than skipping some, so `function` must accept any input.
#[inline(always)]
pub(crate) fn compute<const N: usize, T: Output>(function: impl Fn(usize) -> T) -> Computed<T> {
    let mut low = Row([0; LANES]);
    let mut high = Row([0; LANES]);
    let mut flags = Row([0; LANES]);
    let mut lane: usize = 0;
    // A `while` loop, because an iterator would make each of the hundreds of copies slower to compile.
    while lane < N {
        let (words, flag) = function(lane).split();
        if T::ROWS > 0 {
            low.0[lane] = words.0;
        }
        if T::ROWS > 1 {
            high.0[lane] = words.1;
        }
        if T::MASK {
            flags.0[lane] = (flag as u32).wrapping_neg();
        }
        lane += 1;
    }
    Computed { low, high, flags, _type: std::marker::PhantomData }
}

impl<T: Output> Computed<T> {
    #[inline(always)]
    pub fn write<const N: usize>(&self, wiring: &Wiring, wave: &mut Wave, simd: Simd) {
        let exec: u64 = wave.exec();
        if T::MASK {
            wiring.write_mask(wave, simd.signs(&self.flags), exec);
        }
        if T::ROWS > 0 {
            write_row::<N>(wave.row_mut(wiring.dst), &self.low, exec, simd);
        }
        if T::ROWS > 1 {
            write_row::<N>(wave.row_mut(wiring.dst + 1), &self.high, exec, simd);
        }
    }
}

#[inline(always)]
fn write_row<const N: usize>(register: &mut Row, values: &Row, exec: u64, simd: Simd) {
    if exec == ALL_LANES >> (LANES - N) {
        register.0[..N].copy_from_slice(&values.0[..N]);
    } else {
        simd.blend::<N>(register, values, exec);
    }
}
