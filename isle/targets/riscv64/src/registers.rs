//! The reserved registers.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I64, INVALID};
use eyot_machine::operand::{Condition, Label, Operand};
use eyot_risc::operands::{q, x};
use eyot_risc::{Common, Risc};
use regalloc2::{PReg, RegClass};

use crate::branches;
use crate::encoding::{Assembler, Encoding};
use crate::table::*;

pub const RA: PReg = x(1);
/// `s11`.
pub const PINNED: PReg = x(27);

pub const ZERO: Operand = Operand::physical(x(0));
pub const SCRATCH: Operand = Operand::physical(Encoding::SCRATCH);
pub const SPARE: Operand = Operand::physical(Encoding::SPARE);
pub const V0: Operand = Operand::physical(q(0));

impl Risc for Encoding {
    const WORD: Type = I64;
    const SP: PReg = x(2);
    const FP: PReg = x(8);
    // Cranelift reserves the same two, so neither engine's `preserve_all` has to save them for the other.
    const SCRATCH: PReg = x(31);
    const SPARE: PReg = x(30);
    const NOT_EQUAL: u8 = branches::NOT_EQUAL;
    const BELOW: u8 = branches::BELOW;
    const COMMON: Common<Self> = eyot_risc::common!();

    fn branch_if(assembler: &mut Assembler, code: u8, _: Type, compared: [Operand; 2], target: Label) {
        let [x, y] = compared.map(|operand| if operand == 0.into() { ZERO } else { operand });
        assembler.emit(&B_IF, INVALID, &[Condition::new(code).into(), x, y, target.into()]);
    }
}

pub fn dwarf_number(register: PReg) -> u16 {
    let first = match register.class() {
        RegClass::Int => 0,
        RegClass::Float => 32,
        RegClass::Vector => 96,
    };
    first + register.hw_enc() as u16
}
