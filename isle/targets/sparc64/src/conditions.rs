//! The condition codes. Bits 4 and 5 of a code select the flags register. Bits 1 to 3 are the low bits of the machine's
//! `cond` field, and bit 0 is its top bit, which negates the condition.

use cranelift_codegen::ir::condcodes::FloatCC;

/// These select `%icc` and `%fcc0`. With neither, a code tests `%xcc`.
pub const OF_WORD: u8 = 1 << 4;
pub const OF_FLOATS: u8 = 2 << 4;

const fn code(number: u8) -> u8 {
    (number & 7) << 1 | number >> 3
}

pub fn number(code: u8) -> u32 {
    u32::from(code >> 1 & 7 | (code & 1) << 3)
}

pub const EQUAL: u8 = code(1);
pub const LESS_OR_EQUAL: u8 = code(2);
pub const LESS: u8 = code(3);
pub const BELOW_OR_EQUAL: u8 = code(4);
pub const BELOW: u8 = code(5);
pub const SIGN: u8 = code(6);
pub const NOT_EQUAL: u8 = EQUAL ^ 1;
pub const GREATER: u8 = LESS_OR_EQUAL ^ 1;
pub const GREATER_OR_EQUAL: u8 = LESS ^ 1;
pub const ABOVE: u8 = BELOW_OR_EQUAL ^ 1;
pub const ABOVE_OR_EQUAL: u8 = BELOW ^ 1;

pub fn of_floats(condition: FloatCC) -> u8 {
    use FloatCC::*;
    OF_FLOATS
        | code(match condition {
            NotEqual => 1,
            OrderedNotEqual => 2,
            UnorderedOrLessThan => 3,
            LessThan => 4,
            UnorderedOrGreaterThan => 5,
            GreaterThan => 6,
            Unordered => 7,
            Equal => 9,
            UnorderedOrEqual => 10,
            GreaterThanOrEqual => 11,
            UnorderedOrGreaterThanOrEqual => 12,
            LessThanOrEqual => 13,
            UnorderedOrLessThanOrEqual => 14,
            Ordered => 15,
        })
}

/// The end of a mnemonic, and the flags as its first operand.
pub fn text(code: u8) -> String {
    const INTEGERS: [&str; 16] =
        ["n", "e", "le", "l", "leu", "cs", "neg", "vs", "a", "ne", "g", "ge", "gu", "cc", "pos", "vc"];
    const FLOATS: [&str; 16] =
        ["n", "ne", "lg", "ul", "l", "ug", "g", "u", "a", "e", "ue", "ge", "uge", "le", "ule", "o"];
    let names = if code & OF_FLOATS == 0 { INTEGERS } else { FLOATS };
    format!("{} %{}", names[number(code) as usize], ["xcc", "icc", "fcc0"][usize::from(code >> 4)])
}
