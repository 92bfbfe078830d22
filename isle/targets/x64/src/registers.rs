//! The registers, by their numbers in an encoding, and the condition codes.

use regalloc2::{PReg, PRegSet, RegClass};

pub const fn gpr(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

pub const fn xmm(number: usize) -> PReg {
    PReg::new(number, RegClass::Float)
}

pub const RAX: PReg = gpr(0);
pub const RCX: PReg = gpr(1);
pub const RDX: PReg = gpr(2);
pub const RBX: PReg = gpr(3);
pub const RSP: PReg = gpr(4);
pub const RBP: PReg = gpr(5);
pub const RSI: PReg = gpr(6);
pub const RDI: PReg = gpr(7);
pub const R8: PReg = gpr(8);
pub const R9: PReg = gpr(9);
pub const R10: PReg = gpr(10);
pub const R11: PReg = gpr(11);
pub const PINNED: PReg = gpr(15);

pub fn xmm_range(numbers: std::ops::Range<usize>) -> PRegSet {
    numbers.map(xmm).collect()
}

pub fn dwarf_number(register: PReg) -> u16 {
    match (register.class(), register.hw_enc()) {
        (RegClass::Int, number @ 0..8) => [0, 2, 1, 3, 7, 6, 4, 5][number],
        (RegClass::Int, number) => number as u16,
        (_, number) => 17 + number as u16,
    }
}

pub const OVERFLOW: u8 = 0;
pub const BELOW: u8 = 2;
pub const ABOVE_OR_EQUAL: u8 = 3;
pub const EQUAL: u8 = 4;
pub const NOT_EQUAL: u8 = 5;
pub const BELOW_OR_EQUAL: u8 = 6;
pub const ABOVE: u8 = 7;
pub const SIGN: u8 = 8;
pub const PARITY: u8 = 10;
pub const LESS: u8 = 12;
pub const GREATER_OR_EQUAL: u8 = 13;
pub const LESS_OR_EQUAL: u8 = 14;
pub const GREATER: u8 = 15;
