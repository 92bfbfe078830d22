//! The constructors with which instruction tables declare kinds of operand.

use cranelift_codegen::ir::Type;
use regalloc2::{PReg, RegClass};

use crate::table::{Accepts, Kind};

type Bytes = fn(Type) -> u32;

pub fn lane(ty: Type) -> u32 {
    ty.lane_type().bytes()
}

/// The bytes of a general register that holds `ty`, on a machine with 32- and 64-bit operations.
pub fn word(ty: Type) -> u32 {
    ty.bytes().max(4)
}

pub const fn gpr(bytes: Bytes) -> Kind {
    Kind::new(Accepts::Register(RegClass::Int), bytes)
}

pub const fn gpr_or_memory(bytes: Bytes) -> Kind {
    Kind::new(Accepts::RegisterOrMemory(RegClass::Int), bytes)
}

pub const fn fixed(register: PReg, bytes: Bytes) -> Kind {
    Kind::new(Accepts::Fixed(register), bytes)
}

pub const fn vector(bytes: Bytes) -> Kind {
    Kind::new(Accepts::Register(RegClass::Float), bytes)
}

pub const fn vector_or_memory(bytes: Bytes) -> Kind {
    Kind::new(Accepts::RegisterOrMemory(RegClass::Float), bytes)
}

pub const fn memory(bytes: Bytes) -> Kind {
    Kind::new(Accepts::Memory, bytes)
}

pub const fn displaced(step: i32) -> Kind {
    Kind::new(Accepts::Displaced(step), Type::bytes)
}

pub const fn immediate(fits: fn(i64) -> bool, bytes: Bytes) -> Kind {
    Kind::new(Accepts::Immediate(fits), bytes)
}

pub const fn other(accepts: Accepts) -> Kind {
    Kind::new(accepts, |_| 0)
}

pub const fn flexible(fits: fn(i64) -> bool, bytes: Bytes) -> Kind {
    Kind::new(Accepts::Flexible(RegClass::Int, fits), bytes)
}
