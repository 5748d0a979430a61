//! Steps through a line.

/// The rest of a line. A step that fails leaves it as it was.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// How many digits eight bytes start with, and their value. Most of a trace is long numbers.
#[inline(always)]
fn leading_digits(bytes: [u8; 8]) -> (usize, u64) {
    let digits: u64 = u64::from_le_bytes(bytes) ^ 0x3030_3030_3030_3030;
    // A byte's top bit is set if it is over 9. A carry can only spoil bytes after the first such.
    let others: u64 = (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080;
    let count: u32 = others.trailing_zeros() / 8;
    let ones: u64 = digits.checked_shl(64 - 8 * count).unwrap_or(0);
    let pairs: u64 = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours: u64 = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    (count as usize, fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

impl<'a> Cursor<'a> {
    /// Steps over this text.
    #[inline(always)]
    pub fn skip(&mut self, text: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(text.as_bytes())?;
        Some(self)
    }

    /// Steps over any white space.
    #[inline]
    pub fn spaces(&mut self) -> &mut Self {
        self.0 = self.0.trim_ascii_start();
        self
    }

    /// Reads a decimal number.
    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let mut rest: &[u8] = self.0;
        let mut value: u64 = 0;
        loop {
            let Some(&word) = rest.first_chunk() else {
                while let [digit @ b'0'..=b'9', after @ ..] = rest {
                    (rest, value) = (after, value.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?);
                }
                break;
            };
            let (count, part): (usize, u64) = leading_digits(word);
            (rest, value) = (&rest[count..], value.checked_mul(POWERS[count])?.checked_add(part)?);
            if count < 8 || !rest.first().is_some_and(u8::is_ascii_digit) {
                break;
            }
        }
        (rest.len() < self.0.len()).then(|| self.0 = rest).map(|()| value)
    }

    /// Reads a number of 32 bits.
    #[inline]
    pub fn small(&mut self) -> Option<u32> {
        self.number()?.try_into().ok()
    }

    /// Reads a label and the number after it.
    #[inline(always)]
    pub fn labelled(&mut self, label: &str) -> Option<u64> {
        let mut ahead: Cursor = *self;
        ahead.skip(label)?.number().inspect(|_| *self = ahead)
    }

    /// Takes this many bytes.
    #[inline]
    pub fn take(&mut self, count: usize) -> &'a [u8] {
        let taken: &[u8];
        (taken, self.0) = self.0.split_at(count);
        taken
    }

    /// Takes the bytes that pass a test.
    #[inline]
    pub fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a [u8] {
        self.take(self.0.iter().position(|&byte| !test(byte)).unwrap_or(self.0.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_any_length_are_read_up_to_any_byte() {
        for digits in (0..=21).flat_map(|n| ["918273645501234567899", "184467440737095516150"].map(|all| &all[..n])) {
            for after in (0..=255u8).filter(|byte| !byte.is_ascii_digit()) {
                for tail in [&[][..], &[after], &[after, b'7', b'7', b'7', b'7', b'7', b'7', b'7', b'7']] {
                    let line: Vec<u8> = [digits.as_bytes(), tail].concat();
                    let mut cursor = Cursor(&line);
                    let expected: Option<u64> = digits.parse().ok();
                    assert_eq!((cursor.number(), cursor.0), (expected, expected.map_or(&line[..], |_| tail)));
                }
            }
        }
    }
}
