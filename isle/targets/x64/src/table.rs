//! The instructions that `instructions/*.table` declare, and the helpers that those files use.

#![allow(
    clippy::unusual_byte_groupings,
    clippy::mistyped_literal_suffixes,
    reason = "an opcode is grouped as prefix, map and byte"
)]

use cranelift_codegen::ir::types::*;
use eyot_machine::kinds::*;
use eyot_machine::table::{Accepts, Instruction, Kind, Role, Row, Slot};

use crate::encoding::Sequence::*;
use crate::encoding::{Encoding, branch, bytes, op, sequence, vex};
use crate::registers::{RAX, RBX, RCX, RDI, RDX, RSI};

fn full(ty: Type) -> u32 {
    ty.bytes().max(16)
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
