//! Floats of any small format, converted one value at a time.

use hiptracer_isa::{Feature, Number, Target};

/// What a format does with its highest codes.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    /// The greatest exponent holds the infinities and NaNs.
    Ieee,
    /// Only the code with all bits set is NaN.
    OneNan,
    /// The code of negative zero is NaN (FNUZ).
    NanForNegativeZero,
    /// Every code is a number.
    None,
}

#[derive(Clone, Copy)]
pub(super) struct Minifloat {
    exponent_bits: u32,
    mantissa_bits: u32,
    specials: Specials,
}

impl Minifloat {
    pub const OCP_FP8: Minifloat = Minifloat { exponent_bits: 4, mantissa_bits: 3, specials: Specials::OneNan };
    pub const OCP_BF8: Minifloat = Minifloat { exponent_bits: 5, mantissa_bits: 2, specials: Specials::Ieee };

    /// `None` unless `number` is a float of at most 32 bits.
    pub fn of(number: Number, target: Target) -> Option<Minifloat> {
        let is_ocp: bool = target.has(Feature::OcpFloats);
        let (exponent_bits, mantissa_bits, specials): (u32, u32, Specials) = match number {
            Number::Fp4 => (2, 1, Specials::None),
            Number::Fp6 => (2, 3, Specials::None),
            Number::Bf6 => (3, 2, Specials::None),
            Number::Fp8 if is_ocp => return Some(Minifloat::OCP_FP8),
            Number::Bf8 if is_ocp => return Some(Minifloat::OCP_BF8),
            Number::Fp8 => (4, 3, Specials::NanForNegativeZero),
            Number::Bf8 => (5, 2, Specials::NanForNegativeZero),
            Number::F16 => (5, 10, Specials::Ieee),
            Number::Bf16 => (8, 7, Specials::Ieee),
            Number::F32 => (8, 23, Specials::Ieee),
            _ => return None,
        };
        Some(Minifloat { exponent_bits, mantissa_bits, specials })
    }

    pub fn bits(self) -> u32 {
        1 + self.exponent_bits + self.mantissa_bits
    }

    fn sign_bit(self) -> u32 {
        1 << (self.bits() - 1)
    }

    /// The exponent of the least normal value.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - i32::from(self.specials == Specials::NanForNegativeZero)
    }

    /// The code of the greatest finite value.
    fn greatest(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.mantissa_bits) - 1,
            Specials::OneNan => self.sign_bit() - 2,
            Specials::NanForNegativeZero | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The value of the lowest bits of `code`.
    pub fn decode(self, code: u32) -> f64 {
        let is_negative: bool = code & self.sign_bit() != 0;
        let magnitude: u32 = code & (self.sign_bit() - 1);
        let size: f64 = match self.specials {
            Specials::NanForNegativeZero if is_negative && magnitude == 0 => f64::NAN,
            Specials::Ieee if magnitude == self.greatest() + 1 => f64::INFINITY,
            _ if magnitude > self.greatest() => f64::NAN,
            _ => {
                let steps: u32 = (magnitude >> self.mantissa_bits).saturating_sub(1);
                let units = f64::from(magnitude - (steps << self.mantissa_bits));
                units * power_of_two(self.least_exponent() + steps as i32 - self.mantissa_bits as i32)
            }
        };
        if is_negative { -size } else { size }
    }

    /// Rounds to nearest with ties to even, or else up with a chance that `random` decides. A finite value that is too
    /// large becomes the greatest if `saturates`, or if the format has nothing else for it.
    pub fn encode(self, value: f64, random: Option<u32>, saturates: bool) -> u32 {
        let sign: u32 = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        let exponent: i32 = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(self.least_exponent(), 200);
        let units: f64 = value.abs() * power_of_two(self.mantissa_bits as i32 - exponent);
        let rounded: f64 = random.map_or(units.round_ties_even(), |bits| units + f64::from(bits) * power_of_two(-32));
        let magnitude: u64 =
            (((exponent - self.least_exponent()) as u64) << self.mantissa_bits) + u64::from(rounded as u32);
        let is_ordinary: bool = value.is_finite() && (saturates || magnitude <= self.greatest().into());
        match self.specials {
            Specials::NanForNegativeZero if is_ordinary && magnitude == 0 => 0,
            _ if is_ordinary => sign | magnitude.min(self.greatest().into()) as u32,
            Specials::None => sign | self.greatest(),
            Specials::NanForNegativeZero => self.sign_bit(),
            Specials::Ieee if value.is_nan() => sign | (self.greatest() + 1) | 1 << (self.mantissa_bits - 1),
            Specials::Ieee | Specials::OneNan => sign | (self.greatest() + 1),
        }
    }
}

/// For an exponent in the normal range of a double.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The scale whose biased exponent is the low byte of `code` (E8M0).
pub(super) fn scale(code: u32) -> f64 {
    if code as u8 == u8::MAX { f64::NAN } else { power_of_two(i32::from(code as u8) - 127) }
}

#[cfg(test)]
mod tests {
    use half::{bf16, f16};

    use super::*;

    fn format(number: Number, target: Target) -> Minifloat {
        Minifloat::of(number, target).unwrap()
    }

    #[test]
    fn formats_have_their_published_ranges_and_every_code_comes_back() {
        use Number::*;
        for (number, target, least, greatest) in [
            (Fp4, Target::Gfx950, 0.5, 6.0),
            (Fp6, Target::Gfx950, 0.125, 7.5),
            (Bf6, Target::Gfx950, 0.0625, 28.0),
            (Fp8, Target::Gfx950, 1.0 / 512.0, 448.0),
            (Bf8, Target::Gfx950, 1.0 / 65536.0, 57344.0),
            (Fp8, Target::Gfx942, 1.0 / 1024.0, 240.0),
            (Bf8, Target::Gfx942, 1.0 / 131072.0, 57344.0),
        ] {
            let format = format(number, target);
            assert_eq!([format.decode(1), format.decode(format.encode(1e9, None, true))], [least, greatest]);
            for code in (0..1 << format.bits()).filter(|&code| !format.decode(code).is_nan()) {
                assert_eq!(format.encode(format.decode(code), None, false), code, "{number:?} on {target}");
            }
        }
        let overflow = |number, target| format(number, target).encode(-1e9, None, false);
        assert_eq!([overflow(Fp8, Target::Gfx950), overflow(Bf8, Target::Gfx950)], [0xff, 0xfc]);
        assert_eq!([overflow(Fp8, Target::Gfx942), overflow(Fp4, Target::Gfx950)], [0x80, 0xf]);
    }

    #[test]
    fn rounding_agrees_with_the_half_crate() {
        let singles = (0..1 << 20).flat_map(|high: u32| [0, 1].map(|low| f32::from_bits(high << 12 | low)));
        for value in singles.step_by(3).filter(|value| !value.is_nan()) {
            let ours =
                [Number::F16, Number::Bf16].map(|it| format(it, Target::Gfx950).encode(value.into(), None, false));
            assert_eq!(ours, [f16::from_f32(value).to_bits(), bf16::from_f32(value).to_bits()].map(u32::from));
        }
    }

    #[test]
    fn random_bits_round_up_as_often_as_the_value_is_near() {
        let ups = (0..256).filter(|bits| Minifloat::OCP_FP8.encode(1.03125, Some(bits << 24), false) == 0x39).count();
        assert_eq!(ups, 64);
    }
}
