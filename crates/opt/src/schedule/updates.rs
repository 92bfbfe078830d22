//! Moves the update of a loop-carried value after the other uses of its old value, so that the two can share a register.

use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode};

use super::{UseCounts, constant_source};
use crate::flow::{destinations, terminator};

/// Sinks each `parameter + constant` that is only passed back to that parameter, or tested by the same branch.
pub(super) fn sink(func: &mut Function, uses: &UseCounts) {
    let (mut next, mut updates) = (func.layout.entry_block(), Vec::<Inst>::new());
    while let Some(block) = next {
        next = func.layout.next_block(block);
        let (dfg, branch) = (&func.dfg, terminator(func, block));
        let is_here = |&inst: &Inst| func.layout.inst_block(inst) == Some(block);
        let condition = dfg.inst_args(branch).first().filter(|&&own| uses[own] == 1);
        let test = condition.and_then(|&own| dfg.value_def(own).inst());
        let test = test.filter(|&inst| dfg.insts[inst].opcode() == Opcode::Icmp).filter(is_here);
        let calls = destinations(dfg, branch);
        for call in calls.iter().filter(|_| calls.len() <= 2) {
            let parameters = dfg.block_params(call.block(&dfg.value_lists));
            for (argument, &parameter) in call.args(&dfg.value_lists).zip(parameters) {
                let Some(value) = argument.as_value() else { continue };
                let tests = test.into_iter().chain([branch]).flat_map(|inst| dfg.inst_args(inst));
                if let Some(inst) = dfg.value_def(value).inst().filter(is_here)
                    && let InstructionData::Binary { opcode: Opcode::Iadd | Opcode::Isub, args: [old, step] } =
                        dfg.insts[inst]
                    && old == parameter
                    && constant_source(dfg, step).is_some()
                    && uses[value] as usize == 1 + tests.filter(|&&own| own == value).count()
                {
                    updates.push(inst);
                }
            }
        }
        let test = test.filter(|_| !updates.is_empty());
        for inst in updates.drain(..).chain(test) {
            func.layout.remove_inst(inst);
            func.layout.insert_inst(inst, branch);
        }
    }
}
