//! The notation of the tables' encoding column. Each field is XORed into the word.
//!
//! The letters before a space say where each operand goes, in order:
//!
//! | | |
//! | --- | --- |
//! | `d`, `n`, `a`, `m`, `2` | a number at bit 0, 5, 10 or 16; a register as both `n` and `m` |
//! | `o`, `x` | a shifted register; an extended one |
//! | `i`, `l`, `w` | the immediate of arithmetic, of a logical instruction, or of a wide move |
//! | `<`, `b`, `f`, `t` | a left shift; that of a halfword; the width of a field that starts at `m`; the bit to test |
//! | `(`, `-` | where an inserted field starts; its width |
//! | `c`, `z`, `s`, `u` | a condition; whether to branch on zero; signedness; a shuffle's first or second result |
//! | `M`, `P`, `B`, `9`, `p` | any address; that of a pair; a register alone; what one access or a pair moves its base by |
//! | `J`, `A`, `L`, `r` | a label to branch to, to take the address of, or to load from; a symbol |
//! | `h`, `e`, `q`, `k`, `j` | an element: written, read, read beside `h`, a factor, or accessed |
//! | `v`, `g`, `y` | a constant for each lane; a scalar float; a count of bytes |
//! | `[`, `]`, `)` | a shift of lanes: left, right, or right as they narrow |
//!
//! Those after it are filled from the type:
//!
//! | | |
//! | --- | --- |
//! | `X`, `N`, `Q` | 64 bits, at bit 31 or 22; 128 bits |
//! | `T`, `W`, `E` | the size of an access; of a pair's registers; the top bit of a field |
//! | `S`, `H`, `U`, `I`, `V` | the size of a lane: at bit 22, halved there, at bit 10, in bytes, halved as a shift |
//! | `F`, `Y`, `Z` | the format of a scalar float, or of vectors with two sources or one |
//!
//! SVE has these places too:
//!
//! | | |
//! | --- | --- |
//! | `=`, `U` | a register as both `d` and `n`; a shuffle's first or second result |
//! | `1`, `H`, `W`, `R` | the address of bytes, halfwords or words; that of one lane to repeat |
//! | `8`, `D`, `F` | a constant for each lane: a signed byte, a logical immediate, a float |
//! | `E`, `Q`, `{`, `}` | the index of a lane, or of 128 bits; a shift of lanes, left or right |
//!
//! And these fields of the type, of which a predicate must come first:
//!
//! | | |
//! | --- | --- |
//! | `G`, `g`, `P` | the predicate of its bytes, or of half of them; the predicate to set, and its pattern |
//! | `L`, `C`, `K` | the size of a lane: in an access, in a conversion, or as it narrows |

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Constant,
    Move,
    AddressOf,
    SymbolAddress,
    TlsAddress,
    SectionOffset,
    Strip,
    CopyLoop,
    Update,
    Swap,
    SwapPair,
}

eyot_risc::encoding_words!();
