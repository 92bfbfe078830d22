//! The notation of the tables' encoding column. Each field is XORed into the word.
//!
//! The letters before a space say where each operand goes, in the order of the syntax:
//!
//! | | |
//! | --- | --- |
//! | `d`, `s`, `c`, `t` | a register at bit 25, 14, 9 or 0 |
//! | `o`, `e`, `<` | a register, or an immediate of 13, 11 or 6 bits |
//! | `i`, `u` | 22 bits, or a symbol; signedness |
//! | `M`, `X`, `B` | any address; one with no offset; a register alone |
//! | `J`, `L` | a label to branch to; its distance from the instruction before |
//! | `b`, `m`, `f`, `z` | the condition of a branch, a move or a float move; whether to branch on zero |
//!
//! After it, `F` and `G` are the type's precision, as that of a source or of a result.

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Jump,
    Branch,
    Constant,
    Move,
    AddressOf,
    SymbolAddress,
    TlsAddress,
    CopyLoop,
    QuadMove,
    QuadChoice,
    QuadLoad,
    QuadStore,
    QuadNegate,
    QuadMagnitude,
}

eyot_risc::encoding_words!();

pub const NOP: u32 = 4 << 22;

// The instruction formats, by their `op3` or `opf`.

pub const fn alu(op3: u32) -> u32 {
    2 << 30 | op3 << 19
}

pub const fn memory_op(op3: u32) -> u32 {
    3 << 30 | op3 << 19
}

pub const fn little(op3: u32) -> u32 {
    memory_op(op3) | 0x88 << 5
}

pub const fn fp(opf: u32) -> u32 {
    alu(0x34) | opf << 5
}

pub const fn vis(opf: u32) -> u32 {
    alu(0x36) | opf << 5
}
