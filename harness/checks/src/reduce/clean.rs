//! Removes the dead code that an edit leaves. This uses none of Eyot's own passes, since they are under test.

use std::collections::HashSet;

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Opcode, Value};
use eyot_generator::Case;

use crate::trial::instructions;

pub fn remove_unreachable_blocks(function: &mut Function) {
    function.dfg.resolve_all_aliases();
    let dominators = DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    let unreachable: Vec<Block> =
        function.layout.blocks().filter(|&block| !dominators.is_reachable(block)).collect();
    for block in unreachable {
        while let Some(inst) = function.layout.first_inst(block) {
            function.layout.remove_inst(inst);
        }
        function.layout.remove_block(block);
    }
}

/// Merges blocks and removes dead code. `function` must be valid.
pub fn simplify(function: &mut Function) {
    while merge_a_block(function) {}
    while remove_unused(function) {}
}

/// Merges one block into its only predecessor, if that ends in a `jump`. Returns whether there was such a block.
fn merge_a_block(function: &mut Function) -> bool {
    let graph = ControlFlowGraph::with_function(function);
    let only_jump = |block| match graph.pred_iter(block).collect::<Vec<_>>()[..] {
        [ref from] if function.dfg.insts[from.inst].opcode() == Opcode::Jump => {
            Some((block, from.block, from.inst))
        }
        _ => None,
    };
    let Some((block, predecessor, jump)) = function.layout.blocks().find_map(only_jump) else { return false };
    let arguments: Vec<Value> = function.dfg.inst_values(jump).collect();
    let parameters = function.dfg.block_params(block).to_vec();
    function.dfg.detach_block_params(block);
    parameters
        .into_iter()
        .zip(arguments)
        .for_each(|(parameter, x)| function.dfg.change_to_alias(parameter, x));
    function.layout.remove_inst(jump);
    while let Some(inst) = function.layout.first_inst(block) {
        function.layout.remove_inst(inst);
        function.layout.append_inst(inst, predecessor);
    }
    function.layout.remove_block(block);
    function.dfg.resolve_all_aliases();
    true
}

/// Removes unused results and block parameters, and returns whether there were any.
fn remove_unused(function: &mut Function) -> bool {
    let (insts, dfg) = (instructions(function), &mut function.stencil.dfg);
    let used: HashSet<Value> = insts.iter().flat_map(|&inst| dfg.inst_values(inst)).collect();
    let is_dead = |&inst: &Inst| {
        let (opcode, results) = (dfg.insts[inst].opcode(), dfg.inst_results(inst));
        let has_effect = opcode.is_call() || opcode.can_store() || opcode.can_trap();
        !has_effect && !results.is_empty() && !results.iter().any(|result| used.contains(result))
    };
    let dead: Vec<Inst> = insts.iter().copied().filter(is_dead).collect();
    let mut changed = !dead.is_empty();
    for block in function.stencil.layout.blocks().skip(1) {
        while let Some(index) = dfg.block_params(block).iter().position(|parameter| !used.contains(parameter))
        {
            dfg.remove_block_param(dfg.block_params(block)[index]);
            for &inst in &insts {
                for edge in
                    dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
                {
                    if edge.block(&dfg.value_lists) == block {
                        edge.remove(index, &mut dfg.value_lists);
                    }
                }
            }
            changed = true;
        }
    }
    dead.into_iter().for_each(|inst| function.layout.remove_inst(inst));
    changed
}

pub fn remove_uncalled(case: &mut Case) {
    use InstructionData::{Call, FuncAddr, TryCall};
    let mut named = HashSet::from([case.functions[0].name.to_string()]);
    for function in &case.functions {
        for inst in instructions(function) {
            if let Call { func_ref, .. } | TryCall { func_ref, .. } | FuncAddr { func_ref, .. } =
                function.dfg.insts[inst]
            {
                named.insert(function.dfg.ext_funcs[func_ref].name.display(None).to_string());
            }
        }
    }
    case.functions.retain(|function| named.contains(&function.name.to_string()));
}
