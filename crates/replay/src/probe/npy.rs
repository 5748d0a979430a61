//! Writes NumPy's `.npy` format, version 1.0.

use std::io::{self, Write};

use crate::element::Element;

/// Writes as many whole numbers as the bytes hold, in one dimension. NumPy has no bf16, which is widened to f32.
pub fn write(out: &mut impl Write, element: Element, bytes: &[u8]) -> io::Result<()> {
    let count: usize = bytes.len() / element.bytes();
    let (letter, size): (char, u8) = match element {
        Element::Signed(size) => ('i', size),
        Element::Unsigned(size) => ('u', size),
        Element::Float(size) => ('f', size),
        Element::Bf16 => ('f', 4),
    };
    let header: String = format!("{{'descr': '<{letter}{size}', 'fortran_order': False, 'shape': ({count},), }}");
    // With the ten bytes before it and a new line, it fills 128.
    out.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(out, "{header:<117}")?;
    match element {
        Element::Bf16 => bytes.as_chunks::<2>().0.iter().try_for_each(|&[low, high]| out.write_all(&[0, 0, low, high])),
        _ => out.write_all(&bytes[..count * element.bytes()]),
    }
}
