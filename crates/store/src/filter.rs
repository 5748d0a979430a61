//! Rearranges numbers so that zstd finds what they have in common. It matches whole strings of bytes, while
//! neighbours in an array mostly share only their high bytes, their differences, or some of their bits.

/// A rearrangement that can be undone. Bytes after the last whole number stay where they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    None,
    /// All first bytes of numbers of this size, then all second bytes, and so on.
    Bytes(usize),
    /// The same, of each number less the one before it.
    Differences(usize),
    /// All first bits of 4-byte numbers, then all second bits, and so on.
    Bits,
}

impl Filter {
    /// Each filter, at its codec's number less one.
    pub const ALL: [Filter; 7] = [
        Filter::None,
        Filter::Bytes(4),
        Filter::Differences(4),
        Filter::Bits,
        Filter::Bytes(8),
        Filter::Differences(8),
        Filter::Bytes(2),
    ];

    /// The rearranged bytes, in `room` unless they are the same.
    pub fn apply<'a>(self, plain: &'a [u8], room: &'a mut Vec<u8>) -> &'a [u8] {
        room.resize(plain.len(), 0);
        match self {
            Filter::None => return plain,
            Filter::Bytes(2) => split::<2, false>(plain, room),
            Filter::Bytes(4) => split::<4, false>(plain, room),
            Filter::Bytes(_) => split::<8, false>(plain, room),
            Filter::Differences(4) => split::<4, true>(plain, room),
            Filter::Differences(_) => split::<8, true>(plain, room),
            Filter::Bits => {
                split::<4, false>(plain, room);
                for_planes(room, |plane, other| {
                    transpose(plane);
                    split::<8, false>(plane, other);
                });
            }
        }
        room
    }

    /// The bytes that were rearranged into these.
    pub fn undo(self, mut filtered: Vec<u8>) -> Vec<u8> {
        let mut plain: Vec<u8> = vec![0; filtered.len()];
        match self {
            Filter::None => return filtered,
            Filter::Bytes(2) => join::<2, false>(&filtered, &mut plain),
            Filter::Bytes(4) => join::<4, false>(&filtered, &mut plain),
            Filter::Bytes(_) => join::<8, false>(&filtered, &mut plain),
            Filter::Differences(4) => join::<4, true>(&filtered, &mut plain),
            Filter::Differences(_) => join::<8, true>(&filtered, &mut plain),
            Filter::Bits => {
                for_planes(&mut filtered, |plane, other| {
                    join::<8, false>(plane, other);
                    transpose(other);
                });
                join::<4, false>(&filtered, &mut plain);
            }
        }
        plain
    }
}

/// Replaces each of four planes of bytes with what `work` makes of it in its second argument.
fn for_planes(bytes: &mut [u8], work: impl Fn(&mut [u8], &mut [u8])) {
    let mut other: Vec<u8> = vec![0; bytes.len() / 4];
    for plane in bytes.chunks_exact_mut(other.len().max(1)).take(if other.is_empty() { 0 } else { 4 }) {
        work(plane, &mut other);
        plane.copy_from_slice(&other);
    }
}

/// Mirrors each group of eight bytes, as a square of bits, about its diagonal.
fn transpose(bytes: &mut [u8]) {
    for group in bytes.as_chunks_mut::<8>().0 {
        let swap = |square: u64, (shift, mask): (u32, u64)| {
            let moved: u64 = (square ^ square >> shift) & mask;
            square ^ moved ^ moved << shift
        };
        let swaps = [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)];
        *group = swaps.into_iter().fold(u64::from_le_bytes(*group), swap).to_le_bytes();
    }
}

#[inline(always)]
fn number<const N: usize>(bytes: &[u8; N]) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|index| if index < N { bytes[index] } else { 0 }))
}

/// Goes a plane at a time, in loops that the compiler vectorises.
fn split<const N: usize, const DIFFERENCES: bool>(plain: &[u8], planes: &mut [u8]) {
    let (numbers, rest) = plain.as_chunks::<N>();
    let (planes, end) = planes.split_at_mut(N * numbers.len());
    end.copy_from_slice(rest);
    for (index, plane) in planes.chunks_exact_mut(numbers.len().max(1)).enumerate() {
        plane[0] = numbers[0][index];
        for ((byte, this), last) in plane[1..].iter_mut().zip(&numbers[1..]).zip(numbers) {
            let value: u64 = number(this).wrapping_sub(if DIFFERENCES { number(last) } else { 0 });
            *byte = if N <= 4 { (value as u32 >> (8 * index)) as u8 } else { (value >> (8 * index)) as u8 };
        }
    }
}

fn join<const N: usize, const DIFFERENCES: bool>(planes: &[u8], plain: &mut [u8]) {
    let (numbers, rest) = plain.as_chunks_mut::<N>();
    let count: usize = numbers.len();
    let mut last: u64 = 0;
    rest.copy_from_slice(&planes[N * count..]);
    let planes: [&[u8]; N] = std::array::from_fn(|index| &planes[index * count..][..count]);
    for (position, bytes) in numbers.iter_mut().enumerate() {
        last = number(&planes.map(|plane| plane[position])).wrapping_add(if DIFFERENCES { last } else { 0 });
        bytes.copy_from_slice(&last.to_le_bytes()[..N]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_filter_is_undone_at_every_length() {
        let noise: Vec<u8> = (0..300u32).map(|index| (index.wrapping_mul(2654435761) >> 13) as u8).collect();
        for (filter, length) in Filter::ALL.into_iter().flat_map(|filter| (0..300).map(move |length| (filter, length)))
        {
            let filtered: Vec<u8> = filter.apply(&noise[..length], &mut Vec::new()).into();
            assert_eq!(filter.undo(filtered), &noise[..length], "{filter:?} of {length}");
        }
    }

    /// Stored captures depend on these arrangements.
    #[test]
    fn the_arrangements_stay_as_they_are() {
        let plain: Vec<u8> = (1..=8u32).flat_map(|number| (number + 0x200).to_le_bytes()).collect();
        let start = |filter: Filter| filter.apply(&plain, &mut Vec::new())[..10].to_vec();
        assert_eq!(start(Filter::Bytes(4)), [1, 2, 3, 4, 5, 6, 7, 8, 2, 2]);
        assert_eq!(start(Filter::Differences(4)), [1, 1, 1, 1, 1, 1, 1, 1, 2, 0]);
        assert_eq!(start(Filter::Bits), [0x55, 0x66, 0x78, 0x80, 0, 0, 0, 0, 0, 0xff]);
    }
}
