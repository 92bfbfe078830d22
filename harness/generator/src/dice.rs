//! The source of the generator's random choices.

use arbitrary::Unstructured;
use fastrand::Rng;

/// Choices drawn from a seed, or from a fuzzer's input.
pub enum Dice<'a> {
    /// An endless pseudo-random sequence.
    Seeded(Rng),
    /// A fuzzer's input. Once the bytes run out, every choice takes its first option.
    Fuzzed(Unstructured<'a>),
}

impl<'a> Dice<'a> {
    /// The same choices for the same seed, on every host.
    pub fn seeded(seed: u64) -> Self {
        Self::Seeded(Rng::with_seed(seed))
    }

    /// The same choices for the same name.
    pub fn named(name: &str) -> Self {
        Self::seeded(name.bytes().fold(0, |seed: u64, byte| seed.wrapping_mul(257).wrapping_add(byte.into())))
    }

    /// Choices that follow a fuzzer's input.
    pub fn fuzzed(bytes: &'a [u8]) -> Self {
        Self::Fuzzed(Unstructured::new(bytes))
    }

    /// A number less than `limit`.
    pub fn below(&mut self, limit: u32) -> u32 {
        match self {
            Self::Seeded(rng) => rng.u32(..limit),
            Self::Fuzzed(bytes) => bytes.int_in_range(0..=limit - 1).unwrap_or(0),
        }
    }

    /// True with a probability of one in `times`.
    pub fn one_in(&mut self, times: u32) -> bool {
        self.below(times) == times - 1
    }

    /// One of `items`.
    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *self.pick_ref(items)
    }

    pub(crate) fn pick_ref<'i, T>(&mut self, items: &'i [T]) -> &'i T {
        &items[self.below(items.len() as u32) as usize]
    }

    /// Random bits. A fuzzer supplies only a two-byte seed, since it gains nothing from controlling each bit.
    pub fn bits(&mut self) -> u128 {
        match self {
            Self::Seeded(rng) => rng.u128(..),
            Self::Fuzzed(_) => Rng::with_seed(self.below(1 << 16).into()).u128(..),
        }
    }
}
