//! The instruction tables, and what their rows are made of.

use cranelift_codegen::ir::TrapCode;
use cranelift_codegen::ir::types::*;
use eyot_machine::table::{Role, Slot};
use wasm_encoder::ValType;

use self::Effect::{Barrier, Reads, Traps, Writes};
use crate::abi::held_as;

pub type Instruction<E = Encoding> = eyot_machine::table::Instruction<E, Kind>;
pub type Row<E = Encoding> = eyot_machine::table::Row<E, Kind>;

pub enum Kind {
    /// On the operand stack. A result has this type, given the row's.
    Stack(fn(Type) -> ValType),
    /// An integer or a float immediate of this many bits.
    Signed(u32),
    Float(u32),
    Vector,
    ByteIndices,
    Lane,
    Index,
    /// All the operands, as the labels of a `br_table`.
    Indices,
    Type,
    /// An access of this many bytes.
    Memory(u32),
    /// Not encoded: the number of the trap code that it stands for, or zero.
    Fault,
}

/// What limits how far an instruction can move. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Pure,
    Reads,
    Traps,
    Writes,
    /// Control may leave the block here, so nothing moves past it.
    Barrier,
}

#[derive(Clone, Copy)]
pub struct Encoding {
    pub prefix: Option<u8>,
    pub opcode: u32,
    /// Fixed bytes on each side of the immediates.
    pub before: &'static [u8],
    pub after: &'static [u8],
    pub effect: Effect,
    /// The traps that an engine reports distinctly by itself.
    pub traps: &'static [TrapCode],
    /// The change in the number of open scopes.
    pub nesting: i32,
}

const BY_ZERO: TrapCode = TrapCode::INTEGER_DIVISION_BY_ZERO;
const OVERFLOW: TrapCode = TrapCode::INTEGER_OVERFLOW;

const fn op(opcode: u32) -> Encoding {
    Encoding { prefix: None, opcode, before: &[], after: &[], effect: Effect::Pure, traps: &[], nesting: 0 }
}

const fn misc(opcode: u32) -> Encoding {
    Encoding { prefix: Some(0xfc), ..op(opcode) }
}

const fn simd(opcode: u32) -> Encoding {
    Encoding { prefix: Some(0xfd), ..op(opcode) }
}

const fn atomic(opcode: u32) -> Encoding {
    Encoding { prefix: Some(0xfe), ..op(opcode).with(Writes) }
}

impl Encoding {
    const fn with(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    const fn traps(self, traps: &'static [TrapCode]) -> Self {
        Self { traps, ..self.with(Traps) }
    }

    const fn around(self, before: &'static [u8], after: &'static [u8]) -> Self {
        Self { before, after, ..self }
    }

    const fn opens(self) -> Self {
        Self { nesting: 1, ..self.with(Traps) }
    }

    const fn closes(self) -> Self {
        Self { nesting: -1, ..self.with(Traps) }
    }
}

fn condition_of(ty: Type) -> ValType {
    if ty.is_vector() { ValType::V128 } else { ValType::I32 }
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
