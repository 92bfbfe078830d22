//! Keeps other code away from a `try_call`. It ends its block, so Cranelift's optimizer would put the arguments of its
//! successors just before it, and the invariants of a loop that follows.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst, InstBuilder};
use eyot_ir::calls::own_exception_table;

pub(super) fn set_apart(func: &mut Function, calls: &[Inst]) {
    let is_try_call = |call: &Inst| func.dfg.insts[*call].exception_table().is_some();
    let try_calls: Vec<Inst> = calls.iter().copied().filter(is_try_call).collect();
    if try_calls.is_empty() {
        return;
    }
    for &call in &try_calls {
        let table = own_exception_table(&mut func.dfg, call).expect("a `try_call` has a table");
        for index in 0..func.dfg.exception_tables[table].all_branches().len() {
            let edge = func.dfg.exception_tables[table].all_branches()[index];
            func.dfg.exception_tables[table].all_branches_mut()[index] = without_values(func, call, edge);
        }
    }
    let cfg = ControlFlowGraph::with_function(func);
    let tree = DominatorTree::with_function(func, &cfg);
    for call in try_calls {
        for next in tree.children(block_of(func, call)) {
            let (back, entries): (Vec<_>, Vec<_>) =
                cfg.pred_iter(next).partition(|from| tree.block_dominates(next, from.block));
            if !back.is_empty() {
                add_preheader(func, next, entries.iter().map(|from| from.inst));
            }
        }
    }
}

fn block_of(func: &Function, inst: Inst) -> Block {
    func.layout.inst_block(inst).expect("the call is in the layout")
}

/// The edge, split so that it passes only what the call defines.
fn without_values(func: &mut Function, call: Inst, edge: BlockCall) -> BlockCall {
    let dfg = &mut func.dfg;
    let (to, mut args) = (edge.block(&dfg.value_lists), Vec::from_iter(edge.args(&dfg.value_lists)));
    if args.iter().all(|arg| arg.as_value().is_none()) {
        return edge;
    }
    let (between, mut defined) = (dfg.make_block(), Vec::new());
    for (index, arg) in args.iter_mut().enumerate().filter(|(_, arg)| arg.as_value().is_none()) {
        defined.push(*arg);
        *arg = dfg.append_block_param(between, dfg.value_type(dfg.block_params(to)[index])).into();
    }
    let caller = block_of(func, call);
    func.layout.insert_block_after(between, caller);
    FuncCursor::new(func).at_bottom(between).ins().jump(to, &args);
    func.dfg.block_call(between, &defined)
}

fn add_preheader(func: &mut Function, header: Block, entries: impl Iterator<Item = Inst>) {
    let dfg = &mut func.dfg;
    let (preheader, types) = (dfg.make_block(), Vec::from_iter(dfg.block_param_types(header)));
    let args: Vec<BlockArg> =
        types.into_iter().map(|ty| dfg.append_block_param(preheader, ty).into()).collect();
    for branch in entries {
        for edge in dfg.insts[branch].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables)
        {
            if edge.block(&dfg.value_lists) == header {
                edge.set_block(preheader, &mut dfg.value_lists);
            }
        }
    }
    func.layout.insert_block(preheader, header);
    FuncCursor::new(func).at_bottom(preheader).ins().jump(header, &args);
}
