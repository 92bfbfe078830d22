//! The instructions that `instructions/*.table` declare.

use cranelift_codegen::ir::types::*;
use eyot_machine::kinds::*;
use eyot_machine::table::{Accepts, Instruction, Kind, Role, Row, Slot};
use regalloc2::RegClass;

use crate::encoding::Effect::*;
use crate::encoding::Sequence::*;
use crate::encoding::*;
use crate::print;
use crate::registers::{PAIRS, QUADS, SINGLES, VCC};

const LANE: &[RegClass] = &[SINGLES, QUADS];
const QUAD: &[RegClass] = &[QUADS];
const ANY: &[RegClass] = &[SINGLES, QUADS, PAIRS];
const WIDE: &[RegClass] = &[QUADS, PAIRS];
const SCALAR: &[RegClass] = &[PAIRS];

const fn among(classes: &'static [RegClass], fits: fn(i64) -> bool, bytes: fn(Type) -> u32) -> Kind {
    Kind::new(Accepts::Among(classes, fits), bytes)
}

fn never(_: i64) -> bool {
    false
}

fn always(_: i64) -> bool {
    true
}

include!(concat!(env!("OUT_DIR"), "/table.rs"));
