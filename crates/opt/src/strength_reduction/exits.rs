//! Makes an exit test read the next value of its induction variable.
//!
//! Cranelift's optimizer turns `i + 1 == 100` into `i == 99`. Both values are then live at the branch, which costs a copy
//! and a jump in each iteration.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, InstBuilder, InstructionData};

use super::find::CountedLoop;
use super::sum::{constant, number};

/// Returns whether it replaced the test, which leaves the old one dead.
pub(super) fn test_next_value(func: &mut Function, inner: &mut CountedLoop) -> bool {
    let Some(test) = &mut inner.test else { return false };
    let definition = func.dfg.value_def(test.condition).inst().map(|inst| func.dfg.insts[inst]);
    let Some(InstructionData::IntCompare {
        cond: cond @ (IntCC::Equal | IntCC::NotEqual), args: [x, y], ..
    }) = definition
    else {
        return false;
    };
    let counter = inner.counters.iter().find(|counter| counter.value == x);
    let Some((counter, bound)) = counter.zip(constant(&func.dfg, y)) else { return false };
    let cursor = &mut FuncCursor::new(func).at_inst(inner.latch.branch);
    let bound = number(cursor, inner.ty, bound.wrapping_add(counter.step));
    test.condition = cursor.ins().icmp(cond, counter.next, bound);
    func.dfg.inst_args_mut(inner.latch.branch)[0] = test.condition;
    true
}
