//! The notation of the tables' encoding column. Each field is XORed into the word, whose bits count from the lowest.
//!
//! The letters before a space say where each operand goes, in order:
//!
//! | | |
//! | --- | --- |
//! | `t`, `a`, `b`, `c`, `p` | a number at bit 21, 16, 11, 6 or 8 |
//! | `T`, `A`, `B`, `C`, `U` | a VSX register there, with its sixth bit; that of a `DQ` access |
//! | `2`, `3`, `4` | a register as both `t` and `b`, `A` and `B`, or `a` and `b` |
//! | `i`, `n`, `5`, `6` | 16 bits, or a symbol; their negation; 5 bits at `a`; a 6-bit shift |
//! | `[`, `]`, `(`, `)` | a shift left or right, of a word or a doubleword, as a rotation and a mask |
//! | `r`, `<`, `>` | a mask: a run in a word; the low or the high bits of a doubleword |
//! | `D`, `S`, `Q`, `X` | an address with any offset, a multiple of 4 or of 16, or an index |
//! | `J`, `H`, `L` | a label to branch to; the halves of its distance from the TOC |
//! | `j`, `k`, `s` | a condition to branch on; its bit; signedness |
//!
//! Those after it are filled from the type, as are the letters in braces in a mnemonic:
//!
//! | | | |
//! | --- | --- | --- |
//! | `W` | `{w}` | a word or a doubleword |
//! | `L`, `K` | `{l}` | the size of a lane; that of a lane to pack |
//! | `S`, `P` | `{s}`, `{p}` | the precision of a scalar float; of a vector's lanes |

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Constant,
    Move,
    Choice,
    SignedByte,
    Jump,
    AddressOf,
    SymbolAddress,
    TlsAddress,
    CopyLoop,
    LoadPair,
    ReservePair,
    Update,
    Swap,
    SwapPair,
}

eyot_risc::encoding_words!();

pub const NOP: u32 = d(24);

// The ISA's instruction formats, by their opcodes.

pub const fn d(primary: u32) -> u32 {
    primary << 26
}

pub const fn xo(extended: u32) -> u32 {
    d(31) | extended << 1
}

pub const fn xl(extended: u32) -> u32 {
    d(19) | extended << 1
}

pub const fn fp(extended: u32) -> u32 {
    d(63) | extended << 1
}

pub const fn vx(extended: u32) -> u32 {
    d(4) | extended
}

pub const fn xx2(extended: u32) -> u32 {
    d(60) | extended << 2
}

pub const fn xx3(extended: u32) -> u32 {
    d(60) | extended << 3
}

/// The field for one end of a doubleword's mask, which has its top bit last.
pub const fn six_at_5(number: u32) -> u32 {
    (number & 31) << 6 | number & 32
}

/// The first and last bit, from the left, of a word whose ones are one run.
pub fn word_run(number: i64) -> Option<(u32, u32)> {
    let bits = number as u32;
    (bits.leading_zeros() + bits.count_ones() + bits.trailing_zeros() == 32)
        .then(|| (bits.leading_zeros(), 31 - bits.trailing_zeros()))
}
