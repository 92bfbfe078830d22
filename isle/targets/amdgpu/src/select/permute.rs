//! The selectors of a byte permute. Each of their bytes picks one of the eight bytes of two words, or a fixed one.

use smallvec::SmallVec;

use super::bytes::Origin;

const ZEROS: u32 = 12;
const ONES: u32 = 13;

/// The origins of the four bytes of a word.
#[derive(Clone, Copy)]
pub struct Picks(pub [Origin; 4]);

impl Picks {
    /// The word that a byte is read from, if it needs one, and its selector. The known bytes form one constant word.
    fn pick(self, position: usize) -> (Option<Origin>, u32) {
        let known = self.0.map(|byte| if let Origin::Known { bits } = byte { bits as u8 } else { 0 });
        match self.0[position] {
            Origin::Undefined | Origin::Known { bits: 0 } => (None, ZEROS),
            Origin::Known { bits: 0xff } => (None, ONES),
            Origin::Known { .. } => {
                (Some(Origin::Known { bits: u32::from_le_bytes(known) }), position as u32)
            }
            Origin::Of { value, index } => (Some(Origin::Of { value, index: index & !3 }), index & 3),
        }
    }

    fn words(self) -> SmallVec<[Origin; 4]> {
        let mut words = SmallVec::new();
        for word in (0..4).filter_map(|position| self.pick(position).0) {
            if !words.contains(&word) {
                words.push(word);
            }
        }
        words
    }

    /// Selectors 4 to 7 pick from `high`. `other` gives the rest, from a position and its own selector.
    fn selector(self, high: Origin, other: fn(usize, u32) -> u32) -> u32 {
        u32::from_le_bytes(std::array::from_fn(|position| match self.pick(position) {
            (word, at) if word == Some(high) => 4 + at as u8,
            (_, at) => other(position, at) as u8,
        }))
    }

    /// The low and high words and their selector, if the bytes come from only one or two.
    pub fn in_two_words(self) -> Option<(Origin, Origin, u32)> {
        let ([low @ high] | [low, high]) = self.words()[..] else { return None };
        Some((low, high, self.selector(high, |_, at| at)))
    }

    /// Splits off the bytes of the last word. The selector adds them to a low word that has the others in place.
    pub fn split_last(self) -> (Self, Origin, u32) {
        let last = *self.words().last().expect("a constant word is not permuted");
        let others = std::array::from_fn(|position| {
            if self.pick(position).0 == Some(last) { Origin::Undefined } else { self.0[position] }
        });
        (Self(others), last, self.selector(last, |position, _| position as u32))
    }
}
