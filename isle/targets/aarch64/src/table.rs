//! The instructions that `instructions/*.table` declare.

use cranelift_codegen::ir::types::*;
use eyot_machine::kinds::*;
use eyot_machine::table::{Accepts, Instruction, Kind, Role, Row, Slot};
use eyot_neon::immediates::{byte_mask, float_byte, shifted_byte, show_float};
use eyot_neon::operands::full;
use eyot_risc::operands::{SIGNEDNESS, number, value, x};
use regalloc2::RegClass;

use crate::encoding::Sequence::*;
use crate::encoding::{Encoding, op, sequence};
use crate::immediates::{halfword, logical};
use crate::print;
use crate::sve::{self, HALF_LANE, LANE};

include!(concat!(env!("OUT_DIR"), "/table.rs"));
