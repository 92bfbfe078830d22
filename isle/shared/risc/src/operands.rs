//! Reading the operands of an instruction that is being emitted.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I8, I16, I32, I64, I128};
use eyot_ir::working::low_bits;
use eyot_machine::kinds::immediate;
use eyot_machine::operand::Operand;
use eyot_machine::table::Kind;
use regalloc2::{PReg, RegClass};

/// Whether the operands are signed, as a flag that the mnemonic shows.
pub const SIGNEDNESS: Kind =
    number(|flag| matches!(flag, 0 | 1)).shown(|_, flag| ["u", "s"][value(flag) as usize].to_owned());

pub const fn x(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

pub const fn v(number: usize) -> PReg {
    PReg::new(number, RegClass::Float)
}

/// A register of class `Vector`, on a machine that allocates its vectors or quad floats apart from its other floats.
pub const fn q(number: usize) -> PReg {
    PReg::new(number, RegClass::Vector)
}

pub const fn number(fits: fn(i64) -> bool) -> Kind {
    immediate(fits, |_| 0)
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

/// The narrowest lane type whose splat has the same bits as this lane of `ty`.
pub fn period(ty: Type, bits: u128) -> Type {
    let repeats = |lane: &Type| repeated(*lane, bits & low_bits(lane.bits()), ty.lane_bits()) == bits;
    [I8, I16, I32, I64].into_iter().find(repeats).unwrap_or(I128)
}

/// A lane of `ty`, repeated to fill `width` bits.
pub fn repeated(ty: Type, bits: u128, width: u32) -> u128 {
    (0..width).step_by(ty.lane_bits() as usize).fold(0, |all, shift| all | bits << shift)
}
