//! The protobuf wire format, as it is read: the packets of a file, and the fields of a message.

use std::io::{self, ErrorKind, Read};

use hiptracer_model::leb128;

use super::proto::trace;

const MAX_PACKET_BYTES: u64 = 16 << 20;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A message whose last field is cut off, or has an unknown wire type.
#[derive(Debug, thiserror::Error)]
#[error("a field runs past its end")]
pub struct Malformed;

/// A field. One that is a number has no bytes, and one that is a text or a message has the number 0.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub id: u32,
    pub number: u64,
    pub bytes: &'a [u8],
}

/// The fields of a message. They end after the first that is malformed.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn varint(&mut self) -> Option<u64> {
        leb128::read(|| self.0.split_off_first().copied())
    }

    #[inline]
    fn field(&mut self) -> Option<Field<'a>> {
        let tag: u64 = self.varint()?;
        let mut field = Field { id: (tag >> 3).try_into().ok()?, number: 0, bytes: &[] };
        match tag & 7 {
            VARINT => field.number = self.varint()?,
            FIXED_64 => field.number = u64::from_le_bytes(self.0.split_off(..8)?.try_into().ok()?),
            FIXED_32 => field.number = u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?).into(),
            DELIMITED => {
                let length: usize = self.varint()?.try_into().ok()?;
                field.bytes = self.0.split_off(..length)?;
            }
            _ => return None,
        }
        Some(field)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Field<'a>, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.0.is_empty()).then(|| self.field().ok_or(Malformed).inspect_err(|_| self.0 = &[]))
    }
}

impl<'a> Field<'a> {
    /// The fields of the message that it holds.
    pub fn fields(self) -> Fields<'a> {
        Fields(self.bytes)
    }

    /// The last field of that message with each of these ids.
    pub fn pick<const N: usize>(self, ids: [u32; N]) -> Result<[Option<Field<'a>>; N], Malformed> {
        let mut found: [Option<Field>; N] = [None; N];
        for field in self.fields() {
            let field: Field = field?;
            if let Some(place) = ids.iter().position(|&id| id == field.id) {
                found[place] = Some(field);
            }
        }
        Ok(found)
    }
}

/// Reads a trace's next packet into `packet`. Gives false at the end, and `UnexpectedEof` if the packet is cut off.
pub fn next_packet(file: &mut impl Read, packet: &mut Vec<u8>) -> io::Result<bool> {
    let mut byte: [u8; 1] = [0];
    if file.read(&mut byte)? == 0 {
        return Ok(false);
    }
    if u64::from(byte[0]) != u64::from(trace::PACKET) << 3 | DELIMITED {
        return Err(io::Error::other("it does not begin as a packet does"));
    }
    let length: Option<u64> = leb128::read(|| file.read_exact(&mut byte).ok().map(|()| byte[0]));
    let length: u64 = length.ok_or(ErrorKind::UnexpectedEof)?;
    if length > MAX_PACKET_BYTES {
        return Err(io::Error::other("it has over 16 MiB"));
    }
    packet.clear();
    match file.take(length).read_to_end(packet)? as u64 == length {
        true => Ok(true),
        false => Err(ErrorKind::UnexpectedEof.into()),
    }
}
