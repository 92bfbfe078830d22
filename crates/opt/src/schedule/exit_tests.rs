//! Makes an exit test read the next value of its induction variable.
//!
//! Cranelift's optimizer turns `i + 1 == 100` into `i == 99`. Both values are then live at the branch, which costs a copy
//! and a jump in each iteration.

use cranelift_codegen::ir::condcodes::IntCC::{Equal, NotEqual};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, ValueDef};

use super::UseCounts;
use crate::flow::{destinations, terminator};
use crate::induction::{constant, cursor_for, number, step};

pub(super) fn use_next_values(func: &mut Function, uses: &mut UseCounts) {
    let mut next = func.layout.entry_block();
    while let Some(block) = next {
        next = func.layout.next_block(block);
        use_next_value(func, terminator(func, block), uses);
    }
}

fn use_next_value(func: &mut Function, branch: Inst, uses: &mut UseCounts) -> Option<()> {
    let dfg = &func.dfg;
    let InstructionData::Brif { arg: condition, .. } = dfg.insts[branch] else { return None };
    let test = dfg.value_def(condition).inst().filter(|_| uses[condition] == 1)?;
    let InstructionData::IntCompare { opcode: Opcode::Icmp, cond: Equal | NotEqual, args: [counter, bound] } =
        dfg.insts[test]
    else {
        return None;
    };
    let ValueDef::Param(header, position) = dfg.value_def(counter) else { return None };
    let back = destinations(dfg, branch).iter().find(|call| call.block(&dfg.value_lists) == header)?;
    let (ty, next) = (dfg.value_type(counter), back.args(&dfg.value_lists).nth(position)?);
    let step = step(dfg, ty, counter, next).filter(|_| ty.bits() <= 64)?;
    let (next, bound) = (next.as_value()?, constant(dfg, bound)?.wrapping_add(step));

    let bound = number(&mut cursor_for(func, test, branch), ty, bound);
    func.dfg.inst_args_mut(test).copy_from_slice(&[next, bound]);
    func.layout.remove_inst(test);
    func.layout.insert_inst(test, branch);
    uses[next] += 1;
    Some(())
}
