//! The condition codes. `ABOVE_OR_EQUAL` is the carry flag.

pub const EQUAL: u8 = 0;
pub const NOT_EQUAL: u8 = 1;
pub const ABOVE_OR_EQUAL: u8 = 2;
pub const BELOW: u8 = 3;
pub const SIGN: u8 = 4;
pub const NO_SIGN: u8 = 5;
pub const OVERFLOW: u8 = 6;
pub const NO_OVERFLOW: u8 = 7;
pub const ABOVE: u8 = 8;
pub const BELOW_OR_EQUAL: u8 = 9;
pub const GREATER_OR_EQUAL: u8 = 10;
pub const LESS: u8 = 11;
pub const GREATER: u8 = 12;
pub const LESS_OR_EQUAL: u8 = 13;

pub const NAMES: [&str; 14] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];
