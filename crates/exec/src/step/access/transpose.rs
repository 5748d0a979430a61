//! The exchange between lanes that follows a transposed load from LDS.

use crate::row::{LANES, Row, join};
use crate::step::vector::insert;
use crate::wave::Results;

/// The lanes that exchange elements with each other.
const GROUP: usize = 16;

/// Transposes what each lane has loaded, which is `bytes` bytes of elements of `bits` bits.
///
/// Taken one after another, a group's elements are a matrix with 16 columns. Each lane ends with one of those columns.
#[cold]
pub(super) fn transpose(results: &mut Results, bytes: u8, bits: u8) {
    let bits = usize::from(bits);
    let elements: usize = 8 * usize::from(bytes) / bits;
    let loaded: [Row; 4] = results.each_ref().map(|row| (**row).clone());
    for lane in 0..LANES {
        let mut words: [u32; 5] = [0; _];
        for element in 0..elements {
            let position: usize = GROUP * element + lane % GROUP;
            let source: usize = lane / GROUP * GROUP + position / elements;
            let first: usize = position % elements * bits;
            let pair: u64 = join(loaded[first / 32][source], loaded[(first + bits - 1) / 32][source]);
            insert(&mut words, (element * bits) as u32, bits as u32, (pair >> (first % 32)) as u32);
        }
        results.iter_mut().zip(words).for_each(|(row, word)| row[lane] = word);
    }
}
