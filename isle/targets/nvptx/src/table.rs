//! The instruction tables, and what their rows are made of.

use cranelift_codegen::ir::types::*;
use eyot_machine::table::{Role, Slot};

use crate::class::Class;

pub type Instruction<E = Encoding> = eyot_machine::table::Instruction<E, Kind>;
pub type Row<E = Encoding> = eyot_machine::table::Row<E, Kind>;

/// What an operand may be. The functions give its class from the row's type.
pub enum Kind {
    Register(fn(Type) -> Class),
    /// A register or an integer literal.
    Integer(fn(Type) -> Class),
    /// A register, or for f32 and f64 a literal.
    Float,
    /// A vector operand: this many registers or integer literals, in braces.
    List(usize, fn(Type) -> Class),
    /// `Address` is printed in brackets. `Variable` is the bare name of a variable or a function.
    Address,
    Variable,
    Label,
    Axis,
    Number,
    Test,
    /// The letter of a signed or an unsigned type.
    Sign,
    /// A guard that skips the instruction where a predicate is true, or nothing.
    Unless,
    Text,
}

impl Kind {
    /// The class and count of the operand's registers, if it has any.
    pub fn registers(&self, ty: Type) -> Option<(Class, usize)> {
        match *self {
            Self::Register(class) | Self::Integer(class) => Some((class(ty), 1)),
            Self::Float => Some((Class::of(ty), 1)),
            Self::List(count, class) => Some((class(ty), count)),
            _ => None,
        }
    }

    pub fn takes_literal(&self, ty: Type) -> bool {
        match self {
            Self::Register(_) => false,
            Self::Float => ty.lane_type() != F16,
            _ => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It is pure, so identical operations can be merged.
    None,
    /// It is dropped if nothing needs its result.
    Reads,
    Any,
    /// A directive, not an instruction.
    Directive,
}

#[derive(Clone, Copy)]
pub struct Encoding {
    pub effect: Effect,
    /// The earliest `sm_` version that has it.
    pub since: u32,
}

const PURE: Encoding = Encoding { effect: Effect::None, since: 70 };
const READS: Encoding = Encoding { effect: Effect::Reads, ..PURE };
const EFFECT: Encoding = Encoding { effect: Effect::Any, ..PURE };
const DIRECTIVE: Encoding = Encoding { effect: Effect::Directive, ..PURE };

impl Encoding {
    const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
