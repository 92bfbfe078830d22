//! The instructions that `instructions/*.table` declare.

use cranelift_codegen::ir::types::*;
use eyot_machine::kinds::*;
use eyot_machine::table::{Accepts, Instruction, Kind, Role, Row, Slot};
use eyot_risc::operands::{SIGNEDNESS, number, value, x};
use regalloc2::RegClass;

use crate::encoding::Sequence::*;
use crate::encoding::*;
use crate::print;

const VECTOR: Kind = Kind::new(Accepts::Register(RegClass::Vector), |_| 16);

include!(concat!(env!("OUT_DIR"), "/table.rs"));
