//! The reserved registers, and the condition codes.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I64, INVALID};
use eyot_machine::assembler::Assembler;
use eyot_machine::operand::{Condition, Label, Operand};
use eyot_machine::table::Instruction;
use eyot_risc::exclusive::Exclusive;
use eyot_risc::operands::x;
use eyot_risc::{Common, Risc};
use regalloc2::{PReg, RegClass};

use crate::encoding::Encoding;
use crate::table::*;

/// As the base of an address, and as the first choice of `isel`, it reads as zero.
pub const R0: PReg = x(0);
pub const TOC: PReg = x(2);
pub const PINNED: PReg = x(30);

/// A code is twice the number of its bit in the condition register, plus one if the bit must be clear.
pub mod conditions {
    pub const LESS: u8 = 0;
    pub const GREATER_OR_EQUAL: u8 = 1;
    pub const GREATER: u8 = 2;
    pub const LESS_OR_EQUAL: u8 = 3;
    pub const EQUAL: u8 = 4;
    pub const NOT_EQUAL: u8 = 5;
    /// After a float comparison, this means unordered.
    pub const OVERFLOW: u8 = 6;
    pub const BELOW: u8 = LESS;
    pub const ABOVE_OR_EQUAL: u8 = GREATER_OR_EQUAL;
    pub const ABOVE: u8 = GREATER;
    pub const BELOW_OR_EQUAL: u8 = LESS_OR_EQUAL;
}

impl Risc for Encoding {
    const WORD: Type = I64;
    const SP: PReg = x(1);
    const FP: PReg = x(31);
    const SCRATCH: PReg = x(11);
    const SPARE: PReg = x(12);
    const NOT_EQUAL: u8 = conditions::NOT_EQUAL;
    const BELOW: u8 = conditions::BELOW;
    const COMMON: Common<Self> = eyot_risc::common!();

    eyot_risc::branches_on_flags!();
}

impl Exclusive for Encoding {
    const LOAD: &'static Instruction<Self> = &LOAD_EXCLUSIVE;
    const LOAD_PAIR: &'static Instruction<Self> = &LOAD_EXCLUSIVE_PAIR;

    fn store_or_retry(assembler: &mut Assembler<Self>, ty: Type, operands: &[Operand], retry: Label) {
        match operands {
            [_low, high_and_address @ ..] if operands.len() == 3 => {
                assembler.emit(&STORE_QUAD_EXCLUSIVE, INVALID, high_and_address)
            }
            _ => assembler.emit(&STORE_EXCLUSIVE, ty, operands),
        }
        assembler.emit(&B_IF, INVALID, &[Condition::new(Self::NOT_EQUAL).into(), retry.into()]);
    }
}

pub fn dwarf_number(register: PReg) -> u16 {
    register.hw_enc() as u16
        + match register.class() {
            RegClass::Int => 0,
            RegClass::Float => 32,
            RegClass::Vector => 77,
        }
}
