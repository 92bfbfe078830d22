//! Reading the operands of an instruction that is being emitted.

use cranelift_codegen::ir::Type;
use eyot_machine::buffer::Reference;
use eyot_machine::kinds::immediate;
use eyot_machine::operand::{Operand, Register};
use eyot_machine::table::Kind;
use regalloc2::{PReg, RegClass};

/// How an [`Operand::Shifted`] is shifted. From `UXTB` on they extend first, which only AArch64 can.
pub const LSL: u8 = 0;
pub const LSR: u8 = 1;
pub const ASR: u8 = 2;
pub const UXTB: u8 = 8;
const SHIFT_NAMES: [&str; 16] = [
    "lsl", "lsr", "asr", "ror", "", "", "", "", "uxtb", "uxth", "uxtw", "uxtx", "sxtb", "sxth", "sxtw",
    "sxtx",
];

/// Whether the lanes are signed, as a flag that the mnemonic shows.
pub const SIGNEDNESS: Kind =
    number(|flag| matches!(flag, 0 | 1)).shown(|_, flag| ["u", "s"][value(flag) as usize].to_owned());

/// Four bytes that hold a distance.
pub static DISTANCE: Reference = Reference {
    reach: -0x7fff_0000..=0x7fff_0000,
    patch: |bytes, distance| set_bits(bytes, distance as u32),
};

pub const fn x(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

pub const fn v(number: usize) -> PReg {
    PReg::new(number, RegClass::Float)
}

pub const fn physical(register: PReg) -> Operand {
    Operand::Register(Register::Physical(register))
}

pub const fn number(fits: fn(i64) -> bool) -> Kind {
    immediate(fits, |_| 0)
}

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

/// An immediate, a condition's code or a register's number.
pub fn value(operand: Operand) -> i64 {
    match operand {
        Operand::Immediate(number) => number,
        Operand::Condition(condition) => condition.code.into(),
        _ => operand.register().expect("the table gives this place a register").number().into(),
    }
}

/// Sets bits in the instruction that starts `bytes`.
pub fn set_bits(bytes: &mut [u8], bits: u32) {
    bytes.iter_mut().zip(bits.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits);
}

/// Fills `bytes` with one instruction, over and over.
pub fn fill(bytes: &mut [u8], word: u32) {
    bytes.iter_mut().zip(word.to_le_bytes().into_iter().cycle()).for_each(|(byte, own)| *byte = own);
}
