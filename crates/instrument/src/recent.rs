//! Probes add the same few instructions again and again, so their machine code is kept.

use hiptracer_isa::{Op, Operand, Words};

/// This many bits of a hash choose where an instruction is kept.
const BITS: u32 = 9;
const OPERAND_BITS: u32 = 11;
const MOST_OPERANDS: usize = 4;

/// All that an instruction's machine code depends on, for one target.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Key {
    operation: u64,
    literal: u32,
    modifiers: u32,
}

impl Key {
    /// `modifiers` stands for whatever else the caller sets. There is no key for too many operands or literals.
    #[inline(always)]
    pub fn new(op: Op, operands: &[Operand], modifiers: u32) -> Option<Key> {
        let mut key = Key { operation: op as u64 + 1, literal: 0, modifiers };
        let mut has_literal: bool = false;
        for place in 0..MOST_OPERANDS {
            let (kind, number): (u64, u8) = match operands.get(place) {
                None => (0, 0),
                Some(&Operand::Scalar(number)) => (1, number),
                Some(&Operand::Vector(number)) => (2, number),
                Some(&Operand::Accumulator(number)) => (3, number),
                Some(&Operand::Special(number)) => (4, number),
                Some(&Operand::Int(number)) => (5, number as u8),
                Some(&Operand::Float(number)) => (6, number),
                Some(&Operand::Literal(_)) if has_literal => return None,
                Some(&Operand::Literal(literal)) => {
                    key.literal = literal;
                    has_literal = true;
                    (7, 0)
                }
            };
            key.operation = key.operation << OPERAND_BITS | kind << 8 | u64::from(number);
        }
        (operands.len() <= MOST_OPERANDS).then_some(key)
    }

    fn place(self) -> usize {
        let rest: u64 = u64::from(self.literal) << 32 | u64::from(self.modifiers);
        let mix = |bits: u64| bits.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mix(self.operation ^ mix(rest)) >> (64 - BITS)) as usize
    }
}

/// An instruction's words, and its size in bytes.
pub(crate) type Encoded = (Words, usize);

pub(crate) struct Recent([(Key, Encoded); 1 << BITS]);

impl Recent {
    pub fn new() -> Recent {
        Recent([Default::default(); _])
    }

    pub fn get(&self, key: Key) -> Option<Encoded> {
        let (kept, encoded): (Key, Encoded) = self.0[key.place()];
        (kept == key).then_some(encoded)
    }

    pub fn keep(&mut self, key: Key, encoded: Encoded) {
        self.0[key.place()] = (key, encoded);
    }
}
