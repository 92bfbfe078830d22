//! The reserved registers, and the register windows.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::I64;
use eyot_risc::operands::x;
use eyot_risc::{Common, Risc};
use regalloc2::{PReg, RegClass};

use crate::conditions;
use crate::encoding::Encoding;
use crate::table::*;

pub const G0: PReg = x(0);
pub const PINNED: PReg = x(6);
/// Where a call leaves its own address, as the caller and as the callee sees it.
pub const O7: PReg = x(15);
pub const I7: PReg = x(31);

/// The first of `%o0` to `%o5`, of `%l0` to `%l7`, and of `%i0` to `%i5`.
pub const OUTS: usize = 8;
pub const LOCALS: usize = 16;
pub const INS: usize = 24;

/// The offsets from SP of the register arguments' home slots, which follow the window's save area, and of the stack
/// arguments.
pub const HOME: i32 = Encoding::STACK_BIAS + 128;
pub const ARGUMENTS: i32 = HOME + 48;

impl Risc for Encoding {
    const WORD: Type = I64;
    const SP: PReg = x(14);
    const FP: PReg = x(30);
    const STACK_BIAS: i32 = 2047;
    const SCRATCH: PReg = x(1);
    const SPARE: PReg = x(5);
    const NOT_EQUAL: u8 = conditions::NOT_EQUAL;
    const BELOW: u8 = conditions::BELOW;
    const COMMON: Common<Self> = eyot_risc::common!();

    eyot_risc::branches_on_flags!();
}

pub fn is_among(first: usize, register: PReg) -> bool {
    register.class() == RegClass::Int && register.hw_enc() & !7 == first
}

/// The name of a caller's register inside the callee's window: the outs become the ins.
pub fn inside(register: PReg) -> PReg {
    if is_among(OUTS, register) { x(register.hw_enc() + INS - OUTS) } else { register }
}

pub fn outside(register: PReg) -> PReg {
    if is_among(INS, register) { x(register.hw_enc() + OUTS - INS) } else { register }
}
