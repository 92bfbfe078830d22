//! Fills a branch's delay slot with an instruction from before the branch.

use cranelift_codegen::ir::types::INVALID;
use eyot_machine::assembler::Withdrawn;
use eyot_machine::operand::Operand;
use eyot_machine::table::Instruction;

use crate::encoding::{Encoding, alu};
use crate::table::NO_OPERATION;

type Assembler<'a> = eyot_machine::assembler::Assembler<'a, Encoding>;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    /// The instruction `skipped` places before the last, if it may move.
    fn before(assembler: &Assembler, skipped: usize) -> Option<Self> {
        assembler
            .buffer
            .loose()
            .as_rchunks()
            .1
            .iter()
            .nth_back(skipped)
            .map(|&bytes| Self(u32::from_be_bytes(bytes)))
            .filter(|word| !word.is_barrier())
    }

    /// An UltraSPARC I or II may stall on a `membar` in a delay slot, which is their erratum 51.
    fn is_barrier(self) -> bool {
        self.is(0x28) && self.0 >> 14 & 31 == 15
    }

    fn is(self, op3: u32) -> bool {
        self.0 & alu(0x3f) | self.0 & 1 << 30 == alu(op3)
    }

    /// This is conservative: it also matches float registers and the source of a store.
    fn may_write(self, register: u32) -> bool {
        self.0 >> 25 & 31 == register
    }

    fn is_compare(self) -> bool {
        self.is(0x14) || self.is(0x11)
    }

    /// Float comparisons share an opcode with float moves, which only read the flags.
    fn may_write_flags(self) -> bool {
        self.is_compare() || self.is(0x35)
    }

    fn can_follow_compare(self, compare: Self) -> bool {
        let has_second = compare.0 & 1 << 13 == 0;
        !(self.may_write_flags()
            || self.is(0x2c)
            || self.may_write(compare.0 >> 14 & 31)
            || has_second && self.may_write(compare.0 & 31))
    }
}

/// Removes an earlier instruction that a branch with these operands does not depend on.
fn filler(assembler: &mut Assembler, operands: &[Operand]) -> Option<Withdrawn> {
    let last = Word::before(assembler, 0)?;
    let register = operands.iter().find_map(|operand| operand.register());
    let reads_flags = register.is_none() && matches!(operands, [Operand::Condition(_), ..]);
    if !(register.is_some_and(|register| last.may_write(register.number()))
        || reads_flags && last.may_write_flags())
    {
        return Some(assembler.withdraw());
    }
    Word::before(assembler, 1)
        .filter(|earlier| reads_flags && last.is_compare() && earlier.can_follow_compare(last))?;
    let (compare, earlier) = (assembler.withdraw(), assembler.withdraw());
    assembler.put_back(compare);
    Some(earlier)
}

/// Emits a branch, a call or a return, and its delay slot.
pub fn branch(assembler: &mut Assembler, instruction: &Instruction<Encoding>, operands: &[Operand]) {
    let filler = filler(assembler, operands);
    assembler.emit(instruction, INVALID, operands);
    match filler {
        Some(filler) => assembler.put_back(filler),
        None => assembler.emit(&NO_OPERATION, INVALID, &[]),
    }
    assembler.buffer.pin(0);
}
