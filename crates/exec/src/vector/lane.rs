//! Turning a function of one lane into a loop over rows.

use super::small_float::Half;
use crate::row::{Row, join, mask_of};
use crate::simd::Inputs;

/// Makes the [`LaneLoops`](crate::simd::LaneLoops) for a closure over up to three typed sources.
///
/// After a semicolon, the closure may name the lane's bit of the incoming mask, and then the lane's number. It returns
/// a [`Lane`], a `bool` for the outgoing mask, or both. Whatever it calls should be `#[inline(always)]`.
macro_rules! lanes {
    (|$($source:ident: $type:ty),+ $(; $bit:pat_param $(, $lane:ident)?)?| $body:expr) => {{
        struct Loop;
        impl $crate::simd::LaneLoop for Loop {
            #[inline(always)]
            fn run(
                rows: &[Box<$crate::row::Row>],
                inputs: &$crate::simd::Inputs,
                mask: u64,
                low: &mut $crate::row::Row,
                high: &mut $crate::row::Row,
            ) -> u64 {
                let mut positions = 0..;
                $(let $source = $crate::vector::lane::Source::<$type>::new(rows, inputs, positions.next());)+
                $crate::vector::lane::for_each_lane(mask, low, high, #[inline(always)] |lane, _bit| {
                    $(let $source = $source.get(lane);)+
                    $(let $bit = _bit; $(let $lane = lane;)?)?
                    $body
                })
            }
        }
        $crate::simd::LaneLoops::of::<Loop>()
    }};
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

/// The rows of one source, read as `T`.
pub(crate) struct Source<'a, T> {
    low: &'a Row,
    high: &'a Row,
    _type: std::marker::PhantomData<T>,
}

impl<'a, T: Lane> Source<'a, T> {
    #[inline(always)]
    pub fn new(rows: &'a [Box<Row>], inputs: &Inputs, position: Option<usize>) -> Self {
        let [low, high] = inputs[position.unwrap_or(0)];
        let high = if T::WIDE { high } else { low };
        Source { low: &rows[usize::from(low)], high: &rows[usize::from(high)], _type: std::marker::PhantomData }
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> T {
        T::unpack(self.low[lane], self.high[lane])
    }
}

/// What a lane's function returns.
pub(crate) trait Output {
    /// Stores the value, if there is one, and returns the lane's bit of the outgoing mask.
    fn store(self, low: &mut u32, high: &mut u32) -> bool;
}

impl Output for bool {
    #[inline(always)]
    fn store(self, _: &mut u32, _: &mut u32) -> bool {
        self
    }
}

impl<T: Lane> Output for T {
    #[inline(always)]
    fn store(self, low: &mut u32, high: &mut u32) -> bool {
        let words = self.pack();
        *low = words.0;
        if T::WIDE {
            *high = words.1;
        }
        false
    }
}

impl<T: Lane> Output for (T, bool) {
    #[inline(always)]
    fn store(self, low: &mut u32, high: &mut u32) -> bool {
        self.0.store(low, high);
        self.1
    }
}

/// Computes every lane, active or not: that is cheaper than skipping some, so `function` must accept any input.
#[inline(always)]
pub(crate) fn for_each_lane<T: Output>(
    mask: u64,
    low: &mut Row,
    high: &mut Row,
    function: impl Fn(usize, bool) -> T,
) -> u64 {
    mask_of(
        mask,
        #[inline(always)]
        |lane, bit| function(lane, bit).store(&mut low.0[lane], &mut high.0[lane]),
    )
}
