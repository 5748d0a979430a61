//! The types of the numbers in a buffer.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// A type of number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Element {
    /// A signed integer of this many bytes.
    Signed(u8),
    /// An unsigned integer of this many bytes.
    Unsigned(u8),
    /// An IEEE 754 number of this many bytes.
    Float(u8),
    /// A bfloat16: the upper half of a 32-bit float.
    Bf16,
}

/// Each type, its name, and what C++ and OpenCL call it.
const NAMES: [(Element, &str, &[&str]); 12] = [
    (Element::Float(2), "f16", &["__half", "_Float16", "half", "c10::Half", "__half2"]),
    (Element::Bf16, "bf16", &["hip_bfloat16", "__hip_bfloat16", "__bf16", "c10::BFloat16", "__hip_bfloat162"]),
    (Element::Float(4), "f32", &["float"]),
    (Element::Float(8), "f64", &["double"]),
    (Element::Signed(1), "i8", &["char", "signed char"]),
    (Element::Signed(2), "i16", &["short"]),
    (Element::Signed(4), "i32", &["int"]),
    (Element::Signed(8), "i64", &["long", "long long"]),
    (Element::Unsigned(1), "u8", &["unsigned char", "bool", "uchar"]),
    (Element::Unsigned(2), "u16", &["unsigned short", "ushort"]),
    (Element::Unsigned(4), "u32", &["unsigned int", "uint"]),
    (Element::Unsigned(8), "u64", &["unsigned long", "unsigned long long", "ulong"]),
];

impl FromStr for Element {
    type Err = String;

    fn from_str(text: &str) -> Result<Element, String> {
        let named = NAMES.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(text.trim())).map(|entry| entry.0);
        let known = || NAMES.map(|entry| entry.1).join(", ");
        named.or_else(|| Element::in_source(text.trim())).ok_or_else(|| format!("expected one of {}", known()))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES.iter().find(|entry| entry.0 == *self).map_or("?", |entry| entry.1))
    }
}

impl Element {
    /// The type that has this name in C++ or OpenCL.
    pub(crate) fn in_source(name: &str) -> Option<Element> {
        NAMES.iter().find(|(_, _, names)| names.contains(&name)).map(|entry| entry.0)
    }

    /// The size of one number.
    pub fn bytes(self) -> usize {
        match self {
            Element::Signed(bytes) | Element::Unsigned(bytes) | Element::Float(bytes) => bytes.into(),
            Element::Bf16 => 2,
        }
    }

    /// Whether it can be NaN.
    pub fn is_float(self) -> bool {
        matches!(self, Element::Float(_) | Element::Bf16)
    }

    pub(crate) fn bits(bytes: &[u8]) -> u64 {
        bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
    }

    fn signed(bytes: &[u8]) -> i64 {
        let unused: usize = 64 - 8 * bytes.len();
        (Self::bits(bytes) << unused) as i64 >> unused
    }

    /// Reads one number from exactly [`bytes`](Self::bytes) bytes.
    pub(crate) fn value(self, bytes: &[u8]) -> f64 {
        match self {
            Element::Signed(_) => Self::signed(bytes) as f64,
            Element::Unsigned(_) => Self::bits(bytes) as f64,
            Element::Float(2) => f16::from_bits(Self::bits(bytes) as u16).to_f64(),
            Element::Float(4) => f32::from_bits(Self::bits(bytes) as u32).into(),
            Element::Float(_) => f64::from_bits(Self::bits(bytes)),
            Element::Bf16 => bf16::from_bits(Self::bits(bytes) as u16).to_f64(),
        }
    }

    /// Formats one number from exactly [`bytes`](Self::bytes) bytes.
    pub(crate) fn text(self, bytes: &[u8]) -> String {
        match self {
            Element::Signed(_) => Self::signed(bytes).to_string(),
            Element::Unsigned(_) => Self::bits(bytes).to_string(),
            Element::Float(8) => format!("{:?}", self.value(bytes)),
            _ => format!("{:?}", self.value(bytes) as f32),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_reads_its_own_bytes() {
        let text = |name: &str, bytes: &[u8]| name.parse::<Element>().unwrap().text(bytes);
        assert_eq!([text("I16", &[0xfe, 0xff]), text("u16", &[0xfe, 0xff])], ["-2", "65534"]);
        assert_eq!(
            [text("f16", &[0, 0x3e]), text("bf16", &[0xc0, 0x3f]), text("float", &[0, 0, 0xc0, 0x3f])],
            ["1.5"; 3]
        );
        assert!("f8".parse::<Element>().unwrap_err().contains("f16, bf16"));
    }
}
