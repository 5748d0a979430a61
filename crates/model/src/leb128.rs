//! LEB128, which protobuf calls a varint: seven bits in a byte, lowest first, with the top bit set if more follow.

/// Appends a number.
#[inline]
pub fn push(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Reads a number, unless the bytes end first or it has more than ten.
#[inline]
pub fn read(mut next_byte: impl FnMut() -> Option<u8>) -> Option<u64> {
    let mut value: u64 = 0;
    for shift in (0..64).step_by(7) {
        let byte: u8 = next_byte()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
