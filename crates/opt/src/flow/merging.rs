//! Merges a block into the block that jumps to it, if nothing else does. Selection and scheduling then see them as one.

use cranelift_codegen::ir::{Function, InstructionData};

use super::{arguments, reachable, terminator};
use crate::labels::Assignments;

/// A merged block's parameters become aliases.
pub(crate) fn merge_blocks(func: &mut Function, assignments: &mut Assignments) {
    let (blocks, incoming) = reachable(func);
    for block in blocks {
        while func.layout.is_block_inserted(block)
            && let jump = terminator(func, block)
            && let InstructionData::Jump { destination, .. } = func.dfg.insts[jump]
            && let next = destination.block(&func.dfg.value_lists)
            && incoming[next] == 1
            && func.layout.is_cold(block) == func.layout.is_cold(next)
            // `get_exception_handler_address` names the block that a `try_call` ends.
            && !func.dfg.insts[terminator(func, next)].opcode().is_call()
        {
            let parameters = func.dfg.detach_block_params(next).as_slice(&func.dfg.value_lists).to_vec();
            for (parameter, argument) in parameters.into_iter().zip(arguments(&func.dfg, destination)) {
                func.dfg.change_to_alias(parameter, argument);
            }
            assignments.pass_on(jump, func.layout.first_inst(next).expect("a block ends in a terminator"));
            func.layout.remove_inst(jump);
            while let Some(inst) = func.layout.first_inst(next) {
                func.layout.remove_inst(inst);
                func.layout.append_inst(inst, block);
            }
            func.layout.remove_block(next);
        }
    }
}
