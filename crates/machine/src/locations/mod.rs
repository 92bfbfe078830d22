//! Finds where the labelled values are, by following them through the code that was emitted.
//!
//! It relies only on what each move and instruction writes, so it serves every allocator and cannot affect the code.
//! [`effects`] restates the code, [`flow`] finds what holds at the start of each block, and [`ranges`] replays the blocks
//! in the order of their addresses.

mod effects;
mod equalities;
mod flow;
mod ranges;

use std::ops::Range;

use cranelift_codegen::ir::Type;
use cranelift_codegen::{LabelValueLoc, Reg};
use regalloc2::Allocation;

use self::effects::Program;
use crate::allocate::SPILL_UNIT;
use crate::buffer::{Buffer, Position};
use crate::code::LabelRange;
use crate::emit::Frame;
use crate::layout::Allocated;
use crate::operand::Label;

#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// The start of a block, with any padding or prologue that precedes its instructions.
    Block(Label),
    Move {
        to: Allocation,
        from: Allocation,
    },
    Inst,
}

/// A step of the code, which starts where the one before it ends.
pub(crate) struct Emitted {
    pub step: Step,
    /// The instruction that this step is, or leads up to.
    pub inst: usize,
    /// Where the first of the step's machine instructions ends.
    pub first_end: Position,
    pub end: Position,
}

/// `spills` is the offset of the spill slots in the locals.
pub(crate) fn find<F: Frame>(
    function: &Allocated<F::Encoding>,
    frame: &F,
    spills: u32,
    log: &[Emitted],
    reordered: &[Range<Position>],
    buffer: &Buffer,
) -> Vec<LabelRange> {
    let start = if frame.keeps_arguments() { 0 } else { buffer.offset(log[0].end) };
    let program = Program::new(function, log, start, buffer);
    let describe = |place: Allocation, ty: Type| match place.as_reg() {
        Some(register) => {
            let register = frame.renamed(register);
            Some((LabelValueLoc::Reg(Reg::from_real_reg(register)), Some(F::dwarf_register(register, ty)?)))
        }
        None => {
            let offset = spills + place.as_stack()?.index() as u32 * SPILL_UNIT;
            Some((LabelValueLoc::CFAOffset(i64::from(frame.spill_origin(ty)?) + i64::from(offset)), None))
        }
    };
    let mut reordered: Vec<_> =
        reordered.iter().map(|own| buffer.offset(own.start)..buffer.offset(own.end)).collect();
    reordered.retain(|own| !own.is_empty());
    ranges::find(&program, &flow::solve(&program, function.order), &describe, &reordered)
}
