//! The vector unit's modes: `vl` with `vtype`, and `vxrm`. The machine kit decides where to set them.
//!
//! Every configuration leaves the tail agnostic, and masked-off elements undisturbed.

use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{I64, INVALID};
use eyot_machine::modes::Demand;
use eyot_machine::operand::Operand;
use eyot_machine::table::{Instruction, Row};
use eyot_risc::encoding::Word;
use regalloc2::RegClass;

use crate::encoding::{Assembler, Encoding};
use crate::extensions::Extensions;
use crate::registers::{SPARE, ZERO};
use crate::table::*;

/// The numbers of the two mode registers.
pub const SHAPE: u8 = 0;
const ROUNDING: u8 = 1;

/// A value of `vl`, and the element width in bytes. Both are powers of two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub lanes: u32,
    pub lane_bytes: u32,
}

impl Shape {
    pub fn of_bytes(bytes: u32) -> Self {
        Self { lanes: bytes, lane_bytes: 1 }
    }

    /// The modes are numbered so that shorter vectors are preferred.
    pub fn of_mode(mode: u8) -> Self {
        Self { lanes: 1 << (mode / 4), lane_bytes: 1 << (mode % 4) }
    }

    /// The set of the modes whose shapes pass a test, and need no group that the backend does not use.
    pub fn all(extensions: Extensions, suits: impl Fn(Self) -> bool) -> u32 {
        let is_member = |own: Self| own.lanes * own.lane_bytes <= extensions.vector_bytes() && suits(own);
        (0..32).filter(|&mode| is_member(Self::of_mode(mode))).fold(0, |all, mode| all | 1 << mode)
    }

    /// LMUL is the least that holds the lanes on the shortest machine. It counts at least as many lanes as a register has
    /// of 64 bits, since no machine need support a smaller fraction. So equal lane counts have equal ratios of SEW to
    /// LMUL, which makes the other widths of a widening instruction or an access come out right.
    fn vtype(self, extensions: Extensions) -> u32 {
        const TAIL_AGNOSTIC: u32 = 1 << 6;
        let bytes = self.lanes.max(extensions.register_bytes / 8) * self.lane_bytes;
        let multiplier = bytes.ilog2().wrapping_sub(extensions.register_bytes.ilog2()) & 7;
        TAIL_AGNOSTIC | self.lane_bytes.ilog2() << 3 | multiplier
    }

    pub fn set(self, assembler: &mut Assembler, previous: Option<Self>) {
        let vtype = self.vtype(assembler.state.extensions).into();
        let length = match self.lanes {
            lanes @ ..32 => lanes.into(),
            _ if previous.is_some_and(|previous| previous.lanes == self.lanes) => ZERO,
            lanes => {
                assembler.emit(&MOV_CONSTANT, I64, &[SPARE, lanes.into()]);
                SPARE
            }
        };
        assembler.emit(&CONFIGURE, INVALID, &[length, vtype]);
    }
}

/// The instruction that copies a vector of this size.
pub fn whole_move(extensions: Extensions, bytes: u32) -> &'static Instruction<Encoding> {
    if bytes > extensions.register_bytes { &VMOVE_PAIR } else { &VMOVE }
}

pub fn show_vtype(vtype: i64) -> String {
    let multiplier = ["m1", "m2", "m4", "m8", "", "mf8", "mf4", "mf2"][vtype as usize & 7];
    format!("e{}, {multiplier}, ta, mu", 8 << (vtype >> 3 & 3))
}

pub fn set(assembler: &mut Assembler, register: u8, mode: u8, previous: Option<u8>) {
    match register {
        SHAPE => Shape::of_mode(mode).set(assembler, previous.map(Shape::of_mode)),
        _ => assembler.emit(&ROUND_TIES_UP, INVALID, &[]),
    }
}

pub fn require(assembler: &mut Assembler, suits: impl Fn(Shape) -> bool) {
    assembler.require(Demand::new(SHAPE, Shape::all(assembler.state.extensions, suits)));
}

/// Meets the demands that a row's letters state.
///
/// Spare lanes compute garbage, which is harmless while every operand still fits one register.
pub fn prepare(assembler: &mut Assembler, row: &Row<Encoding>, word: Word, ty: Type, operands: &[Operand]) {
    let (lanes, lane_bytes) = (ty.lane_count(), ty.lane_type().bytes());
    let register_bytes = assembler.state.extensions.register_bytes;
    let vectors = row.slots.iter().filter(|slot| slot.kind.class() == Some(RegClass::Vector));
    let widest = vectors.map(|slot| (slot.kind.bytes)(ty)).fold(ty.bytes(), u32::max).max(1);
    let most_lanes = lanes.max(register_bytes * lanes / widest);
    let covers_lanes = |own: Shape| own.lane_bytes == lane_bytes && (lanes..=most_lanes).contains(&own.lanes);
    let covers_bits =
        |own: Shape| (ty.bytes()..=ty.bytes().max(register_bytes)).contains(&(own.lanes * own.lane_bytes));
    for letter in word.type_fields() {
        match letter {
            b'I' if matches!(operands, [.., Operand::Immediate(0 | -1)]) => require(assembler, covers_bits),
            b'E' | b'I' => require(assembler, covers_lanes),
            b'B' => require(assembler, covers_bits),
            b'X' => require(assembler, |own| own == Shape { lanes, lane_bytes }),
            b'Z' => require(assembler, |own| own.lane_bytes == lane_bytes),
            b'N' => require(assembler, |own| own.lanes == lanes),
            b'Y' => require(assembler, |_| true),
            b'R' => _ = assembler.require(Demand::new(ROUNDING, 1)),
            _ => unreachable!("`{}` is no demand", letter as char),
        }
    }
}
