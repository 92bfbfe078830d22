//! Shifted registers, and the width of vector ones.

use cranelift_codegen::ir::Type;
use eyot_machine::operand::{Operand, Register};

/// How an [`Operand::Shifted`] is shifted. From `UXTB` on they extend first, which only AArch64 can.
pub const LSL: u8 = 0;
pub const LSR: u8 = 1;
pub const ASR: u8 = 2;
pub const ROR: u8 = 3;
pub const UXTB: u8 = 8;
const SHIFT_NAMES: [&str; 16] = [
    "lsl", "lsr", "asr", "ror", "", "", "", "", "uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw",
    "sxtx",
];

/// The bytes of the D or Q register that holds `ty`.
pub fn full(ty: Type) -> u32 {
    ty.bytes().max(8)
}

pub fn shifted(register: Register, how: u8, amount: u32) -> Operand {
    Operand::Shifted(register, u16::from(how) << 8 | amount as u16)
}

/// How a register is shifted, and by how much.
pub fn shift_of(operand: Operand) -> (u32, u32) {
    match operand {
        Operand::Shifted(_, code) => (u32::from(code >> 8), u32::from(code & 0xff)),
        _ => (LSL.into(), 0),
    }
}

/// What follows the name of a register that may be shifted.
pub fn shift_text(operand: Operand) -> String {
    match shift_of(operand) {
        (0, 0) => String::new(),
        (how, 0) => format!(", {}", SHIFT_NAMES[how as usize]),
        (how, amount) => format!(", {} #{amount}", SHIFT_NAMES[how as usize]),
    }
}
