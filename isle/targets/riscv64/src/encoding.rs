//! The notation of the tables' encoding column. Each field is XORed into the word.
//!
//! The letters before a space say where each operand goes, in the order of the syntax:
//!
//! | | |
//! | --- | --- |
//! | `d`, `s`, `t`, `r` | a register or a 5-bit number, as `rd`, `rs1`, `rs2` or `rs3` |
//! | `S`, `T` | as `s` and `t`, for a vector that may not share its register with the result or with a wider source |
//! | `D`, `j` | as both `s` and `t`; as `s`, for an address to jump to |
//! | `i`, `n`, `U` | a 12-bit immediate; the same, negated; a 20-bit one |
//! | `L`, `W`, `A` | the address of a load; that of a store; a register alone |
//! | `f`, `x`, `u`, `m` | the `funct3` field; its upper two bits; signedness; whether to take the maximum |
//! | `B`, `J` | a label to branch or jump to |
//! | `H`, `l`, `C` | a label or symbol for `auipc`; the label of that `auipc`; a symbol for it and a `jalr` |
//! | `-` | nowhere |
//!
//! After it come the fields that depend on the type, and what a vector instruction needs of `vl` and `vtype`:
//!
//! | | |
//! | --- | --- |
//! | `w`, `a`, `F` | the 32-bit form for an `i32`; the width of an atomic access; the float format |
//! | `E`, `X` | the type's element width, and at least its number of lanes; the same, with exactly that number |
//! | `Z`, `N` | only the element width; only the number of lanes |
//! | `B`, `Y` | at least its number of bits; any valid configuration |
//! | `I` | as `B` for an immediate whose bits are all equal, and otherwise as `E` |
//! | `R` | also fixed-point rounding to nearest, with ties up |

pub type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

/// `sequences.rs` explains each.
#[derive(Clone, Copy)]
pub enum Sequence {
    Constant,
    FloatConstant,
    VectorConstant,
    Move,
    AddressOf,
    SymbolAddress,
    TlsAddress,
    CopyLoop,
    KeepIf,
    CompareAndSwap,
    Saturate,
    Extreme,
    Round,
    VectorLoad,
    VectorStore,
    MaskLanes,
    ConvertRounding,
}

eyot_risc::encoding_words!();

pub const LOAD: u32 = 0x03;
pub const LOAD_FP: u32 = 0x07;
pub const STORE: u32 = 0x23;
pub const STORE_FP: u32 = 0x27;
pub const OP_IMM: u32 = 0x13;
pub const OP_IMM_32: u32 = 0x1b;
pub const OP: u32 = 0x33;
pub const OP_32: u32 = 0x3b;
pub const AUIPC: u32 = 0x17;
pub const LUI: u32 = 0x37;
pub const BRANCH: u32 = 0x63;
pub const JALR: u32 = 0x67;
pub const JAL: u32 = 0x6f;
pub const SYSTEM: u32 = 0x73;
pub const EBREAK: u32 = SYSTEM | 1 << 20;
/// A write to the read-only `cycle` register.
pub const UNIMP: u32 = base(SYSTEM, 1, 0) | 0xc00 << 20;

/// The `funct3` that takes the rounding mode from `frm`.
pub const DYNAMIC: u32 = 7;
/// Clears `vm`, so that a vector instruction reads the mask.
pub const MASKED: u32 = 1 << 25;

pub const fn base(opcode: u32, funct3: u32, funct7: u32) -> u32 {
    funct7 << 25 | funct3 << 12 | opcode
}

/// An instruction whose `rs2` field is part of its opcode.
pub const fn unary(bits: u32, rs2: u32) -> u32 {
    bits | rs2 << 20
}

/// With both `aq` and `rl`.
pub const fn atomic(funct5: u32) -> u32 {
    base(0x2f, 2, funct5 << 2 | 3)
}

pub const fn fp(funct5: u32, funct3: u32) -> u32 {
    base(0x53, funct3, funct5 << 2)
}

const fn vector_op(funct3: u32, funct6: u32) -> u32 {
    base(0x57, funct3, funct6 << 1 | 1)
}

/// The formats of vector arithmetic, by their `funct6`.
macro_rules! vector_formats {
    ($($name:ident = $funct3:literal)*) => {$(
        pub const fn $name(funct6: u32) -> u32 {
            vector_op($funct3, funct6)
        }
    )*};
}

vector_formats!(ivv = 0 fvv = 1 mvv = 2 ivi = 3 ivx = 4 fvf = 5 mvx = 6);

/// A vector instruction whose `vs1` field is part of its opcode.
pub const fn vector_unary(bits: u32, vs1: u32) -> u32 {
    bits | vs1 << 15
}

/// A conversion, of which the signed form is given.
pub const fn convert(letters: &'static str, vs1: u32) -> Encoding {
    op(letters, vector_unary(fvv(0x12), vs1)).sign(15)
}

/// A vector instruction whose unsigned form has the `funct6` before this one.
pub const fn signed(letters: &'static str, bits: u32) -> Encoding {
    op(letters, bits).sign(26)
}
