//! The pieces of Chrome's JSON that both reports write.

use std::io::Write;

use hiptracer_live::rtg::print::Put;
use hiptracer_model::timeline::text;

/// Appends JSON values to a buffer.
pub trait Json: Put {
    /// The inside of a string.
    fn escaped(&mut self, bytes: &[u8]) -> &mut Self;

    /// Nanoseconds as microseconds, with the digits that Python gives them.
    fn micros(&mut self, ns: u64) -> &mut Self;
}

/// Whether a text is ASCII that JSON takes as it is. Whole blocks are tested so that this is vectorised.
#[inline]
fn is_plain(bytes: &[u8]) -> bool {
    let is_odd = |byte: u8| ((byte as i8) < 0x20) | (byte == b'"') | (byte == b'\\');
    let has_odd = |block: &[u8; 16]| block.iter().fold(false, |any, &byte| any | is_odd(byte));
    match bytes.last_chunk() {
        Some(last) => !has_odd(last) && !bytes.as_chunks().0.iter().any(has_odd),
        None => !bytes.iter().any(|&byte| is_odd(byte)),
    }
}

#[cold]
fn escape(out: &mut Vec<u8>, bytes: &[u8]) {
    for byte in text(bytes).bytes() {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            ..0x20 => _ = write!(out, "\\u{byte:04x}"),
            _ => out.push(byte),
        }
    }
}

impl Json for Vec<u8> {
    #[inline]
    fn escaped(&mut self, bytes: &[u8]) -> &mut Self {
        if is_plain(bytes) {
            return self.put(bytes);
        }
        escape(self, bytes);
        self
    }

    #[inline]
    fn micros(&mut self, ns: u64) -> &mut Self {
        let fraction: u32 = (ns % 1000) as u32;
        let digits: [u8; 3] = [fraction / 100, fraction / 10 % 10, fraction % 10].map(|digit| b'0' + digit as u8);
        self.number(ns / 1000).put([b'.', digits[0], digits[1], digits[2]]);
        self.truncate(
            self.len() - usize::from(fraction.is_multiple_of(10)) - usize::from(fraction.is_multiple_of(100)),
        );
        self
    }
}
