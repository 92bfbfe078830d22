//! The encoding column of the tables: a word, and letters for the fields that fill it.

use eyot_machine::buffer::{Form, Reference};

#[derive(Clone, Copy)]
pub struct Word {
    /// A letter for each encoded operand. After a space, a letter for each field that depends on the type.
    letters: &'static str,
    pub bits: u32,
    /// The bit that the unsigned form flips, if it is not the target's default.
    pub sign_bit: Option<u8>,
}

impl Word {
    pub const fn new(letters: &'static str, bits: u32) -> Self {
        Self { letters, bits, sign_bit: None }
    }

    pub fn places(&self) -> impl Iterator<Item = u8> + use<> {
        self.letters.bytes().take_while(|&letter| letter != b' ')
    }

    pub fn type_fields(&self) -> impl Iterator<Item = u8> + use<> {
        self.letters.bytes().skip_while(|&letter| letter != b' ').skip(1)
    }
}

/// A branch form that consists of these instructions. `order` gives their byte order.
pub fn form(words: &[u32], order: fn(u32) -> [u8; 4], reference: &'static Reference) -> Form {
    let mut bytes = [0; 16];
    bytes.chunks_mut(4).zip(words).for_each(|(bytes, &word)| bytes.copy_from_slice(&order(word)));
    Form::new(&bytes[..4 * words.len()], reference)
}

/// Declares a target's `Encoding`, and the constructors that its tables use for one.
#[macro_export]
macro_rules! encoding_words {
    () => {
        #[derive(Clone, Copy)]
        pub enum Encoding {
            Word($crate::encoding::Word),
            Sequence(Sequence),
        }

        pub const fn op(letters: &'static str, bits: u32) -> Encoding {
            Encoding::Word($crate::encoding::Word::new(letters, bits))
        }

        pub const fn sequence(sequence: Sequence) -> Encoding {
            Encoding::Sequence(sequence)
        }

        impl Encoding {
            pub const fn sign(self, bit: u8) -> Self {
                let Self::Word(mut word) = self else { panic!("a sequence has no bits") };
                word.sign_bit = Some(bit);
                Self::Word(word)
            }
        }
    };
}
