//! The pieces of Chrome's JSON that both reports write.

use hiptracer_live::rtg::print::Put;

use crate::json::write_escaped;

/// Appends JSON values to a buffer.
pub trait Json: Put {
    /// The inside of a string.
    fn escaped(&mut self, bytes: &[u8]) -> &mut Self;

    /// Nanoseconds as microseconds, with the digits that Python gives them.
    fn micros(&mut self, ns: u64) -> &mut Self;
}

impl Json for Vec<u8> {
    #[inline]
    fn escaped(&mut self, bytes: &[u8]) -> &mut Self {
        write_escaped(self, bytes).expect("a vector takes any bytes");
        self
    }

    #[inline]
    fn micros(&mut self, ns: u64) -> &mut Self {
        let fraction = (ns % 1000) as u32;
        let digits: [u8; 3] = [fraction / 100, fraction / 10 % 10, fraction % 10].map(|digit| b'0' + digit as u8);
        self.number(ns / 1000).put([b'.', digits[0], digits[1], digits[2]]);
        self.truncate(
            self.len() - usize::from(fraction.is_multiple_of(10)) - usize::from(fraction.is_multiple_of(100)),
        );
        self
    }
}
