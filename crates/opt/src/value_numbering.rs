//! Global value numbering of the instructions that the legalizer built. It hoists them in the same walk, so that a
//! hoisted value is available to the blocks after its loop.

use cranelift_codegen::Context;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Block, Value};
use eyot_ir::labels;
use eyot_ir::working::{is_pure, is_wide_udiv};
use rustc_hash::FxHashMap;

use crate::hoisting::hoist;

/// Instructions numbered `merge_from` and up may merge, and those from `hoist_from` may leave their loops. Cranelift's
/// optimizer has placed the older ones. The control-flow graph and the dominator tree must be up to date.
pub(crate) fn merge_and_hoist(context: &mut Context, merge_from: usize, hoist_from: Option<usize>) {
    context.compute_loop_analysis();
    let blocks: Vec<Block> = context.domtree.cfg_rpo().copied().collect();
    let mut available = FxHashMap::<_, (Block, Value)>::default();
    let mut merged = FxHashMap::<Value, Value>::default();
    for block in blocks {
        let mut next = context.func.layout.first_inst(block);
        while let Some(inst) = next {
            next = context.func.layout.next_inst(inst);
            let dfg = &mut context.func.dfg;
            if !merged.is_empty() {
                dfg.map_inst_values(inst, |value| merged.get(&value).copied().unwrap_or(value));
            }
            if inst.index() < merge_from {
                continue;
            }
            let (data, &[result]) = (dfg.insts[inst], dfg.inst_results(inst)) else { continue };
            if !is_pure(&data) {
                continue;
            }
            let key = (data, dfg.value_type(result));
            if let Some(&(home, earlier)) = available.get(&key)
                && context.domtree.block_dominates(home, block)
            {
                merged.insert(result, earlier);
                context.func.layout.remove_inst(inst);
                continue;
            }
            let may_move = hoist_from.is_some_and(|first| inst.index() >= first) && !is_wide_udiv(&data);
            let home = if may_move { hoist(context, inst, block) } else { block };
            available.insert(key, (home, result));
        }
    }
    labels::redirect(&mut context.func.dfg, |_, value| merged.get(&value).copied().unwrap_or(value));
}
