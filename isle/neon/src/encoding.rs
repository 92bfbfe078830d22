//! The encoding column of both tables: a word, and letters for the fields that fill it.

#[derive(Clone, Copy)]
pub struct Word {
    /// A letter for each operand that is encoded, and after a space one for each field that the type fills.
    letters: &'static str,
    pub bits: u32,
    /// The bit that the unsigned form flips, unless it is the usual one.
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

/// Declares a target's `Encoding`, and the words in which its tables give one.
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
