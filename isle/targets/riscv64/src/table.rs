//! The instructions that `instructions/*.table` declare.

use cranelift_codegen::ir::types::*;
use eyot_machine::kinds::*;
use eyot_machine::table::{Accepts, Instruction, Kind, Role, Row, Slot};
use eyot_risc::operands::{number, value, x};
use regalloc2::RegClass;

use crate::encode::is_immediate;
use crate::encoding::Sequence::*;
use crate::encoding::*;
use crate::{configuration, constants, print};

const fn vector_register(bytes: fn(Type) -> u32) -> Kind {
    Kind::new(Accepts::Register(RegClass::Vector), bytes)
}

const FLAG: Kind = number(|flag| matches!(flag, 0 | 1));

include!(concat!(env!("OUT_DIR"), "/table.rs"));
