//! The notation of the tables' encoding column. Each field is XORed into the word.
//!
//! The letters before a space say where each operand goes, in order:
//!
//! | | |
//! | --- | --- |
//! | `m`, `i`, `z`, `d`, `n`, `_` | a number at bit 0, 7, 8, 12 or 16, or nowhere |
//! | `o`, `w`, `f` | a flexible operand; 16 bits; the width of a field |
//! | `c`, `s` | a condition; signedness |
//! | `W`, `H`, `V`, `B` | an address: of a word or byte, of a halfword, for VFP, or a register alone |
//! | `J`, `L`, `U`, `r` | a label to branch to; the lower or upper half of the distance to one; a symbol |
//! | `D`, `N`, `M`, `2` | a vector register in the field of that name; as both `N` and `M` |
//! | `e`, `h`, `j` | an element: duplicated, moved to or from a general register, or accessed |
//! | `v`, `g` | a constant for each lane; a scalar float |
//! | `[`, `]`, `)` | a shift of lanes: left, right, or right as they narrow |
//!
//! Those after it are filled from the type:
//!
//! | | |
//! | --- | --- |
//! | `Q`, `X` | 128 bits; the size of an exclusive access |
//! | `S`, `H`, `T`, `G`, `L` | the size of a lane: at bit 20, halved there, at bit 18, halved there, halved as a shift |
//! | `A`, `R` | the lane and the width that are filled from memory, or from a general register |
//! | `F`, `Z` | the format of a float, for VFP or for NEON |

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Constant,
    Move,
    AddressOf,
    SymbolAddress,
    TlsAddress,
    CopyLoop,
    Update,
    Swap,
    SwapPair,
    Interleave,
    Reload,
    Spill,
}

eyot_risc::encoding_words!();
